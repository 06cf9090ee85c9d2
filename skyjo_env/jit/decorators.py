"""The one way that this project compiles a function."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from skyjo_env.jit import private
from skyjo_env.jit.ahead import wait_for_compilers
from skyjo_env.jit.cache import KernelCache
from skyjo_env.jit.callees import Callee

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


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for the user's own functions. Kernels cannot run as Python, where int8 sums would wrap."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _compile(function: Function, **options: Any) -> Function:
    with _jit_enabled():
        compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)
    Callee(compiled)
    compile_now = _jit_enabled()(compiled.compile)

    def compile_in_turn(signature: Any) -> Any:
        wait_for_compilers()  # outside the compiler's lock, where Ctrl-C is heard at once
        return compile_now(signature)

    compiled.compile = compile_in_turn
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write, or no source file: compile in every process
        private.replace(compiled, "_cache", KernelCache(function))
    return cast(Function, compiled)
