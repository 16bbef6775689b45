"""Gaussian mixtures on many blocks at once. Arrays run over blocks last, so every loop vectorises.

An image has one view, or two with its mirror. A flip negates the leading `odd` features, so the mirror's
scores are the even part of the product less the odd part, and two views cost the products of one.

Blocks are taken in runs, whose scores stay in cache. Where `small` products are the faster ones, runs are
short and Gaussians go in groups.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import exp, log
from kscm_dask.compute.jit import aligned, compiled, inner
from kscm_dask.dthmm.parameters import Mixture

RUN, SMALL_RUN = 2048, 272  # blocks, at most
SMALL_GROUP = 32  # Gaussians
SMALL_RESULT = 1200  # entries: OpenBLAS's limit for a small product with a transposed factor
LINE = 16  # floats in a cache line

PerCue = tuple[Floats, ...]
# One cue's arrays for one image:
#   scores  (runs, views, states · gaussians, width), the unnormalised responsibilities
#   totals  (runs, views, states, width), their sum in each state
#   design  (runs, 2·dims + 1, width)
Scored = tuple[Floats, Floats, Floats]


def coefficients(mixture: Mixture) -> Floats:
    """Return (states · gaussians, 2·dims + 1), whose product with `design` is log(weight · density)."""
    precision = 1 / mixture.variances.astype(np.float64)
    constant = np.log(mixture.weights) - 0.5 * np.sum(
        mixture.means**2 * precision - np.log(precision / (2 * np.pi)), axis=2
    )
    joined = np.concatenate([mixture.means * precision, -0.5 * precision, constant[..., None]], axis=2)
    return joined.reshape(constant.size, -1).astype(np.float32)


def _runs_and_width(blocks: int, small: bool) -> tuple[int, int]:
    """Divide the blocks into equal runs of whole cache lines."""
    runs = -(-blocks // (SMALL_RUN if small else RUN))
    width = LINE * -(-blocks // (runs * LINE))
    return -(-blocks // width), width


def work_arrays(
    coefficients: Sequence[Floats], views: int, states: int, blocks: int, small: bool
) -> tuple[Scored, ...]:
    """Allocate the arrays that `score` fills, for each cue.

    They are parts of one allocation, which malloc keeps for the next image. It would return as many
    smaller ones to the system, and faulting those in again made an image take a quarter longer.
    """
    runs, width = _runs_and_width(blocks, small)
    shapes = [
        shape
        for gaussians, terms in (cue.shape for cue in coefficients)
        for shape in ((runs, views, gaussians, width), (runs, views, states, width), (runs, terms, width))
    ]
    room, start, parts = aligned(sum(map(prod, shapes))), 0, []
    for shape in shapes:
        parts.append(room[start : start + prod(shape)].reshape(shape))
        start += prod(shape)
    return tuple(zip(parts[0::3], parts[1::3], parts[2::3], strict=True))


def design(features: Floats, small: bool) -> Floats:
    """Lay out (dims, blocks) as rows of x, x² and 1: (runs, 2·dims + 1, width), padded with zeros."""
    runs, width = _runs_and_width(features.shape[1], small)
    rows = np.empty((runs, 2 * len(features) + 1, width), np.float32)
    _compiled_fill_design(features, rows)
    return rows


@inner
def _fill_design(features: Floats, rows: Floats) -> None:
    (dims, blocks), (runs, _, width) = features.shape, rows.shape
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


_compiled_fill_design = compiled(_fill_design)


def join_runs(array: Floats, blocks: int) -> Floats:
    """Put the runs end to end, without their padding: (runs, ..., width) -> (..., blocks)."""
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


@compiled
def score(
    features: PerCue, even: PerCue, odd: PerCue, cues: tuple[Scored, ...], temper: float, small: bool
) -> tuple[Floats, Floats]:
    """Fill the `cues` from features (dims, blocks), and return each state's tempered likelihoods.

    These are (views, states, blocks), scaled so that a block's largest is 1. The second result is the sum
    of the logarithms of those scales, for each view.
    """
    (runs, views, states, width), blocks = cues[0][1].shape, features[0].shape[1]
    # Over all cues, a state's log-likelihood is peaks + log(product), at the cost of a single logarithm.
    peaks = np.zeros((views, states, blocks), np.float32)
    product = np.ones((views, states, blocks), np.float32)
    peak = aligned(width)
    for cue in range(len(cues)):
        (scores, totals, rows), evens, odds = cues[cue], even[cue], odd[cue]
        gaussians, split, group = len(evens) // states, odds.shape[1], SMALL_GROUP if small else len(evens)
        _fill_design(features[cue], rows)
        for run in range(runs):
            own = scores[run]
            for g in range(0, len(evens), group):
                first = own[0, g : g + group]
                np.dot(evens[g : g + group], rows[run, split:], first)
                if views == 2:
                    second = own[1, g : g + group]
                    np.dot(odds[g : g + group], rows[run, :split], second)
                    _sum_and_difference(first.reshape(first.size), second.reshape(second.size))
            for view in range(views):
                for q in range(states):
                    total = totals[run, view, q]
                    summed, multiplied = peaks[view, q, run * width :], product[view, q, run * width :]
                    _exponentiate(own[view, q * gaussians : (q + 1) * gaussians], peak, total)
                    for n in range(min(width, blocks - run * width)):
                        summed[n] += peak[n]
                        multiplied[n] *= total[n]
    scales = np.empty(views, np.float64)
    for view in range(views):
        scales[view] = tempered_likelihoods(peaks[view], product[view], temper)
    return product, scales


@inner
def tempered_likelihoods(peaks: Floats, product: Floats, temper: float) -> float:
    """Make `product` (states, blocks) into likelihoods whose largest is 1; return the log of the scale."""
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


@inner
def _weigh(scores: Floats, totals: Floats, posterior: Floats, run: int, pooled: bool) -> None:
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


weigh = compiled(_weigh)


@inner
def _add_product(moments: Floats, start: int, responsibilities: Floats, rows: Floats, small: bool) -> None:
    """Add responsibilities · rowsᵀ to the columns of `moments` from `start` on."""
    product = np.empty((len(moments), len(rows)), np.float32)
    group = SMALL_RESULT // len(rows) // 4 * 4
    group = group if small and group >= 8 else len(moments)
    for g in range(0, len(moments), group):
        np.dot(responsibilities[g : g + group], rows.T, product[g : g + group])
    for g in range(len(moments)):
        target, source = moments[g, start:], product[g]
        for k in range(len(source)):
            target[k] += source[k]


@compiled
def accumulate(
    cues: tuple[Scored, ...], posterior: Floats, splits: tuple[int, ...], results: PerCue, small: bool
) -> None:
    """Fill each cue's result (kinds, states · gaussians, 2·dims + 1) with moments.

    The first kind is those of all views. The second, if there is one, is those of the first view alone.
    """
    for cue in range(len(cues)):
        (scores, totals, rows), split, moments = cues[cue], splits[cue], results[cue]
        flat = moments.reshape(moments.size)
        for k in range(len(flat)):
            flat[k] = 0
        for run in range(len(scores)):
            _weigh(scores, totals, posterior, run, len(posterior) == 2)
            for kind in range(len(moments)):
                _add_product(moments[kind], split, scores[run, kind], rows[run, split:], small)
                if split:
                    _add_product(moments[kind], 0, scores[run, 1 - kind], rows[run, :split], small)
        if len(moments) == 2:  # half of the views' sum and difference
            alone = flat[len(flat) // 2 :]
            for k in range(len(alone)):
                alone[k] = (flat[k] + alone[k]) / 2
