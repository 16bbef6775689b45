"""Gaussian mixtures on many blocks at once. Neighbouring blocks lie side by side in a kernel's lanes.

An image has one view, or two with its mirror. A flip negates the leading odd features, so the mirror's
scores are the even part of the product less the odd part, and two views cost the products of one.
"""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import exp, log
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.compute.lanes import (
    WIDTH,
    absolute,
    load,
    load_part,
    maximum,
    splat,
    store,
    store_part,
    total,
)
from kscm_dask.compute.products import multiply
from kscm_dask.compute.scratch import LINE, clear, scratch
from kscm_dask.compute.sparse import TILE, WORD, add_chosen, bits_above, transpose

PerCue = tuple[Floats, ...]


def design(features: Floats) -> Floats:
    """Lay out (dims, rows, columns) as rows of x, x² and 1: (2·dims + 1, blocks)."""
    flat = features.reshape(len(features), -1)
    return np.concatenate([flat, flat**2, np.ones_like(flat[:1])])


def empty_scores(rows: int, views: int, blocks: int) -> Floats:
    """Allocate the array that `score` fills: (strips of WIDTH blocks, views, rows, WIDTH).

    For each cue and state, the rows hold the Gaussians' unnormalised responsibilities, then their sum.
    """
    strips = -(-blocks // WIDTH)
    room = np.empty(strips * views * rows * WIDTH + LINE, np.float32)
    return np.ndarray((strips, views, rows, WIDTH), np.float32, room, -room.ctypes.data % (4 * LINE))


def responsibilities(scores: Floats, posterior: Floats, sizes: Sequence[int], least: float) -> list[Floats]:
    """Compute (views, states · gaussians, blocks) for each cue, whose number of Gaussians `sizes` gives.

    As in `accumulate`, those that are not above `least` are 0.
    """
    views, states, blocks = posterior.shape
    rows = scores.transpose(1, 2, 0, 3).reshape(views, scores.shape[2], -1)[..., :blocks]
    cues = np.split(rows, np.cumsum([size + states for size in sizes])[:-1], axis=1)
    by_state = (cue.reshape(views, states, -1, blocks) for cue in cues)
    exact = (cue[:, :, :-1] * (posterior[:, :, None] / cue[:, :, -1:]) for cue in by_state)
    return [(cue * (cue > least)).reshape(views, -1, blocks) for cue in exact]


@inner
def _fill_terms(values: Floats, start: int, count: int, terms: Floats) -> None:
    """Do as `design` does, for one lane of blocks from `start` on, of which there are at most `count`."""
    dims = len(values)
    for k in range(dims):
        x = load_part(values, (k, 0, start), count)
        store(terms, (k, 0), x)
        store(terms, (dims + k, 0), x * x)
    store(terms, (2 * dims, 0), splat(1))


@compiled
def score(
    features: PerCue,
    coefficients: PerCue,
    splits: tuple[int, ...],
    folded: bool,
    temper: float,
    scores: Floats,
    likelihoods: Floats,
    scales: Floats,
) -> None:
    """Fill `scores` and the states' tempered `likelihoods`, from each cue's (dims, rows, columns).

    `splits` counts each cue's odd features. The likelihoods are (views, states, blocks), scaled so that a
    block's largest is 1. `scales` gets the sum of the logarithms of those scales, for each view.
    If `folded`, the second view scores the Gaussians' twins, so a state's likelihood is the views' mean.
    """
    (views, states, blocks), most = likelihoods.shape, 0
    for cue in range(len(features)):
        most = max(most, max(len(coefficients[cue]), coefficients[cue].shape[1]))
    terms, even, odd = scratch(most, WIDTH), scratch(most, WIDTH), scratch(most, WIDTH)
    # Over all cues, a state's log-likelihood is peaks + log(products), at the cost of a single logarithm.
    peaks, products = scratch(views * states, WIDTH), scratch(views * states, WIDTH)
    clear(scales)
    for strip in range(len(scores)):
        start, row = strip * WIDTH, 0
        for at in range(views * states):
            store(peaks, (at, 0), splat(0))
            store(products, (at, 0), splat(1))
        for cue in range(len(features)):
            values, weights, split = features[cue], coefficients[cue], splits[cue]
            dims, gaussians = len(values), len(weights) // states
            _fill_terms(values, start, blocks - start, terms)
            multiply(weights, (0, len(weights)), (0, split), terms, odd)
            multiply(weights, (0, len(weights)), (split, 2 * dims + 1), terms, even)
            for q in range(states):
                for first in range(0, views, 1 + folded):
                    sign, peak, summed = splat(1 - 2 * first), splat(-np.inf), splat(0)
                    for g in range(q * gaussians, (q + 1) * gaussians):
                        change = sign * load(odd, (g, 0))
                        peak = maximum(load(even, (g, 0)) + (absolute(change) if folded else change), peak)
                    for view in range(first, first + 1 + folded):
                        sign = splat(1 - 2 * view)
                        for g in range(gaussians):
                            at = q * gaussians + g
                            share = exp(load(even, (at, 0)) - peak + sign * load(odd, (at, 0)))
                            store(scores, (strip, view, row + g, 0), share)
                            summed += share
                    for view in range(first, first + 1 + folded):
                        store(scores, (strip, view, row + gaussians, 0), summed)
                        at = view * states + q
                        store(peaks, (at, 0), load(peaks, (at, 0)) + peak)
                        store(products, (at, 0), load(products, (at, 0)) * summed * (1 - folded / 2))
                row += gaussians + 1
        for view in range(views):
            best = splat(-np.inf)
            for at in range(view * states, (view + 1) * states):
                tempered = temper * (log(load(products, (at, 0))) + load(peaks, (at, 0)))
                store(peaks, (at, 0), tempered)
                best = maximum(tempered, best)
            for q in range(states):
                chance = exp(load(peaks, (view * states + q, 0)) - best)
                store_part(likelihoods, (view, q, start), chance, blocks - start)
            scales[view] += total(best, blocks - start)


@compiled
def accumulate(
    features: PerCue,
    splits: tuple[int, ...],
    scores: Floats,
    posterior: Floats,
    least: float,
    pooled: PerCue,
    apart: PerCue,
) -> None:
    """Fill each cue's `pooled` (states, gaussians, 2·dims + 1) with the moments of all views.

    Unless it is `pooled`, `apart` gets each view's own in turn, without negating any feature. A block counts
    only for the few Gaussians whose responsibility for it is above `least`.
    """
    (views, states, blocks), first = posterior.shape, 0
    shares, weights = scratch(1, WORD), scratch(1, WORD)
    for cue in range(len(features)):
        values, gaussians, length = features[cue], pooled[cue].shape[1], pooled[cue].shape[2]
        strip_terms, terms = scratch(length + TILE, WIDTH), scratch(WORD, length)
        sums = scratch(views * states * gaussians, length)
        clear(strip_terms)
        clear(terms)
        clear(sums)
        for start in range(0, blocks, WORD):
            count, strip = min(WORD, blocks - start), start // WIDTH
            strips = (count + WIDTH - 1) // WIDTH
            for s in range(strips):
                _fill_terms(values, start + s * WIDTH, count - s * WIDTH, strip_terms)
                transpose(strip_terms, length, terms, s * WIDTH)
            for at in range(views * states):
                view, q = at // states, at % states
                row, likely = first + q * (gaussians + 1), 0
                for s in range(strips):
                    chance = load_part(posterior, (view, q, start + s * WIDTH), count - s * WIDTH)
                    store(
                        shares, (0, s * WIDTH), chance / load(scores, (strip + s, view, row + gaussians, 0))
                    )
                    likely |= bits_above(chance, least)
                for g in range(gaussians if likely else 0):
                    chosen = 0
                    for s in range(strips):
                        weight = load(shares, (0, s * WIDTH)) * load(scores, (strip + s, view, row + g, 0))
                        store(weights, (0, s * WIDTH), weight)
                        chosen |= bits_above(weight, least) << s * WIDTH
                    if chosen:
                        add_chosen(sums, at * gaussians + g, weights, terms, chosen, length)
        moments, each, rows = pooled[cue], apart[cue], states * gaussians
        for at in range(len(each) * gaussians):
            for k in range(0, length, WIDTH):
                store_part(each, (0, at, k), load(sums, (at, k)), length - k)
        for at in range(rows):
            for k in range(splits[cue] * (views - 1)):
                sums[rows + at, k] *= -1
            for k in range(0, length, WIDTH):
                both = load(sums, (at, k)) + (views - 1) * load(sums, ((views - 1) * rows + at, k))
                store_part(moments, (0, at, k), both, length - k)
        first += states * (gaussians + 1)
