"""Run the examples of some pages, and rewrite the outputs that are missing or wrong."""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

from manual import outputs
from manual.blocks import OUTPUT


def update(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        wrong = [example for example in outputs.run(page) if not example.is_right]
    if page.read_text(encoding="utf-8") != text:
        raise SystemExit(f"{page} changed while it ran, so it is left as it is.")
    for code, printed, shown in reversed(wrong):
        lines = "\n".join(line.rstrip() for line in printed.strip("\n").splitlines())
        block = f'```text title="{shown.title if shown else OUTPUT}"\n{lines}\n```'
        if shown:
            text = text[: shown.start] + block + text[shown.end :]
        else:
            text = f"{text[: code.end]}\n\n{block}{text[code.end :]}"
    page.write_text(text, encoding="utf-8")
    print(f"{page.name}: outputs rewritten: {len(wrong)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    for path in parser.parse_args().pages:
        update(path.resolve())
