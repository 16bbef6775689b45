"""What both divergences share: each is a matrix product, then one pass over the result.

D(a, b) = own(a) + own(b) − cross(a, b), where cross is bilinear and own(a) = ½ cross(a, a).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled
from kscm_dask.divergence import vectors
from kscm_dask.divergence.vectors import Vectors

ROUNDING = 4e-6  # of own(a) + own(b); a smaller divergence is float32 noise, and counts as zero


@dataclass(frozen=True)
class Signatures:
    """Vectors that are ready to be compared: weighted, and with all that depends on one image alone."""

    vectors: Vectors
    ignored: Floats  # (images, directions), the coordinates along the quality directions
    own: Floats  # (images,)

    def __len__(self) -> int:
        return len(self.own)

    def take(self, rows: Ints | slice) -> "Signatures":
        return Signatures(self.vectors.take(rows), self.ignored[rows], self.own[rows])


def stack(parts: Sequence[Signatures]) -> Signatures:
    """Join consecutive rows."""
    return Signatures(
        vectors.stack([part.vectors for part in parts]),
        np.concatenate([part.ignored for part in parts]),
        np.concatenate([part.own for part in parts]),
    )


@compiled
def _finish(cross: Floats, factor: float, own_rows: Floats, own_columns: Floats) -> None:
    for i in range(len(own_rows)):
        row = cross[i]
        for j in range(len(own_columns)):
            both = own_rows[i] + own_columns[j]
            divergence = both - np.float32(factor) * row[j]
            row[j] = divergence if divergence > np.float32(ROUNDING) * abs(both) else np.float32(0)


def from_products(cross: Floats, factor: float, a: Signatures, b: Signatures) -> Floats:
    """Turn `factor` times the products into divergences. If b is a, only their lower triangle is read."""
    _finish(cross, factor, a.own, b.own)
    if b is a:
        cross = np.tril(cross, -1)
        cross += cross.T
    return cross


def to_triangle(matrix: Floats) -> Floats:
    """List the entries above the diagonal, row by row."""
    return np.asarray(matrix[~np.tri(len(matrix), dtype=bool)])


def from_triangle(triangle: Floats, count: int) -> Floats:
    """Rebuild the symmetric matrix that `to_triangle` was given."""
    matrix = np.zeros((count, count), np.float32)
    matrix[~np.tri(count, dtype=bool)] = triangle
    return matrix + matrix.T
