"""Writing files so that a reader never meets half of one."""

import hashlib
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from jaxsafe.core.errors import InputError

_LINE_WIDTH = 100


class Unwritable(InputError):
    """A full disk, a folder that is read-only, and the like."""


def to_json(value: Any, indent: str = "") -> str:
    """Strict JSON, with short members on one line and null for numbers that are not finite."""
    if isinstance(value, dict):
        brackets, members = "{}", [(f"{json.dumps(str(k))}: ", v) for k, v in value.items()]
    elif isinstance(value, list | tuple):
        brackets, members = "[]", [("", member) for member in value]
    else:
        return json.dumps(None if isinstance(value, float) and not math.isfinite(value) else value)
    inner = indent + "  "
    texts = [prefix + to_json(member, inner) for prefix, member in members]
    is_series = brackets == "[]" and not any(isinstance(m, dict | list) for _, m in members)
    if is_series or sum(len(text) + 2 for text in texts) + len(inner) < 0.7 * _LINE_WIDTH:
        return brackets[0] + ", ".join(texts) + brackets[1]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(texts) + f"\n{indent}{brackets[1]}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure to write `path` as the caller's to fix."""
    try:
        yield
    except OSError as error:
        raise Unwritable(f"{path}: cannot be written: {error.strerror or error}.") from None


@contextmanager
def folder_for(path: Path) -> Iterator[None]:
    """Make the folders above `path`, and take them away again if they stay empty."""
    missing: list[Path] = []
    try:
        with writing(path.parent):
            missing = [parent for parent in path.parents if not parent.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()


def digest_of(path: Path) -> str:
    """The SHA-256 digest of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path` in one step."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    with writing(path):
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Write or replace a JSON file in one step."""
    with replacing(path) as draft:
        draft.write_text(to_json(value) + "\n", encoding="utf-8")


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep standard output for results, also from compiled libraries and child processes."""
    sys.stdout.flush()
    standard_output = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(standard_output, 1)
        os.close(standard_output)
