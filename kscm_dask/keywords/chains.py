"""Fitting what follows the network: each class's transitions, and the weights that keep areas true."""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords.edges import sharpened
from kscm_dask.keywords.mlp import logits
from kscm_dask.keywords.predict import Annotator, smooth_scores
from kscm_dask.keywords.samples import Patch, Sample, share_labelled
from kscm_dask.keywords.spreading import CERTAIN
from kscm_dask.shmm.recursions import smooth
from kscm_dask.shmm.transitions import Transitions, count_transitions, fit_transitions

BORROWED_IMAGES = 0.3  # each class starts from this many average images, so it needs no mask of its own
_EM_STEPS = 3
FEW_LABELS = 0.5  # the share of labelled blocks below which the others count too
_AREA_STEPS = 20
_MOST_WEIGHT = 4.0
_TOLERANCE = 1.03  # an area that is off by less is left alone
_DOUBT = 20.0  # blocks added to both areas, so that a keyword of a few blocks keeps its weight


def fit_chains(annotator: Annotator, samples: Sequence[Sample]) -> tuple[Transitions, ...]:
    """Count the transitions in the masks or, where labels are few, estimate them by EM on all blocks.

    Scribbles seldom touch, so counting would teach that no keyword ever borders another.
    """
    states, classes = len(annotator.keywords), len(annotator.class_shares)
    state_of = np.full(UNLABELLED + 1, states)
    state_of[annotator.keywords] = np.arange(states)
    patches = [(sample, sample.patch) for sample in samples if sample.patch]
    if not patches or share_labelled(samples) >= FEW_LABELS:
        counts = np.zeros((classes, states + 1, states + 1, states))
        for sample in samples:
            counts[sample.label] += count_transitions(state_of[sample.block_keywords], states)
        return _by_class(counts, len(samples))
    emissions = [
        (_scores(annotator, patch) - np.log(annotator.shares)) * patch.has_data[..., None]
        + CERTAIN * _known(annotator, sample, patch)
        for sample, patch in patches
    ]
    even = np.full((states, states), 1 / states)
    chains = tuple(Transitions(even, even, shares) for shares in annotator.class_shares)
    for _ in range(_EM_STEPS):
        counts = np.zeros((classes, states + 1, states + 1, states))
        for (sample, _), log_emissions in zip(patches, emissions, strict=True):
            counts[sample.label] += smooth(chains[sample.label], log_emissions).counts
        chains = _by_class(counts, len(patches))
    return chains


def area_weights(annotator: Annotator, samples: Sequence[Sample], factors: Floats) -> Floats:
    """Find a factor for each state's posterior, under which it wins about as many blocks as it truly has.

    Without them a rare keyword shrinks, as it seldom leads, or swells, as the chain holds on to it.
    A labelled pixel counts as often as the `factors` say for its keyword.
    """
    one_hot, weights = np.eye(len(annotator.class_shares)), np.ones(len(annotator.keywords))
    found, shares = [], []
    for sample in samples:
        if patch := sample.patch:
            labelled = patch.shares.any(axis=2)
            smoothed = smooth_scores(annotator, _scores(annotator, patch), one_hot[sample.label])
            found.append((smoothed if annotator.scale is None else sharpened(smoothed))[labelled])
            shares.append(_by_state(annotator, sample, patch)[labelled])
    if not found:
        return weights
    posteriors, truth = np.concatenate(found, dtype=np.float32), np.concatenate(shares) * factors
    wanted, labelled_share = truth.sum(axis=0), truth.sum(axis=1)
    for _ in range(_AREA_STEPS):
        won = np.bincount((posteriors * weights).argmax(axis=1), labelled_share, len(weights))
        ratios = (wanted + _DOUBT) / (won + _DOUBT)
        weights *= ratios / np.clip(ratios, 1 / _TOLERANCE, _TOLERANCE)
        weights = np.clip(weights, 1 / _MOST_WEIGHT, _MOST_WEIGHT)
    return weights


def _by_class(counts: Floats, images: int) -> tuple[Transitions, ...]:
    borrowed = BORROWED_IMAGES * counts.sum(axis=0) / images
    return tuple(fit_transitions(own + borrowed) for own in counts)


def _scores(annotator: Annotator, patch: Patch) -> Floats:
    return logits(annotator.network, patch.inputs.astype(np.float32))


def _by_state(annotator: Annotator, sample: Sample, patch: Patch) -> Floats:
    shares = np.zeros((*patch.shares.shape[:2], len(annotator.keywords)), np.float32)
    shares[..., np.searchsorted(annotator.keywords, sample.keywords)] = patch.shares
    return shares


def _known(annotator: Annotator, sample: Sample, patch: Patch) -> Floats:
    """Mark the states that the mask shows in each block."""
    return (_by_state(annotator, sample, patch) > 0).astype(np.float32)
