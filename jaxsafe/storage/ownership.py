"""The record of the files that we wrote into a folder. Only those are ever replaced or deleted.

A file is ours while the record has its name and the digest of its content. So a copy, a link and
a file that the user has edited are all the user's. Write with `drafts`, and delete with `editing`.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from jaxsafe.core.config import Config, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.storage.files import Unwritable, digest_of, folder_for, write_json, writing
from jaxsafe.storage.locks import locked
from jaxsafe.storage.unrecorded import recognise

FORMAT_VERSION = 1
#: The record, the locks and the drafts have names that begin so.
PRIVATE = ".jaxsafe-"
RECORD, _LOCK, _DRAFTS = (f"{PRIVATE}{name}" for name in ("record", "record.lock", "drafts"))
_SECONDS_TO_WAIT = 600


def _inside(name: str) -> str:
    path = PurePath(name)
    if path.anchor or ".." in path.parts or not path.name or "\0" in name:
        raise ValueError("is no path inside the folder")
    return name


class _Stored(Config):
    format_version: Literal[1]
    files: dict[
        Annotated[str, AfterValidator(_inside)],
        list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]],
    ]
    """SHA-256 digests by path. While a file is being replaced, it has two."""


class Record:
    """What we wrote into `folder`, by paths relative to it. To change it, use `editing`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not os.path.lexists(path := folder / RECORD):
            plain = filter(self._is_plain, recognise(folder))
            self._files = {name: [digest_of(folder / name)] for name in plain}
            return
        try:
            self._files = dict(validate(_Stored, read_json(path), str(path)).files)
        except ConfigError as error:
            raise ConfigError(
                f"{error}\nThis record of what jaxsafe wrote is damaged or from a newer release, "
                "so nothing was changed. Delete it to go on, or name another folder."
            ) from None

    def names(self, under: str = "") -> list[str]:
        """What we once wrote, in the whole folder or a subfolder. It may have changed since."""
        return sorted(n for n in self._files if not under or n.startswith(f"{under}/"))

    def owns(self, name: str) -> bool:
        with suppress(OSError):
            if name in self._files and self._is_plain(name):
                return digest_of(self.folder / name) in self._files[name]
        return False

    def is_free(self, name: str) -> bool:
        """Whether writing `name` would lose nothing of the user's."""
        return self._obstacle(name) is None

    def require_free(self, names: Iterable[str]) -> None:
        if obstacles := list(dict.fromkeys(filter(None, map(self._obstacle, names)))):
            name, *others = obstacles
            also = f" The same goes for {', '.join(others[:5])}." if others else ""
            cause = "jaxsafe has no record of writing it"
            if (self.folder / name).is_symlink():
                cause = "it is a link"
            elif name in self._files:
                cause = "it has changed since jaxsafe wrote it"
            raise InputError(
                f"{self.folder / name} is in the way, and is kept because {cause}. "
                "Move or delete it, or name another folder." + also
            )

    def _obstacle(self, name: str) -> str | None:
        if blocked := self._blocked_parent(name):
            return blocked
        return name if os.path.lexists(self.folder / name) and not self.owns(name) else None

    def _blocked_parent(self, name: str) -> str | None:
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            path = self.folder / parent
            if path.is_symlink() or (path.exists() and not path.is_dir()):
                return str(parent)
        return None

    def _is_plain(self, name: str) -> bool:
        path = self.folder / name
        return not self._blocked_parent(name) and not path.is_symlink() and path.is_file()

    def note(self, names: Iterable[str]) -> None:
        """Count these files as ours, as they now are. For a log, or a cache's damaged entry."""
        self._files |= {n: [digest_of(self.folder / n)] for n in names if self._is_plain(n)}
        self._save()

    def delete(self, names: Iterable[str]) -> None:
        """Delete those that are ours, and any folder that this empties. Forget the others."""
        for name in list(names):
            if self.owns(name):
                (self.folder / name).unlink()
                self._prune(name)
            self._files.pop(name, None)
        self._save()

    def move(self, targets: Mapping[str, str]) -> None:
        """Rename files of ours in the order given, all or none. Each target is empty by then."""
        self.require_free(targets.values())
        digests = {new: self._files[old] for old, new in targets.items()}
        with self._changing(digests) as undo:
            for old, new in targets.items():
                undo.enter_context(folder_for(self.folder / new))
                (self.folder / old).replace(self.folder / new)
                undo.callback((self.folder / new).replace, self.folder / old)
        for old in targets.keys() - digests.keys():
            del self._files[old]
            self._prune(old)
        self._save()

    @contextmanager
    def drafts(self, last: str = "") -> Iterator[Path]:
        """An empty folder to write into. Its files then enter the real one, all or none.

        Args:
            last: A file that enters after the others.
        """
        spare = self.folder / _DRAFTS
        shutil.rmtree(spare, ignore_errors=True)  # What a killed command left.
        try:
            (stage := spare / "new").mkdir(parents=True)
            try:
                yield stage
            except Unwritable as error:
                raise Unwritable(str(error).replace(str(stage), str(self.folder))) from None
            names = [p.relative_to(stage).as_posix() for p in stage.rglob("*") if p.is_file()]
            self._enter(stage, sorted(names, key=lambda name: (name == last, name)), spare)
        finally:
            shutil.rmtree(spare, ignore_errors=True)

    def _enter(self, stage: Path, names: list[str], spare: Path) -> None:
        self.require_free(names)
        with self._changing({name: [digest_of(stage / name)] for name in names}) as undo:
            for number, name in enumerate(names):
                undo.enter_context(folder_for(path := self.folder / name))
                if path.exists():
                    _duplicate(path, earlier := spare / str(number))
                    undo.callback(earlier.replace, path)
                else:
                    undo.callback(path.unlink, missing_ok=True)
                (stage / name).replace(path)
        with suppress(Unwritable):  # The stored record already covers the new files.
            self._save()

    @contextmanager
    def _changing(self, digests: dict[str, list[str]]) -> Iterator[ExitStack]:
        """Record both states first, so that a kill leaves no file of ours unknown."""
        before, was_stored = self._files, (self.folder / RECORD).exists()

        def restore() -> None:
            self._files = before
            self._save() if was_stored else (self.folder / RECORD).unlink(missing_ok=True)

        with ExitStack() as undo:
            undo.callback(restore)
            self._files = before | {n: [*before.get(n, ()), *new] for n, new in digests.items()}
            self._save()
            yield undo
            undo.pop_all()
        self._files = before | digests

    def _prune(self, name: str) -> None:
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                (self.folder / parent).rmdir()

    def _save(self) -> None:
        if self._files:
            files = dict(sorted(self._files.items()))
            write_json(self.folder / RECORD, {"format_version": FORMAT_VERSION, "files": files})
        else:
            (self.folder / RECORD).unlink(missing_ok=True)


def _duplicate(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:
        shutil.copy2(path, copy)


@contextmanager
def editing(folder: Path) -> Iterator[Record]:
    """A folder's record, while other commands wait. One such block cannot hold another."""
    refusal = f"Another command is still writing into {folder}. Try again when it has ended."
    with locked(folder / _LOCK, refusal, _SECONDS_TO_WAIT), writing(folder):
        yield Record(folder)


@contextmanager
def drafts(folder: Path, replaces: Callable[[str], object] = lambda name: False) -> Iterator[Path]:
    """An empty folder to write into. Its files then enter `folder`, all or none.

    Args:
        folder: It is made if need be. A file of the user's that is in the way is an error.
        replaces: Picks earlier files of ours that go, even if no new one has their name.
    """
    with editing(folder) as record:
        with record.drafts() as stage:
            yield stage
            spent = [n for n in record.names() if replaces(n) and not (stage / n).exists()]
        if spent:
            record.delete(spent)


def require_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse before the work what `drafts` would refuse after it."""
    with writing(folder):
        Record(folder).require_free(names)
