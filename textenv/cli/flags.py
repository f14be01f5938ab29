"""What the commands' options share."""

from typing import Any

import typer


def flag(names: str, metavar: str, text: str) -> Any:
    """An option with all the spellings in `names`."""
    return typer.Option(*names.split(), metavar=metavar, help=text)
