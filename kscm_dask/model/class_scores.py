"""Scoring one image under a generative model of each class, in training and in prediction alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.divergence.encoder import CueGroup
from kscm_dask.dthmm.inference import EStep
from kscm_dask.features.gabor import block_features
from kscm_dask.features.typicality import Typicality, measure_typicality
from kscm_dask.shmm.classes import SHMM, score_classes


@dataclass(frozen=True)
class Blocks:
    """One image as the spatial HMMs see it."""

    grids: tuple[Floats, ...]  # one for each block size
    typicality: Floats  # without a likelihood yet


def blocks_of(pixels: Pixels, sizes: Sequence[int]) -> Blocks:
    """Compute an image's features at each block size."""
    return Blocks(tuple(block_features(pixels, sizes)), measure_typicality(0.0, pixels))


def score_blocks(blocks: Blocks, models: Sequence[Sequence[SHMM]]) -> tuple[Floats, Floats]:
    """Score under spatial HMMs, given as [size][class]. Returns (sizes, classes), and the typicality."""
    scores = np.stack([score_classes(*pair) for pair in zip(models, blocks.grids, strict=True)])
    return scores, np.array(Typicality.of(blocks.typicality)._replace(likelihood=scores[0].max()))


def score_trees(pixels: Pixels, group: CueGroup, steps: Sequence[EStep]) -> tuple[Floats, Floats]:
    """Score under tree HMMs. Returns a block's log-likelihood, (1, classes), and the typicality."""
    features = group.features(pixels, {})
    scores = np.array([[step.log_likelihood(features) / features[0][0].size for step in steps]])
    return scores, measure_typicality(float(scores.max()), pixels)


def kernel_votes(probabilities: Floats) -> Floats:
    """Turn the SVM's probabilities into the scores of one voter: (images, 1, classes)."""
    return np.log(np.maximum(probabilities, 1e-30))[:, None]
