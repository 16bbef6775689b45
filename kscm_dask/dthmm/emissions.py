"""Gaussian mixtures on many blocks at once. Arrays run over blocks last, so every loop vectorises.

An image has one view, or two with its mirror. A flip negates the leading `odd` features, so the mirror's
scores are the even part of the product less the odd part, and two views cost the products of one.
"""

import numpy as np

from kscm_dask.arrays import Floats, compiled
from kscm_dask.dthmm.parameters import Mixture

LEAST_EXPONENT = -30.0  # products of such terms stay clear of denormal numbers, which are slow


def coefficients(mixture: Mixture) -> Floats:
    """(states · gaussians, 2·dims + 1), whose product with `design` is log(weight · density)."""
    precision = 1 / mixture.variances.astype(np.float64)
    constant = np.log(mixture.weights) - 0.5 * np.sum(
        mixture.means**2 * precision - np.log(precision / (2 * np.pi)), axis=2
    )
    joined = np.concatenate([mixture.means * precision, -0.5 * precision, constant[..., None]], axis=2)
    return joined.reshape(constant.size, -1).astype(np.float32)


@compiled
def _aligned(size: int) -> Floats:
    """Starting on a cache line: stores that straddle two take twice as long."""
    room = np.empty(size + 16, np.float32)
    start = np.int64((64 - np.int64(room.ctypes.data) % 64) % 64 // 4)
    return room[start : start + size]


@compiled
def design(features: Floats) -> Floats:
    """(dims, blocks) -> (2·dims + 1, blocks): x, x² and 1."""
    dims, blocks = features.shape
    rows = _aligned((2 * dims + 1) * blocks).reshape(2 * dims + 1, blocks)
    for k in range(dims):
        source, plain, squared = features[k], rows[k], rows[dims + k]
        for n in range(blocks):
            plain[n] = source[n]
            squared[n] = source[n] * source[n]
    for n in range(blocks):
        rows[2 * dims, n] = 1
    return rows


@compiled
def _exp(x: np.float32) -> np.float32:
    """For x ≤ 0, to 4e-6. Of x / log 2, the whole part goes into the exponent bits."""
    x = (x if x > np.float32(LEAST_EXPONENT) else np.float32(LEAST_EXPONENT)) * np.float32(1.44269504)
    whole = np.floor(x)
    f = x - whole
    power = np.float32(0.0520114606) + f * np.float32(0.0135341679)
    power = np.float32(0.693003834) + f * (np.float32(0.241442757) + f * power)
    power = np.float32(1.00000259) + f * power
    return np.float32(power * np.int32((np.int32(whole) + 127) << 23).view(np.float32))


@compiled
def _sum_and_difference(a: Floats, b: Floats) -> None:
    for n in range(len(a)):
        a[n], b[n] = a[n] + b[n], a[n] - b[n]


@compiled
def _exponentiate(rows: Floats, peak: Floats, total: Floats) -> None:
    """Replace each column of log scores by exp(score − the column's peak), and sum it."""
    for n in range(len(peak)):
        peak[n] = -np.inf
        total[n] = 0
    for g in range(len(rows)):
        row = rows[g]
        for n in range(len(peak)):
            peak[n] = row[n] if row[n] > peak[n] else peak[n]
    for g in range(len(rows)):
        row = rows[g]
        for n in range(len(peak)):
            row[n] = _exp(row[n] - peak[n])
            total[n] += row[n]


@compiled
def score(
    features: Floats, even: Floats, odd: Floats, peaks: Floats, product: Floats
) -> tuple[Floats, Floats, Floats]:
    """Unnormalised responsibilities (views, states · gaussians, blocks), each state's total, and the design.

    `peaks` and `product`, both (views, states, blocks), gather the peaks and totals of all cues. A state's
    log-likelihood is then peaks + log(product), at the cost of a single logarithm.
    """
    views, states, blocks = peaks.shape
    gaussians, split = len(even) // states, odd.shape[1]
    scores = _aligned(views * len(even) * blocks).reshape(views, len(even), blocks)
    totals = np.empty(peaks.shape, np.float32)
    rows = design(features)
    np.dot(even, rows[split:], scores[0])
    if views == 2:
        np.dot(odd, rows[:split], scores[1])
    peak = np.empty(blocks, np.float32)
    for q in range(states):
        for g in range(q * gaussians, (q + 1) * gaussians if views == 2 else 0):
            _sum_and_difference(scores[0, g], scores[1, g])
        for view in range(views):
            total, summed, multiplied = totals[view, q], peaks[view, q], product[view, q]
            _exponentiate(scores[view, q * gaussians : (q + 1) * gaussians], peak, total)
            for n in range(blocks):
                summed[n] += peak[n]
                multiplied[n] *= total[n]
    return scores, totals, rows


@compiled
def tempered_likelihoods(peaks: Floats, logs: Floats, temper: float) -> float:
    """Make `logs` (states, blocks) into likelihoods whose largest is 1. Returns the log of the scale."""
    states, blocks = logs.shape
    for q in range(states):
        row, peak = logs[q], peaks[q]
        for n in range(blocks):
            row[n] = np.float32(temper) * (row[n] + peak[n])
    best = np.empty(blocks, np.float32)
    _exponentiate(logs, best, np.empty(blocks, np.float32))
    scale = 0.0
    for n in range(blocks):
        scale += float(best[n])
    return scale


@compiled
def weigh(scores: Floats, totals: Floats, posterior: Floats, pooled: bool) -> None:
    """Make `scores` into responsibilities; if `pooled`, into the sum and difference of the two views'."""
    views, states, blocks = totals.shape
    gaussians = scores.shape[1] // states
    weights = np.empty((views, blocks), np.float32)
    for q in range(states):
        for view in range(views):
            chance, total, weight = posterior[view, q], totals[view, q], weights[view]
            for n in range(blocks):
                share = chance[n] / total[n]
                weight[n] = share if share > np.float32(1e-9) else np.float32(0)
        for g in range(q * gaussians, (q + 1) * gaussians):
            for view in range(views):
                row, weight = scores[view, g], weights[view]
                for n in range(blocks):
                    row[n] *= weight[n]
            if pooled:
                _sum_and_difference(scores[0, g], scores[1, g])


@compiled
def _add_product(moments: Floats, responsibilities: Floats, rows: Floats, first: int) -> None:
    product = np.empty((len(responsibilities), len(rows)), np.float32)
    np.dot(responsibilities, rows.T, product)
    for g in range(len(product)):
        target, source = moments[g, first:], product[g]
        for k in range(len(source)):
            target[k] += source[k]


@compiled
def accumulate(
    scores: Floats, totals: Floats, posterior: Floats, rows: Floats, split: int, kinds: int
) -> Floats:
    """(kinds, states · gaussians, 2·dims + 1): the moments of all views, then those of the first."""
    views = len(scores)
    weigh(scores, totals, posterior, views == 2)
    moments = np.zeros((kinds, scores.shape[1], len(rows)), np.float32)
    for kind in range(kinds):
        _add_product(moments[kind], scores[kind], rows[split:], split)
        if split:
            _add_product(
                moments[kind], scores[1 - kind], rows[:split], 0 * split
            )  # a literal would compile again
    if kinds == 2:  # half of the views' sum and difference
        both, alone = moments[0].reshape(-1), moments[1].reshape(-1)
        for k in range(len(alone)):
            alone[k] = (both[k] + alone[k]) / 2
    return moments
