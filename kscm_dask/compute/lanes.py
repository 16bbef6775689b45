"""Vector arithmetic for kernels. A `Lanes` value is WIDTH floats, which fill two registers.

LLVM vectorises a plain loop only after checks that cost more than a row of 32 blocks does, cannot keep
sums in registers across loops, and takes long to compile it. Kernels that name their vectors avoid all three.

Lanes add, subtract, multiply and divide with each other and with numbers. Loads and stores take a
C-contiguous float32 array and the index of the first lane, and check no bounds: the lanes run on past
the end of a row. The operations exist only in compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from kscm_dask.compute.jit import note_source, primitive, processor_has

Lanes = Any

WIDTH = 32 if processor_has("avx512f") else 16

FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_ALIGNMENT = ir.IntType(32)(4)


class _LanesType(types.Type):
    """numba's type of a `Lanes` value."""


LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call to one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)


def repeated(builder: Any, number: Any) -> Any:
    """Emit lanes that all hold one number."""
    first = builder.insert_element(ir.VectorType(number.type, WIDTH)(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == LANES else repeated(builder, context.cast(builder, value, kind, types.float32))


def _define(name: Any, emit: Callable[..., Any], operands: int) -> None:
    """Let kernels call `name` on lanes, which may be mixed with numbers."""

    def typed(*kinds: Any) -> Any:
        return LANES if LANES in kinds else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed_values = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *each) for each in typed_values))

    typers: dict[int, Any] = {
        1: lambda a: typed(a),
        2: lambda a, b: typed(a, b),
        4: lambda a, b, c, d: typed(a, b, c, d),
    }
    type_callable(name)(lambda _: typers[operands])
    lower_builtin(name, _LanesType, *[types.Any] * (operands - 1))(lower)
    if operands == 2:
        lower_builtin(name, types.Number, _LanesType)(lower)


def _operation(emit: Callable[..., Any]) -> Any:
    """Make a function that emits code from a builder and some lanes into an operation on those lanes."""
    _define(emit, emit, emit.__code__.co_argcount - 1)
    note_source(emit, emit)
    return emit


for _emit, _operators in (
    (ir.IRBuilder.fadd, (operator.add, operator.iadd)),
    (ir.IRBuilder.fsub, (operator.sub, operator.isub)),
    (ir.IRBuilder.fmul, (operator.mul, operator.imul)),
    (ir.IRBuilder.fdiv, (operator.truediv,)),
):
    for _operator in _operators:
        _define(_operator, _emit, 2)


@_operation
def where_above(builder: Any, a: Lanes, b: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return builder.select(builder.fcmp_ordered(">", a, b), chosen, otherwise)


@_operation
def maximum(builder: Any, a: Lanes, b: Lanes) -> Lanes:
    return where_above(builder, a, b, a, b)


@_operation
def minimum(builder: Any, a: Lanes, b: Lanes) -> Lanes:
    return where_above(builder, b, a, a, b)


@_operation
def absolute(builder: Any, a: Lanes) -> Lanes:
    return call_llvm(builder, f"fabs.v{WIDTH}f32", FLOATS, a)


@_operation
def sqrt(builder: Any, a: Lanes) -> Lanes:
    return call_llvm(builder, f"sqrt.v{WIDTH}f32", FLOATS, a)


@_operation
def floor(builder: Any, a: Lanes) -> Lanes:
    return call_llvm(builder, f"floor.v{WIDTH}f32", FLOATS, a)


@_operation
def exponent(builder: Any, a: Lanes) -> Lanes:
    """Return ⌊log₂ a⌋ of a positive number, from its bits."""
    biased = builder.lshr(builder.bitcast(a, _INTS), _INTS(23))
    return builder.sitofp(builder.sub(biased, _INTS(127)), FLOATS)


@_operation
def shifted(builder: Any, a: Lanes, whole: Lanes) -> Lanes:
    """Return a · 2^whole, by adding to the bits of the exponent. The result must be a normal number."""
    change = builder.shl(builder.fptosi(whole, _INTS), _INTS(23))
    return builder.bitcast(builder.add(builder.bitcast(a, _INTS), change), FLOATS)


def _first_lanes(builder: Any, count: Any) -> Any:
    limit = repeated(builder, builder.trunc(count, ir.IntType(32)))
    return builder.icmp_signed("<", _INTS(list(range(WIDTH))), limit)


def _typed(result: Any, array: Any, *others: Any) -> Any:
    """Give the signature of a load or store, whose second argument is an index. Refuse other arrays."""
    if array.dtype != types.float32 or array.layout != "C":
        return None
    return result(array, types.UniTuple(types.intp, array.ndim), *others)


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any = FLOATS) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, signature.args[0], array, index), kind.as_pointer()
    )


@primitive
def splat(_: Any, number: Any) -> Any:
    """Fill all lanes with one number."""
    return LANES(types.float32), lambda _, builder, __, values: repeated(builder, values[0])


@primitive
def total(_: Any, lanes: Any, count: Any) -> Any:
    """Sum the first `count` lanes."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kept = builder.select(_first_lanes(builder, values[1]), values[0], FLOATS(None))
        return call_llvm(builder, f"vector.reduce.fadd.v{WIDTH}f32", ir.FloatType(), ir.FloatType()(0), kept)

    return types.float32(LANES, types.intp), generate


@primitive
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """Fill all lanes with one entry of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return repeated(builder, builder.load(_address(context, builder, signature, values, ir.FloatType())))

    return _typed(LANES, array), generate


@primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """Read WIDTH consecutive entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _typed(LANES, array), generate


@primitive
def load_part(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Read at most `count` entries. The other lanes are 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, mask = _address(context, builder, signature, values), _first_lanes(builder, values[2])
        name = f"masked.load.v{WIDTH}f32.p0"
        return call_llvm(builder, name, FLOATS, address, _ALIGNMENT, mask, FLOATS(None))

    return _typed(LANES, array, types.intp), generate


@primitive
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write WIDTH consecutive entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return _typed(types.void, array, LANES), generate


@primitive
def store_part(_: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Write at most `count` entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, (_, _, lanes, count) = _address(context, builder, signature, values), values
        # AMD's processors take ten times as long over a masked store.
        with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH))) as (whole, part):
            with whole:
                builder.store(lanes, address, align=4)
            with part:
                name, mask = f"masked.store.v{WIDTH}f32.p0", _first_lanes(builder, count)
                call_llvm(builder, name, ir.VoidType(), lanes, address, _ALIGNMENT, mask)

    return _typed(types.void, array, LANES, types.intp), generate
