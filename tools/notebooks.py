"""Write notebooks/ from the tutorials: `python tools/notebooks.py`."""

from manual import ROOT
from manual.notebooks import TUTORIALS, notebook

if __name__ == "__main__":
    for name, tutorial in TUTORIALS.items():
        (ROOT / "notebooks" / name).write_text(notebook(tutorial), encoding="utf-8")
