"""M-steps: maximum likelihood for the reference model, and the two ways to adapt it to one image."""

from dataclasses import replace

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.compute.lanes import WIDTH, load_part, maximum, store_part
from kscm_dask.compute.scratch import clear
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture, MixtureArrays
from kscm_dask.dthmm.statistics import Statistics, split_moments

LEAST_PROBABILITY = 1e-6  # every logarithm, and so every divergence, stays finite
REFERENCE_VARIANCE_FLOOR = 0.02  # of each dimension's variance over all blocks
MAP_VARIANCE_FLOOR = 0.05  # of the reference model's
PAPER_VARIANCE_FLOOR = 0.5  # of the reference model's
PAPER_ALPHA = 0.7
UNSEEN = 1e-3  # the weight, in blocks, of the old value: it decides only where nothing was seen


@inner
def _normalise(counts: Floats, prior: Floats, strength: float) -> None:
    """Turn counts into probabilities in place, as if `strength` more draws had followed the prior."""
    total = floored = 0.0
    for k in range(len(counts)):
        total += counts[k] + strength * prior[k]
    for k in range(len(counts)):
        counts[k] = max((counts[k] + strength * prior[k]) / total, LEAST_PROBABILITY)
        floored += counts[k]
    for k in range(len(counts)):
        counts[k] /= floored


@compiled
def _fill_estimates(
    moments: tuple[Floats, ...],
    counts: tuple[Floats, Floats, Floats],
    prior: tuple[MixtureArrays, ...],
    prior_layout: tuple[Floats, Floats, Floats, Floats],
    strength: float,
    floor: float,
    mixtures: tuple[MixtureArrays, ...],
    layout: Floats,
) -> None:
    """Fill the `mixtures`, and the rows of `layout`: initial, horizontal, vertical and usage.

    With r the `strength`, μ = (Σγx + r·μ₀)/(n + r), the same for the second moment, and σ² is at least
    floor·σ₀². The blocks in each state are counted from the first cue's moments.
    """
    (initial, horizontal, vertical), states = counts, layout.shape[1]
    clear(layout)
    for cue in range(len(moments)):
        seen, (weights, means, variances), (priors, origins, units) = moments[cue], mixtures[cue], prior[cue]
        _, gaussians, dims = means.shape
        for q in range(states):
            for g in range(gaussians):
                weights[q, g] = count = seen[q, g, 2 * dims]
                layout[2 * states + 1, q] += count if cue == 0 else 0
                share = 1 / (count + strength)
                for k in range(0, dims, WIDTH):
                    left = dims - k
                    origin, unit = load_part(origins, (q, g, k), left), load_part(units, (q, g, k), left)
                    mean = (load_part(seen, (q, g, k), left) + strength * origin) * share
                    square = load_part(seen, (q, g, dims + k), left) + strength * (unit + origin * origin)
                    store_part(means, (q, g, k), mean, left)
                    store_part(
                        variances, (q, g, k), maximum(square * share - mean * mean, floor * unit), left
                    )
            _normalise(weights[q], priors[q], strength)
    for q in range(states):
        layout[0, q] = initial[q]
        for p in range(states):
            layout[1 + q, p], layout[1 + states + q, p] = horizontal[q, p], vertical[q, p]
    for row in range(2 * states + 2):
        if row == 0 or row > 2 * states:
            usual = prior_layout[3] if row else prior_layout[0]
        else:
            usual = prior_layout[1][row - 1] if row <= states else prior_layout[2][row - 1 - states]
        _normalise(layout[row], usual, strength)


def _room(shape: tuple[int, ...]) -> Floats:
    return np.empty(shape, np.float32)


def _estimate(prior: HMM, seen: Statistics, strength: float, floor: float) -> HMM:
    """Estimate a model, as if `strength` more blocks had followed the prior."""
    old, usual, states = prior.arrays(), prior.layout, len(seen.initial)
    new = tuple([(_room(w.shape), _room(m.shape), _room(m.shape)) for w, m, _ in old])
    rows = _room((2 * states + 2, states))
    counts = seen.initial, seen.horizontal, seen.vertical
    chain = usual.initial, usual.horizontal, usual.vertical, usual.usage
    _fill_estimates(seen.moments, counts, old, chain, float(strength), floor, new, rows)
    layout = Layout(rows[0], rows[1 : 1 + states], rows[1 + states : -1], rows[-1])
    return HMM(layout, tuple([Mixture(*arrays) for arrays in new]), prior.folds)


def maximise(previous: HMM, seen: Statistics, least: float = REFERENCE_VARIANCE_FLOOR) -> HMM:
    """Re-estimate a model by maximum likelihood. A variance is at `least` that share of the overall."""
    estimate, mixtures = _estimate(previous, seen, UNSEEN, 0.0), []
    for new, moments in zip(estimate.mixtures, seen.moments, strict=True):
        sums, squares, count = split_moments(moments.sum(axis=(0, 1), dtype=np.float64))
        overall = squares / count - (sums / count) ** 2
        # The constant serves a dimension that never varies, such as the row of a one-row grid.
        floor = np.maximum(least * overall, 1e-5).astype(np.float32)
        mixtures.append(Mixture(new.weights, new.means, np.maximum(new.variances, floor)))
    return replace(estimate, mixtures=tuple(mixtures))


def adapt_by_relevance(reference: HMM, seen: Statistics, relevance: float) -> HMM:
    """Adapt the reference to one image by MAP estimation. A Gaussian that saw no blocks stays as it is."""
    return _estimate(reference, seen, relevance, MAP_VARIANCE_FLOOR)


def adapt_by_interpolation(reference: HMM, previous: HMM, seen: Statistics) -> HMM:
    """Adapt by one step of Qi et al.: the means follow equation 24, and all else the EM update.

    One block's worth of the reference stands in for states and Gaussians that the image never visits.
    """
    estimate, mixtures = _estimate(reference, seen, 1.0, PAPER_VARIANCE_FLOOR), []
    for old, new in zip(previous.mixtures, estimate.mixtures, strict=True):
        means = np.float32(PAPER_ALPHA) * old.means + np.float32(1 - PAPER_ALPHA) * new.means
        mixtures.append(Mixture(new.weights, means, new.variances))
    return replace(estimate, mixtures=tuple(mixtures))
