"""The `joint` term: how the cues vary together, which the HMM's independent mixtures (equation 4) cannot say.

An image's blocks get one full-covariance Gaussian over all cues, as a matrix of second moments with a
constant feature that carries the mean. Its Cholesky factor plays the part that σ does in one dimension.
Moments between odd and even features cancel under the mirror, which leaves two smaller matrices.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import WIDTH, broadcast, load, load_part, store
from kscm_dask.compute.products import add_dots
from kscm_dask.compute.scratch import clear, scratch
from kscm_dask.divergence.factors import damp
from kscm_dask.features.pca import Reduction

CONSTANT = 0.3
PRIOR_SHARE = 0.05  # of the reference moments, which keeps those of a flat image definite
RUN = 1024  # blocks at a time, which stay in cache

Moments = tuple[Floats, Floats]  # of the odd features, and of the even ones


@dataclass(frozen=True)
class Joint:
    """The reference images' mean moments, and the centre and scale of their Cholesky factors."""

    prior: Moments
    centre: Floats
    scale: Floats


@compiled
def _fill_moments(
    features: tuple[Floats, ...], splits: tuple[int, ...], placed: int, moments: Moments
) -> None:
    """Fill the odd and the even moments. `placed` is 1 if each cue's first and last features are coordinates.

    The odd features start with the column, and the even ones with the constant and the row.
    """
    blocks = features[0].shape[1] * features[0].shape[2]
    for even in range(2):
        products = moments[even]
        rows = scratch(len(products), RUN)
        clear(products)
        for start in range(0, blocks, RUN):
            length, row = min(RUN, blocks - start), even
            for cue in range(-placed, len(features)):  # cue −1 stands for the coordinate
                values = features[max(cue, 0)]
                if cue < 0:
                    first = even * (len(values) - 1)
                    stop = first + 1
                else:
                    first, stop = (splits[cue], len(values) - placed) if even else (placed, splits[cue])
                for k in range(first, stop):
                    for n in range(0, length, WIDTH):
                        store(rows, (row, n), load_part(values, (k, 0, start + n), length - n))
                    row += 1
            padded = -(-length // WIDTH) * WIDTH
            for n in range(padded * even):
                rows[0, n] = CONSTANT if n < length else 0
            add_dots(products, rows, rows, (0, len(rows)), padded, True)
        for i in range(len(products)):
            for j in range(i + 1):
                products[i, j] = products[j, i] = products[i, j] / np.float32(blocks)


def second_moments(features: Sequence[Floats], reductions: Sequence[Reduction]) -> Moments:
    """Compute the moments of all cues' features, each (dims, rows, columns). Coordinates enter once."""
    grids, splits = tuple(map(np.ascontiguousarray, features)), tuple([each.odd for each in reductions])
    placed = int(reductions[0].coordinates > 0)
    repeats = placed * (len(grids) - 1)
    odd, even = sum(splits) - repeats, sum(map(len, grids)) - sum(splits) - repeats + 1
    moments = np.empty((odd, odd), np.float32), np.empty((even, even), np.float32)
    _fill_moments(grids, splits, placed, moments)
    return moments


@compiled
def _fill_factors(moments: Moments, prior: Moments, centre: Floats, scale: Floats, packed: Floats) -> None:
    """Write the lower triangles of both Cholesky factors row by row, less the centre and times the scale.

    At such sizes LAPACK's set-up would take longer.
    """
    at = 0
    for even in range(2):
        own, usual, size = moments[even], prior[even], len(moments[even])
        upper = scratch(size, size + WIDTH)  # the factor's transpose
        clear(upper)
        for j in range(size):
            diagonal = np.float32(1)
            for n in range(j, size, WIDTH):
                rest = load_part(own, (j, n), size - n) + PRIOR_SHARE * load_part(usual, (j, n), size - n)
                for k in range(j):
                    rest -= broadcast(upper, (k, j)) * load(upper, (k, n))
                if n == j:
                    store(upper, (j, n), rest)
                    diagonal = np.sqrt(max(upper[j, j], np.float32(0)) + np.float32(1e-6))
                store(upper, (j, n), rest * (1 / diagonal))
            upper[j, j] = diagonal
            for k in range(j + 1):
                packed[at] = (upper[k, j] - centre[at]) * scale[at]
                at += 1


def _factors(moments: Moments, joint: Joint) -> Floats:
    packed = np.empty_like(joint.centre)
    _fill_factors(moments, joint.prior, joint.centre, joint.scale, packed)
    return packed


def mean_moments(several: Sequence[Moments]) -> Moments:
    if len(several) == 1:
        return several[0]
    odd, even = (sum(side[1:], side[0]) / np.float32(len(side)) for side in zip(*several, strict=True))
    return odd, even


def fit_joint(sample: Sequence[Moments]) -> Joint:
    """Fit the term's centre and scale. Standardising in full would let the quiet entries' noise rule."""
    prior = mean_moments(sample)
    ones = np.ones(sum(len(side) * (len(side) + 1) // 2 for side in prior), np.float32)
    unscaled = Joint(prior, 0 * ones, ones)
    factors = np.stack([_factors(moments, unscaled) for moments in sample])
    deviation = factors.std(axis=0)
    scale = (deviation + 0.1 * deviation.mean() + 1e-9) ** -0.5
    return Joint(prior, factors.mean(axis=0), scale.astype(np.float32))


def joint_term(moments: Moments, joint: Joint) -> Floats:
    """Compute an image's unit vector from its moments."""
    vector = _factors(moments, joint)
    damp(vector, len(vector))
    return vector
