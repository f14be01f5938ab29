"""`jaxsafe detect FILE`: the options for logs, and what is done with them."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.detection_tables import print_detection
from jaxsafe.cli.options import flag, given
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table
from jaxsafe.core.errors import InputError, whole_number

_MOST_ALARMS_SHOWN, _MOST_PLOTS, _MOST_NAMES = 30, 20, 40


@dataclass(frozen=True)
class Logs:
    more_files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="More logs.")
    ] = None
    nominal: Annotated[
        list[Path] | None,
        flag("--nominal", "FILE", "A log that is known to be healthy. May be repeated."),
    ] = None
    actions: Annotated[
        list[str] | None,
        flag("--action", "COLUMN", "A log's column that is an action. May be repeated."),
    ] = None
    ignore: Annotated[
        list[str] | None,
        flag("--ignore", "COLUMN", "A log's column to leave out, or a pattern. May be repeated."),
    ] = None


def names_file(name: str) -> bool:
    """An id or a run folder is none."""
    from jaxsafe.core.config import expanded
    from jaxsafe.storage.logs.loading import SUFFIXES

    path = expanded(name)
    return path.is_file() or (path.suffix.lower() in SUFFIXES and not path.is_dir())


def detect_in_files(
    first: str,
    logs: Logs,
    detectors: faults.Detectors,
    false_alarm_rate: float | None,
    seed: int,
    out: Path | None,
) -> Output:
    from jaxsafe.core.config import expanded
    from jaxsafe.evaluation.results import evaluation_key
    from jaxsafe.evaluation.subject import ResultsFolder
    from jaxsafe.evaluation.user_code import names_object, resolved
    from jaxsafe.robustness.logs import is_labelled
    from jaxsafe.robustness.run_checks import store_detection, stored_note
    from jaxsafe.robustness.watching import DETECTOR
    from jaxsafe.storage.files import digest_of
    from jaxsafe.storage.logs.columns import matches
    from jaxsafe.storage.run_folder import result_name

    columns: dict[str, Any] = given(actions=logs.actions, ignore=logs.ignore)
    paths = [first, *map(str, logs.more_files or ())], [*map(str, logs.nominal or ())]
    judged, nominal = ({x: jaxsafe.load_log(x, **columns) for x in own} for own in paths)
    digests = {name: digest_of(expanded(name)) for name in judged | nominal}
    seen: dict[str, str] = {}
    for name in (*paths[0], *paths[1]):
        if digests[name] in seen:
            raise InputError(f"{name} and {seen[digests[name]]} hold the same log. Give it once.")
        seen[digests[name]] = name
    ignored = [x for log in (judged | nominal).values() for x in log.about.get("ignored", ())]
    for pattern in (x for x in logs.ignore or () if not any(matches(n, [x]) for n in ignored)):
        raise InputError(f"--ignore {pattern}: no log has such a column or array to leave out.")
    has_labels = any(map(is_labelled, judged.values()))
    if not (has_labels or nominal):
        raise InputError(
            f"{first} marks no anomaly. To list its alarms, name a log known to be healthy: "
            "--nominal FILE. To score detectors, give it onsets, or a column named anomalous."
        )

    chosen = detectors.parse(() if has_labels else [DETECTOR])
    rate: dict[str, Any] = given(false_alarm_rate=false_alarm_rate)
    sources = sorted(map(resolved, filter(names_object, detectors.detectors or ())))
    asked = {"detectors": chosen, "seed": seed or None, "sources": sources or None} | rate | columns
    stem = result_name("detection" if has_labels else "alarms", asked)
    results = ResultsFolder(
        options.run_folder(out, False, f"{Path(first).stem}-detect"),
        {"log": [digests[x] for x in judged], "nominal log": [digests[x] for x in nominal]},
    )
    results.require_free(f"{stem}.json")
    key = evaluation_key(whole_number("seed", seed, least=0))
    if not has_labels:
        found = jaxsafe.watch_logs(judged, nominal, key, detector=chosen or DETECTOR, **rate)
        return _store_alarms(found, results, stem)
    scored = jaxsafe.detect_logs(judged, key, nominal=nominal, detectors=chosen, **rate)
    about = {"format_version": None, "logs": [*judged], "nominal_logs": [*nominal], "seed": seed}
    report = store_detection(results, stem, scored, about).report
    return Output(report, partial(_show_metrics, report), stored_note(results.folder, report))


def _store_alarms(found: Any, results: Any, stem: str) -> Output:
    from jaxsafe.core.formatting import csv_cell
    from jaxsafe.storage.detectors import save_detector, why_unsavable
    from jaxsafe.storage.files import write_json

    logs = sorted(found.traces, key=lambda name: not found.traces[name].spans)[:_MOST_PLOTS]
    numbers = {name: f"-{at}" * (len(found.traces) > 1) for at, name in enumerate(found.traces, 1)}
    plots = {f"{stem}{numbers[name]}.png": name for name in logs}
    saved = [] if why_unsavable(found.alarm.detector) else [f"{stem}.npz"]
    report = found.report | {"files": [f"{stem}.json", f"{stem}.csv", *plots, *saved]}
    with results.drafts() as stage:
        write_json(stage / f"{stem}.json", report)
        found.alarms.map(csv_cell).to_csv(stage / f"{stem}.csv", index=False)
        for file, name in plots.items():
            found.plot(name).savefig(stage / file, dpi=110)
        for file in saved:
            save_detector(stage / file, found.alarm)
    note = f"These alarms are in {results.folder / stem}.csv, and a plot is {next(iter(plots))}."
    return Output(report, partial(_show_alarms, report), note)


def _show_alarms(report: dict[str, Any]) -> None:
    from jaxsafe.core.formatting import counted

    alarms, expected = report["alarms"], report["expected_false_alarms"]
    title = (
        f"{counted((len(alarms),), 'alarm')} from {report['detector']}. If all were healthy, about "
        f"{expected:.2g} would be expected by chance."
    )
    if shown := alarms[:_MOST_ALARMS_SHOWN]:
        keys = [key for key in shown[0] if any(row[key] is not None for row in shown)]
        headers = [key.replace("_", " ").replace("sensor", "suspected sensor") for key in keys]
        rows = ([("" if row[key] is None else row[key]) for key in keys] for row in shown)
        print_table(title, [header.capitalize() for header in headers], rows)
    else:
        print(title)
    if len(alarms) > len(shown):
        print(f"These are the first {len(shown)}.")
    print(_read_from(report))


def _show_metrics(report: dict[str, Any]) -> None:
    print_detection(", ".join(report["logs"]), report)
    print(_read_from(report))
    if report["is_cut"]:
        print(
            "Steps count from a stretch's start. If the process changes with the time since a "
            "log's start, the results also measure that."
        )


def _read_from(report: dict[str, Any]) -> str:
    def listed(names: list[str]) -> str:
        return ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES) or "none"

    counts, noun = report["episodes"], "stretches" if report["is_cut"] else "episodes"
    uses = "{fitting:,} for the fit, {tuning:,} for tuning, {thresholds:,} for the thresholds"
    control = f", {count:,} for the control" if (count := report.get("nominal_episodes")) else ""
    return (
        f"Sensors: {listed(report['sensors'])}. Actions: {listed(report['actions'])}.\n"
        f"Nominal {noun} of up to {report['max_steps']:,} steps: {uses.format(**counts)}{control}."
    )
