"""The one way that this project compiles a function."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import types

from skyjo_env.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and cache it.

    A kernel releases the GIL, counts no references and cannot allocate: its caller passes arrays in, and `scratch`
    gives it records. Its cache follows the project's modules that its file reaches by top-level `from ... import`.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """A kernel on the hottest paths, whose callers must not pay for the call."""
    return _compile(function, forceinline=True)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)
    # numba would compile it anew for each constant and each width of integer that another kernel passes.
    template = compiled.get_call_template
    compiled.get_call_template = lambda arguments, keywords: template(tuple(map(_widened, arguments)), keywords)
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write, or no source file: compile in every process
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)
