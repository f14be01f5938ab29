"""Add results to results/, and write the results pages and the README's headline from it."""

import argparse
from pathlib import Path

from manual import ROOT, results
from manual.results import store

from jaxsafe.core.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="*", type=Path, metavar="DIR", help="a command's --out")
    add("--name", help="what the table calls it")
    add("--host", help="the processor, for a result that does not record it")
    add("--overwrite", action="store_true", help="replace a result of that name")
    asked = parser.parse_args()
    try:
        for folder in asked.folders:
            path = store.add(folder, asked.name, asked.host, overwrite=asked.overwrite)
            print(f"Added {path.relative_to(ROOT)}.")
        pages = results.pages()
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {', '.join(str(path.relative_to(ROOT)) for path in pages)}.")


if __name__ == "__main__":
    main()
