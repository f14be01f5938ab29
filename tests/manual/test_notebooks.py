"""The notebooks are the tutorials, and each runs from top to bottom outside the checkout."""

import json
import re

import nbformat
import pytest
from manual import ROOT
from manual.notebooks import TUTORIALS, notebook
from nbclient import NotebookClient


def test_the_notebooks_are_current():
    stored = {path.name: path.read_text("utf-8") for path in (ROOT / "notebooks").glob("*.ipynb")}
    wanted = {name: notebook(tutorial) for name, tutorial in TUTORIALS.items()}
    assert stored == wanted, "run python tools/notebooks.py"


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_published_notebook_needs_no_clone(name):
    text = notebook(TUTORIALS[name], "git+https://example.org/x@main", "https://example.org/site/")
    nbformat.validate(nbformat.reads(text, as_version=4))
    cells = ["".join(cell["source"]) for cell in json.loads(text)["cells"]]
    (install,) = (cell for cell in cells if "%pip" in cell)
    assert 'source = "git+https://example.org/x@main"' in install
    links = re.findall(r"\]\((.+?)\)", "".join(x for x in cells if "print(" not in x))
    assert links
    assert all(link.startswith("https://") and ".md" not in link for link in links)


@pytest.mark.slow
@pytest.mark.parametrize("name", TUTORIALS)
def test_it_runs_without_warnings_or_floods_of_output(name, tmp_path):
    ran = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    NotebookClient(ran, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell.outputs for cell in ran.cells if cell.cell_type == "code"]
    assert [out.text for outs in cells for out in outs if out.get("name") == "stderr"] == []
    # A progress bar is one output, however often it is drawn.
    assert 0 < max(map(len, cells)) <= 6
