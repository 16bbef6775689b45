"""Keywords for blocks and pixels, from SHMMs whose states are the keywords."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from kscm_dask.compute.arrays import Floats, Ints, normalise
from kscm_dask.features.pca import Reduction
from kscm_dask.keywords.context import block_shape, in_context
from kscm_dask.keywords.mlp import Network, logits
from kscm_dask.shmm.recursions import smooth
from kscm_dask.shmm.transitions import Transitions

Mask = NDArray[np.uint8]  # (height, width): a keyword's index, or UNLABELLED

_MOST_CLASSES = 3
_LEAST_CLASS_PROBABILITY = 0.02
# The recursions cost states³ a block, so they run on only some of the keywords.
_MOST_STATES = 12
_LEAST_ODDS = 0.05
# The network has seen the neighbours already, and a chain at full strength would count them twice.
# So a class speaks half through its chain and half through its keyword shares.
_CHAIN_WEIGHT = 0.5
# Blocks on an image's own pixels share most of their surroundings. Nearly all their transitions keep the
# keyword, which says little of its share, so there the shares count in full.
_FINE_CHAIN_WEIGHT = 0.15
_DRAFTED_CHAIN_WEIGHT = 0.05  # a network that sees a draft has weighed the neighbours' keywords already


@dataclass(frozen=True)
class Annotator:
    """A model of block keywords: one SHMM for each class, all with the emissions of one network."""

    keywords: Ints  # (states,): the keyword of each state; those in no mask have none
    reductions: tuple[Reduction, ...]  # one for each descriptor grid
    network: Network
    shares: Floats  # (states,): of all labelled pixels
    class_shares: Floats  # (classes, states)
    chains: tuple[Transitions, ...]  # one for each class
    scale: float | None = None  # of the image's own pixels; None for blocks on the whole picture
    area_weights: Floats | None = None  # (states,): factors on the posteriors
    follows_edges: bool = False
    draft: Network | None = None  # whose rough labels of the surroundings the network sees

    def pooled(self) -> "Annotator":
        """Merge the classes into one, whose chain is the average of theirs."""
        parts = zip(*map(astuple, self.chains), strict=True)
        chain = Transitions(*(np.mean(each, axis=0) for each in parts))
        return replace(self, class_shares=self.shares[None], chains=(chain,))


def annotate(
    annotator: Annotator, grids: Sequence[Floats], class_probabilities: Floats, size: tuple[int, int]
) -> Mask:
    """Predict the keyword of each pixel of an image whose (height, width) is `size`."""
    posteriors = block_posteriors(annotator, grids, class_probabilities, block_shape(*size))
    return paint(posteriors, annotator.keywords, size)


def block_posteriors(
    annotator: Annotator, grids: Sequence[Floats], class_probabilities: Floats, shape: tuple[int, int]
) -> Floats:
    """Compute the posteriors (rows, columns, states) of the blocks on a whole picture."""
    scores = logits(annotator.network, in_context(grids, annotator.reductions, shape)).reshape(*shape, -1)
    return smooth_scores(annotator, scores, class_probabilities)


def smooth_scores(annotator: Annotator, scores: Floats, class_probabilities: Floats) -> Floats:
    """Smooth the network's logits under the likeliest classes' SHMMs, and mix their posteriors."""
    on_pixels = annotator.scale is not None
    fine_weight = _FINE_CHAIN_WEIGHT if annotator.draft is None else _DRAFTED_CHAIN_WEIGHT
    chain_weight, shares_weight = (fine_weight, 1) if on_pixels else (_CHAIN_WEIGHT, 1 - _CHAIN_WEIGHT)
    scaled_likelihoods = scores - np.log(annotator.shares)  # P(x | q) ∝ P(q | x) / P(q)
    mixed = np.zeros(scores.shape)
    for rank, label in enumerate(np.argsort(-class_probabilities, kind="stable")[:_MOST_CLASSES]):
        if rank > 0 and class_probabilities[label] < _LEAST_CLASS_PROBABILITY:
            break
        log_shares = np.log(annotator.class_shares[label])
        log_odds = scaled_likelihoods + log_shares
        # The windows of an image must agree on the states, so there the choice cannot depend on the blocks.
        states = _commonest(log_shares) if on_pixels else _plausible(log_odds)
        log_emissions = scaled_likelihoods[..., states] + shares_weight * log_shares[states]
        smoothed = smooth(annotator.chains[label].softened(chain_weight, states), log_emissions).posteriors
        if on_pixels and len(states) < len(log_shares):  # the other keywords keep their probabilities
            unsmoothed = softmax(log_odds, axis=2)
            smoothed *= unsmoothed[..., states].sum(axis=2, keepdims=True)
            unsmoothed[..., states] = 0
            mixed += class_probabilities[label] * unsmoothed
        mixed[..., states] += class_probabilities[label] * smoothed
    return normalise(mixed if annotator.area_weights is None else mixed * annotator.area_weights)


def paint(posteriors: Floats, keywords: Ints, size: tuple[int, int]) -> Mask:
    """Interpolate the posteriors between block centres, and give each pixel its likeliest keyword."""
    height, width = size
    mask = np.zeros(size, np.uint8)
    best = np.full(size, -1, np.float32)
    for state in np.unique(posteriors.argmax(axis=2)):
        plane = cv2.resize(posteriors[..., state].astype(np.float32), (width, height))
        mask[plane > best] = keywords[state]
        np.maximum(best, plane, out=best)
    return mask


def _commonest(log_shares: Floats) -> Ints:
    return np.sort(np.argsort(-log_shares, kind="stable")[:_MOST_STATES])


def _plausible(log_odds: Floats) -> Ints:
    """Return the states that come close to winning some block on its own evidence."""
    closest = (log_odds - log_odds.max(axis=2, keepdims=True)).max(axis=(0, 1))
    wins = np.bincount(log_odds.argmax(axis=2).ravel(), minlength=len(closest))
    states = np.argsort(-(wins + closest), kind="stable")[:_MOST_STATES]
    return np.extract(closest[states] >= np.log(_LEAST_ODDS), states)
