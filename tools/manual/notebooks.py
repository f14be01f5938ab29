"""The tutorials as notebooks."""

import json
import posixpath
import re
from pathlib import Path
from typing import Any

from manual import DOCS
from manual.blocks import blocks

TUTORIALS = {
    "1_first_lesson.ipynb": DOCS / "tutorials" / "first-lesson.md",
    "2_rollouts.ipynb": DOCS / "tutorials" / "rollouts.md",
    "3_faults.ipynb": DOCS / "tutorials" / "faults.md",
    "4_text_games.ipynb": DOCS / "tutorials" / "text-games.md",
}
_INSTALL = """\
import shutil
from importlib.util import find_spec

# A clone's folder, or a git+https:// address.
source = {source}
extras = "{extras}" + ",cuda12" * bool(shutil.which("nvidia-smi"))
wanted = f"jaxsafe[{{extras}}] @ {{source}}" if "://" in source else f"{{source}}[{{extras}}]"
if not all(map(find_spec, ["jaxsafe", "{module}"])):
    %pip install --quiet "$wanted"
"""
#: The part of a tutorial that the install cell replaces.
_SET_UP = re.compile(r"<!-- set-up -->.*?<!-- end of set-up -->", re.DOTALL)


def notebook(tutorial: Path, source: str | None = None, site: str | None = None) -> str:
    """With a `source` for pip and the address of the `site`, it needs no clone around it."""
    title, text = _SET_UP.split(tutorial.read_text(encoding="utf-8"))
    extras, module = ("text", "textworld") if "import textenv" in text else ("solvers", "highspy")
    install = _INSTALL.format(source=json.dumps(source or ".."), extras=extras, module=module)
    cells, at = [("markdown", title), ("code", install)], 0
    for block in (block for block in blocks(text) if block.is_run or block.is_output):
        cells.append(("markdown", text[at : block.start]))
        if block.is_run:
            prefix = "!" * (block.language == "bash")
            cells.append(("code", "".join(prefix + x for x in block.text.splitlines(True))))
        at = block.end
    cells.append(("markdown", text[at:]))
    cells = [(kind, _for_notebook(x, site) if kind == "markdown" else x) for kind, x in cells]
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    content = {
        "cells": [_cell(n, kind, x.strip()) for n, (kind, x) in enumerate(cells) if x.strip()],
        "metadata": {"accelerator": "GPU", "kernelspec": kernel},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def _for_notebook(text: str, site: str | None) -> str:
    """Its cells draw the pictures themselves, and its links start from another folder."""

    def moved(link: re.Match[str]) -> str:
        path = posixpath.normpath(f"tutorials/{link[1]}")
        if not site:
            return f"]({posixpath.normpath(f'../docs/{path}')}"
        page = re.sub(r"(index)?\.md$", lambda end: "" if end[1] else "/", path.removeprefix("../"))
        return f"]({site.rstrip('/')}/{page}"

    return re.sub(r"\]\((?!https?:)([^)#]+)", moved, re.sub(r"!\[.*\]\(.*\)\n*", "", text))


def _cell(number: int, kind: str, text: str) -> dict[str, Any]:
    cell = {"cell_type": kind, "id": str(number), "metadata": {}, "source": text.splitlines(True)}
    return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})
