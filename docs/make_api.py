"""Write docs/api.md from the docstrings of every public name: `python docs/make_api.py`."""

import ast
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    "jaxsafe",
    "jaxsafe.anomalies",
    "jaxsafe.detection",
    "jaxsafe.solver",
    "jaxsafe.envs.panels",
    "jaxsafe.testing",
    "jaxsafe.adapters.gymnax",
    "jaxsafe.adapters.gymnasium",
    "jaxsafe.pictures.picture",
    "textenv",
)
_HEAD = """# API reference

`python docs/make_api.py` writes this page from the docstrings."""
_WIDTH = 100


def page() -> str:
    modules = {name: import_module(name) for name in MODULES}
    contents, sections, anchors = [], [], Counter[str]()
    for name, module in modules.items():
        members = {member: getattr(module, member) for member in module.__all__}
        members = {key: value for key, value in members.items() if not inspect.ismodule(value)}
        links = (f"[`{key}`](#{_anchor(f'{name}.{key}', anchors)})" for key in members)
        contents.append(f"| `{name}` | {', '.join(links)} |")
        sections += [f"## {name}", inspect.cleandoc(module.__doc__ or "")]
        for key, value in members.items():
            sections += [f"### {name}.{key}", *_entry(key, value)]
    table = "\n".join(["| Module | Names |", "|---|---|", *contents])
    return "\n\n".join(filter(None, [_HEAD, table, *sections])) + "\n"


def _anchor(heading: str, seen: Counter[str]) -> str:
    """Anchors ignore case, so `audit` after `Audit` gets a number."""
    anchor = heading.replace(".", "").lower()
    seen[anchor] += 1
    return anchor if seen[anchor] == 1 else f"{anchor}-{seen[anchor] - 1}"


def _entry(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield f"A dictionary with the keys {', '.join(f'`{key}`' for key in value)}."
        return
    source = textwrap.dedent(inspect.getsource(value))
    node: Any = ast.parse(source).body[0]
    if not (text := ast.get_docstring(node)):
        raise ValueError(f"{name} is public, and has no docstring.")
    if isinstance(node, ast.FunctionDef):
        yield f"```py\n{_signature(name, node, value)}\n```"
    else:
        methods = {part.name: part for part in node.body if isinstance(part, ast.FunctionDef)}
        bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
        heading = f"class {name}{bases}"
        if "__init__" in methods:
            heading = _signature(name, methods["__init__"], value.__init__)
        yield f"```py\n{heading}\n```"
    yield _markdown(text)
    if isinstance(node, ast.ClassDef) and (members := [*_members(node, value, source.split("\n"))]):
        yield "Members:\n\n" + "\n".join(members)


def _members(node: ast.ClassDef, value: type, lines: list[str]) -> Iterator[str]:
    """Fields with their `#:` comments, and the methods that have a docstring."""
    for part in node.body:
        if isinstance(part, ast.AnnAssign):
            name, text = ast.unparse(part.target), ""
            for line in reversed(lines[: part.lineno - 1]):
                if not line.lstrip().startswith("#:"):
                    break
                text = f"{line.lstrip()[2:]} {text}"
            shown = f"{name}: {ast.unparse(part.annotation)}"
        elif isinstance(part, ast.FunctionDef) and (text := ast.get_docstring(part) or ""):
            name, method = part.name, getattr(value, part.name)
            shown = _signature(name, part, method, width=None) if callable(method) else name
        else:
            continue
        if not name.startswith("_") or name == "__call__":
            yield f"- `{shown}`{': ' if text else ''}{' '.join(text.split())}"


def _signature(name: str, node: ast.FunctionDef, function: Any, width: int | None = _WIDTH) -> str:
    """Annotations as they are written, and defaults by their values."""
    arguments = (part for part in ast.walk(node.args) if isinstance(part, ast.arg))
    written = {part.arg: ast.unparse(part.annotation) for part in arguments if part.annotation}
    parts: list[str] = []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in parts):
            parts.append("*")
        if key in written:
            bare = parameter.replace(default=parameter.empty, annotation=parameter.empty)
            default = "" if parameter.default is parameter.empty else f" = {_value(parameter)}"
            parts.append(f"{bare}: {written[key]}{default}")
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    line = f"{name}({', '.join(parts)}){returns}"
    if width is None or len(line) <= width:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])


def _value(parameter: inspect.Parameter) -> str:
    default = parameter.default
    return getattr(default, "__name__", None) or repr(getattr(default, "value", default))


def _markdown(docstring: str) -> str:
    """The entries under `Args:` and its like become a list."""

    def as_list(section: re.Match[str]) -> str:
        entries = re.split(r"\n(?=\S)", textwrap.dedent(section[2]).strip())
        pairs = (" ".join(entry.split()).partition(": ") for entry in entries)
        items = (f"- `{key}`: {text}" if text else f"- {key}" for key, _, text in pairs)
        return f"{section[1]}:\n\n" + "\n".join(items)

    return re.sub(r"^(Args|Returns|Raises):((?:\n +.+)+)", as_list, docstring, flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
