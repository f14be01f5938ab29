"""Loading the code that a user names on the command line. No stored file ever leads here."""

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, NoPlanFound, TrainingDiverged, suggestion

# The files that were named, and the folders in which their own imports are looked for first.
_files: dict[Path, ModuleType] = {}
_folders: list[Path] = []
# A user's folder may hold these, as a home folder or this project's checkout does.
_LIBRARIES = [
    *(
        Path(x).resolve()
        for x in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    ),
    *(Path(__file__).resolve().parents[2] / package for package in ("jaxsafe", "textenv")),
]


def load_module(name: str, option: str) -> ModuleType:
    """A `.py` file, or a module by its name, which may also lie in the working directory."""
    source = f"{option} {name}"
    if not name.endswith(".py"):
        if not all(part.isidentifier() for part in name.replace("-", "_").split(".")):
            raise InputError(f"{source}: name a module, or a file that ends in .py.")
        with _importing(Path.cwd().resolve(), "", source):
            module = import_module(name)
        return _files.setdefault(_file_of(module), module)
    if not (path := expanded(name).resolve()).is_file():
        raise InputError(f"{source}: there is no such file.")
    if path in _files:
        return _files[path]
    if path.stem in sys.modules and _file_of(sys.modules[path.stem]) == path:
        return _files.setdefault(path, sys.modules[path.stem])
    # Under the file's own name, other files and worker processes find this very module.
    is_free = path.stem.isidentifier() and path.stem not in sys.modules
    loader = SourceFileLoader(path.stem if is_free else f"{path.stem}_{len(_files)}_", str(path))
    with _importing(path.parent, path.stem, source):
        module = _files[path] = sys.modules[loader.name] = ModuleType(loader.name)
        module.__file__ = str(path)
        # Cached bytecode misses an edit within the same second that keeps the size.
        exec(loader.source_to_code(path.read_bytes(), path), vars(module))
    return module


def _file_of(module: Any) -> Path:
    return Path(getattr(module, "__dict__", {}).get("__file__") or os.devnull).resolve()


def _is_sibling(path: Path) -> bool:
    """Whether a file lies beside a named one, or in a package there that is the user's own."""
    if any(path.is_relative_to(library) for library in _LIBRARIES):
        return False
    return any(folder in path.parents for folder in _folders)


@contextmanager
def _importing(folder: Path, own_name: str, source: str) -> Iterator[None]:
    """As for a script, its folder comes first. Python holds only one module of each name."""
    invalidate_caches()
    for name, module in [*sys.modules.items()] if _folders and folder not in _folders else ():
        rival = "." not in name and name != own_name and PathFinder.find_spec(name, [str(folder)])
        if rival and rival.origin and _is_sibling(path := _file_of(module)):
            raise InputError(
                f"{source}: {path} is already imported as {name}, and would be taken for "
                f"{rival.origin}. Rename one of them."
            )
    if folder not in _folders:
        _folders.append(folder)
        sys.path.insert(0, str(folder))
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


def resolved(text: str) -> str:
    """FILE.py:NAME in a form that is the same from every working directory."""
    source, _, name = text.rpartition(":")
    return f"{expanded(source).resolve()}:{name}" if source.endswith(".py") else text


def load_object(text: str, option: str) -> Any:
    source, _, name = text.rpartition(":")
    module = load_module(source, option)
    if not hasattr(module, name):
        own = [x for x, value in vars(module).items() if callable(value) and x[0] != "_"]
        raise InputError(f"{option} {text}: {source} defines no {name}. {suggestion(name, own)}")
    return getattr(module, name)


@contextmanager
def temporary_imports() -> Iterator[None]:
    """Afterwards the user's files are forgotten, so the next call reads them as they then are."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in sys.modules.keys() - before if _folders else ():
            if _is_sibling(_file_of(sys.modules[name])):
                del sys.modules[name]
        for folder in (folder for folder in map(str, _folders) if folder in sys.path):
            sys.path.remove(folder)
        _files.clear()
        _folders.clear()


@contextmanager
def errors_as_messages() -> Iterator[None]:
    """An error in the user's code becomes a message with their own lines, and none of JAX's."""
    try:
        yield
    except (InputError, NoPlanFound, TrainingDiverged):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        paths = [Path(frame.filename).resolve() for frame in frames]
        own = [at for at, x in enumerate(paths) if x in _files or (_is_sibling(x) and x.is_file())]
        if not own:
            raise
        shown = [frames[at] for at in dict.fromkeys([*own, len(frames) - 1])]
        places = "".join(traceback.format_list(shown)).rstrip()
        raise InputError(f"Your code raised {type(error).__name__}: {error}\n{places}") from None
