"""Inner products of 8-bit rows, on processors that multiply bytes four times as fast as floats (VNNI).

BLAS has no such routine, and LLVM does not find the instruction in a plain loop, so `_block` names it.
It multiplies unsigned by signed bytes: the left rows are raised by 128, and the excess is taken off again.

This file alone reaches into `numba.core`, to learn which processor numba compiles for and to emit the loop.
It is worth that: the product is 2.3 times as fast as with BLAS, and is a large part of every run.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import aligned, compiled, inner

Bytes = NDArray[np.int8]

BLOCK = 4  # rows of either side whose products stay in registers
DEPTH = 4160  # columns at a time: a block of left rows fits the first cache, and the sums fit 32 bits
GROUP = 96  # right rows at a time, which fit the second cache
LINE = 64  # bytes; panels are padded to whole registers


@cache
def register_bits() -> int:
    """Return the width of the VNNI registers that numba compiles for, or 0 if the processor has none."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return 512 if "+avx512vnni" in features else 256 if "+avxvnni" in features else 0


def _typed_block(_: Any, left: Any, right: Any) -> Any:
    """Generate code for the BLOCK² products of the leading rows of two aligned panels of one width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = register_bits()
        lanes = ir.VectorType(ir.IntType(32), bits // 32)

        def call(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [operand.type for operand in operands])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

        panels = [
            context.make_array(*pair)(context, builder, value)
            for *pair, value in zip(signature.args, arguments, strict=True)
        ]
        width = builder.extract_value(panels[0].shape, 1)
        steps = builder.udiv(width, width.type(bits // 8))
        sums = [cgutils.alloca_once_value(builder, lanes(None)) for _ in range(BLOCK**2)]
        with cgutils.for_range(builder, steps) as loop:
            places = [builder.add(loop.index, builder.mul(steps, steps.type(row))) for row in range(BLOCK)]
            starts = [builder.bitcast(panel.data, lanes.as_pointer()) for panel in panels]
            rows = [[builder.load(builder.gep(start, [place])) for place in places] for start in starts]
            for total, pair in zip(sums, product(*rows), strict=True):
                builder.store(
                    call(f"llvm.x86.avx512.vpdpbusd.{bits}", lanes, builder.load(total), *pair), total
                )
        totals = [
            call(f"llvm.vector.reduce.add.v{lanes.count}i32", lanes.element, builder.load(total))
            for total in sums
        ]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.int32, BLOCK**2)(left, right), generate


_block: Any = intrinsic(_typed_block)


@inner
def _panel(values: Bytes, start: int, stop: int, raised: bool, room: Bytes) -> Bytes:
    """Copy some columns, padded with zeros to whole registers. Rows that fill the last block are ignored."""
    rows, width = -(-len(values) // BLOCK) * BLOCK, -(-(stop - start) // LINE) * LINE
    flip = np.int8(-128 * raised)
    panel = room[: rows * width].reshape(rows, width)
    for i in range(len(values)):
        source, target = values[i, start:stop], panel[i]
        for k in range(stop - start):
            target[k] = source[k] ^ flip
        for k in range(stop - start, width):
            target[k] = 0
    return panel


@compiled
def add_products(
    cross: Floats,
    left: Bytes,
    right: Bytes,
    starts: tuple[int, int],
    length: int,
    left_scales: Floats,
    right_scales: Floats,
    lower: bool,
) -> None:
    """Add to cross[i, j] the scaled product of `length` values of left row i and right row j.

    If `lower`, only the entries with j ≤ i are sure to be updated.
    """
    left_room = aligned((len(left) + BLOCK) * DEPTH // 4).view(np.int8)
    right_room = aligned(GROUP * DEPTH // 4).view(np.int8)
    excess = np.empty(GROUP, np.int32)
    for start in range(0, length, DEPTH):
        stop = min(length, start + DEPTH)
        raised = _panel(left, starts[0] + start, starts[0] + stop, True, left_room)
        for first in range(0, len(right), GROUP):
            group = right[first : first + GROUP]
            plain = _panel(group, starts[1] + start, starts[1] + stop, False, right_room)
            for j in range(len(group)):
                row, total = plain[j], np.int32(0)
                for k in range(len(row)):
                    total = np.int32(total + row[k])
                excess[j] = 128 * total
            for i in range(first if lower else 0, len(left), BLOCK):
                for j in range(0, len(group), BLOCK):
                    sums = _block(raised[i:], plain[j:])
                    for down in range(min(BLOCK, len(left) - i)):
                        for across in range(min(BLOCK, len(group) - j)):
                            exact = np.float32(sums[down * BLOCK + across] - excess[j + across])
                            scale = left_scales[i + down] * right_scales[first + j + across]
                            cross[i + down, first + j + across] += scale * exact
