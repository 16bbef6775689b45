"""Principal components of a cue, each of them either even or odd under a left-right flip.

Fitted to descriptors and their mirror images alike, the components have that form anyway. Keeping it
exact lets the E-step treat the mirror image as a change of sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import aligned, compiled, small_products_are_fast

NEGLIGIBLE = 1e-6  # of the total variance: the colour of a grey set, for instance
RUN, SMALL_RUN = 256, 64  # blocks at a time


@dataclass(frozen=True)
class Scatter:
    """The moments of some descriptors. Those of separate images add."""

    count: int
    total: Floats  # (dims,)
    products: Floats  # (dims, dims)

    @staticmethod
    def of(descriptors: Floats) -> "Scatter":
        """Measure the moments of descriptors (count, dims)."""
        # The product runs in float32, so it is taken about the mean.
        mean = descriptors.mean(axis=0, dtype=np.float64)
        centred = descriptors - mean.astype(np.float32)
        count = len(descriptors)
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
    """Return the column and the row of each block's centre, within ± `span`: (2, blocks)."""
    down, across = np.mgrid[:rows, :columns] + 0.5
    return np.asarray(span * (2 * np.stack([across / columns, down / rows]) - 1), np.float32).reshape(2, -1)


@compiled
def _project(
    grids: tuple[Floats, ...],
    maps: tuple[tuple[Floats, Floats], ...],
    positions: Floats,
    most: int,
    results: tuple[Floats, ...],
) -> None:
    """Fill each cue's (features, blocks) from its (blocks, dims), `most` blocks at a time."""
    for cue in range(len(grids)):
        blocks, (basis, offset), features = grids[cue], maps[cue], results[cue]
        placed = (len(features) - len(basis)) // 2  # 1 if the first and the last feature are positions
        columns = aligned(basis.size).reshape(basis.shape[1], len(basis))
        part = aligned(most * len(basis)).reshape(most, len(basis))
        for k in range(len(basis)):
            for d in range(len(columns)):
                columns[d, k] = basis[k, d]
        for start in range(0, len(blocks), most):
            run = blocks[start : start + most]
            np.dot(run, columns, part[: len(run)])
            for k in range(len(basis)):
                row, shift = features[placed + k, start:], offset[k]
                for n in range(len(run)):
                    row[n] = part[n, k] + shift
        for n in range(len(blocks) * placed):
            features[0, n], features[-1, n] = positions[0, n], positions[1, n]


def reduce_all(grids: Sequence[Floats], reductions: Sequence[Reduction]) -> list[Floats]:
    """Project several cues, which share their grid and their coordinates, onto their components.

    Each (rows, columns, dims) becomes (features, rows, columns): column, odd components, even ones, row.
    """
    span, maps = reductions[0].coordinates, tuple([(each.basis, each.offset) for each in reductions])
    rows, columns, _ = grids[0].shape
    blocks = tuple([np.ascontiguousarray(grid, np.float32).reshape(rows * columns, -1) for grid in grids])
    results = tuple(
        [np.empty((len(basis) + 2 * (span > 0), rows * columns), np.float32) for basis, _ in maps]
    )
    most = SMALL_RUN if small_products_are_fast() else RUN
    _project(blocks, maps, _positions(rows, columns, span), most, results)
    return [features.reshape(-1, rows, columns) for features in results]


def reduce(grid: Floats, reduction: Reduction) -> Floats:
    """Project one cue onto its components, as `reduce_all` does."""
    return reduce_all([grid], [reduction])[0]
