"""Acting on a package that is slow to import, without importing it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Call `action` as soon as the module has loaded, which may be now."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Awaiting(name, action))


class _Awaiting:
    """Leaves finding and loading to the usual machinery, and acts when the module has loaded."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action, self._searching = name, action, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_act(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:
                self._action()

        spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec
