"""Records on the stack, which kernels have in place of allocation."""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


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


scratch: Callable[[Any], Any] = intrinsic(_scratch)
assign: Callable[[Any, Any], None] = intrinsic(_assign)
