"""The results pages, from the files in results/."""

import re
from collections.abc import Iterable
from pathlib import Path

import jinja2

from jaxsafe.core.registry import is_operations
from manual import DOCS, ROOT
from manual.results import anomalies, operations, speed, store, text
from manual.results.cells import Machines
from manual.tables import plain, table

_HEADLINE = re.compile(r"(?<=<!-- headline -->\n).*?(?=<!-- end of headline -->)", re.DOTALL)


def pages() -> dict[Path, str]:
    """What each page should hold."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    return {
        DOCS / "results.md": _filled("results.md"),
        DOCS / "speed.md": _filled("speed.md"),
        ROOT / "README.md": _HEADLINE.sub(lambda _: headline("docs/"), readme),
    }


def headline(docs: str = "") -> str:
    """`docs` leads from the page to the manual's folder."""
    return _filled("headline.md", docs=docs)


def baselines(*ids: str) -> str:
    """For the page of these environments."""
    if ids == ("textenv",):
        rows, anchor = list(text.players(store.records("text"))), "text-games"
        about = "On the easy test games, with the rules stated"
    elif is_operations(ids[0]):
        own = [x for x in store.records("operations") if x["id"] in ids]
        rows, anchor = list(operations.on_test(own)), "operations"
        about = "On unseen `test` episodes of synthetic scenarios"
    else:
        own = [x for x in store.records("control") if x["id"] in ids]
        rows, anchor, about = list(operations.control(own)), "control-tasks", "On fresh episodes"
    if not rows:
        raise LookupError(f"results/ has nothing for {', '.join(ids)}.")
    if len(ids) == 1:
        rows = [{key: x for key, x in row.items() if key != "Environment"} for row in rows]
    link = f"[method](../results.md#{anchor})"
    return f"{about}, with 95% intervals in brackets ({link}):\n\n{_grouped(rows)}"


def _grouped(rows: Iterable[dict[str, str]]) -> str:
    """A table whose first column does not repeat itself."""
    shown, last = [], None
    for row in rows:
        key, name = next(iter(row.items()))
        shown.append(row | {key: name * (name != last)})
        last = name
    return table(shown)


def _filled(name: str, **values: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"table": _grouped, "plain": plain}
    modules = {"anomalies": anomalies, "operations": operations, "speed": speed, "text": text}
    template = templates.get_template(f"{name}.jinja")
    return template.render(store=store, machines=Machines(), **modules, **values)
