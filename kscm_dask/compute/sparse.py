"""Weighted sums of a few chosen rows, for kernels. The choice is a word with one bit for each row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kscm_dask.compute.jit import primitive
from kscm_dask.compute.lanes import FLOATS, LANES, WIDTH, call_llvm, repeated

WORD = 64  # rows to choose from
TILE = 8  # the side of the squares that `transpose` turns
_HELD = 7  # lanes of sums that fit the registers


def _matrices(*kinds: Any) -> bool:
    return all(kind.dtype == types.float32 and kind.layout == "C" and kind.ndim == 2 for kind in kinds)


def _entry(builder: Any, matrix: Any, row: Any, column: Any, kind: Any) -> Any:
    """Point at the vector of a `kind` that starts at an entry of a matrix."""
    at = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    return builder.bitcast(builder.gep(matrix.data, [at]), kind.as_pointer())


@primitive
def bits_above(_: Any, lanes: Any, limit: Any) -> Any:
    """Make a word whose bit n tells whether lane n is above a limit."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">", values[0], repeated(builder, values[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(WORD))

    return types.int64(LANES, types.float32), generate


@primitive
def transpose(_: Any, source: Any, rows: Any, target: Any, first: Any) -> Any:
    """Set target[first + n, k] = source[k, n] for one lane of columns n, and `rows` in whole tiles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b = (context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2))
        number, line = values[1].type, ir.VectorType(ir.FloatType(), TILE)
        picks = ir.VectorType(ir.IntType(32), TILE)
        with cgutils.for_range_slice(builder, number(0), values[1], number(TILE)) as (top, _):
            for left in range(0, WIDTH, TILE):
                places = (
                    _entry(builder, a, builder.add(top, number(k)), number(left), line) for k in range(TILE)
                )
                tile = [builder.load(place, align=4) for place in places]
                for step in (4, 2, 1):  # in each square of twice this side, two quarters change places
                    upper = [n + (TILE - step) * bool(n & step) for n in range(TILE)]
                    orders = picks(upper), picks([n + step for n in upper])
                    tile = [
                        builder.shuffle_vector(tile[k & ~step], tile[k | step], orders[bool(k & step)])
                        for k in range(TILE)
                    ]
                for n, turned in enumerate(tile):
                    row = builder.add(values[3], number(left + n))
                    builder.store(turned, _entry(builder, b, row, top, line), align=4)

    return types.void(source, types.intp, target, types.intp) if _matrices(source, target) else None, generate


@primitive
def add_chosen(_: Any, sums: Any, row: Any, weights: Any, terms: Any, chosen: Any, length: Any) -> Any:
    """Add weights[0, n] · terms[n] to sums[row] for each bit n of `chosen`, which must not be 0.

    The first `length` columns are summed, in whole lanes.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, factors, rows = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2, 3)
        )
        number = values[1].type

        def add_lanes(start: Any, count: int) -> None:
            columns = [builder.add(start, number(WIDTH * k)) for k in range(count)]
            targets = [_entry(builder, out, values[1], column, FLOATS) for column in columns]
            totals = [cgutils.alloca_once_value(builder, builder.load(at, align=4)) for at in targets]
            left = cgutils.alloca_once_value(builder, values[4])
            loop, done = builder.append_basic_block(), builder.append_basic_block()
            builder.branch(loop)
            builder.position_at_end(loop)
            bits = builder.load(left)
            n = builder.cttz(bits, cgutils.true_bit)
            weight = repeated(builder, builder.load(builder.gep(factors.data, [n])))
            for column, total in zip(columns, totals, strict=True):
                term = builder.load(_entry(builder, rows, n, column, FLOATS), align=4)
                added = call_llvm(builder, f"fmuladd.v{WIDTH}f32", FLOATS, weight, term, builder.load(total))
                builder.store(added, total)
            builder.store(bits := builder.and_(bits, builder.sub(bits, number(1))), left)
            builder.cbranch(cgutils.is_not_null(builder, bits), loop, done)
            builder.position_at_end(done)
            for target, total in zip(targets, totals, strict=True):
                builder.store(builder.load(total), target, align=4)

        # The sums must be named to stay in registers, so each number of lanes has a loop of its own.
        with cgutils.for_range_slice(builder, number(0), values[5], number(_HELD * WIDTH)) as (start, _):
            lanes = builder.sdiv(builder.add(builder.sub(values[5], start), number(WIDTH - 1)), number(WIDTH))
            for count in range(1, _HELD + 1):
                with builder.if_then(
                    builder.icmp_signed(">=" if count == _HELD else "==", lanes, number(count))
                ):
                    add_lanes(start, count)

    signature = types.void(sums, types.intp, weights, terms, types.int64, types.intp)
    return signature if _matrices(sums, weights, terms) else None, generate
