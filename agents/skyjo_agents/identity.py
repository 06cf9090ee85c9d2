"""Which agent is this? A hash of all that can be seen to decide its moves."""

import functools
import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from skyjo_agents.support.imports import is_users
from skyjo_env.generators import is_generator, torch_types

_MOST_PARTS = 1_000_000
_LARGEST_FILE = 2**30
_PLAIN = str, bytes, int, float, complex, type(None), np.generic, PurePath


def fingerprint(agent: object, plain_values: bool = True) -> str:
    """Covers its weights and its code, with the functions and arrays that this uses, but not the rest of its files.

    `plain_values` adds its other attributes and globals, and the files that they name: settings, but memory too.
    """
    digest = hashlib.sha256()
    for piece in _pieces(agent, plain_values):
        digest.update(piece)
    return digest.hexdigest()[:12]


def _pieces(agent: object, plain_values: bool) -> Iterator[bytes]:
    parts, seen = [agent], set()
    for part in parts:
        if len(parts) > _MOST_PARTS:
            return
        if issubclass(type(part), _PLAIN):
            yield from [repr(part).encode(errors="replace"), _named_file(part)] if plain_values else []
        elif id(part) not in seen and not is_generator(part):
            seen.add(id(part))
            yield _content(part)
            parts += _inside(part)


def _content(part: Any) -> bytes:
    if issubclass(type(part), torch_types("Tensor")):
        with suppress(RuntimeError, TypeError, ValueError):  # a sparse or lazy one has no plain numbers
            return bytes(part.detach().cpu().double().numpy().tobytes())
    if type(part) is np.ndarray and not part.dtype.hasobject:
        return part.tobytes()
    if type(part) is CodeType:
        constants = [each for each in part.co_consts if issubclass(type(each), _PLAIN)]
        return part.co_code + repr([constants, part.co_names]).encode(errors="replace")
    if issubclass(type(part), type | FunctionType | ModuleType):
        return str(getattr(part, "__qualname__", "")).encode()
    return b""


def _inside(part: Any) -> list[Any]:
    """In an order that is the same in every process."""
    if issubclass(type(part), type):
        bases = [base for base in part.__mro__ if is_users(_file_of(base))]
        return [*bases, *(value for base in bases for value in _public(vars(base)))]
    if type(part) is FunctionType:
        return _used_by(part) if is_users(_file_of(part)) else []
    if type(part) is CodeType:
        return list(part.co_consts)
    if type(part) in (MethodType, staticmethod, classmethod):
        return [part.__func__, getattr(part, "__self__", None)]
    if type(part) is property:
        return [part.fget, part.fset]
    if type(part) is functools.partial:
        return [part.func, part.args, part.keywords]
    if type(part) is ModuleType:
        return _public(vars(part)) if is_users(_file_of(part)) else []
    items: list[Any] = []
    if issubclass(type(part), dict):
        items = [each for pair in dict.items(part) for each in pair]
    elif issubclass(type(part), list | tuple):
        items = list(part)
    elif issubclass(type(part), set | frozenset):
        items = sorted(repr(each) for each in part if issubclass(type(each), _PLAIN))
    with suppress(TypeError):
        state = object.__getstate__(part)  # its attributes, slots included
        items += [type(part), state] if state else [type(part)]
    return items


def _used_by(function: FunctionType) -> list[Any]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if type(constant) is CodeType]
    used = [function.__globals__[name] for code in codes for name in code.co_names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            used.append(cell.cell_contents)
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *used]


def _public(namespace: Mapping[str, Any]) -> list[Any]:
    return [value for name, value in namespace.items() if not name.startswith("__") or type(value) is FunctionType]


def _file_of(code: Any) -> str | None:
    if type(code) is FunctionType:
        return code.__code__.co_filename
    module = code if type(code) is ModuleType else sys.modules.get(code.__module__)
    return getattr(module, "__file__", "<prompt>" if module is sys.modules["__main__"] else None)


def _named_file(value: object) -> bytes:
    """An agent may read its weights only when it first moves."""
    with suppress(OSError, ValueError):
        path = Path(value if isinstance(value, str | PurePath) else "")
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return b""
