"""M-steps: maximum likelihood for the reference model, and the two ways to adapt it to one image."""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import brief, compiled, inner
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture, MixtureArrays
from kscm_dask.dthmm.statistics import Statistics, split_moments

LEAST_PROBABILITY = 1e-6  # every logarithm, and so every divergence, stays finite
REFERENCE_VARIANCE_FLOOR = 0.02  # of each dimension's variance over all blocks
MAP_VARIANCE_FLOOR = 0.05  # of the reference model's
PAPER_VARIANCE_FLOOR = 0.5  # of the reference model's
PAPER_ALPHA = 0.7
UNSEEN = 1e-3  # the weight, in blocks, of the old value: it decides only where nothing was seen


@inner
def _normalised(counts: Floats, prior: Floats, strength: float) -> Floats:
    """Rows that sum to 1, as if `strength` more draws had followed the prior."""
    rows, width = prior.shape
    chances = np.empty((rows, width), np.float32)
    for i in range(rows):
        total = floored = 0.0
        for k in range(width):
            total += counts[i, k] + strength * prior[i, k]
        for k in range(width):
            chances[i, k] = max((counts[i, k] + strength * prior[i, k]) / total, LEAST_PROBABILITY)
            floored += chances[i, k]
        for k in range(width):
            chances[i, k] /= floored
    return chances


@brief
def _chain(
    counts: tuple[Floats, ...], priors: tuple[Floats, ...], moments: Floats, strength: float
) -> list[Floats]:
    """The `priors` are the fields of a layout as matrices. The counts for the last come from the moments."""
    states, gaussians, _ = moments.shape
    usage = np.zeros((1, states), np.float32)
    for q in range(states):
        for g in range(gaussians):
            usage[0, q] += moments[q, g, -1]
    return [_normalised(counts[k] if k < 3 else usage, priors[k], strength) for k in range(4)]


def _layout(prior: Layout, seen: Statistics, strength: float) -> Layout:
    counts = seen.initial[None], seen.horizontal, seen.vertical
    priors = prior.initial[None], prior.horizontal, prior.vertical, prior.usage[None]
    initial, horizontal, vertical, usage = _chain(counts, priors, seen.moments[0], float(strength))
    return Layout(initial[0], horizontal, vertical, usage[0])


@inner
def _gaussians(moments: Floats, prior: MixtureArrays, relevance: float, floor: float) -> MixtureArrays:
    """μ = (Σγx + r·μ₀)/(n + r), the same for the second moment, and σ² at least floor·σ₀²."""
    weights, means, variances = prior
    states, gaussians, dims = means.shape
    new_means, new_variances = np.empty(means.shape, np.float32), np.empty(means.shape, np.float32)
    r, counts = np.float32(relevance), np.empty(weights.shape, np.float32)
    for q in range(states):
        for g in range(gaussians):
            sums, squares, mean, variance = moments[q, g], moments[q, g, dims:], means[q, g], variances[q, g]
            counts[q, g] = moments[q, g, 2 * dims]
            share = np.float32(1) / (counts[q, g] + r)
            for k in range(dims):
                first = (sums[k] + r * mean[k]) * share
                spread = (squares[k] + r * (variance[k] + mean[k] * mean[k])) * share - first * first
                least = np.float32(floor) * variance[k]
                new_means[q, g, k] = first
                new_variances[q, g, k] = spread if spread > least else least
    return _normalised(counts, weights, relevance), new_means, new_variances


@compiled
def _all_cues(
    moments: tuple[Floats, ...],
    priors: tuple[MixtureArrays, ...],
    relevance: float,
    floor: float,
) -> list[MixtureArrays]:
    return [_gaussians(moments[c], priors[c], relevance, floor) for c in range(len(priors))]


def _mixtures(prior: HMM, seen: Statistics, strength: float, floor: float) -> tuple[Mixture, ...]:
    return tuple([Mixture(*each) for each in _all_cues(seen.moments, prior.arrays(), float(strength), floor)])


def maximise(previous: HMM, seen: Statistics) -> HMM:
    """The M-step of the reference model."""
    mixtures = []
    for new, moments in zip(_mixtures(previous, seen, UNSEEN, 0.0), seen.moments, strict=True):
        sums, squares, count = split_moments(moments.sum(axis=(0, 1), dtype=np.float64))
        overall = squares / count - (sums / count) ** 2
        # The constant serves a dimension that never varies, such as the row of a one-row grid.
        floor = np.maximum(REFERENCE_VARIANCE_FLOOR * overall, 1e-5).astype(np.float32)
        mixtures.append(Mixture(new.weights, new.means, np.maximum(new.variances, floor)))
    return HMM(_layout(previous.layout, seen, UNSEEN), tuple(mixtures))


def adapt_by_relevance(reference: HMM, seen: Statistics, relevance: float) -> HMM:
    """MAP estimate: a Gaussian that saw no blocks stays at the reference."""
    mixtures = _mixtures(reference, seen, relevance, MAP_VARIANCE_FLOOR)
    return HMM(_layout(reference.layout, seen, relevance), mixtures)


def adapt_by_interpolation(reference: HMM, previous: HMM, seen: Statistics) -> HMM:
    """One step of Qi et al.: the means follow equation 24, and all else the EM update.

    One block's worth of the reference stands in for states and Gaussians that the image never visits.
    """
    mixtures = []
    for old, new in zip(
        previous.mixtures, _mixtures(reference, seen, 1.0, PAPER_VARIANCE_FLOOR), strict=True
    ):
        means = np.float32(PAPER_ALPHA) * old.means + np.float32(1 - PAPER_ALPHA) * new.means
        mixtures.append(Mixture(new.weights, means, new.variances))
    return HMM(_layout(reference.layout, seen, 1.0), tuple(mixtures))
