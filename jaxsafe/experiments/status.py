"""Progress through the parts of a long job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def counting(parts: int, enabled: bool) -> Iterator[Callable[[str], None]]:
    """A function to call as each part begins. A log file gets a line for each new name."""
    console = Console(stderr=True, quiet=not enabled)
    is_live = enabled and (console.is_terminal or console.is_jupyter)
    columns = (
        BarColumn(24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    begun: list[str] = []
    with Progress(
        *columns,
        console=console if is_live else Console(quiet=True),
        transient=True,
        disable=not is_live,
    ) as bar:
        task = bar.add_task("", total=parts)

        def begin(name: str) -> None:
            bar.update(task, completed=len(begun), description=name)
            if not is_live and name not in begun:
                console.print(f"{name} ...", highlight=False)
            begun.append(name)

        yield begin
