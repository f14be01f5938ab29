"""`detect` and `audit` on a stored run, with their results written into its folder."""

from dataclasses import replace
from typing import Any

from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.evaluation.results import evaluation_key
from jaxsafe.robustness.audit import Audit, audit
from jaxsafe.robustness.detect import Detection, detect
from jaxsafe.solver.heuristics import rule_based_policy
from jaxsafe.storage.detectors import save_detector
from jaxsafe.storage.files import write_json
from jaxsafe.storage.run_folder import Folder, Results, load_policy, read_manifest, result_name

RULE = "rule"


class _Stored:
    """One of a run's policies, with its task."""

    def __init__(self, folder: Folder, seed: int, policy_seed: int | None) -> None:
        self.results, self.manifest = Results(folder), read_manifest(folder)
        key = evaluation_key(whole_number("seed", seed, least=0))
        self.task: tuple[Any, Any, Any, Any] = (
            *self.manifest.rebuild(),
            load_policy(folder, policy_seed),
            key,
        )
        policy_seed = self.manifest.seeds[0] if policy_seed is None else policy_seed
        self.about = self.manifest.subject | {"policy_seed": policy_seed, "evaluation_seed": seed}
        self._seeds = {"seed": seed or None}
        self._seeds["policy_seed"] = None if policy_seed == self.manifest.seeds[0] else policy_seed

    def stem(self, name: str, options: dict[str, Any]) -> str:
        return result_name(name, self._seeds | options | {"progress": None})


def detect_run(
    folder: Folder, *, seed: int = 0, policy_seed: int | None = None, **options: Any
) -> Detection:
    """`detect` for one of a run's policies, by default the first. `options` are its keywords.

    It writes `detection.json` into the folder, and each alarm as `detection-<detector>.npz`.
    With options, the names gain a digest of them; `report["files"]` lists them.
    """
    run = _Stored(folder, seed, policy_seed)
    # For sensors, None means all, which is not the default.
    named = options | ({"sensors": "*"} if options.get("sensors", ()) is None else {})
    stem = run.stem("detection", named)
    run.results.require_free(f"{stem}.json")
    found = detect(*run.task, **options)
    files = {f"{stem}-{name}.npz": alarm for name, alarm in found.alarms.items()}
    report = {"format_version": None, **run.about, **found.report}
    report["files"] = [f"{stem}.json", *files]
    with run.results.drafts() as stage:
        for name, alarm in files.items():
            save_detector(stage / name, alarm)
        write_json(stage / f"{stem}.json", report)
    return replace(found, report=report)


def audit_run(
    folder: Folder,
    *,
    seed: int = 0,
    policy_seed: int | None = None,
    fallback: Folder | None = None,
    **options: Any,
) -> Audit:
    """`audit` for one of a run's policies, by default the first. `options` are its keywords.

    `fallback` is "rule" for an operations problem's plain rule, or another run's folder. It
    writes `audit.json` and `audit.html` into the folder, with names as for `detect_run`.
    """
    run = _Stored(folder, seed, policy_seed)
    title = f"{run.manifest.title}, seed {run.about['policy_seed']}"
    spare: Any = None
    about: dict[str, Any] = {"title": title}
    if fallback == RULE:
        spare, about["fallback"] = rule_based_policy(*run.task[:2]), "the rule-based policy"
    elif fallback is not None:
        spare, other = load_policy(fallback), read_manifest(fallback)
        about["fallback"] = f"the policy of {other.title}"
        shapes = [m.architecture and m.architecture[:3] for m in (other, run.manifest)]
        if shapes[0] != shapes[1]:
            raise InputError(f"{fallback} has other observations or actions than {folder}.")
    keywords = dict(options)
    if keywords.get("cost_limit") is None:
        keywords["cost_limit"] = run.manifest.cost_limit
    named = options | {"fallback": fallback and str(fallback)}
    stem = run.stem(
        "audit", named | ({} if options.get("detector", True) else {"detector": "none"})
    )
    names = [f"{stem}.{suffix}" for suffix in ("json", "html")]
    run.results.require_free(*names)
    found = audit(*run.task, fallback=spare, **keywords)
    report = {"format_version": None, **run.about, **found.report, **about, "files": names}
    found = replace(found, report=report)
    with run.results.drafts() as stage:
        found.save(stage / stem)
    return found
