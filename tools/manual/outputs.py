"""Running a page's examples, and comparing what they print with what the page shows."""

import io
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from manual.blocks import TYPICAL, Block, blocks

#: A line of this stands for any lines.
ELISION = "..."
#: A number with any unit that changes how it is compared, a word, or a sign. Not a table's rules.
_TOKEN = re.compile(
    r"(?<![\w.])(?P<number>-?\d(?:,?\d)*(?:\.(?P<decimals>\d*))?(?P<exponent>e[-+]\d+)?)"
    r"(?P<unit>%| (?:s|ms|µs|min)\b)?|\w+|[^\s\u2500-\u257f]"
)


class Example(NamedTuple):
    code: Block
    printed: str
    shown: Block | None

    @property
    def is_right(self) -> bool:
        if self.shown is None:
            return self.code.language == "bash" or not self.printed.strip()
        return matches(self.shown.text, self.printed, typical=self.shown.title == TYPICAL)


def run(page: Path) -> Iterator[Example]:
    """Run the page from top to bottom, in the working directory."""
    namespace: dict[str, Any] = {"__name__": "__main__"}
    found = blocks(page.read_text(encoding="utf-8"))
    for block, following in zip(found, [*found[1:], None], strict=False):
        if block.is_file:
            Path(block.title).write_text(block.text, encoding="utf-8")
        elif block.is_run:
            printed = _shell(block) if block.language == "bash" else _python(block, namespace)
            yield Example(block, printed, following if following and following.is_output else None)


def _python(block: Block, namespace: dict[str, Any]) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        exec(block.text, namespace)
    return printed.getvalue()


def _shell(block: Block) -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = os.environ | {"PATH": path, "COLUMNS": "100"}
    command = ["bash", "-euc", block.text]
    return subprocess.run(
        command, env=settings, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def matches(shown: str, printed: str, *, typical: bool = False) -> bool:
    """Words must be equal, and numbers within 1% or one in their last digit. Times may be any.

    Training magnifies a machine's rounding. So in `typical` output, numbers may differ by 25%
    or 0.1, and shares by 10 points.
    """
    parts = re.split(rf"^{re.escape(ELISION)}$", shown.strip(), flags=re.MULTILINE)
    actual, at = list(_TOKEN.finditer(printed)), 0
    for number, part in enumerate(parts):
        wanted = list(_TOKEN.finditer(part))
        last = len(actual) - len(wanted)
        first = max(at, last) if number == len(parts) - 1 else at
        starts = (
            start
            for start in range(first, (min(last, 0) if number == 0 else last) + 1)
            if all(_is_close(x, actual[start + n], typical) for n, x in enumerate(wanted))
        )
        if (start := next(starts, None)) is None:
            return False
        at = start + len(wanted)
    return True


def _is_close(shown: re.Match[str], printed: re.Match[str], typical: bool) -> bool:
    if not (shown["number"] and printed["number"]):
        return shown[0] == printed[0]
    units = {token["unit"] for token in (shown, printed)}
    if not units & {None, "%"}:
        return True
    wanted, actual = (float(token["number"].replace(",", "")) for token in (shown, printed))
    is_rounded = (shown["decimals"] or shown["unit"]) and not shown["exponent"]
    slack = 1.001 * 10.0 ** -len(shown["decimals"] or "") if is_rounded else 0
    if typical and shown["unit"]:
        return len(units) == 1 and abs(wanted - actual) <= 10
    if typical and is_rounded:
        slack = max(slack, 0.1)
    share = 0.25 if typical else 0.01 * bool(is_rounded or shown["exponent"])
    return len(units) == 1 and abs(wanted - actual) <= max(slack, share * abs(wanted))
