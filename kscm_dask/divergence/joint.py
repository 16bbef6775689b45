"""The `joint` term: how the cues vary together, which the HMM's independent mixtures (equation 4) cannot say.

An image's blocks get one full-covariance Gaussian over all cues, as a matrix of second moments with a
constant feature that carries the mean. Its Cholesky factor plays the part that σ does in one dimension.
Moments between odd and even features cancel under the mirror, which leaves two smaller matrices.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import aligned, compiled, inner, small_products_are_fast
from kscm_dask.divergence.factors import damp
from kscm_dask.features.pca import Reduction

CONSTANT = 0.3
PRIOR_SHARE = 0.05  # of the reference moments, which keeps those of a flat image definite
SMALL_SIDE, SMALL_BLOCKS = 28, 1275  # a tile of the moments that OpenBLAS still takes for a small product

Moments = tuple[Floats, Floats]  # of the odd features, and of the even ones


@dataclass(frozen=True)
class Joint:
    """The reference images' mean moments, and the centre and scale of their Cholesky factors."""

    prior: Moments
    centre: Floats
    scale: Floats


@inner
def _copy_rows(source: Floats, target: Floats, at: int) -> int:
    for k in range(len(source)):
        row, copy = source[k], target[at + k]
        for n in range(len(row)):
            copy[n] = row[n]
    return at + len(source)


@inner
def _mean_products(rows: Floats, small: bool) -> Floats:
    size, blocks = rows.shape
    side = SMALL_SIDE if small and blocks <= SMALL_BLOCKS else max(size, 1)
    products, room = np.empty((size, size), np.float32), np.empty(side * side, np.float32)
    for top in range(0, size, side):
        for left in range(0, top + 1, side):
            down, across = rows[top : top + side], rows[left : left + side]
            part = room[: len(down) * len(across)].reshape(len(down), len(across))
            np.dot(down, across.T, part)
            for i in range(len(down)):
                for j in range(len(across)):
                    products[top + i, left + j] = products[left + j, top + i] = part[i, j] / np.float32(
                        blocks
                    )
    return products


@compiled
def _second_moments(
    features: tuple[Floats, ...], splits: tuple[int, ...], placed: int, small: bool
) -> Moments:
    first = features[0].reshape(len(features[0]), -1)
    count, blocks = 1 + 2 * placed, first.shape[1]
    for cue in features:
        count += len(cue) - 2 * placed
    rows = aligned(count * blocks).reshape(count, blocks)
    at = _copy_rows(first[:placed], rows, 0)
    for c in range(len(features)):
        at = _copy_rows(features[c].reshape(-1, blocks)[placed : splits[c]], rows, at)
    odd, even = rows[:at], rows[at:]
    for n in range(blocks):
        even[0, n] = CONSTANT
    at = _copy_rows(first[len(first) - placed :], even, 1)
    for c in range(len(features)):
        at = _copy_rows(features[c].reshape(-1, blocks)[splits[c] : len(features[c]) - placed], even, at)
    return _mean_products(odd, small), _mean_products(even, small)


def second_moments(features: Sequence[Floats], reductions: Sequence[Reduction]) -> Moments:
    """Compute the moments of all cues' features, each (dims, rows, columns). Coordinates enter once."""
    grids, splits = tuple(map(np.ascontiguousarray, features)), tuple([each.odd for each in reductions])
    return _second_moments(grids, splits, int(reductions[0].coordinates > 0), small_products_are_fast())


@inner
def _packed_cholesky(moments: Floats, prior: Floats, packed: Floats) -> None:
    """Write the factor's lower triangle, row by row. At such sizes LAPACK's set-up would take longer."""
    size = len(moments)
    for i in range(size):
        row = packed[i * (i + 1) // 2 :]
        for j in range(i + 1):
            other = packed[j * (j + 1) // 2 :]
            rest = moments[i, j] + np.float32(PRIOR_SHARE) * prior[i, j]
            for k in range(j):
                rest -= row[k] * other[k]
            row[j] = rest / other[j] if j < i else np.sqrt(max(rest, np.float32(0)) + np.float32(1e-6))


@compiled
def _factors(moments: Moments, prior: Moments) -> Floats:
    odd, even = len(moments[0]) * (len(moments[0]) + 1) // 2, len(moments[1]) * (len(moments[1]) + 1) // 2
    packed = np.empty(odd + even, np.float32)
    _packed_cholesky(moments[0], prior[0], packed[:odd])
    _packed_cholesky(moments[1], prior[1], packed[odd:])
    return packed


def mean_moments(several: Sequence[Moments]) -> Moments:
    if len(several) == 1:
        return several[0]
    odd, even = (sum(side[1:], side[0]) / np.float32(len(side)) for side in zip(*several, strict=True))
    return odd, even


def fit_joint(sample: Sequence[Moments]) -> Joint:
    """Fit the term's centre and scale. Standardising in full would let the quiet entries' noise rule."""
    prior = mean_moments(sample)
    factors = np.stack([_factors(moments, prior) for moments in sample])
    deviation = factors.std(axis=0)
    scale = (deviation + 0.1 * deviation.mean() + 1e-9) ** -0.5
    return Joint(prior, factors.mean(axis=0), scale.astype(np.float32))


@compiled
def _standardised(moments: Moments, prior: Moments, centre: Floats, scale: Floats) -> Floats:
    factors = _factors(moments, prior)
    for k in range(len(factors)):
        factors[k] = (factors[k] - centre[k]) * scale[k]
    return damp(factors.reshape(1, -1))


def joint_term(moments: Moments, joint: Joint) -> Floats:
    """Compute an image's unit vector from its moments."""
    return _standardised(moments, joint.prior, joint.centre, joint.scale)
