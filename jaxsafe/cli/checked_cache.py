"""Checksums on the entries of JAX's cache, which JAX trusts as they are and never writes twice."""

import hashlib
from importlib import import_module
from typing import Any

#: Begins each entry. JAX's own begin with a zlib or a Zstandard header.
MARK = b"jaxsafe program 1\n"
#: Ends each key, so that other programs that share the folder never meet these entries.
_SUFFIX = "-checked"


def check_entries() -> None:
    """JAX has no public way to choose its cache's class."""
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
