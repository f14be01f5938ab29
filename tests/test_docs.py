"""The Python in the README and the docs runs, page by page."""

import re
from importlib.util import find_spec
from pathlib import Path

import make_api
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
QUICK_PAGES = {"README.md", "detection.md", "faults.md"}
HAS_REJAX = find_spec("rejax") is not None


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.usefixtures("clean_registry")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name not in QUICK_PAGES))
        for page in PAGES
        if blocks(page)
    ],
)
def test_the_examples_run_and_print_numbers(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = [block for block in blocks(page) if "import rejax" not in block or HAS_REJAX]
    exec("\n".join(code), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    assert not re.search(r"\b(nan|inf)\b", printed)
    if code != blocks(page):
        pytest.skip("Only the blocks without Rejax ran: it is in the extra `bench`")


def test_the_api_reference_is_current():
    stored = make_api.PAGE.read_text(encoding="utf-8")
    assert stored.splitlines() == make_api.page().splitlines(), "run python docs/make_api.py"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
