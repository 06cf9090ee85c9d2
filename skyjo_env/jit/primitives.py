"""Low-level operations for numba code: records on the stack, bit masks, and vectorised writes of short rows.

numba unrolls loops as short as a grid instead of vectorising them, which would make the observation most of a step's
cost. In the functions on rows, `numbers` is a contiguous int8 array, `out` is a contiguous array, and `count` is a
compile-time constant.

Each `_name` below generates the LLVM code of the intrinsic `name`, which is what kernels call.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from skyjo_env.jit.compiler import inlined

_BYTE = ir.IntType(8)
_WORD = ir.IntType(32)
_FLOAT = ir.FloatType()
_CACHE_LINE = 64


@inlined
def count_bits(bits: int) -> int:
    """Return how many of the lowest 32 bits are set, by the usual parallel bit count."""
    pairs = bits - (bits >> 1 & 0x55555555)
    fours = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333)
    return (fours + (fours >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@inlined
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest set bit, from 0."""
    return count_bits((bits & -bits) - 1)


def _scratch(_: Any, dtype: Any) -> Any:
    """Implement `scratch(DTYPE)`, which returns an uninitialised record on the calling function's stack.

    The calling numba function must not return that record.
    """

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        with builder.goto_entry_block():
            record = builder.alloca(context.get_data_type(signature.return_type))
        record.align = 16
        return record

    return dtype.dtype(dtype), generate


def _assign(_: Any, target: Any, source: Any) -> Any:
    """Implement `assign(target, source)`, which copies one record over another of the same type."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, *arguments, context.get_constant(types.intp, target.size), 1)

    return (types.none(target, source), generate) if target == source else None


def _by_dtype(_: Any, array: Any, for_floats: Any, for_bytes: Any) -> Any:
    """Implement `by_dtype(array, for_floats, for_bytes)`, which picks one of two functions by the array's dtype.

    The choice is made at compile time, so the other function is not compiled.
    """
    chosen = for_bytes if array.dtype == types.int8 else for_floats
    return chosen(array, for_floats, for_bytes), lambda context, *_: context.get_dummy_value()


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    """Emit a pointer of the LLVM type `vector` to the elements of `array` from index `start` on."""
    assert kind.ndim == 1 and kind.layout == "C" and context.get_data_type(kind.dtype) == vector.element
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in start, builder.add(start, start.type(vector.count - 1)):
            cgutils.do_boundscheck(context, builder, index, builder.extract_value(fields.shape, 0))
    return builder.bitcast(builder.gep(fields.data, [start]), vector.as_pointer())


def _repeated(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _WORD(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, count)(None))


def _load_up_to(context: Any, builder: Any, kind: Any, array: Any, count: int, highest: Any) -> Any:
    """Emit a load of the array's first `count` bytes as a vector, in which those above `highest` become 0."""
    vector = ir.VectorType(_BYTE, count)
    numbers = builder.load(_address(context, builder, kind, array, cgutils.intp_t(0), vector), align=1)
    return builder.select(builder.icmp_signed("<=", numbers, _repeated(builder, highest, count)), numbers, vector(None))


def _bit_vectors(context: Any, builder: Any, out: Any, count: int, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Emit code that expands the lowest `count` bits of a mask into zeros and ones, 4 floats or 8 bytes at a time.

    It yields each chunk's address in `out`, and its vector of zeros and ones. The last chunk may overlap the one
    before.
    """
    array, start, _, bits = arguments[:4]
    vector = ir.VectorType(*((_BYTE, 8) if out.dtype == types.int8 else (_FLOAT, 4)))
    lanes = vector.count
    patterns = range(1 << vector.count)
    rows = [vector([pattern >> lane & 1 for lane in range(lanes)]) for pattern in patterns]
    table = context.insert_unique_const(builder.module, f"bits_{lanes}", ir.ArrayType(vector, len(rows))(rows))
    for first in [*range(0, count - lanes, lanes), count - lanes]:
        index = builder.and_(builder.lshr(bits, bits.type(first)), bits.type(patterns[-1]))
        address = _address(context, builder, out, array, builder.add(start, start.type(first)), vector)
        yield address, builder.load(builder.gep(table, [bits.type(0), index]))


def _write_bits(_: Any, out: Any, start: Any, count: Any, bits: Any) -> Any:
    """Implement `write_bits(out, start, count, bits)`, which writes the lowest `count` bits as zeros and ones.

    They go to `out[start : start + count]`. `count` must be at least 4 for floats, and at least 8 for bytes.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        for address, ones in _bit_vectors(context, builder, out, count.literal_value, arguments):
            builder.store(ones, address, align=1)

    return types.none(out, types.intp, count, types.int64), generate


def _write_bytes(_: Any, out: Any, start: Any, count: Any, numbers: Any) -> Any:
    """Implement `write_bytes(out, start, count, numbers)`, which copies `count` bytes into `out` at `start`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = ir.VectorType(_BYTE, count.literal_value)
        source = _address(context, builder, numbers, arguments[3], cgutils.intp_t(0), vector)
        target = _address(context, builder, out, arguments[0], arguments[1], vector)
        cgutils.raw_memcpy(builder, target, source, cgutils.intp_t(vector.count), 1)

    return types.none(out, types.intp, count, numbers), generate


def _write_integer(_: Any, out: Any, start: Any, count: Any, integer: Any) -> Any:
    """Implement `write_integer(out, start, count, integer)`, which stores an integer in `count` bytes of `out`.

    The integer's lowest byte goes to `out[start]`.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = ir.VectorType(_BYTE, count.literal_value)
        narrow = ir.IntType(8 * count.literal_value)
        target = _address(context, builder, out, arguments[0], arguments[1], vector)
        builder.store(builder.trunc(arguments[3], narrow), builder.bitcast(target, narrow.as_pointer()), align=1)

    return types.none(out, types.intp, count, types.int64), generate


def _add_at_bits(_: Any, out: Any, start: Any, count: Any, bits: Any, amount: Any) -> Any:
    """Implement `add_at_bits(out, start, count, bits, amount)`, which adds `amount` where a mask's bits are set.

    Bit `i` stands for `out[start + i]`. `count` must be a multiple of four.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        for address, ones in _bit_vectors(context, builder, out, count.literal_value, arguments):
            added = builder.fmul(ones, _repeated(builder, arguments[4], 4), flags=["contract"])
            builder.store(builder.fadd(builder.load(address, align=4), added, flags=["contract"]), address, align=4)

    return types.none(out, types.intp, count, types.int64, types.float32), generate


def _write_scaled(_: Any, out: Any, start: Any, count: Any, numbers: Any, highest: Any, scale: Any) -> Any:
    """Implement `write_scaled(out, start, count, numbers, highest, scale)`, which converts int8 numbers to floats.

    `out[start + i]` becomes `numbers[i] * scale`, or 0 if `numbers[i]` is above `highest`.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        floats = ir.VectorType(_FLOAT, count.literal_value)
        kept = _load_up_to(context, builder, numbers, arguments[3], floats.count, arguments[4])
        scaled = builder.fmul(builder.sitofp(kept, floats), _repeated(builder, arguments[5], floats.count))
        builder.store(scaled, _address(context, builder, out, arguments[0], arguments[1], floats), align=4)

    return types.none(out, types.intp, count, numbers, types.int8, types.float32), generate


def _sum_up_to(_: Any, numbers: Any, count: Any, highest: Any) -> Any:
    """Implement `sum_up_to(numbers, count, highest)`, which sums `numbers[:count]` except those above `highest`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide = ir.VectorType(ir.IntType(16), count.literal_value)
        kept = _load_up_to(context, builder, numbers, arguments[0], wide.count, arguments[2])
        name = f"llvm.vector.reduce.add.v{wide.count}i16"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(wide.element, [wide]), name)
        return builder.sext(builder.call(add, [builder.sext(kept, wide)]), ir.IntType(64))

    return types.int64(numbers, count, types.int8), generate


def _copy_row(_: Any, target: Any, source: Any) -> Any:
    """Implement `copy_row(target, source)`, which copies a contiguous row to another of the same type and length."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        to, of = (context.make_array(target)(context, builder, array) for array in arguments)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.sub(of.nitems, of.nitems.type(1)), to.nitems)
        cgutils.raw_memcpy(builder, to.data, of.data, of.nitems, of.itemsize)

    return (types.none(target, source), generate) if target == source and target.layout == "C" else None


def _prefetch(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """Implement `prefetch(array, offset, size)`, which starts loading `size` bytes into the processor's cache.

    `offset` is in bytes too. A range past the array's end is harmless.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [data.type, _WORD, _WORD, _WORD])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        first = builder.gep(data, [arguments[1]])
        line = cgutils.intp_t(_CACHE_LINE)
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), arguments[2], line) as (byte, _):
            builder.call(fetch, [builder.gep(first, [byte]), _WORD(1), _WORD(3), _WORD(1)])  # write, L1, data cache

    return types.none(array, types.intp, types.intp), generate


_primitive = intrinsic(prefer_literal=True)
scratch: Callable[[Any], Any] = intrinsic(_scratch)
assign: Callable[[Any, Any], None] = intrinsic(_assign)
by_dtype: Callable[[Any, Any, Any], Any] = intrinsic(_by_dtype)
write_bits: Callable[[Any, int, int, int], None] = _primitive(_write_bits)
write_bytes: Callable[[Any, int, int, Any], None] = _primitive(_write_bytes)
write_integer: Callable[[Any, int, int, int], None] = _primitive(_write_integer)
add_at_bits: Callable[[Any, int, int, int, Any], None] = _primitive(_add_at_bits)
write_scaled: Callable[[Any, int, int, Any, int, Any], None] = _primitive(_write_scaled)
sum_up_to: Callable[[Any, int, int], int] = _primitive(_sum_up_to)
copy_row: Callable[[Any, Any], None] = _primitive(_copy_row)
prefetch: Callable[[Any, int, int], None] = _primitive(_prefetch)
