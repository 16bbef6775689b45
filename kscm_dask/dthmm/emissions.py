"""Gaussian mixtures on many blocks at once. Arrays run over blocks last, so every loop vectorises.

An image has one view, or two with its mirror. A flip negates the leading `odd` features, so the mirror's
scores are the even part of the product less the odd part, and two views cost the products of one.

Blocks are taken in runs, whose scores stay in cache. Where `small` products are the faster ones, runs are
short and Gaussians go in groups.
"""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import exp, log
from kscm_dask.compute.jit import aligned, compiled, inner
from kscm_dask.dthmm.parameters import Mixture

RUN, SMALL_RUN = 2048, 272  # blocks, at most
SMALL_GROUP = 32  # Gaussians
SMALL_RESULT = 1200  # entries: OpenBLAS's limit for a small product with a transposed factor
LINE = 16  # floats in a cache line


def coefficients(mixture: Mixture) -> Floats:
    """(states · gaussians, 2·dims + 1), whose product with `design` is log(weight · density)."""
    precision = 1 / mixture.variances.astype(np.float64)
    constant = np.log(mixture.weights) - 0.5 * np.sum(
        mixture.means**2 * precision - np.log(precision / (2 * np.pi)), axis=2
    )
    joined = np.concatenate([mixture.means * precision, -0.5 * precision, constant[..., None]], axis=2)
    return joined.reshape(constant.size, -1).astype(np.float32)


@compiled
def design(features: Floats, small: bool) -> Floats:
    """(dims, blocks) -> (runs, 2·dims + 1, width): x, x² and 1. The last run is padded with zeros."""
    dims, blocks = features.shape
    runs = -(-blocks // (SMALL_RUN if small else RUN))
    width = LINE * -(-blocks // (runs * LINE))
    runs = -(-blocks // width)
    rows = aligned(runs * (2 * dims + 1) * width).reshape(runs, 2 * dims + 1, width)
    for run in range(runs):
        used = min(width, blocks - run * width)
        for k in range(dims):
            source, plain, squared = features[k, run * width :], rows[run, k], rows[run, dims + k]
            for n in range(used):
                plain[n] = source[n]
                squared[n] = source[n] * source[n]
            for n in range(used, width):
                plain[n] = squared[n] = 0
        for n in range(width):
            rows[run, 2 * dims, n] = n < used
    return rows


def join_runs(array: Floats, blocks: int) -> Floats:
    """(runs, ..., width) -> (..., blocks)."""
    return np.concatenate(list(array), axis=-1)[..., :blocks]


@inner
def _sum_and_difference(a: Floats, b: Floats) -> None:
    for n in range(len(a)):
        a[n], b[n] = a[n] + b[n], a[n] - b[n]


@inner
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
            row[n] = exp(row[n] - peak[n])
            total[n] += row[n]


@inner
def score(
    features: Floats, even: Floats, odd: Floats, peaks: Floats, product: Floats, small: bool
) -> tuple[Floats, Floats, Floats]:
    """Unnormalised responsibilities (runs, views, Gaussians, width), each state's totals, and the design.

    `peaks` and `product`, both (views, states, blocks), gather the peaks and totals of all cues. A state's
    log-likelihood is then peaks + log(product), at the cost of a single logarithm.
    """
    views, states, blocks = peaks.shape
    gaussians, split = len(even) // states, odd.shape[1]
    rows = design(features, small)
    runs, _, width = rows.shape
    scores = aligned(runs * views * len(even) * width).reshape(runs, views, len(even), width)
    totals = aligned(runs * views * states * width).reshape(runs, views, states, width)
    peak, group = aligned(width), SMALL_GROUP if small else len(even)
    for run in range(runs):
        own = scores[run]
        for g in range(0, len(even), group):
            np.dot(even[g : g + group], rows[run, split:], own[0, g : g + group])
            if views == 2:
                np.dot(odd[g : g + group], rows[run, :split], own[1, g : g + group])
                _sum_and_difference(own[0, g : g + group].reshape(-1), own[1, g : g + group].reshape(-1))
        for view in range(views):
            for q in range(states):
                total, summed, multiplied = (
                    totals[run, view, q],
                    peaks[view, q, run * width :],
                    product[view, q, run * width :],
                )
                _exponentiate(own[view, q * gaussians : (q + 1) * gaussians], peak, total)
                for n in range(min(width, blocks - run * width)):
                    summed[n] += peak[n]
                    multiplied[n] *= total[n]
    return scores, totals, rows


@inner
def tempered_likelihoods(peaks: Floats, product: Floats, temper: float) -> float:
    """Make `product` (states, blocks) into likelihoods whose largest is 1. Returns the log of the scale."""
    states, blocks = product.shape
    for q in range(states):
        row, peak = product[q], peaks[q]
        for n in range(blocks):
            row[n] = np.float32(temper) * (log(row[n]) + peak[n])
    best = np.empty(blocks, np.float32)
    _exponentiate(product, best, np.empty(blocks, np.float32))
    scale = 0.0
    for n in range(blocks):
        scale += float(best[n])
    return scale


@compiled
def weigh(scores: Floats, totals: Floats, posterior: Floats, run: int, pooled: bool) -> None:
    """Make a run's `scores` into responsibilities; if `pooled`, into the two views' sum and difference."""
    _, views, states, width = totals.shape
    gaussians = scores.shape[2] // states
    weights = np.zeros((views, width), np.float32)
    for q in range(states):
        for view in range(views):
            chance, total, weight = posterior[view, q, run * width :], totals[run, view, q], weights[view]
            for n in range(min(width, len(chance))):
                share = chance[n] / total[n]
                weight[n] = share if share > np.float32(1e-9) else np.float32(0)
        for g in range(q * gaussians, (q + 1) * gaussians):
            if pooled:
                first, second, own, other = scores[run, 0, g], scores[run, 1, g], weights[0], weights[1]
                for n in range(width):
                    a, b = first[n] * own[n], second[n] * other[n]
                    first[n], second[n] = a + b, a - b
                continue
            for view in range(views):
                row, weight = scores[run, view, g], weights[view]
                for n in range(width):
                    row[n] *= weight[n]


@inner
def _add_product(moments: Floats, responsibilities: Floats, rows: Floats, small: bool) -> None:
    product = np.empty(moments.shape, np.float32)
    group = SMALL_RESULT // len(rows) // 4 * 4
    group = group if small and group >= 8 else len(moments)
    for g in range(0, len(moments), group):
        np.dot(responsibilities[g : g + group], rows.T, product[g : g + group])
    target, source = moments.reshape(-1), product.reshape(-1)
    for k in range(len(source)):
        target[k] += source[k]


@inner
def accumulate(
    scores: Floats, totals: Floats, posterior: Floats, rows: Floats, split: int, kinds: int, small: bool
) -> Floats:
    """(kinds, states · gaussians, 2·dims + 1): the moments of all views, then those of the first."""
    runs, views, gaussians, _ = scores.shape
    odd = np.zeros((kinds, gaussians, split), np.float32)
    even = np.zeros((kinds, gaussians, rows.shape[1] - split), np.float32)
    for run in range(runs):
        weigh(scores, totals, posterior, run, views == 2)
        for kind in range(kinds):
            _add_product(even[kind], scores[run, kind], rows[run, split:], small)
            if split:
                _add_product(odd[kind], scores[run, 1 - kind], rows[run, :split], small)
    moments = np.empty((kinds, gaussians, rows.shape[1]), np.float32)
    for kind in range(kinds):
        for g in range(gaussians):
            for k in range(split):
                moments[kind, g, k] = odd[kind, g, k]
            target, source = moments[kind, g, split:], even[kind, g]
            for k in range(len(source)):
                target[k] = source[k]
    if kinds == 2:  # half of the views' sum and difference
        both, alone = moments[0].reshape(-1), moments[1].reshape(-1)
        for k in range(len(alone)):
            alone[k] = (both[k] + alone[k]) / 2
    return moments
