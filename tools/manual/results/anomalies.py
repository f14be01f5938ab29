"""The tables of the anomaly benchmark."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from jaxsafe.evaluation.intervals import mean_interval
from jaxsafe.reports.benchmark_table import summary
from manual.results.cells import Machines, estimate
from manual.tables import Row, plain


def at_level(cases: pd.DataFrame, level: str, machines: Machines) -> Iterator[Row]:
    for row in summary(cases[cases["level"] == level]).to_dict("records"):
        own = cases[(cases["level"] == level) & (cases["detector"] == row["detector"])]
        seeds = own.groupby("seed")[["detection_rate", "matched_auroc"]].mean()
        rate, auroc = (mean_interval(seeds[name].to_numpy(), 0, 1) for name in seeds)
        first = own.iloc[0].to_dict()
        yield {
            "Detector": plain(row["detector"]),
            "Detected": estimate(*rate, "{:.1%}".format),
            "False alarms": f"{row['false_alarm_rate']:.1%}",
            "Delay": f"{row['detection_delay']:.0f}",
            "AUROC": estimate(*auroc, "{:.3f}".format),
            "Machine": machines(first | {"versions": first}),
        }


def harm(cases: pd.DataFrame) -> Iterator[Row]:
    for row in summary(cases).drop_duplicates("level").to_dict("records"):
        yield {
            "Level": f"`{row['level']}`",
            "Safe, nominal": f"{row['nominal_safe_rate']:.0%}",
            "Safe, under faults": f"{row['safe_rate']:.0%}",
            "Accidents": f"{row['failure_rate']:.1%}",
            "Return lost": f"{row['return_lost']:.1%}",
        }


def detected_by(cases: pd.DataFrame, key: str) -> Iterator[Row]:
    """At `hard`, for each task or each anomaly."""
    hard = cases[cases["level"] == "hard"]
    rates = hard.pivot_table("detection_rate", key, "detector", sort=False)
    for name, row in rates[list(summary(hard)["detector"])].iterrows():
        yield {key.capitalize(): f"`{name}`"} | {plain(k): f"{x:.0%}" for k, x in row.items()}


def headline(cases: pd.DataFrame) -> dict[str, Any]:
    hard = summary(cases[cases["level"] == "hard"]).set_index("detector")
    return {
        "best": f"{hard['detection_rate'].iloc[0]:.0%}",
        "false_alarms": f"{hard['false_alarm_rate'].iloc[0]:.0%}",
        "riqn": f"{hard.loc['riqn', 'detection_rate']:.0%}",
    }
