"""How unlike the training images an image is, as a share of held-out training images that were less so.

Any method can use it. It supplies a doubt for each image, such as minus the top score, and a typicality.
"""

import math
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.features.typicality import Typicality

FENCE = 0.5  # of the range of the training images' log-likelihood, on either side of it
FORMLESS = 0.25  # a coherence below this is that of noise
LIKE_COHERENCE = 0.1
NEARLY_FORMLESS = FORMLESS + LIKE_COHERENCE
LIKE_CONTRAST = math.log(1.6)
FORMLESS_CLASS = 0.2  # where this share of a class is as formless, that is what the class looks like
AKIN_COHERENCE, AKIN_CONTRAST = 0.55, math.log(3)  # loose, so that a class of a few images has such a share
CLASSMATES = 200  # that are enough to measure it
PESSIMISM = 2.0  # deviations × √images, as measured on sets of 24 to 160 scenes, photos and tiles


@dataclass(frozen=True)
class Novelty:
    """Ranks an image's doubt among those of held-out training images."""

    doubts: Floats  # sorted, of held-out training images
    least_likelihood: float
    most_likelihood: float
    formless: Floats  # (coherence, contrast) of training images such as calm sea or a fine grain

    def __call__(self, doubts: Floats, typicality: Floats) -> Floats:
        """Return each image's novelty, in [0, 1].

        Noise and blank images can score well for some class, so they get 1 by rule.
        """
        step = 1 / (len(self.doubts) + 1)
        ranks = np.interp(doubts, self.doubts, step * np.arange(1, len(self.doubts) + 1), left=0.0)
        # A tail beyond the greatest held-out doubt keeps the order, and lets a small set serve a small rate.
        beyond = np.maximum(doubts - self.doubts[-1], 0) / (self.doubts.std() + 1e-9)
        ranks += step * beyond / (1 + beyond)
        return np.where(self.is_alien(typicality), 1.0, ranks)

    def is_alien(self, typicality: Floats) -> Bools:
        """Tell which images are unlike all training images, whatever their scores."""
        likelihood, coherence, contrast = Typicality.of(typicality)
        like = (np.abs(contrast[:, None] - self.formless[:, 1]) < LIKE_CONTRAST) & (
            self.formless[:, 0] < coherence[:, None] + LIKE_COHERENCE
        )
        unprecedented = (coherence < FORMLESS) & ~like.any(axis=1)
        return np.asarray(
            unprecedented | (likelihood < self.least_likelihood) | (likelihood > self.most_likelihood)
        )


def _strays(typicality: Floats, labels: Ints) -> Bools:
    """Find the formless images that are not what their class looks like, such as a blank among photos."""
    _, coherence, contrast = Typicality.of(typicality)
    strays = coherence < NEARLY_FORMLESS
    for label in np.unique(labels[strays]):
        asked = np.flatnonzero(strays & (labels == label))[:, None]
        mates = np.flatnonzero(labels == label)[:CLASSMATES]
        akin = np.abs(contrast[mates] - contrast[asked]) < AKIN_CONTRAST
        akin &= coherence[mates] < coherence[asked] + AKIN_COHERENCE
        others = mates != asked
        strays[asked[:, 0]] = np.sum(akin & others, axis=1) < FORMLESS_CLASS * others.sum(axis=1)
    return strays


def fit_novelty(doubts: Floats, typicality: Floats, labels: Ints, in_reference: bool = False) -> Novelty:
    """Fit the measure of novelty.

    `doubts` are those of held-out images; `typicality` and `labels` have a row for every training image.

    Images that were held out of the classifier but are `in_reference` earn more doubt than new ones: the
    reference model has absorbed part of what they share with their like. That fades as the set grows.
    """
    doubts = doubts - in_reference * PESSIMISM * doubts.std() / math.sqrt(len(typicality))
    if not (strays := _strays(typicality, labels)).all():  # they must not make their like familiar
        typicality = typicality[~strays]
    likelihood, coherence, contrast = Typicality.of(typicality)
    low, high = np.quantile(likelihood, [0.005, 0.995])
    margin = (FENCE + 10 / len(likelihood)) * (high - low) + 1e-3
    formless = np.stack([coherence, contrast], axis=1)[coherence < NEARLY_FORMLESS]
    formless = np.unique((50 * formless).round() / 50, axis=0)  # which bounds their number
    return Novelty(np.sort(doubts), float(low - margin), float(high + margin), formless)
