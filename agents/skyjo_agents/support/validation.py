"""Validates plain data from a file or a caller into a typed dataclass, with one-line error messages."""

import dataclasses
import difflib
import json
import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from skyjo_env import checks

T = TypeVar("T")
MOST_FAULTS_NAMED = 3


def validated(kind: type[T], data: object, what: str) -> T:
    """Build the dataclass `kind` from `data`, or raise a ValueError that names `what` and the bad field.

    The values of `Literal` fields are accepted in any letter case.
    """
    try:
        result: T = _adapter(cast(Any, kind)).validate_python((_normalised(kind, data, ""),))[0]
    except ValidationError as error:
        raise ValueError(f"{what}: {'; '.join(map(_describe, error.errors()[:MOST_FAULTS_NAMED]))}") from None
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None
    return result


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return the end of an error message about an unknown word: the nearest known word, or else a list of them all."""
    choices = list(known)
    nearest = difflib.get_close_matches(checks.as_listed(word[:100], choices), choices, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # pydantic takes no configuration for a dataclass itself, but passes a container's on to it.
    return TypeAdapter(tuple[kind], config=ConfigDict(extra="forbid", allow_inf_nan=False))


def _normalised(kind: Any, data: Any, path: str) -> Any:
    """Return `data` with the letter case of its `Literal` values corrected, at any depth.

    Raises ValueError for an unknown field, and for a bool in place of a number. `path` is the dotted name so far.
    """
    origin = get_origin(kind)
    arguments = get_args(kind)
    if isinstance(data, bool) and kind in (int, float, int | None, float | None):
        raise ValueError(f"{path} must be a number, not {data}")
    if origin is Literal:
        return checks.as_listed(data, [word for word in arguments if isinstance(word, str)])
    if origin in (Union, UnionType):
        for option in () if isinstance(data, bool) else arguments:
            data = _normalised(option, data, path)
    elif origin in (list, tuple, Sequence) and len(set(arguments) - {...}) == 1 and isinstance(data, list | tuple):
        return [_normalised(arguments[0], item, path) for item in data]
    elif origin in (dict, Mapping) and arguments and isinstance(data, Mapping):
        return {key: _normalised(arguments[1], value, f"{path}.{key}") for key, value in data.items()}
    elif dataclasses.is_dataclass(kind) and isinstance(data, Mapping):
        types = _field_types(kind)
        prefix = f"{path}." if path else ""
        for name in data:
            if name not in types:
                raise ValueError(f"unknown name {reprlib.repr(prefix + str(name))}; {_hint(str(name), types)}")
        return {name: _normalised(types[name], value, prefix + name) for name, value in data.items()}
    return data


def _hint(name: str, types: dict[str, Any]) -> str:
    """Return a suggestion for an unknown field's name. Similar fields of nested dataclasses are preferred."""
    nested = [f"{outer}.{inner}" for outer in types for inner in _field_types(types[outer])]
    near = [path for path in nested if difflib.get_close_matches(name[:100], [path.split(".")[1]], 1, 0.85)]
    return f"did you mean {' or '.join(map(repr, near))}?" if near else did_you_mean(name, types)


def _field_types(kind: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(kind):
        return {}
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _describe(fault: ErrorDetails) -> str:
    """Return one of pydantic's errors as a short phrase that starts with the field's name."""
    place = ".".join(str(part) for part in fault["loc"][1:])
    if fault["type"] == "value_error":  # raised by the dataclass itself, in its own words
        return str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return f"{place} is missing"
    problem = fault["msg"].removeprefix("Input ")
    if fault["type"] in ("dataclass_type", "dict_type"):
        problem = "should be a table of names and values"
    return f"{place} {problem[0].lower()}{problem[1:]}, not {reprlib.repr(fault['input'])}".strip()


def as_storable(keywords: dict[str, Any]) -> Any:
    """Return keyword arguments after a round trip through JSON, or raise ValueError if JSON cannot hold them."""
    try:
        stored = json.loads(json.dumps(keywords, allow_nan=False, default=_plain_value))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"a run stores its keywords, so they must be numbers, text, lists or tables: {error}"
        ) from None
    for name, value in keywords.items():
        if keys := [key for key in _keys_in(value) if not isinstance(key, str)]:
            raise ValueError(
                f"a run stores its keywords, so a table's keys must be text, but {name} has the key {keys[0]!r}: "
                "give a list of pairs instead"
            )
    return stored


def _keys_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *_keys_in(list(value.values()))]
    return [key for item in value for key in _keys_in(item)] if isinstance(value, list | tuple) else []


def _plain_value(value: Any) -> Any:
    """Convert a numpy number, a numpy array or a path for JSON. Sweeps often pass numpy numbers."""
    if hasattr(value, "tolist") or isinstance(value, os.PathLike):
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)
    raise TypeError(f"{reprlib.repr(value)} is none of these")


def _checked_address(address: str) -> str:
    if not re.fullmatch(r"[\w.]{1,200}:[\w.]{1,200}", address):
        raise ValueError(f"a class of yours is named as my_module:Net, not {reprlib.repr(address)}")
    return address


Address = Annotated[str, AfterValidator(_checked_address)]
Keywords = Annotated[dict[str, Any], AfterValidator(as_storable)]
