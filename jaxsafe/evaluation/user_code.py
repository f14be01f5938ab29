"""Loading the code that a user names on the command line. No stored file ever leads here."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, NoPlanFound, TrainingDiverged, suggestion

# By the path of the file. One that is named twice in a command runs once.
_loaded: dict[Path, ModuleType] = {}


def load_module(name: str, option: str) -> ModuleType:
    """A `.py` file, or a module by its name, which may also lie in the working directory."""
    if not name.endswith(".py"):
        if not all(part.isidentifier() for part in name.replace("-", "_").split(".")):
            raise InputError(f"{option} {name}: name a module, or a file that ends in .py.")
        sys.path.append(str(Path.cwd()))
        with _importing(f"{option} {name}"):
            module = import_module(name)
        return _loaded.setdefault(Path(module.__file__ or name).resolve(), module)
    if not (path := expanded(name).resolve()).is_file():
        raise InputError(f"{option} {name}: there is no such file.")
    if (found := _loaded.get(path)) is not None:
        return found
    # Under a name of its own, as the file's may be no identifier or belong to another module.
    loader = SourceFileLoader(f"jaxsafe_import_{len(sys.modules)}", str(path))
    module = _loaded[path] = sys.modules[loader.name] = ModuleType(loader.name)
    module.__file__ = str(path)
    sys.path.append(str(path.parent))
    with _importing(f"{option} {name}"):
        # Cached bytecode misses an edit within the same second that keeps the size.
        exec(loader.source_to_code(path.read_bytes(), path), vars(module))
    return module


@contextmanager
def _importing(source: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (SyntaxError, ModuleNotFoundError) as error:
        raise InputError(f"{source}: {error}.") from None
    except SystemExit:
        raise InputError(
            f'{source}: it exits when imported. Put its script under if __name__ == "__main__".'
        ) from None


def names_object(text: str) -> bool:
    """Whether `text` has the form FILE.py:NAME or MODULE:NAME."""
    return ":" in text and text.rpartition(":")[2].isidentifier()


def load_object(text: str, option: str) -> Any:
    source, _, name = text.rpartition(":")
    module = load_module(source, option)
    if not hasattr(module, name):
        own = [x for x, value in vars(module).items() if callable(value) and x[0] != "_"]
        raise InputError(f"{option} {text}: {source} defines no {name}. {suggestion(name, own)}")
    return getattr(module, name)


@contextmanager
def one_command() -> Iterator[None]:
    """An error in the user's code becomes a message with their own lines, and none of JAX's."""
    _loaded.clear()
    try:
        yield
    except (InputError, NoPlanFound, TrainingDiverged):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [at for at, frame in enumerate(frames) if Path(frame.filename).resolve() in _loaded]
        if not own:
            raise
        places = traceback.format_list(
            [frames[at] for at in dict.fromkeys([*own, len(frames) - 1])]
        )
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"Your code raised {cause}\n{''.join(places).rstrip()}") from None
