"""The fenced blocks of a page, and what each is for.

| Fence | Is |
|---|---|
| `python` | Run, in one namespace for the page. What it prints must follow it |
| `bash` | Run. What it prints may follow it |
| Any, with `title="NAME.SUFFIX"` | Saved under that name, for later blocks |
| `text title="Output"`, or `"Typical output"` | What the last block printed |
| `sh` | Too long to run. Its commands and flags must exist |
| `py` and the rest | Only shown |
"""

import re
from typing import NamedTuple

from manual import ROOT

OUTPUT, TYPICAL = "Output", "Typical output"
_FENCE = re.compile(r'^```(\w*)(?: title="([^"]*)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)
_SNIPPET = re.compile(r'^--8<-- "(.+)"\n', re.MULTILINE)


class Block(NamedTuple):
    language: str
    title: str
    text: str
    #: Of the whole block in its page, fences included.
    start: int
    end: int

    @property
    def is_file(self) -> bool:
        return bool(re.fullmatch(r"[\w-]+\.\w+", self.title))

    @property
    def is_run(self) -> bool:
        return self.language in ("python", "bash") and not self.is_file

    @property
    def is_output(self) -> bool:
        return self.title in (OUTPUT, TYPICAL)


def blocks(page: str) -> list[Block]:
    def included(snippet: re.Match[str]) -> str:
        return (ROOT / snippet[1]).read_text(encoding="utf-8")

    return [
        Block(found[1], found[2] or "", _SNIPPET.sub(included, found[3]), *found.span())
        for found in _FENCE.finditer(page)
    ]
