"""M-steps: maximum likelihood for the reference model, and the two ways to adapt it to one image."""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import brief
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture
from kscm_dask.dthmm.statistics import Statistics, split_moments

LEAST_PROBABILITY = 1e-6  # every logarithm, and so every divergence, stays finite
REFERENCE_VARIANCE_FLOOR = 0.02  # of each dimension's variance over all blocks
MAP_VARIANCE_FLOOR = 0.05  # of the reference model's
PAPER_VARIANCE_FLOOR = 0.5  # of the reference model's
PAPER_ALPHA = 0.7
UNSEEN = 1e-3  # the weight, in blocks, of the old value: it decides only where nothing was seen


@brief
def _normalised(counts: Floats, prior: Floats, strength: float) -> Floats:
    """Turn counts into rows of probabilities, as if `strength` more draws had followed the prior."""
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


def _layout(prior: Layout, seen: Statistics, strength: float) -> Layout:
    """Estimate the hidden chain. The blocks in each state are counted from the first cue's moments."""
    usage = seen.moments[0][None, :, :, -1].sum(axis=2)
    return Layout(
        _normalised(seen.initial[None], prior.initial[None], float(strength))[0],
        _normalised(seen.horizontal, prior.horizontal, float(strength)),
        _normalised(seen.vertical, prior.vertical, float(strength)),
        _normalised(usage, prior.usage[None], float(strength))[0],
    )


@brief
def _gaussians(
    moments: Floats, means: Floats, variances: Floats, relevance: float, floor: float
) -> tuple[Floats, Floats, Floats]:
    """Return each Gaussian's count n, and its mean and variance under a prior worth r = `relevance` blocks.

    μ = (Σγx + r·μ₀)/(n + r), the same for the second moment, and σ² is at least floor·σ₀².
    """
    states, gaussians, dims = means.shape
    new_means, new_variances = np.empty(means.shape, np.float32), np.empty(means.shape, np.float32)
    r, counts = np.float32(relevance), np.empty((states, gaussians), np.float32)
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
    return counts, new_means, new_variances


def _mixtures(prior: HMM, seen: Statistics, strength: float, floor: float) -> tuple[Mixture, ...]:
    """Estimate each cue's mixtures, as if `strength` more blocks had followed the prior."""
    mixtures = []
    for old, moments in zip(prior.mixtures, seen.moments, strict=True):
        counts, means, variances = _gaussians(moments, old.means, old.variances, float(strength), floor)
        mixtures.append(Mixture(_normalised(counts, old.weights, float(strength)), means, variances))
    return tuple(mixtures)


def maximise(previous: HMM, seen: Statistics) -> HMM:
    """Re-estimate the reference model by maximum likelihood, with a floor under its variances."""
    mixtures = []
    for new, moments in zip(_mixtures(previous, seen, UNSEEN, 0.0), seen.moments, strict=True):
        sums, squares, count = split_moments(moments.sum(axis=(0, 1), dtype=np.float64))
        overall = squares / count - (sums / count) ** 2
        # The constant serves a dimension that never varies, such as the row of a one-row grid.
        floor = np.maximum(REFERENCE_VARIANCE_FLOOR * overall, 1e-5).astype(np.float32)
        mixtures.append(Mixture(new.weights, new.means, np.maximum(new.variances, floor)))
    return HMM(_layout(previous.layout, seen, UNSEEN), tuple(mixtures))


def adapt_by_relevance(reference: HMM, seen: Statistics, relevance: float) -> HMM:
    """Adapt the reference to one image by MAP estimation. A Gaussian that saw no blocks stays as it is."""
    mixtures = _mixtures(reference, seen, relevance, MAP_VARIANCE_FLOOR)
    return HMM(_layout(reference.layout, seen, relevance), mixtures)


def adapt_by_interpolation(reference: HMM, previous: HMM, seen: Statistics) -> HMM:
    """Adapt by one step of Qi et al.: the means follow equation 24, and all else the EM update.

    One block's worth of the reference stands in for states and Gaussians that the image never visits.
    """
    mixtures = []
    for old, new in zip(
        previous.mixtures, _mixtures(reference, seen, 1.0, PAPER_VARIANCE_FLOOR), strict=True
    ):
        means = np.float32(PAPER_ALPHA) * old.means + np.float32(1 - PAPER_ALPHA) * new.means
        mixtures.append(Mixture(new.weights, means, new.variances))
    return HMM(_layout(reference.layout, seen, 1.0), tuple(mixtures))
