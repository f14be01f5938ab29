"""The manual's examples run and print what it shows, and its commands and links exist."""

import re
import shlex
from pathlib import Path

import build_site
import pytest
from manual import DOCS, ROOT, outputs
from manual.blocks import blocks
from manual.commands import commands_of

import jaxsafe

PAGES = [*ROOT.glob("*.md"), *sorted(DOCS.rglob("*.md"))]
#: The others train or compile for longer, and are `slow`.
MARKS = {"reference/contract.md": [], "tutorials/first-lesson.md": [pytest.mark.heavy]}
OUTLINE = [
    *("Observations", "Actions", "Reward", "Constraints", "Baselines", "Configuration"),
    "What the published rules get wrong",
]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.usefixtures("clean_registry", "own_algorithms")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=name, marks=MARKS.get(name, pytest.mark.slow))
        for page in PAGES
        if any(block.is_run for block in blocks(text_of(page)))
        for name in [page.relative_to(DOCS).as_posix()]
    ],
)
def test_the_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in outputs.run(page):
        assert example.is_right, f"{example.code.text}\nprinted\n{example.printed}"


@pytest.mark.parametrize(
    ("shown", "printed", "exact", "typical"),
    [
        ("cost 1,200.5 in 3 s", "cost  1,203.0\nin 45 ms", True, True),
        ("cost 1,200.5", "cost 1,400.0", False, True),
        ("cost 1,200.5", "cost 2,400.0", False, False),
        ("safe 98%", "safe 91%", False, True),
        ("safe 98%", "safe 80%", False, False),
        ("safe 98%", "safe 98", False, False),
        ("(1024, 28)", "(1023, 28)", False, True),
        ("gap 1.0", "gap -1.0", False, False),
        ("limit met", "limit BROKEN", False, False),
        ("cost 0.0", "cost nan", False, False),
        ("a", "a\nb", False, False),
        ("b", "a\nb", False, False),
        ("", "a", False, False),
        ("...\nb\n...\nd", "a\nb\nd\nc\nd", True, True),
        ("...\nc\n...\nb\n...", "a\nb\nc", False, False),
    ],
)
def test_how_outputs_are_compared(shown, printed, exact, typical):
    assert outputs.matches(shown, printed) is exact
    assert outputs.matches(shown, printed, typical=True) is typical


def test_every_output_follows_an_example():
    for page in PAGES:
        found = blocks(text_of(page))
        for before, block in zip([None, *found], found, strict=False):
            assert not block.is_output or (before and before.is_run), page


def test_every_command_that_is_shown_has_its_flags():
    programs, seen = {name: commands_of(name) for name in ("jaxsafe", "textenv")}, 0
    for page in PAGES:
        scripts = [x.text for x in blocks(text_of(page)) if x.language in ("sh", "bash")]
        lines = "".join(scripts).replace("\\\n", " ")
        for program, name, rest in re.findall(r"\b(jaxsafe|textenv) ([a-z-]+)([^&|\n]*)", lines):
            assert name in programs[program], f"{page.name}: {program} {name}"
            known = {x for p in programs[program][name].params for x in p.opts + p.secondary_opts}
            flags = {x for x in shlex.split(rest, comments=True) if x.startswith("--")}
            # This one reads its own.
            assert name == "benchmark" or flags <= known, f"{page.name}: {flags - known}"
            seen += 1
    assert seen > 30


def test_links_lead_somewhere_in_the_repository():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page)):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w/-]+\.md", text_of(ROOT / "zensical.yml"))
    pages = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")]
    assert sorted(listed) == sorted([*pages, *build_site.PAGES])


def test_every_environment_has_a_page_and_all_are_alike():
    shown = []
    for page in set((DOCS / "environments").glob("*.md")) - {DOCS / "environments/index.md"}:
        text = text_of(page)
        assert re.findall(r"^## (.+)", text, re.MULTILINE) == OUTLINE, page.name
        picture = re.search(r"!\[.+\]\((.+)\)", text)[1]
        assert Path(page.parent, picture).stat().st_size < 60_000
        shown += " ".join(re.findall(r"<!-- table: facts (.+) -->", text)).split()
    assert sorted(shown) == sorted(x for x in jaxsafe.list_envs() if "Mod-v" not in x)
