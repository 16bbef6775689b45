"""Matrix products for kernels, with a block of sums held in registers.

An image's matrices are so small that BLAS spends a third of its time copying them, and it has no product of
integers. `add_dots` is emitted as LLVM code, because LLVM finds neither the blocking nor the instructions.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import inner, primitive, processor_has
from kscm_dask.compute.lanes import WIDTH, broadcast, call_llvm, load, splat, store

Span = tuple[int, int]  # the start and stop of a range

_BITS = 16 * WIDTH  # of a register

# The largest bytes that this processor multiplies faster than floats. Without VNNI, products are summed in
# 16 bits for SHORT_SUM registers, which holds 2 · SHORT_SUM products of 2 · 31 and 31.
SMALL_BYTE, SHORT_SUM = 31, 8
_HAS_VNNI = processor_has("avx512vnni" if _BITS == 512 else "avxvnni")
FAST_BYTE = 127 if _HAS_VNNI else SMALL_BYTE if processor_has("avx512bw" if _BITS == 512 else "avx2") else 0
BYTE_STEP = _BITS // 8 * (1 if _HAS_VNNI else SHORT_SUM)  # columns of bytes that `add_dots` takes at a time


@inner
def multiply(a: Floats, rows: Span, columns: Span, b: Floats, out: Floats) -> None:
    """Set out[i] = Σ a[i, k]·b[k] for i in `rows` and k in `columns`. `b` and `out` are one lane wide."""
    last = rows[1] - 1
    for i0 in range(rows[0], rows[1], 4):
        # Where fewer than four rows are left, the last is computed several times.
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        s0 = s1 = s2 = s3 = splat(0)
        for k in range(columns[0], columns[1]):
            x = load(b, (k, 0))
            s0 += broadcast(a, (i0, k)) * x
            s1 += broadcast(a, (i1, k)) * x
            s2 += broadcast(a, (i2, k)) * x
            s3 += broadcast(a, (i3, k)) * x
        store(out, (i0, 0), s0)
        store(out, (i1, 0), s1)
        store(out, (i2, 0), s2)
        store(out, (i3, 0), s3)


class _Dots:
    """Emits the inner products of a block of rows, for one type of entry."""

    def __init__(self, builder: Any, dtype: Any) -> None:
        self.builder, self.dtype, self.step = builder, dtype, _BITS // dtype.bitwidth
        self.sums = ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.IntType(32), _BITS // 32)
        self.shorts = ir.VectorType(ir.IntType(16), _BITS // 16)
        self.in_shorts = dtype == types.int8 and not _HAS_VNNI
        self.operands = ir.VectorType(ir.IntType(8), self.step) if self.in_shorts else self.sums
        # The block's sums and operands must fit into 32 registers with AVX-512, and into 16 without.
        self.block = (4, 4) if _BITS == 512 else (3, 3) if self.in_shorts else (4, 3)

    def _multiply_add(self, total: Any, a: Any, b: Any) -> Any:
        builder, sums = self.builder, self.sums
        if self.dtype == types.float32:
            return call_llvm(builder, f"fmuladd.v{sums.count}f32", sums, a, b, total)
        if not self.in_shorts:
            return call_llvm(builder, f"x86.avx512.vpdpbusd.{_BITS}", sums, total, a, b)
        name = "x86.avx512.pmaddubs.w.512" if _BITS == 512 else "x86.avx2.pmadd.ub.sw"
        return builder.add(total, call_llvm(builder, name, self.shorts, a, b))

    def _widened(self, shorts: Any) -> Any:
        name = "x86.avx512.pmaddw.d.512" if _BITS == 512 else "x86.avx2.pmadd.wd"
        return call_llvm(self.builder, name, self.sums, shorts, self.shorts(1))

    def _add_columns(self, sums: list[Any], left: list[Any], right: list[Any], start: Any, stop: Any) -> None:
        builder, kind = self.builder, self.operands.as_pointer()
        with cgutils.for_range_slice(builder, start, stop, stop.type(self.step)) as (k, _):
            operands = (
                [builder.load(builder.bitcast(builder.gep(row, [k]), kind), align=1) for row in side]
                for side in (left, right)
            )
            for total, pair in zip(sums, product(*operands), strict=True):
                builder.store(self._multiply_add(builder.load(total), *pair), total)

    def _plus_lanes(self, number: Any, lanes: Any) -> Any:
        builder, count = self.builder, self.sums.count
        if self.dtype == types.float32:
            return call_llvm(builder, f"vector.reduce.fadd.v{count}f32", number.type, number, lanes)
        return builder.add(number, call_llvm(builder, f"vector.reduce.add.v{count}i32", number.type, lanes))

    def add_to(self, targets: list[Any], left: list[Any], right: list[Any], length: Any) -> None:
        """Add each left row's product with each right row to its target. All three are lists of addresses."""
        builder, number = self.builder, length.type
        sums = [cgutils.alloca_once_value(builder, self.sums(None)) for _ in targets]
        if self.in_shorts:
            with cgutils.for_range_slice(builder, number(0), length, number(BYTE_STEP)) as (start, _):
                shorts = [cgutils.alloca_once_value(builder, self.shorts(None)) for _ in targets]
                # LLVM would unroll a loop of a known length, and then run out of registers.
                stop = call_llvm(builder, "smin.i64", number, builder.add(start, number(BYTE_STEP)), length)
                self._add_columns(shorts, left, right, start, stop)
                for total, short in zip(sums, shorts, strict=True):
                    builder.store(builder.add(builder.load(total), self._widened(builder.load(short))), total)
        else:
            self._add_columns(sums, left, right, number(0), length)
        # A repeated row repeats a target, so all are read before any is written.
        each = zip(targets, sums, strict=True)
        results = [self._plus_lanes(builder.load(target), builder.load(total)) for target, total in each]
        for result, target in zip(results, targets, strict=True):
            builder.store(result, target)


@primitive
def add_dots(_: Any, out: Any, left: Any, right: Any, rows: Any, length: Any, lower: Any) -> Any:
    """Add left[i, :length] · right[j, :length] to out[i, j], for every i and for j in the span `rows`.

    Each row is contiguous, and the leading axes of `out` count as one. `length` is in whole registers.
    If `lower`, only the entries with j ≤ i are sure to be updated. Bytes need an `out` of int32. The right
    ones are at most FAST_BYTE in size, and the left ones are unsigned and at most twice that.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, a, b = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip((out, left, right), values[:3], strict=True)
        )
        (first, stop), count = cgutils.unpack_tuple(builder, values[3]), builder.extract_value(a.shape, 0)
        dots, number = _Dots(builder, left.dtype), count.type
        height, width = dots.block

        def least(x: Any, y: Any) -> Any:
            return builder.select(builder.icmp_signed("<", x, y), x, y)

        def indices(start: Any, size: int, end: Any) -> list[Any]:  # past the end, the last is repeated
            return [least(builder.add(start, number(n)), builder.sub(end, number(1))) for n in range(size)]

        def addresses(array: Any, indices: list[Any]) -> list[Any]:
            pitch = cgutils.unpack_tuple(builder, array.strides)[-2]
            return [cgutils.pointer_add(builder, array.data, builder.mul(at, pitch)) for at in indices]

        with cgutils.for_range_slice(builder, number(0), count, number(height)) as (i, _):
            end = builder.select(values[5], least(builder.add(i, number(height)), stop), stop)
            with cgutils.for_range_slice(builder, first, end, number(width)) as (j, _):
                down, across = indices(i, height, count), indices(j, width, stop)
                targets = [builder.gep(row, [column]) for row in addresses(sums, down) for column in across]
                dots.add_to(targets, addresses(a, down), addresses(b, across), values[4])

    signature = types.void(out, left, right, types.UniTuple(types.intp, 2), types.intp, types.boolean)
    return signature if out.layout == left.layout == "C" else None, generate
