"""The one way that this project compiles a function, and the few primitives that kernels need."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, types
from numba.extending import intrinsic

from skyjo_env.engine.cache import KernelCache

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


def fast_kernel(function: Function) -> Function:
    """A kernel whose floating-point arithmetic may round differently, to multiply where it would divide."""
    return _compile(function, fastmath={"arcp", "contract", "nsz"})


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


def _compile(function: Function, **options: Any) -> Function:
    options = {"fastmath": False} | options  # or a kernel would inherit it from whichever caller compiled it first
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options)(function)
    # numba would compile it anew for each constant and each width of integer that another kernel passes.
    template = compiled.get_call_template
    compiled.get_call_template = lambda arguments, keywords: template(tuple(map(_widened, arguments)), keywords)
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write, or no source file: compile in every process
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def _scratch(_: Any, dtype: Any) -> Any:
    """`scratch(DTYPE)`: an uninitialised record on the calling kernel's stack, which must not be returned."""

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        with builder.goto_entry_block():
            record = builder.alloca(context.get_data_type(signature.return_type))
        record.align = 16
        return record

    return dtype.dtype(dtype), generate


def _assign(_: Any, target: Any, source: Any) -> Any:
    """`assign(target, source)`: copy one record over another."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, *arguments, context.get_constant(types.intp, target.size), 1)

    return (types.none(target, source), generate) if target == source else None


def _lowest_bit(_: Any, bits: Any) -> Any:
    """`lowest_bit(bits)`: the position of the lowest set bit."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.false_bit)


def _count_bits(_: Any, bits: Any) -> Any:
    """`count_bits(bits)`: how many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


scratch: Callable[[Any], Any] = intrinsic(_scratch)
assign: Callable[[Any, Any], None] = intrinsic(_assign)
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
count_bits: Callable[[int], int] = intrinsic(_count_bits)
