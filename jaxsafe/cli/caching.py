"""JAX's persistent cache of compiled programs, which the commands turn on."""

import hashlib
import os
import re
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from stat import S_ISREG
from typing import Any

from platformdirs import user_cache_path

#: Begins each entry. JAX's own begin with a zlib or a Zstandard header.
MARK = b"jaxsafe program 1\n"
#: Ends each key, so that other programs that share the folder never meet these entries.
_SUFFIX = "-checked"
MAX_BYTES = 2**29
_SECONDS_BETWEEN_TRIMS = 3_600
_NO = {"0", "f", "false", "n", "no", "off"}
_ENTRY = re.compile(r".+-[0-9a-f]{64}(-checked)?-cache")
# Entries without a checksum begin as zlib or Zstandard streams do.
_BEGINNINGS = (MARK, b"\x78\x9c", b"\x28\xb5\x2f\xfd")


def enable_cache() -> None:
    """Set defaults in the environment, which JAX reads when it is first imported.

    The user's own `JAX_COMPILATION_CACHE_DIR` or `JAX_ENABLE_COMPILATION_CACHE=0` wins. A program
    that calls a command with JAX already loaded keeps its settings.
    """
    if "jax" in sys.modules or os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in _NO:
        return
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        try:
            folder = user_cache_path("jaxsafe", appauthor=False) / "programs"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _trim(folder)
        except (OSError, RuntimeError):
            return  # A home that is unknown or cannot be written only costs time.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    # So does a full disk.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    # The many small programs add up to seconds.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    check_entries()


def _trim(folder: Path) -> None:
    """Delete the entries used longest ago, down to `MAX_BYTES`. Any other file stays.

    JAX's own bound reads the whole folder for each program that it adds, which in a full cache
    takes longer than compiling.
    """
    stamp = folder / "trimmed"
    if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _SECONDS_BETWEEN_TRIMS:
        return
    stamp.touch()
    entries = []
    for path in folder.glob("*-cache"):
        with suppress(FileNotFoundError):  # Another command may be trimming too.
            if _ENTRY.fullmatch(path.name) and S_ISREG((facts := path.lstat()).st_mode):
                entries.append((max(facts.st_atime, facts.st_mtime), facts.st_size, path))
    held = 0
    for _, size, path in sorted(entries, reverse=True):
        if (held := held + size) > MAX_BYTES:
            with suppress(FileNotFoundError):
                with path.open("rb") as file:
                    is_entry = file.read(len(MARK)).startswith(_BEGINNINGS)
                if is_entry:
                    path.unlink()


def check_entries() -> None:
    """Add checksums, as JAX trusts an entry and never writes it twice. There is no public way."""
    module: Any = import_module("jax._src.compilation_cache")
    plain = module.get_file_cache

    def checked(path: str) -> Any:
        found = plain(path)
        return found and (_Checked(found[0]), found[1])

    module.get_file_cache = checked


def _header(key: str, value: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(value)
    return MARK + digest.digest()


class _Checked:
    def __init__(self, inner: Any) -> None:
        self._inner, self._path = inner, inner._path

    def get(self, key: str) -> bytes | None:
        if (entry := self._inner.get(key + _SUFFIX)) is None:
            return None
        value = entry[len(MARK) + hashlib.sha256().digest_size :]
        if entry.startswith(_header(key, value)):
            return value
        (self._path / f"{key}{_SUFFIX}-cache").unlink(missing_ok=True)
        return None

    def put(self, key: str, value: bytes) -> None:
        self._inner.put(key + _SUFFIX, _header(key, value) + value)
