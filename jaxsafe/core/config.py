"""Reading JSON files and validating them, with errors that name the file, key and cause."""

import json
import os
import re
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sized
from pathlib import Path
from typing import Annotated, Any, SupportsIndex, TypeVar

import pydantic
import pydantic_core
from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from jaxsafe.core.errors import ConfigError, suggestion

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 32
# Squares and long sums of values up to this size still fit in float32.
MAX_MAGNITUDE = 1e15
MAX_PROBLEMS_SHOWN = 5

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return value


def _in_range(value: float) -> float:
    if abs(value) > MAX_MAGNITUDE:
        raise ValueError(f"{value:g} is past the limit of {MAX_MAGNITUDE:g} on any number")
    return value


def _divisible(value: float) -> float:
    if value < 1 / MAX_MAGNITUDE:
        raise ValueError(
            f"{value:g} is below the limit of {1 / MAX_MAGNITUDE:g} on a positive number"
        )
    return value


Number = Annotated[
    float, Field(allow_inf_nan=False), BeforeValidator(_not_a_flag), AfterValidator(_in_range)
]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0), AfterValidator(_divisible)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_flag)]
PositiveCount = Annotated[Count, Field(ge=1)]


def _keep_every_key(entries: Any, handler: Callable[[Any], Sized]) -> Sized:
    result = handler(entries)
    if len(result) != len(entries):
        raise ValueError("has two keys that are spelt differently but mean the same")
    return result


#: Annotates a dictionary whose keys are parsed, so that "1" and "01" cannot hide each other.
parsed_keys = WrapValidator(_keep_every_key)


class Config(pydantic.BaseModel):
    """Validated settings. Unknown keys are errors, and each field's docstring describes it."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle cannot name a model from `create_model`, so a base with its fields stands in."""
        for model in type(self).__mro__:
            is_named = getattr(sys.modules.get(model.__module__), model.__name__, None) is model
            if is_named and getattr(model, "model_fields", {}).keys() == vars(self).keys():
                return model.__new__, (model,), self.__getstate__()
        return super().__reduce_ex__(protocol)


T = TypeVar("T")
C = TypeVar("C", bound=pydantic.BaseModel)


def require(condition: bool, key: str, cause: str) -> None:
    """Inside a validator, refuse `key` for `cause` unless `condition` holds."""
    if not condition:
        raise ValueError(f"{key}: {cause.removesuffix('.')}")


def require_length(key: str, values: Sized | None, length: int, of: str) -> None:
    """Inside a validator, refuse a list that is absent or lacks one entry for each of `of`."""
    require(values is not None, key, f"is missing, and needs one entry for each {of}")
    found = len(values or ())
    require(found == length, key, f"needs one entry for each {of} ({length}), but has {found}")


def expanded(path: str | os.PathLike[str]) -> Path:
    """`path` with ~ expanded. Unlike `Path.expanduser`, it leaves an unknown user's name alone."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_bytes(path: str | os.PathLike[str], most: int) -> bytes:
    """The content of a file of up to `most` bytes."""
    try:
        with expanded(path).open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(content) > most:
        raise ConfigError(f"{path}: is past the limit of {most // 2**20} MiB.")
    return content


def read_csv_text(path: str | os.PathLike[str], most: int) -> str:
    """The text of a CSV file of up to `most` bytes."""
    content, fix = read_bytes(path, most), "Save it as CSV in UTF-8 (in Excel, 'CSV UTF-8')."
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line}: is not UTF-8 text. {fix}") from None
    if "\0" in text:
        raise ConfigError(f"{path}: is not UTF-8 text. {fix}")
    return text


def read_json(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The JSON object in a file."""
    content = read_bytes(path, MAX_FILE_BYTES)
    try:
        data = json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}: {syntax_problem(error)}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: is not UTF-8 text (see byte {error.start}).") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}.") from None
    except RecursionError:
        raise too_deep(path) from None
    if not isinstance(data, dict):
        raise ConfigError(f"{path}: must hold one JSON object, {{...}}.")
    return shallow(data, path)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        require(key not in members, key, "is given twice in one object")
        members[key] = value
    return members


def too_deep(source: object) -> ConfigError:
    return ConfigError(f"{source}: is nested past the limit of {MAX_NESTING} levels.")


def shallow(data: T, source: object) -> T:
    """`data`, unless it is nested so deeply that reading it could exhaust the stack."""
    members: Iterable[Any] = [data]
    for _ in range(MAX_NESTING + 1):
        level = {id(x): x for x in members if isinstance(x, dict | list | tuple)}.values()
        if not level:
            return data
        members = [x for node in level for x in (node.values() if isinstance(node, dict) else node)]
    raise too_deep(source)


def parse_json(text: str, source: object) -> Any:
    """The value of a JSON text. Too deep a one is a `ConfigError`, and others a `ValueError`."""
    try:
        return shallow(json.loads(text), source)
    except RecursionError:
        raise too_deep(source) from None


def syntax_problem(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "is empty"
    if rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments; remove this one"
    elif re.match(r",\s*[}\]]", rest) or (before.endswith(",") and rest.startswith(("}", "]"))):
        cause = "JSON allows no comma before a closing bracket"
    elif rest.startswith(("'", "\u201c", "\u201d", "\u2018")):
        cause = 'JSON needs straight double quotes (")'
    else:
        cause = f"not valid JSON ({error.msg})"
    return f"line {error.lineno}, column {error.colno}: {cause}"


def read_config(source: ConfigSource) -> tuple[dict[str, Any], str]:
    """The content of a path or dictionary, and the name that errors give it."""
    if isinstance(source, Mapping):
        return shallow(dict(source), "config"), "config"
    if isinstance(source, str | os.PathLike):
        return read_json(source), os.fspath(source)
    raise ConfigError(f"config must be a path or a dict, not {type(source).__name__}.")


def plain(value: Any) -> Any:
    """`value` with lists and Python numbers in place of arrays."""
    if isinstance(value, Mapping):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return value.tolist() if hasattr(value, "tolist") else value


def as_json(settings: pydantic.BaseModel) -> dict[str, Any]:
    """Settings as a file holds them, and `validate` reads them back. An infinity becomes text."""
    stored = {}
    for name, value in settings.model_dump().items():
        try:
            stored[name] = json.loads(pydantic_core.to_json(value, inf_nan_mode="strings"))
        except pydantic_core.PydanticSerializationError:
            raise ConfigError(
                f"The setting {name} holds a {type(value).__name__}, which JSON cannot. Make it a "
                "number or a name, and look that up in your code."
            ) from None
    return stored


def validate(model: type[C], data: Mapping[str, Any], source: str, **context: Any) -> C:
    """`data` as a `model`, or a `ConfigError` with the first few problems."""
    try:
        return model.model_validate(plain(shallow(data, source)), context=context)
    except pydantic.ValidationError as error:
        # A misspelt key is both unknown and missing; the unknown one carries the suggestion.
        errors = sorted(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
    problems = [_problem(model, error) for error in errors[:MAX_PROBLEMS_SHOWN]]
    if len(errors) > len(problems):
        problems.append(f"and {len(errors) - len(problems)} more")
    separator = " " if len(problems) == 1 else "\n  "
    raise ConfigError(separator.join([f"{source}:", *problems]))


def _problem(model: type[pydantic.BaseModel], error: Any) -> str:
    location = [part for part in error["loc"] if part != "[key]"]
    key = "".join(f"[{part}]" if index else str(part) for index, part in enumerate(location))
    if error["type"] == "extra_forbidden":
        for part in location[:-1]:
            if part in model.model_fields:  # and is no name or index within a field
                model = nested_model(model.model_fields[part].annotation) or model
        return f"{key}: unknown key. {suggestion(str(location[-1]), model.model_fields)}"
    if error["type"] == "missing":
        cause = "is missing"
    elif error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    else:
        cause = f"{error['msg'].removeprefix('Input ')}, but is {error['input']!r:.60}"
    return f"{key}: {cause}." if key else f"{cause}."


def nested_model(annotation: Any) -> type[pydantic.BaseModel] | None:
    """The model that a field holds, if it holds one."""
    for candidate in (annotation, *typing.get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, pydantic.BaseModel):
            return candidate
    return None
