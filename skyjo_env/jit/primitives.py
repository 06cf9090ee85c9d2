"""What kernels have in place of allocation and of numpy: records on the stack, sets as bits, and whole rows at once.

numba unrolls loops as short as a grid instead of vectorising them, which would make observing most of a step's cost.
In the functions on rows, `numbers` is a contiguous int8 array, `out` a contiguous float32 one, and `count` a constant.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from skyjo_env.jit.compiler import inlined

_BYTE, _WORD, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()
_CACHE_LINE = 64
_FOUR = ir.VectorType(_FLOAT, 4)
_FOUR_BITS = ir.ArrayType(_FOUR, 16)([_FOUR([float(bits >> lane & 1) for lane in range(4)]) for bits in range(16)])


@inlined
def count_bits(bits: int) -> int:
    """How many of the lowest 32 bits are set. It adds up neighbours in pairs, fours and bytes, and then the bytes."""
    pairs = bits - (bits >> 1 & 0x55555555)
    fours = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333)
    return (fours + (fours >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@inlined
def lowest_bit(bits: int) -> int:
    """The position of the lowest set bit."""
    return count_bits((bits & -bits) - 1)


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


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    """Where `vector` lies in `array`, from `start` on."""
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
    """The array's first `count` numbers, with 0 for those above `highest`."""
    vector = ir.VectorType(_BYTE, count)
    numbers = builder.load(_address(context, builder, kind, array, cgutils.intp_t(0), vector), align=1)
    return builder.select(builder.icmp_signed("<=", numbers, _repeated(builder, highest, count)), numbers, vector(None))


def _fours(context: Any, builder: Any, out: Any, count: int, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """For each four of `count` bits, their address in `out` and their zeros and ones. The last four may overlap."""
    array, start, _, bits = arguments[:4]
    table = context.insert_unique_const(builder.module, "four_bits", _FOUR_BITS)
    for first in [*range(0, count - 4, 4), count - 4]:
        index = builder.and_(builder.lshr(bits, bits.type(first)), bits.type(15))
        address = _address(context, builder, out, array, builder.add(start, start.type(first)), _FOUR)
        yield address, builder.load(builder.gep(table, [bits.type(0), index]))


def _write_bits(_: Any, out: Any, start: Any, count: Any, bits: Any) -> Any:
    """`write_bits(out, start, count, bits)`: the lowest `count` bits, four or more, as zeros and ones."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        for address, ones in _fours(context, builder, out, count.literal_value, arguments):
            builder.store(ones, address, align=4)

    return types.none(out, types.intp, count, types.int64), generate


def _add_at_bits(_: Any, out: Any, start: Any, count: Any, bits: Any, amount: Any) -> Any:
    """`add_at_bits(out, start, count, bits, amount)`: add where a bit is set. `count` is a multiple of four."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        for address, ones in _fours(context, builder, out, count.literal_value, arguments):
            added = builder.fmul(ones, _repeated(builder, arguments[4], 4), flags=["contract"])
            builder.store(builder.fadd(builder.load(address, align=4), added, flags=["contract"]), address, align=4)

    return types.none(out, types.intp, count, types.int64, types.float32), generate


def _write_scaled(_: Any, out: Any, start: Any, count: Any, numbers: Any, highest: Any, scale: Any) -> Any:
    """`write_scaled(out, start, count, numbers, highest, scale)`: the numbers times `scale`; 0 above `highest`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        floats = ir.VectorType(_FLOAT, count.literal_value)
        kept = _load_up_to(context, builder, numbers, arguments[3], floats.count, arguments[4])
        scaled = builder.fmul(builder.sitofp(kept, floats), _repeated(builder, arguments[5], floats.count))
        builder.store(scaled, _address(context, builder, out, arguments[0], arguments[1], floats), align=4)

    return types.none(out, types.intp, count, numbers, types.int8, types.float32), generate


def _sum_up_to(_: Any, numbers: Any, count: Any, highest: Any) -> Any:
    """`sum_up_to(numbers, count, highest)`: the sum of those that are not above `highest`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide = ir.VectorType(ir.IntType(16), count.literal_value)
        kept = _load_up_to(context, builder, numbers, arguments[0], wide.count, arguments[2])
        name = f"llvm.vector.reduce.add.v{wide.count}i16"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(wide.element, [wide]), name)
        return builder.sext(builder.call(add, [builder.sext(kept, wide)]), ir.IntType(64))

    return types.int64(numbers, count, types.int8), generate


def _copy_row(_: Any, target: Any, source: Any) -> Any:
    """`copy_row(target, source)`: from one contiguous row to another of its type and length."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        to, of = (context.make_array(target)(context, builder, array) for array in arguments)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.sub(of.nitems, of.nitems.type(1)), to.nitems)
        cgutils.raw_memcpy(builder, to.data, of.data, of.nitems, of.itemsize)

    return (types.none(target, source), generate) if target == source and target.layout == "C" else None


def _prefetch(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """`prefetch(array, offset, size)`: start to load these bytes for writing. Past the array's end it does nothing."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [data.type, _WORD, _WORD, _WORD])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        end = builder.add(*arguments[1:])
        with cgutils.for_range_slice(builder, arguments[1], end, cgutils.intp_t(_CACHE_LINE)) as (byte, _):
            builder.call(fetch, [builder.gep(data, [byte]), _WORD(1), _WORD(3), _WORD(1)])  # write, keep near, data

    return types.none(array, types.intp, types.intp), generate


_primitive = intrinsic(prefer_literal=True)
scratch: Callable[[Any], Any] = intrinsic(_scratch)
assign: Callable[[Any, Any], None] = intrinsic(_assign)
write_bits: Callable[[Any, int, int, int], None] = _primitive(_write_bits)
add_at_bits: Callable[[Any, int, int, int, Any], None] = _primitive(_add_at_bits)
write_scaled: Callable[[Any, int, int, Any, int, Any], None] = _primitive(_write_scaled)
sum_up_to: Callable[[Any, int, int], int] = _primitive(_sum_up_to)
copy_row: Callable[[Any, Any], None] = _primitive(_copy_row)
prefetch: Callable[[Any, int, int], None] = _primitive(_prefetch)
