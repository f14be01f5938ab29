"""Run folders. Each file is written whole or not at all, and `summary.json` comes last."""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxsafe.core.config import expanded, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError, TrainingDiverged
from jaxsafe.core.structs import PyTree
from jaxsafe.storage import ownership, snapshots
from jaxsafe.storage.checkpoints import FIXED_NAMES, load_policies, seed_policy
from jaxsafe.storage.files import Unwritable, digest_of, write_json, writing
from jaxsafe.storage.locks import locked
from jaxsafe.storage.manifest import FORMAT_VERSION, Manifest
from jaxsafe.storage.progress_table import PROGRESS

MANIFEST = "run.json"
SUMMARY = "summary.json"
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


def require_finished(folder: Folder) -> None:
    if not is_finished(folder):
        raise InputError(f"{folder} is unfinished. Give the command that began it, with --resume.")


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
        read_manifest(folder).require_same(manifest, folder)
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
                advice = "Earlier checkpoints are whole. Fix that, and go on with --resume."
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
                read_manifest(folder).require_same(manifest, folder)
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


def finish(
    folder: Folder, manifest: Manifest, summary: dict[str, Any], write: Callable[[Path], None]
) -> None:
    """Store the summary, after the policy and the plot that `write` puts into a folder of drafts.

    Only then are checkpoints and a replaced run let go. A run whose seeds all diverged replaces
    none. That is an error, which `occupied` undoes.
    """
    with ownership.editing(expanded(folder)) as record:
        if record.names(REPLACED):
            require_a_sound_seed(manifest, summary)
        with record.drafts(last=SUMMARY) as stage:
            if not manifest.reads_text:
                record.delete(record.names(POLICY))
            write(stage)
            write_json(stage / SUMMARY, summary)
        record.delete(record.names(snapshots.FOLDER) + record.names(REPLACED))


def require_a_sound_seed(manifest: Manifest, summary: Mapping[str, Any]) -> None:
    if len(diverged := summary.get("diverged", {})) == len(manifest.seeds):
        seed, cause = next(iter(diverged.items()))
        raise TrainingDiverged(f"Training stopped: for seed {seed}, {cause}")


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


def read_actors(
    folder: Folder, manifest: Manifest, network: Any = None, task: tuple[Any, Any] = (None, None)
) -> PyTree:
    """Every seed's policy, stacked on a leading axis."""
    require_finished(folder)
    return load_policies(expanded(folder) / POLICY, manifest, network, task)


def load_policy(
    folder: Folder,
    seed: int | None = None,
    *,
    network: Any = None,
    env: Any = None,
    params: Any = None,
) -> Any:
    """The deterministic policy of one of a run's seeds, to pass to `rollout` or `evaluate`.

    That of a built-in learner normalises its own observations and acts inside the action space.
    It can be called as `policy(key, obs)`, except that those of `ppo-saute`, `hdpo` and `vine` need
    their memory. A shielded run's policy brings its shield. A learner of your own must be
    registered first.

    Args:
        folder: A finished run.
        seed: By default the first.
        network: The module that was given to `train`, unless a registered algorithm has it.
        env: The environment, if the folder cannot rebuild it, for a shield, a model-based learner
            or one of your own. By default a shield is that of the task that was trained on.
        params: Its parameters.
    """
    manifest = read_manifest(folder)
    return seed_policy(manifest, read_actors(folder, manifest, network, (env, params)), seed)
