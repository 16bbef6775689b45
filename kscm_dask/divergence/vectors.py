"""Many images' vectors, stored a byte a value where the divergence allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute import byte_products
from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.compute.products import BYTE_STEP, FAST_BYTE

FEW_ROWS = 2  # for so few, copying the other side would take longer than the product
PANEL = 1600  # columns made float32 at a time, which keeps them in cache and the rounding small


@dataclass(frozen=True)
class Vectors:
    """A vector an image. Term t of row i is values[i, edges[t]:edges[t + 1]] · scales[i, t]."""

    values: NDArray[np.int8 | np.float32]  # (images, length)
    scales: Floats  # (images, terms)
    edges: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | slice) -> "Vectors":
        return replace(self, values=np.ascontiguousarray(self.values[rows]), scales=self.scales[rows].copy())

    def only(self, term: int) -> "Vectors":
        start, stop = self.edges[term : term + 2]
        return Vectors(self.values[:, start:stop], self.scales[:, term : term + 1], (0, stop - start))

    def term(self, term: int, start: int = 0, most: int | None = None) -> Floats:
        """One term as float32, or at most `most` of its columns from `start` on."""
        first, end = self.edges[term] + start, self.edges[term + 1]
        stop = end if most is None else min(end, first + most)
        return _expand(self.values, self.scales, term, first, stop)


@compiled
def _expand(
    values: NDArray[np.int8 | np.float32], scales: Floats, term: int, start: int, stop: int
) -> Floats:
    panel = np.empty((len(values), stop - start), np.float32)
    for i in range(len(values)):
        source, target, scale = values[i, start:stop], panel[i], scales[i, term]
        for k in range(stop - start):
            target[k] = source[k] * scale
    return panel


def add_products(
    cross: Floats, a: Vectors, term: int, b: Vectors, partner: int, levels: int = 127, same: bool = False
) -> None:
    """Add (`term` of a) · (`partner` of b)ᵀ to `cross`; if they are the `same`, to its lower triangle.

    Where both are bytes, none is larger than `levels`.
    """
    length, starts = a.edges[term + 1] - a.edges[term], (a.edges[term], b.edges[partner])
    if a.values.dtype == b.values.dtype == np.int8:
        left, right = np.ascontiguousarray(a.values, np.int8), np.ascontiguousarray(b.values, np.int8)
        scales = a.scales[:, term].copy(), b.scales[:, partner].copy()
        if levels <= FAST_BYTE and right.shape[1] >= BYTE_STEP:
            byte_products.add_products(cross, left, right, starts, length, *scales, same)
            return
        if len(a) <= FEW_ROWS:
            columns = (each[:, None] for each in scales)
            byte_products.add_row_products(cross, left, right, np.array([[*starts, length]]), *columns)
            return
    product = np.empty_like(cross)
    for start in range(0, length, PANEL):
        panel = a.term(term, start, PANEL)
        cross += np.matmul(panel, (panel if same else b.term(partner, start, PANEL)).T, out=product)


def add_all_products(cross: Floats, a: Vectors, b: Vectors, levels: int, same: bool) -> None:
    """Do as `add_products` does for each term with itself."""
    if len(a) <= FEW_ROWS < len(b) and a.values.dtype == b.values.dtype == np.int8:
        left, right = np.ascontiguousarray(a.values, np.int8), np.ascontiguousarray(b.values, np.int8)
        terms = np.array([(start, start, stop - start) for start, stop in pairwise(a.edges)])
        byte_products.add_row_products(cross, left, right, terms, a.scales, b.scales)
        return
    for term in np.flatnonzero(a.scales.any(axis=0)).tolist():
        add_products(cross, a, term, b, term, levels, same)


def own_products(a: Vectors, term: int, partner: int) -> Floats:
    """Multiply two terms of each row with each other."""
    sums = _row_products(a.values, a.edges[term], a.edges[partner], a.edges[term + 1] - a.edges[term])
    return sums * a.scales[:, term] * a.scales[:, partner]


@compiled
def _row_products(values: NDArray[np.int8 | np.float32], first: int, second: int, length: int) -> Floats:
    sums = np.empty(len(values), np.float64)
    for i in range(len(values)):
        left, right, total = values[i, first:], values[i, second:], 0.0
        for k in range(length):
            total += float(np.float32(left[k]) * np.float32(right[k]))
        sums[i] = total
    return sums


@inner
def _quantise(term: Floats, values: NDArray[np.int8], levels: int) -> float:
    # The bits of a float without its sign sort like its size, and an integer maximum vectorises.
    largest = np.int32(0)
    for k in range(len(term)):
        largest = max(largest, np.int32(np.float32(term[k]).view(np.int32) & 0x7FFFFFFF))
    scale = max(np.int32(largest).view(np.float32), np.float32(1e-20)) / np.float32(levels)
    for k in range(len(term)):
        values[k] = np.int8(np.int32(np.rint(term[k] / scale)))
    return float(scale)


@compiled
def _quantise_all(terms: tuple[Floats, ...], values: NDArray[np.int8], scales: Floats, levels: int) -> None:
    start = 0
    for index in range(len(terms)):
        for image in range(len(values)):
            scales[image, index] = _quantise(terms[index][image], values[image, start:], levels)
        start += terms[index].shape[1]


def pack(terms: Sequence[Floats], levels: int | None = 127) -> Vectors:
    """Join terms, each float32 (images, length). Values are rounded to ± `levels`, unless that is None."""
    edges = (0, *accumulate(term.shape[1] for term in terms))
    scales = np.ones((len(terms[0]), len(terms)), np.float32)
    if levels is None:
        return Vectors(np.concatenate(terms, axis=1, dtype=np.float32), scales, edges)
    values = np.empty((len(scales), edges[-1]), np.int8)
    _quantise_all(tuple([np.ascontiguousarray(term, np.float32) for term in terms]), values, scales, levels)
    return Vectors(values, scales, edges)


def stack(parts: Sequence[Vectors]) -> Vectors:
    """Join consecutive rows."""
    if len(parts) == 1:
        return parts[0]
    values = np.concatenate([part.values for part in parts])
    return Vectors(values, np.concatenate([part.scales for part in parts]), parts[0].edges)
