"""Locks between processes. The system lets one go when its process ends, however it ends."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import folder_for, writing


@contextmanager
def locked(path: Path, refusal: str, seconds: float = 0) -> Iterator[None]:
    """Hold the lock `path`, or refuse after `seconds`. Its file is there only meanwhile."""
    with folder_for(path), ExitStack() as stack:
        with writing(path.parent):
            try:
                stack.callback(_acquire(path, seconds).release)
            except Timeout:
                raise InputError(refusal) from None
            except NotImplementedError:
                raise OSError("its file system has no locks") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file, so filelock does.
                path.unlink()


def _acquire(path: Path, seconds: float) -> FileLock:
    """A holder deletes the file before letting go, so a lock on a deleted file is no lock."""
    while True:
        if path.is_symlink():
            raise OSError(f"{path.name} is a link")
        with path.open("ab") as before:
            (lock := FileLock(path)).acquire(timeout=seconds)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(before.fileno()), path.stat()):
                    return lock
            lock.release()
