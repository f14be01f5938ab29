"""`detect` and `audit` on a run or a named policy, with their results written into its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.core.shield import shielded_policy
from jaxsafe.evaluation.results import evaluation_key
from jaxsafe.evaluation.subject import Subject, load_run_subject, named_policy
from jaxsafe.evaluation.user_code import names_object, resolved, temporary_imports
from jaxsafe.robustness.audit import Audit, audit
from jaxsafe.robustness.detect import detect
from jaxsafe.robustness.scoring import Detection, detector_settings
from jaxsafe.storage.detectors import save_detector, why_unsavable
from jaxsafe.storage.files import write_json
from jaxsafe.storage.run_folder import Folder, result_name

#: Detectors as they were typed. Those of one name from different files get different results.
Sources = Sequence[str]


def detect_run(
    folder: Folder, *, seed: int = 0, policy_seed: int | None = None, **options: Any
) -> Detection:
    """`detect` for one of a run's policies, by default the first. `options` are its keywords.

    It writes `detection.json` into the folder, and each alarm as `detection-<detector>.npz`.
    With options, the names gain a digest of them; `report["files"]` lists them. An alarm that no
    file can hold, as on a host detector, is listed with the cause in `report["unsaved"]`.
    """
    return detect_subject(load_run_subject(folder), seed, policy_seed, **options)


def audit_run(
    folder: Folder,
    *,
    seed: int = 0,
    policy_seed: int | None = None,
    fallback: Folder | None = None,
    **options: Any,
) -> Audit:
    """`audit` for one of a run's policies, by default the first. `options` are its keywords.

    `fallback` is "heuristic", "mpc", "random", "pretrained", "FILE.py:NAME" or another run's
    folder. It writes `audit.json` and `audit.html` into the folder, with names as for
    `detect_run`.
    """
    with temporary_imports():
        return audit_subject(load_run_subject(folder), seed, policy_seed, fallback, **options)


def detect_subject(
    subject: Subject, seed: int, policy_seed: int | None, sources: Sources = (), **options: Any
) -> Detection:
    # For sensors, None means all, which is not the default.
    named = options | ({"sensors": "*"} if options.get("sensors", ()) is None else {})
    if options.get("detectors") is not None:
        chosen = detector_settings(options["detectors"])
        named["detectors"] = {kind.name: dict(own) for kind, own in chosen.items()}
    task, about, stem = _prepare(subject, seed, policy_seed, "detection", named, sources)
    subject.results.require_free(f"{stem}.json")
    return store_detection(subject.results, stem, detect(*task, **options), about)


def store_detection(results: Any, stem: str, found: Detection, about: dict[str, Any]) -> Detection:
    causes = {name: why_unsavable(alarm.detector) for name, alarm in found.alarms.items()}
    files = {f"{stem}-{name}.npz": x for name, x in found.alarms.items() if not causes[name]}
    report = about | found.report | {"files": [f"{stem}.json", *files]}
    if unsaved := {name: cause for name, cause in causes.items() if cause}:
        report["unsaved"] = unsaved
    with results.drafts() as stage:
        for name, alarm in files.items():
            save_detector(stage / name, alarm)
        write_json(stage / f"{stem}.json", report)
    return replace(found, report=report)


def stored_note(folder: Path, report: dict[str, Any]) -> str:
    note = f"These results are in {folder / report['files'][0]}, beside the alarms."
    unsaved = (f"One is not saved: {cause}" for cause in report.get("unsaved", {}).values())
    return "\n".join([note, *unsaved])


def audit_subject(
    subject: Subject,
    seed: int,
    policy_seed: int | None,
    fallback: Folder | None = None,
    sources: Sources = (),
    **options: Any,
) -> Audit:
    named = options | {"fallback": fallback and str(fallback)}
    if "detector" in options:
        named["detector"] = getattr(options["detector"], "name", options["detector"] or "none")
    task, about, stem = _prepare(subject, seed, policy_seed, "audit", named, sources)
    title = subject.title + f", split {about.get('split')}" * ("split" in about)
    words = {"title": title + f", seed {about['policy_seed']}" * ("algo" in about)}
    if fallback is not None:
        options["fallback"], words["fallback"] = named_policy(
            str(fallback), *task[:2], "--fallback"
        )
        if subject.about.get("shield"):
            options["fallback"] = shielded_policy(*task[:2], options["fallback"])
            words["fallback"] += " behind the shield"
    if options.get("cost_limit") is None:
        options["cost_limit"] = subject.cost_limit
    subject.results.require_free(*(files := [f"{stem}.json", f"{stem}.html"]))
    found = audit(*task, **options)
    found = replace(found, report=about | found.report | words | {"files": files})
    with subject.results.drafts() as stage:
        found.save(stage / stem)
    return found


def _prepare(
    subject: Subject,
    seed: int,
    policy_seed: int | None,
    name: str,
    options: dict[str, Any],
    sources: Sources,
) -> tuple[tuple[Any, Any, Any, Any], dict[str, Any], str]:
    """The arguments of the call, the first keys of its report, and the stem of its files' names."""
    key = evaluation_key(whole_number("seed", seed, least=0))
    policy_seed, policy = subject.policy(policy_seed)
    about = {"format_version": None, **subject.about, "policy_seed": policy_seed}
    seeds = {"seed": seed or None, "policy_seed": subject.unless_first(policy_seed)}
    files = sorted(map(resolved, filter(names_object, sources)))
    stem = result_name(name, seeds | options | {"progress": None, "sources": files or None})
    return (subject.env, subject.params, policy, key), about | {"evaluation_seed": seed}, stem
