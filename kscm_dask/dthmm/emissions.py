"""Gaussian mixtures on many blocks at once. Neighbouring blocks lie side by side in a kernel's lanes.

An image has one view, or two with its mirror. A flip negates the leading odd features, so the mirror's
scores are the even part of the product less the odd part, and two views cost the products of one.
"""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import exp, log
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import (
    WIDTH,
    load,
    load_part,
    maximum,
    splat,
    store,
    store_part,
    total,
    where_above,
)
from kscm_dask.compute.products import add_dots, multiply
from kscm_dask.compute.scratch import LINE, clear, scratch

RUN = 512  # blocks whose moments are summed at a time, which keeps them in cache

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


def responsibilities(scores: Floats, posterior: Floats, sizes: Sequence[int]) -> list[Floats]:
    """Compute (views, states · gaussians, blocks) for each cue, whose number of Gaussians `sizes` gives."""
    views, states, blocks = posterior.shape
    rows = scores.transpose(1, 2, 0, 3).reshape(views, scores.shape[2], -1)[..., :blocks]
    cues = np.split(rows, np.cumsum([size + states for size in sizes])[:-1], axis=1)
    by_state = (cue.reshape(views, states, -1, blocks) for cue in cues)
    return [
        (cue[:, :, :-1] * (posterior[:, :, None] / cue[:, :, -1:])).reshape(views, -1, blocks)
        for cue in by_state
    ]


@compiled
def score(
    features: PerCue,
    coefficients: PerCue,
    splits: tuple[int, ...],
    temper: float,
    scores: Floats,
    likelihoods: Floats,
    scales: Floats,
) -> None:
    """Fill `scores` and the states' tempered `likelihoods`, from each cue's (dims, rows, columns).

    `splits` counts each cue's odd features. The likelihoods are (views, states, blocks), scaled so that a
    block's largest is 1. `scales` gets the sum of the logarithms of those scales, for each view.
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
            for k in range(dims):
                x = load_part(values, (k, 0, start), blocks - start)
                store(terms, (k, 0), x)
                store(terms, (dims + k, 0), x * x)
            store(terms, (2 * dims, 0), splat(1))
            multiply(weights, (0, len(weights)), (0, split), terms, odd)
            multiply(weights, (0, len(weights)), (split, 2 * dims + 1), terms, even)
            for q in range(states):
                for view in range(views):
                    sign, peak, summed = splat(1 - 2 * view), splat(-np.inf), splat(0)
                    for g in range(q * gaussians, (q + 1) * gaussians):
                        peak = maximum(load(even, (g, 0)) + sign * load(odd, (g, 0)), peak)
                    for g in range(gaussians):
                        at = q * gaussians + g
                        share = exp(load(even, (at, 0)) + sign * load(odd, (at, 0)) - peak)
                        store(scores, (strip, view, row + g, 0), share)
                        summed += share
                    store(scores, (strip, view, row + gaussians, 0), summed)
                    at = view * states + q
                    store(peaks, (at, 0), load(peaks, (at, 0)) + peak)
                    store(products, (at, 0), load(products, (at, 0)) * summed)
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
    pooled: PerCue,
    alone: PerCue,
    also_alone: bool,
) -> None:
    """Fill each cue's `pooled` (states, gaussians, 2·dims + 1) with the moments of all views.

    If `also_alone`, fill `alone` with those of the first view.
    """
    (views, states, blocks), first = posterior.shape, 0
    for cue in range(len(features)):
        values, split, moments, own = features[cue], splits[cue], pooled[cue], alone[cue]
        dims, gaussians = len(values), moments.shape[1]
        terms, firsts = scratch(2 * dims + 1, RUN), scratch(states * gaussians, RUN)
        sums, differences = scratch(states * gaussians, RUN), scratch(states * gaussians, RUN)
        clear(moments)
        clear(own)
        for start in range(0, blocks, RUN):
            length = min(RUN, len(scores) * WIDTH - start)
            for k in range(dims):
                for n in range(0, length, WIDTH):
                    x = load_part(values, (k, 0, start + n), blocks - start - n)
                    store(terms, (k, n), x)
                    store(terms, (dims + k, n), x * x)
            for n in range(0, length, WIDTH):
                store(terms, (2 * dims, n), splat(1))
                strip, left = (start + n) // WIDTH, blocks - start - n
                for q in range(states):
                    row, last = first + q * (gaussians + 1), views - 1
                    upright = load_part(posterior, (0, q, start + n), left)
                    upright = upright / load(scores, (strip, 0, row + gaussians, 0))
                    flipped = load_part(posterior, (last, q, start + n), left * last)
                    flipped = flipped / load(scores, (strip, last, row + gaussians, 0))
                    # Tiny weights would make denormal numbers, which are slow.
                    upright = where_above(upright, 1e-9, upright, 0)
                    flipped = where_above(flipped, 1e-9, flipped, 0)
                    for g in range(gaussians):
                        a = upright * load(scores, (strip, 0, row + g, 0))
                        b = flipped * load(scores, (strip, last, row + g, 0))
                        store(sums, (q * gaussians + g, n), a + b)
                        store(differences, (q * gaussians + g, n), a - b)
                        if also_alone:
                            store(firsts, (q * gaussians + g, n), a)
            for part in range(2 + also_alone):
                weights = differences if part == 0 else sums if part == 1 else firsts
                rows = (split if part == 1 else 0, split if part == 0 else 2 * dims + 1)
                add_dots(own if part == 2 else moments, weights, terms, rows, length, False)
        first += states * (gaussians + 1)
