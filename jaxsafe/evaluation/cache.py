"""The solves in a run folder's `optima/`. One that is missing or damaged only costs time."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from jaxsafe.core.config import Config, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.storage import ownership
from jaxsafe.storage.files import write_json

#: Entries of version 1 have no checksum, and their proofs may be false. They are solved again.
CACHE_VERSION = 2
FOLDER = "optima"
_MOST_RECENT = 64


class Entry(Config):
    format_version: int = CACHE_VERSION


E = TypeVar("E", bound=Entry)

# The last solves. The learners of a grid meet the same scenarios, one after another.
RECENT: OrderedDict[str, Entry] = OrderedDict()


class Cache(NamedTuple):
    run_folder: Path | None
    #: False where a name does not settle its problem, as with a user's code.
    is_usable: bool

    def get(
        self, name: str, kind: type[E], solve: Callable[[], E], suffices: Callable[[E], bool]
    ) -> E:
        """The entry of that `name`, a digest of its problem. It is solved unless one `suffices`."""
        if not self.is_usable:
            return solve()
        stored, recent = self._read(name, kind), RECENT.pop(name, None)
        known = (x for x in (stored, recent) if isinstance(x, kind) and suffices(x))
        RECENT[name] = entry = next(known, None) or solve()
        if len(RECENT) > _MOST_RECENT:
            RECENT.popitem(last=False)
        if entry is not stored:
            self._write(name, entry)
        return entry

    def _read(self, name: str, kind: type[E]) -> E | None:
        if self.run_folder is None:
            return None
        try:
            content = read_json(self.run_folder / FOLDER / name)
            checksum, entry = content.pop("sha256", None), validate(kind, content, name)
        except ConfigError:
            return None
        is_sound = entry.format_version == CACHE_VERSION and checksum == _checksum(name, entry)
        return entry if is_sound else None

    def _write(self, name: str, entry: Entry) -> None:
        if self.run_folder is None:
            return
        content = entry.model_dump(exclude_none=True) | {"sha256": _checksum(name, entry)}
        with suppress(InputError), ownership.editing(self.run_folder) as record:
            # The name is a digest of the problem, so what bears it is an entry, however damaged.
            record.note([f"{FOLDER}/{name}"])
            with record.drafts() as stage:
                (stage / FOLDER).mkdir()
                write_json(stage / FOLDER / name, content)


def _checksum(name: str, entry: Entry) -> str:
    content = entry.model_dump(exclude_none=True)
    return hashlib.sha256(json.dumps([name, content], sort_keys=True).encode()).hexdigest()
