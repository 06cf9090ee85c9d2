"""A SIMD vector of sixteen float32 numbers, for numba-compiled code.

numba leaves short loops scalar. LLVM maps this vector type to whatever SIMD registers the machine has.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

LANES = 16
Vector: TypeAlias = Any

_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
# The lanes that each step of `dot` adds: the two halves, twice, and then (0 + 1) + (2 + 3). Another order would round
# differently, and change the champions' moves.
_ORDER_OF_SUM = (range(8), range(8, 16)), (range(4), range(4, 8)), ((0, 2), (1, 3)), ((0,), (1,))


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(_VectorType)(_VectorModel)
_vector = _VectorType()


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    assert kind.dtype == types.float32 and kind.layout == "C"
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32"), arguments)


def _load(_: Any, array: Any, start: Any) -> Any:
    """Implement `load(array, start)`, which reads 16 floats from a flat index of a contiguous array, unchecked."""
    return _vector(array, types.intp), lambda context, builder, _, args: builder.load(
        _address(context, builder, array, *args), align=4
    )


def _load_bytes(_: Any, array: Any) -> Any:
    """Implement `load_bytes(array)`, which reads 16 int8 numbers as a SIMD vector of 16 floats.

    An array of card counts in the game state has only 15 entries. For such an array, the vector's last element is the
    byte that follows the array in memory, and is not a count.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = builder.bitcast(data, ir.VectorType(ir.IntType(8), LANES).as_pointer())
        return builder.sitofp(builder.load(pointer, align=1), _VECTOR)

    return (_vector(array), generate) if array.dtype == types.int8 else None


def _store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """Implement `store(array, start, values)`, which writes 16 floats at a flat index of a contiguous array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.none(array, types.intp, _vector), generate


def _broadcast(_: Any, number: Any) -> Any:
    """Implement `broadcast(number)`, which returns a vector with that number in every lane."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _vector(types.float32), generate


def _add(_: Any, first: Any, second: Any) -> Any:
    return _vector(_vector, _vector), lambda _, builder, __, args: builder.fadd(*args)


def _multiply(_: Any, first: Any, second: Any) -> Any:
    return _vector(_vector, _vector), lambda _, builder, __, args: builder.fmul(*args)


def _multiply_add(_: Any, first: Any, second: Any, added: Any) -> Any:
    return _vector(_vector, _vector, _vector), lambda _, builder, __, args: _call(builder, "fmuladd", _VECTOR, *args)


def _maximum(_: Any, first: Any, second: Any) -> Any:
    return _vector(_vector, _vector), lambda _, builder, __, args: _call(builder, "maxnum", _VECTOR, *args)


def _dot(_: Any, first: Any, second: Any) -> Any:
    """Implement `dot(first, second)`, a dot product that sums in a fixed order, so every processor rounds it alike."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        sums = builder.fmul(*args)
        for left, right in _ORDER_OF_SUM:
            sums = builder.fadd(_lanes(builder, sums, left), _lanes(builder, sums, right))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_vector, _vector), generate


def _lanes(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """Emit an LLVM shuffle that picks the elements at the indices `lanes` from `vector`, as a shorter vector."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


load: Callable[[Any, int], Vector] = intrinsic(_load)
load_bytes: Callable[[Any], Vector] = intrinsic(_load_bytes)
store: Callable[[Any, int, Vector], None] = intrinsic(_store)
broadcast: Callable[[float], Vector] = intrinsic(_broadcast)
add: Callable[[Vector, Vector], Vector] = intrinsic(_add)
multiply: Callable[[Vector, Vector], Vector] = intrinsic(_multiply)
multiply_add: Callable[[Vector, Vector, Vector], Vector] = intrinsic(_multiply_add)
maximum: Callable[[Vector, Vector], Vector] = intrinsic(_maximum)
dot: Callable[[Vector, Vector], float] = intrinsic(_dot)
