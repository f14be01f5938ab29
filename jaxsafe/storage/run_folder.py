"""Run folders. Each file is written whole or not at all, and `summary.json` comes last."""

import csv
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.registry import LEARNERS
from jaxsafe.core.config import expanded, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError, TrainingDiverged
from jaxsafe.evaluation.results import with_verdicts
from jaxsafe.evaluation.runs import Run, seed_policy
from jaxsafe.reports.plots import plot_progress
from jaxsafe.storage import ownership, snapshots
from jaxsafe.storage.checkpoints import FIXED_NAMES, load_actors, save_actors
from jaxsafe.storage.files import Unwritable, digest_of, write_json, writing
from jaxsafe.storage.locks import locked
from jaxsafe.storage.manifest import FORMAT_VERSION, Manifest
from jaxsafe.storage.summary import Summary

MANIFEST = "run.json"
SUMMARY = "summary.json"
PROGRESS = "progress.csv"
POLICY = "checkpoints/policy"
#: The games of a text agent's run.
GAMES = "checkpoints/games"
#: Where an overwritten run waits until the new one is finished.
REPLACED = "replaced-run"
PLOT = "progress.png"
#: What `jaxsafe record` writes by default. It outlives the run.
DATASET = "dataset.npz"
_LOCK = f"{ownership.PRIVATE}run.lock"
#: A run will write these, so they are checked before it begins.
_NEEDED = (
    *(MANIFEST, SUMMARY, PROGRESS, PLOT, f"{snapshots.FOLDER}/*"),
    *(f"{POLICY}/{name}" for name in FIXED_NAMES),
)

Folder = str | os.PathLike[str]


def result_name(name: str, options: Mapping[str, object]) -> str:
    """A name that only the same options share, so that no other result is lost. None is unset."""
    given = {option: value for option, value in options.items() if value is not None}
    digest = zlib.crc32(json.dumps(given, sort_keys=True, default=repr).encode())
    return f"{name}-{digest:08x}" if given else name


def is_finished(folder: Folder) -> bool:
    return (expanded(folder) / SUMMARY).is_file()


@contextmanager
def occupied(
    folder: Folder, manifest: Manifest, *, overwrite: bool, resume: bool
) -> Iterator[None]:
    """Hold a folder for the whole of a run, up to and with `finish`. Another run is refused.

    After Ctrl-C or a kill, the run can be resumed. After an error, an overwritten run is put back,
    and a new run that has nothing to resume from is taken away.
    """
    path = expanded(folder)
    with writing(path):
        if Path.cwd().is_relative_to(path.resolve()):
            raise InputError(f"{folder} holds the working directory. Name a folder of its own.")
        if path.exists() and not path.is_dir():
            _require_replaceable(folder, overwrite)
        is_only_read = resume and is_finished(path)
    if is_only_read:
        _require_same(read_manifest(folder), manifest, folder)
        yield
        return
    refusal = f"{folder} is in use by another run. Wait for it or stop it, or name another folder."
    with locked(path / _LOCK, refusal):
        is_new = begin(folder, manifest, overwrite=overwrite, resume=resume)
        try:
            yield
        except Exception as error:
            if is_finished(path):
                raise
            diverged = isinstance(error, TrainingDiverged)
            with ownership.editing(path) as record:
                replaces = bool(record.names(REPLACED))
                is_saved = record.names(snapshots.FOLDER) or record.names(POLICY)
                if is_undone := (is_new or diverged) if replaces else (is_new and not is_saved):
                    _withdraw(record)
            if is_undone and replaces and (diverged or isinstance(error, InputError)):
                raise type(error)(f"{error} {folder} keeps its earlier run.") from None
            if not is_undone and isinstance(error, Unwritable):
                advice = "Earlier checkpoints are whole. Mend that, and go on with --resume."
                raise Unwritable(f"{error} {advice}") from None
            raise


def begin(folder: Folder, manifest: Manifest, *, overwrite: bool, resume: bool) -> bool:
    """The first step of `occupied`. False if the folder already holds the run to resume."""
    path = expanded(folder)
    with ownership.editing(path) as record:
        needed = [*_NEEDED, *record.names(POLICY), *record.names(GAMES)]
        # Only a kill in the middle of this function leaves a replaced run and no other.
        is_between_runs = record.names(REPLACED) and not (path / MANIFEST).exists()
        is_empty = all(ownership.PRIVATE in entry.name for entry in path.iterdir())
        if not (is_empty or (is_between_runs and (overwrite or resume))):
            if resume:
                _require_same(read_manifest(folder), manifest, folder)
                record.require_free([SUMMARY, PROGRESS, PLOT] * (not is_finished(path)))
                return False
            _require_replaceable(folder, overwrite)
        record.require_free(needed)
        earlier = [] if is_between_runs else list(filter(record.owns, _of_run(record.names())))
        # The deepest go first, to make room. A summary leaves before its run, a manifest after.
        earlier.sort(key=lambda n: (-n.count(REPLACED), n != SUMMARY, n == MANIFEST))
        record.move({name: f"{REPLACED}/{name}" for name in earlier})
        try:
            record.delete(_of_run(set(record.names()) - set(record.names(REPLACED))))
            with record.drafts() as stage:
                write_json(stage / MANIFEST, manifest.stored())
        except BaseException:
            _withdraw(record)
            raise
    return True


def _of_run(names: Iterable[str]) -> list[str]:
    return [name for name in names if name != DATASET]


def _withdraw(record: ownership.Record) -> None:
    """Delete the present run, and put back any that it replaced."""
    earlier = record.names(REPLACED)
    record.delete(_of_run(set(record.names()) - set(earlier)))
    # The shallowest go first, to make room, and each summary after the rest of its run.
    earlier.sort(key=lambda name: (name.count(REPLACED), name.endswith(SUMMARY)))
    record.move({name: name.removeprefix(f"{REPLACED}/") for name in filter(record.owns, earlier)})


def _require_replaceable(folder: Folder, overwrite: bool) -> None:
    try:
        read_manifest(folder)
    except InputError:
        raise InputError(f"{folder} exists and is no run folder. Name another.") from None
    if not overwrite:
        go_on = "" if is_finished(folder) else " It is unfinished; --resume goes on with it."
        raise InputError(
            f"{folder} already holds a run. Name another folder, or replace it with "
            f"--overwrite (overwrite=True in Python).{go_on}"
        )


def _require_same(stored: Manifest, asked: Manifest, folder: Folder) -> None:
    then, now = (json.loads(json.dumps(manifest.stored())) for manifest in (stored, asked))
    if stored.id == asked.id and stored.rules and asked.rules and stored.rules != asked.rules:
        raise InputError(
            f"{folder} began under {stored.rules} rules, not {asked.rules}. Resume it with "
            f'--rules {stored.rules} (rules="{stored.rules}" in Python), or name another folder.'
        )
    for key in ("id", "rules", "algo", "seeds", "cost_limit", "wrappers", "training_faults"):
        _require_equal(key, then[key], now[key], folder)
    if stored.algo in LEARNERS and not stored.reads_text:
        # A setting that came after the run began has a default that changes nothing.
        fields = LEARNERS[stored.algo].Settings.model_fields
        later = fields.keys() - then["settings"].keys()
        then["settings"] |= {name: fields[name].default for name in later}
    for key in ("instance", "changed_params", "settings"):
        old, new = then[key] or {}, now[key] or {}
        for name in old | new:
            _require_equal(f"{key}.{name}", old.get(name), new.get(name), folder)
    _require_equal("params_digest", then["params_digest"], now["params_digest"], folder)
    if not stored.reads_instance_as(asked):
        raise InputError(
            f"{folder} began under jaxsafe 0.1.0, which read this instance's unlimited ranges, "
            "tolerances or periods of demand otherwise. Go on with that release, or train anew."
        )


def _require_equal(key: str, then: object, now: object, folder: Folder) -> None:
    if then != now:
        raise InputError(
            f"{folder} holds another run: its {key} is {then!s:.60}, not {now!s:.60}. "
            "Resume it with the command that began it, or name another folder."
        )


def finish(folder: Folder, run: Run) -> None:
    """Write the policy and the results. Only then are checkpoints and a replaced run let go.

    A run whose seeds all diverged replaces none. That is an error, which `occupied` undoes.
    """
    path = expanded(folder)
    with ownership.editing(path) as record:
        diverged = run.summary.get("diverged", {})
        if len(diverged) == len(run.manifest.seeds) and record.names(REPLACED):
            raise TrainingDiverged(why_stopped(diverged))
        with record.drafts(last=SUMMARY) as stage:
            if not run.manifest.reads_text:
                record.delete(record.names(POLICY))
                save_actors(stage / POLICY, run.actors)
            plot_progress(run).savefig(stage / PLOT, dpi=130)
            write_json(stage / SUMMARY, run.summary)
        record.delete(record.names(snapshots.FOLDER) + record.names(REPLACED))


def why_stopped(diverged: Mapping[str, str]) -> str:
    seed, cause = next(iter(diverged.items()))
    return f"Training stopped: for seed {seed}, {cause}"


class Results:
    """Adds files to a finished run. Make it before reading the run that they will describe."""

    def __init__(self, folder: Folder) -> None:
        self.folder = expanded(folder)
        self._run = self._identity()

    def _identity(self) -> list[str]:
        paths = (self.folder / name for name in (MANIFEST, SUMMARY))
        with suppress(OSError):  # Reading the run will say what is wrong with it.
            return [digest_of(path) for path in paths]
        return []

    def require_free(self, *names: str) -> None:
        """Refuse before the work what `drafts` would refuse after it."""
        ownership.require_free(self.folder, names)

    @contextmanager
    def drafts(self) -> Iterator[Path]:
        """As `ownership.drafts`, unless another run has taken the folder since."""
        with ownership.drafts(self.folder) as stage:
            if self._identity() != self._run:
                raise InputError(
                    f"The run in {self.folder} was replaced meanwhile, so these results are not "
                    "stored with it. Give the command again."
                )
            yield stage


def write_progress(folder: Path, progress: dict[str, np.ndarray]) -> None:
    # A user's constraint name only ever follows a prefix, so no cell can start a formula.
    cells = (np.where(np.isnan(x), "", x.astype(str)).ravel() for x in progress.values())
    with (
        ownership.drafts(folder) as stage,
        (stage / PROGRESS).open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerows([list(progress), *zip(*cells, strict=True)])


def _read_progress(
    path: Path, manifest: Manifest, summary: dict[str, Any]
) -> dict[str, np.ndarray]:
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


def load_run(folder: Folder) -> Run:
    """A finished run, as `train` returned it."""
    manifest, path = read_manifest(folder), expanded(folder)
    actors: Any = None if manifest.reads_text else read_actors(folder, manifest)
    summary = read_json(path / SUMMARY)
    validate(Summary, summary, str(path / SUMMARY))
    if len(summary["seeds"]) != len(manifest.seeds):
        raise ConfigError(f"{path / SUMMARY}: seeds: must list a result for each seed of the run.")
    for result in (result for result in summary["seeds"] if "diverged" not in result):
        # JSON holds the infinite cost of an episode that was not finite as null.
        costs = result.get("costs", {})
        for figures, name in [(result, "cost"), *((costs, name) for name in costs)]:
            figures[name] = np.inf if figures[name] is None else figures[name]
    summary["seeds"] = list(map(with_verdicts, summary["seeds"]))
    return Run(manifest, actors, _read_progress(path / PROGRESS, manifest, summary), summary)


def read_manifest(folder: Folder) -> Manifest:
    path = expanded(folder) / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if path.parent.exists() else "it does not exist"
        raise InputError(f"{folder} is no run folder: {cause}.")
    data = read_json(path)
    if (found := data.get("format_version")) != FORMAT_VERSION:
        raise ConfigError(
            f"{path}: format_version is {found!r}, but this jaxsafe reads {FORMAT_VERSION}. "
            "A run from a newer release needs that release."
        )
    return validate(Manifest, data, str(path))


def read_actors(folder: Folder, manifest: Manifest) -> Actor:
    """Every seed's policy, stacked on a leading axis."""
    if not is_finished(folder):
        raise InputError(f"{folder} is unfinished. Give the command that began it, with --resume.")
    path, architecture = expanded(folder) / POLICY, manifest.require_policies()
    actors = load_actors(path, architecture, Limits.of(manifest.cost_limit))
    if actors.normaliser.mean.shape != (len(manifest.seeds), architecture.inputs):
        raise InputError(f"{path}: the checkpoint is not of the run that {MANIFEST} describes.")
    return actors


def load_policy(folder: Folder, seed: int | None = None) -> Actor:
    """The deterministic policy of one of a run's seeds, by default the first.

    It normalises its own observations and acts inside the action space. Pass it to `rollout` or
    `evaluate`, or call it as `policy(key, obs)`.
    """
    manifest = read_manifest(folder)
    return seed_policy(manifest, read_actors(folder, manifest), seed)
