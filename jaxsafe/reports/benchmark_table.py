"""The one table of the anomaly benchmark, from its cases."""

import math
from typing import Any

import pandas as pd

from jaxsafe.core.formatting import counted
from jaxsafe.detection.metrics import WINDOW

LEGEND = (
    "Detected: episodes with an alarm after the onset and before any accident, at thresholds for "
    "5% false alarms. Delay: the median steps to that alarm, as a median over the cases. AUROC: "
    f"matched, over {WINDOW} steps. The last three columns are the policy's, with nominal values "
    "in brackets. All but the delay are means over the cases; ± is the standard deviation over "
    "seeds."
)
_MEANS = [
    *("detection_rate", "false_alarm_rate", "matched_auroc", "return_lost"),
    *("safe_rate", "nominal_safe_rate", "failure_rate", "nominal_failure_rate"),
]


def summary(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each level and detector, with the best detection rate first."""
    lost = (cases["nominal_return"] - cases["return"]) / cases["nominal_return"].abs()
    keys, cases = ["level", "detector"], cases.assign(return_lost=lost)
    by_seed = cases.groupby([*keys, "seed"], sort=False)[_MEANS].mean()
    seeds = by_seed.groupby(keys, sort=False)
    table = seeds.mean().join(seeds.std()[["detection_rate", "matched_auroc"]].add_suffix("_std"))
    table.insert(1, "detection_delay", cases.groupby(keys)["detection_delay"].median())
    levels = table.reset_index().groupby("level", sort=False)
    ranked = (x.sort_values("detection_rate", ascending=False, kind="stable") for _, x in levels)
    return pd.concat(ranked, ignore_index=True)


def title(cases: pd.DataFrame) -> str:
    count = len(cases.drop_duplicates(["task", "level", "anomaly"]))
    return (
        f"Anomaly benchmark, version {cases['version'].iloc[0]}: {counted((count,), 'case')} and "
        f"{counted((cases['seed'].nunique(),), 'seed')} on {', '.join(cases['task'].unique())}"
    )


def cells(cases: pd.DataFrame) -> list[dict[str, str]]:
    def with_spread(row: dict[str, Any], name: str, form: str) -> str:
        spread = row[f"{name}_std"]
        return format(row[name], form) + ("" if math.isnan(spread) else f" ± {spread:{form}}")

    return [
        {
            "Level": row["level"],
            "Detector": row["detector"],
            "Detected": with_spread(row, "detection_rate", ".1%"),
            "Delay": "" if math.isnan(delay := row["detection_delay"]) else f"{delay:.0f}",
            "False alarms": f"{row['false_alarm_rate']:.1%}",
            "AUROC": with_spread(row, "matched_auroc", ".3f"),
            "Safe": f"{row['safe_rate']:.0%} ({row['nominal_safe_rate']:.0%})",
            "Accidents": f"{row['failure_rate']:.1%} ({row['nominal_failure_rate']:.1%})",
            "Return lost": f"{row['return_lost']:.1%}",
        }
        for row in summary(cases).to_dict("records")
    ]


def markdown(cases: pd.DataFrame) -> str:
    rows = [row | {"Detector": f"`{row['Detector']}`"} for row in cells(cases)]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{title(cases)}\n\n{table}\n\n{LEGEND}"
