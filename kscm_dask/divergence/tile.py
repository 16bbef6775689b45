"""A tile of the divergence matrix: a matrix product, then one pass. Both divergences take this path.

D(a, b) = own(a) + own(b) − cross(a, b), where own(a) = ½ cross(a, a), and cross is
`local`:  z_a·z_b, less the part that lies along the quality directions
`bound`:  −½ (f_a·g_b + g_a·f_b), with f as term 0 and g as term 1
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled
from kscm_dask.divergence import vectors
from kscm_dask.divergence.vectors import Vectors

ROUNDING = 4e-6  # of own(a) + own(b); a smaller divergence is float32 noise, and counts as zero


@dataclass(frozen=True)
class Metric:
    """How vectors are compared."""

    bound: bool
    weights: tuple[float, ...]  # one a term
    directions: tuple[Vectors | None, ...]  # for each term, those to ignore


@dataclass(frozen=True)
class Signatures:
    """Vectors that are ready to be compared: weighted, and with all that depends on one image alone."""

    vectors: Vectors
    ignored: Floats  # (images, directions), the coordinates along the quality directions
    own: Floats  # (images,)
    bound: bool

    def __len__(self) -> int:
        return len(self.own)

    def take(self, rows: Ints | slice) -> "Signatures":
        return Signatures(self.vectors.take(rows), self.ignored[rows], self.own[rows], self.bound)


def stack(parts: Sequence[Signatures]) -> Signatures:
    return Signatures(
        vectors.stack([part.vectors for part in parts]),
        np.concatenate([part.ignored for part in parts]),
        np.concatenate([part.own for part in parts]),
        parts[0].bound,
    )


def sign(plain: Vectors, metric: Metric) -> Signatures:
    weighted = replace(plain, scales=plain.scales * np.sqrt(np.array(metric.weights, np.float32)))
    along: list[Floats] = [np.empty((len(plain), 0), np.float32)]
    own = np.zeros(len(plain))
    for term, directions in enumerate(metric.directions):
        if metric.weights[term] > 0:
            products = vectors.own_products(weighted, term, 1 - term if metric.bound else term)
            own += (-0.25 if metric.bound else 0.5) * products
            if directions is not None:
                along.append(np.zeros((len(plain), len(directions)), np.float32))
                vectors.add_products(along[-1], weighted, term, directions, 0)
    ignored = np.concatenate(along, axis=1)
    own -= 0.5 * np.vecdot(ignored, ignored)
    return Signatures(weighted, ignored, own.astype(np.float32), metric.bound)


@compiled
def _finish(cross: Floats, factor: float, own_rows: Floats, own_columns: Floats) -> None:
    for i in range(len(own_rows)):
        row = cross[i]
        for j in range(len(own_columns)):
            both = own_rows[i] + own_columns[j]
            divergence = both - np.float32(factor) * row[j]
            row[j] = divergence if divergence > np.float32(ROUNDING) * abs(both) else np.float32(0)


def divergences(a: Signatures, b: Signatures) -> Floats:
    """float32 (len(a), len(b)). Pass one object twice for a diagonal tile, which takes half the work."""
    cross = -(a.ignored @ b.ignored.T)
    for term in np.flatnonzero(a.vectors.scales.any(axis=0)).tolist():
        vectors.add_products(
            cross, a.vectors, term, b.vectors, 1 - term if a.bound else term, b is a and not a.bound
        )
    _finish(cross, -0.5 if a.bound else 1.0, a.own, b.own)
    if b is a:
        cross = np.tril(cross, -1)
        cross += cross.T
    return cross


def to_triangle(matrix: Floats) -> Floats:
    """The entries above the diagonal, row by row."""
    return np.asarray(matrix[~np.tri(len(matrix), dtype=bool)])


def from_triangle(triangle: Floats, count: int) -> Floats:
    matrix = np.zeros((count, count), np.float32)
    matrix[~np.tri(count, dtype=bool)] = triangle
    return matrix + matrix.T
