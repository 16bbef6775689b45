"""Principal components of a cue, each of them either even or odd under a left-right flip.

Fitted to descriptors and their mirror images alike, the components have that form anyway. Keeping it
exact lets the E-step treat the mirror image as a change of sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import WIDTH, broadcast, load, splat, sqrt, store, store_part
from kscm_dask.compute.products import multiply
from kscm_dask.compute.scratch import scratch
from kscm_dask.features.grid import Descriptors

NEGLIGIBLE = 1e-6  # of the total variance: the colour of a grey set, for instance


@dataclass(frozen=True)
class Scatter:
    """The moments of some descriptors. Those of separate images add."""

    count: int
    total: Floats  # (dims,)
    products: Floats  # (dims, dims)

    @staticmethod
    def of(descriptors: Floats, products: bool = True) -> "Scatter":
        """Measure the moments of descriptors (count, dims), or without `products` only their sum."""
        # The product runs in float32, so it is taken about the mean.
        mean = descriptors.mean(axis=0, dtype=np.float64)
        count = len(descriptors)
        if not products:
            return Scatter(count, count * mean, np.empty((0, 0)))
        centred = descriptors - mean.astype(np.float32)
        return Scatter(count, count * mean, centred.T @ centred + count * np.outer(mean, mean))

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(self.count + other.count, self.total + other.total, self.products + other.products)


@dataclass(frozen=True)
class Reduction:
    """A cue's projection onto its principal components, with each block's position beside them."""

    basis: Floats  # (components, dims), the odd ones first
    offset: Floats  # (components,)
    odd_components: int
    coordinates: float  # a block's column and row span ± this; 0 leaves them out

    @property
    def odd(self) -> int:
        """The number of leading rows of `reduce` that change sign under a flip."""
        return self.odd_components + (self.coordinates > 0)


def fit_reduction(
    scatter: Scatter, most: int, mirror: tuple[int, ...] | None, coordinates: float
) -> Reduction:
    """Fit PCA, keeping at most `most` components, not whitened, scaled to a total variance of 1."""
    identity = np.eye(len(scatter.total))
    flip = identity if mirror is None else identity[list(mirror)]
    mean = (identity + flip) @ scatter.total / (2 * scatter.count)
    covariance = scatter.products / scatter.count - np.outer(mean, mean)
    even, odd = (identity + flip) / 2, (identity - flip) / 2
    # Negating the odd block keeps the two kinds apart, even where their variances are equal.
    signed, vectors = np.linalg.eigh(even @ covariance @ even - odd @ covariance @ odd)
    variances = np.abs(signed)
    kept = np.argsort(-variances, kind="stable")[:most]
    kept = kept[: max(1, int(np.sum(variances[kept] > NEGLIGIBLE * variances.sum() + 1e-10)))]
    is_odd = np.einsum("dk,dk->k", vectors[:, kept], flip @ vectors[:, kept]) < 0
    basis = vectors[:, kept[np.argsort(~is_odd, kind="stable")]].T / np.sqrt(max(variances[kept].sum(), 1e-4))
    offset = -(basis @ mean)
    return Reduction(
        np.ascontiguousarray(basis, np.float32), offset.astype(np.float32), int(is_odd.sum()), coordinates
    )


@lru_cache(maxsize=64)
def _positions(rows: int, columns: int, span: float) -> Floats:
    """Return the column and the row of each block's centre, within ± `span`: (2, rows, columns)."""
    down, across = np.mgrid[:rows, :columns] + 0.5
    return np.asarray(span * (2 * np.stack([across / columns, down / rows]) - 1), np.float32)


def reduce(grid: Floats, reduction: Reduction) -> Floats:
    """Project a cue onto its components.

    (rows, columns, dims) becomes (features, rows, columns): column, odd components, even ones, row.
    """
    (rows, columns, dims), placed = grid.shape, int(reduction.coordinates > 0)
    features = np.empty((len(reduction.basis) + 2 * placed, rows, columns), np.float32)
    components = features[placed : len(features) - placed].reshape(-1, rows * columns)
    np.matmul(reduction.basis, grid.reshape(-1, dims).T, out=components)
    components += reduction.offset[:, None]
    if placed:
        features[0], features[-1] = _positions(rows, columns, reduction.coordinates)
    return features


class FoldedBasis(NamedTuple):
    """A reduction for half the products.

    Of two entries that a flip exchanges, an odd component sees only the difference, and an even one the sum.
    """

    pairs: Ints  # (pairs, 2) of entries; one may pair with itself. Those that no component sees come last
    seen: int  # pairs
    weights: Floats  # (components, 2 · pairs), for the differences and then the sums
    offset: Floats
    odd_components: int

    @staticmethod
    def of(reduction: Reduction, mirror: tuple[int, ...] | None) -> "FoldedBasis":
        basis = reduction.basis
        pairs = np.array([pair for pair in enumerate(mirror or range(basis.shape[1])) if pair[0] <= pair[1]])
        sizes = np.abs(basis[:, pairs]).max(axis=(0, 2))
        is_seen = sizes > 1e-9 * sizes.max()  # the colour of a grey set is not
        pairs = pairs[np.argsort(~is_seen, kind="stable")].copy()
        own, other = basis[:, pairs[:, 0]], basis[:, pairs[:, 1]]
        weights = np.hstack([(own - other) / 2, (own + other) / np.where(pairs[:, 0] == pairs[:, 1], 4, 2)])
        weights = np.ascontiguousarray(weights, np.float32)
        return FoldedBasis(pairs, int(is_seen.sum()), weights, reduction.offset, reduction.odd_components)


@compiled
def _project(
    cues: tuple[tuple[Floats, Ints, int, float, Ints, int, Floats, Floats, int], ...],
    positions: Floats,
    results: tuple[Floats, ...],
) -> None:
    _, rows, columns = positions.shape
    for cue in range(len(cues)):
        (planes, starts, pitch, floor, pairs, seen, weights, offset, odd), features = cues[cue], results[cue]
        half, components = len(pairs), len(weights)
        placed = (len(features) - components) // 2  # 1 if the first and the last feature are positions
        folded, strip = scratch(2 * half, WIDTH), scratch(components, WIDTH)
        wide = scratch(components, rows * pitch + WIDTH)
        for n in range(0, rows * pitch, WIDTH):  # the lanes between the ends of rows are of no use
            energy = splat(floor)
            for k in range(half):
                a = load(planes, (starts[np.uint64(pairs[k, 0])] + n,))
                b = load(planes, (starts[np.uint64(pairs[k, 1])] + n,))
                store(folded, (k, 0), a - b)
                store(folded, (half + k, 0), a + b)
                energy += a * a + b * b
            scale = 1 / sqrt(energy) if floor > 0 else splat(1)
            multiply(weights, (0, odd), (0, seen), folded, strip)
            multiply(weights, (odd, components), (half, half + seen), folded, strip)
            for c in range(components):
                store(wide, (c, n), load(strip, (c, 0)) * scale + broadcast(offset, (c,)))
        size = len(features) * rows * columns
        for c in range(components):
            for i in range(rows):
                at = ((placed + c) * rows + i) * columns
                for j in range(0, columns, WIDTH):  # lanes past a row's end are overwritten by the next row
                    store_part(features, (0, 0, at + j), load(wide, (c, i * pitch + j)), size - at - j)
        for i in range(rows * placed):
            for j in range(columns):
                features[0, i, j], features[components + 1, i, j] = positions[0, i, j], positions[1, i, j]


def reduce_folded(
    cues: Sequence[Descriptors], bases: Sequence[FoldedBasis], coordinates: float
) -> list[Floats]:
    """Do as `reduce` does, for cues that share a grid and whose mirror is known."""
    (rows, columns), placed = cues[0].packing[:2], 2 * (coordinates > 0)
    each = zip(cues, bases, strict=True)
    arguments = [
        (planes, packing.starts, packing.pitch, floor, *basis) for (planes, packing, floor), basis in each
    ]
    results = [np.empty((len(basis.weights) + placed, rows, columns), np.float32) for basis in bases]
    _project(tuple(arguments), _positions(rows, columns, coordinates), tuple(results))
    return results
