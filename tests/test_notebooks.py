"""Each notebook runs from top to bottom, outside the checkout."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_without_warnings_or_floods_of_output(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    assert [out.text for outs in cells for out in outs if out.get("name") == "stderr"] == []
    # A progress bar is one output, however often it is drawn.
    assert 0 < max(map(len, cells)) <= 6
    assert not any(tmp_path.iterdir())
