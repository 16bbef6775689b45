"""How unlike the training images an image is, as a share of held-out training images that were less so.

Any method can use it. It supplies a doubt for each image, such as minus the top score, and a typicality.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.arrays import Floats, Pixels
from kscm_dask.features.grid import BLOCK, to_grey

FENCE = 0.5  # of the range of the training images' log-likelihood, on either side of it
COARSE_SIDE = 32  # cells; few enough that enlarged noise is still independent from cell to cell
FORMLESS = 0.25  # a coherence below this is that of noise
LIKE_COHERENCE = 0.1
NEARLY_FORMLESS = FORMLESS + LIKE_COHERENCE
LIKE_CONTRAST = math.log(1.6)
PESSIMISM = 2.0  # deviations × √images, as measured on sets of 24 to 160 scenes, photos and tiles


def measure_typicality(log_likelihood: float, pixels: Pixels) -> Floats:
    """A block's log-likelihood, the image's coherence and its log contrast, from pixels at the working size.

    The likelihood alone misses grey noise, whose blocks look like foliage. Coherence is the correlation of
    neighbouring cells of a coarse grid, and is near 0 for noise and blank images.
    """
    grey = to_grey(pixels)
    cell = int(np.clip(2 ** round(math.log2(math.sqrt(grey.size) / COARSE_SIDE)), 1, BLOCK))
    cells = cv2.resize(grey, None, fx=1 / cell, fy=1 / cell, interpolation=cv2.INTER_AREA).astype(np.float64)
    cells -= cells.mean()
    beside, below = cells[:, 1:] * cells[:, :-1], cells[1:] * cells[:-1]
    coherence = (beside.sum() + below.sum()) / (beside.size + below.size) / (np.mean(cells**2) + 1e-10)
    contrast = 255 * cv2.meanStdDev(grey)[1].item()
    return np.array([log_likelihood, coherence, math.log(contrast + 0.01)])


def columns(typicality: Floats) -> tuple[Floats, Floats, Floats]:
    """Log-likelihoods that come alone count as those of coherent images."""
    if typicality.ndim == 1:
        return typicality, np.ones(len(typicality)), np.zeros(len(typicality))
    return typicality[:, 0], typicality[:, 1], typicality[:, 2]


@dataclass(frozen=True)
class Novelty:
    doubts: Floats  # sorted, of held-out training images
    least_likelihood: float
    most_likelihood: float
    formless: Floats  # (coherence, contrast) of training images such as calm sea or a fine grain

    def __call__(self, doubts: Floats, typicality: Floats) -> Floats:
        """In [0, 1]. Noise and blank images can score well for some class, so they get 1 by rule."""
        step = 1 / (len(self.doubts) + 1)
        ranks = np.interp(doubts, self.doubts, step * np.arange(1, len(self.doubts) + 1), left=0.0)
        # A tail beyond the greatest held-out doubt keeps the order, and lets a small set serve a small rate.
        beyond = np.maximum(doubts - self.doubts[-1], 0) / (self.doubts.std() + 1e-9)
        ranks += step * beyond / (1 + beyond)
        return np.where(self._alien(typicality), 1.0, ranks)

    def _alien(self, typicality: Floats) -> np.ndarray:
        likelihood, coherence, contrast = columns(typicality)
        like = (np.abs(contrast[:, None] - self.formless[:, 1]) < LIKE_CONTRAST) & (
            self.formless[:, 0] < coherence[:, None] + LIKE_COHERENCE
        )
        unprecedented = (coherence < FORMLESS) & ~like.any(axis=1)
        return np.asarray(
            unprecedented | (likelihood < self.least_likelihood) | (likelihood > self.most_likelihood)
        )


def fit_novelty(doubts: Floats, typicality: Floats, in_reference: bool = False) -> Novelty:
    """`doubts` are those of held-out images; `typicality` has a row for every training image.

    Images that were held out of the classifier but are `in_reference` earn more doubt than new ones: the
    reference model has absorbed part of what they share with their like. That fades as the set grows.
    """
    doubts = doubts - in_reference * PESSIMISM * doubts.std() / math.sqrt(len(typicality))
    likelihood, coherence, contrast = columns(typicality)
    low, high = np.quantile(likelihood, [0.005, 0.995])
    margin = (FENCE + 10 / len(likelihood)) * (high - low) + 1e-3
    formless = np.stack([coherence, contrast], axis=1)[coherence < NEARLY_FORMLESS]
    formless = np.unique((50 * formless).round() / 50, axis=0)  # which bounds their number
    return Novelty(np.sort(doubts), float(low - margin), float(high + margin), formless)
