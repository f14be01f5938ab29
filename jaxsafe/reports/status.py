"""Progress through the parts of a long job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn

from jaxsafe.reports.bars import LiveProgress


@contextmanager
def counting(parts: int, enabled: bool) -> Iterator[Callable[[str], None]]:
    """A function to call as each part begins. A log file gets a line for each new name."""
    columns = (
        BarColumn(24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    begun: list[str] = []
    with LiveProgress(*columns, enabled=enabled, transient=True) as bar:
        task = bar.add_task("", total=parts)

        def begin(name: str) -> None:
            bar.update(task, completed=len(begun), description=name)
            if not bar.is_live and name not in begun:
                bar.console.print(f"{name} ...", highlight=False)
            begun.append(name)

        yield begin
