"""`progress.csv`: a row for each seed and update."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from jaxsafe.core.errors import InputError
from jaxsafe.storage import ownership
from jaxsafe.storage.manifest import Manifest

PROGRESS = "progress.csv"


def write_progress(folder: Path, progress: dict[str, np.ndarray]) -> None:
    # A user's constraint name only ever follows a prefix, so no cell can start a formula.
    cells = (np.where(np.isnan(x), "", x.astype(str)).ravel() for x in progress.values())
    with (
        ownership.drafts(folder) as stage,
        (stage / PROGRESS).open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerows([list(progress), *zip(*cells, strict=True)])


def read_progress(
    folder: Path, manifest: Manifest, summary: dict[str, Any]
) -> dict[str, np.ndarray]:
    path = folder / PROGRESS
    counts, seeds, limit = ("seed", "steps", "episodes"), len(manifest.seeds), manifest.cost_limit
    costs = [f"cost/{name}" for name in limit] if isinstance(limit, dict) else []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            names, *rows = list(filter(None, csv.reader(file))) or [[]]
        if not rows:
            raise ValueError("it has a header and no rows" if names else "it is empty")
        for name in (name for name in (*counts, "return", "cost", *costs) if name not in names):
            raise ValueError(f"it has no column {name!r}")
        for number, row in enumerate(rows, 1):
            if len(row) != len(names):
                raise ValueError(f"row {number} has {len(row)} cells for {len(names)} columns")
        if len(rows) % seeds:
            raise ValueError(f"{len(rows)} rows cannot be as many for each of {seeds} seeds")
        table = np.array([[float(cell or "nan") for cell in row] for row in rows])
        progress = dict(zip(names, table.T.reshape(len(names), seeds, -1), strict=True))
        for name in (name for name in counts if not (abs(progress[name]) < 2**62).all()):
            raise ValueError(f"the column {name!r} needs a whole number in every row")
        if (
            "diverged" not in summary
            and (last := progress["steps"][:, -1].min()) < summary["steps"]
        ):
            raise ValueError(f"it ends at step {last:,.0f} of {summary['steps']:,}")
    except (OSError, ValueError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as a run's progress: {cause}.") from None
    return progress | {name: progress[name].astype(int) for name in counts}
