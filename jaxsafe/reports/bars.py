"""A progress bar for terminals and notebooks, which stays out of log files."""

from importlib import import_module
from typing import Any

from rich.console import Console
from rich.progress import Progress, ProgressColumn, TaskID


class LiveProgress(Progress):
    """In a notebook it is one output, updated in place. Rich's own would need ipywidgets."""

    def __init__(self, *columns: ProgressColumn, enabled: bool, transient: bool = False) -> None:
        console = Console(stderr=True, quiet=not enabled)
        #: Where it is false, the caller prints lines to `console` instead.
        self.is_live = enabled and (console.is_terminal or console.is_jupyter)
        self._output: Any = None
        self._is_transient = transient
        on_terminal = self.is_live and not console.is_jupyter
        super().__init__(*columns, console=console, transient=transient, disable=not on_terminal)

    def start(self) -> None:
        if not self.disable:
            super().start()
        elif self.is_live:
            self._output = import_module("IPython.display").display(self, display_id=True)

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        if self._output is not None:
            self._output.update(self)

    def stop(self) -> None:
        if not self.disable:
            super().stop()
        elif self._output is not None and self._is_transient:
            self._output.update({"text/plain": ""}, raw=True)
