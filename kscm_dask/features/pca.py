"""Principal components of a cue, each of them either even or odd under a left-right flip.

Fitted to descriptors and their mirror images alike, the components have that form anyway. Keeping it
exact lets the E-step treat the mirror image as a change of sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import aligned, compiled, inner, small_products_are_fast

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
        # The product runs in float32, so it is taken about the mean.
        mean = descriptors.mean(axis=0, dtype=np.float64)
        centred = descriptors - mean.astype(np.float32)
        count = len(descriptors)
        return Scatter(count, count * mean, centred.T @ centred + count * np.outer(mean, mean))

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(self.count + other.count, self.total + other.total, self.products + other.products)


@dataclass(frozen=True)
class Reduction:
    basis: Floats  # (components, dims), the odd ones first
    offset: Floats  # (components,)
    odd_components: int
    coordinates: float  # a block's column and row span ± this; 0 leaves them out

    @property
    def odd(self) -> int:
        """How many leading rows of `reduce` change sign under a flip."""
        return self.odd_components + (self.coordinates > 0)


def fit_reduction(
    scatter: Scatter, most: int, mirror: tuple[int, ...] | None, coordinates: float
) -> Reduction:
    """Keep at most `most` components, not whitened, scaled to a total variance of 1."""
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
    """(2, blocks): the column and the row of each block's centre."""
    down, across = np.mgrid[:rows, :columns] + 0.5
    return np.asarray(span * (2 * np.stack([across / columns, down / rows]) - 1), np.float32).reshape(2, -1)


@inner
def _project(
    blocks: Floats, basis: Floats, offset: Floats, positions: Floats, placed: int, most: int
) -> Floats:
    features = np.empty((len(basis) + 2 * placed, len(blocks)), np.float32)
    columns, part = (
        aligned(basis.size).reshape(basis.shape[1], len(basis)),
        aligned(most * len(basis)).reshape(most, -1),
    )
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
    return features


@compiled
def _project_all(
    grids: tuple[Floats, ...],
    maps: tuple[tuple[Floats, Floats], ...],
    positions: Floats,
    placed: int,
    most: int,
) -> list[Floats]:
    rows, columns, _ = grids[0].shape
    return [
        _project(
            grids[c].reshape(rows * columns, -1), maps[c][0], maps[c][1], positions, placed, most
        ).reshape(-1, rows, columns)
        for c in range(len(grids))
    ]


def reduce_all(grids: Sequence[Floats], reductions: Sequence[Reduction]) -> list[Floats]:
    """(rows, columns, dims) -> (features, rows, columns): column, odd components, even ones, row.

    The cues share their grid and their coordinates.
    """
    span, maps = reductions[0].coordinates, tuple([(each.basis, each.offset) for each in reductions])
    blocks = tuple([np.ascontiguousarray(grid, np.float32) for grid in grids])
    most = SMALL_RUN if small_products_are_fast() else RUN
    return _project_all(blocks, maps, _positions(*grids[0].shape[:2], span), int(span > 0), most)


def reduce(grid: Floats, reduction: Reduction) -> Floats:
    return reduce_all([grid], [reduction])[0]
