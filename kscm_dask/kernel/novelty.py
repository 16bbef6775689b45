"""How unlike the training images an image is, as a share of held-out training images that were less so.

Any method can use it. It supplies a doubt for each image, such as minus the top score, and a typicality.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.arrays import Floats, Pixels, compiled
from kscm_dask.features.grid import BLOCK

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
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    cell = min(max(2 ** round(math.log2(math.sqrt(grey.size) / COARSE_SIDE)), 1), BLOCK)
    coherence, contrast = _coherence_and_contrast(np.ascontiguousarray(grey), cell)
    return np.array([log_likelihood, coherence, math.log(contrast + 0.01)])


@compiled
def _coherence_and_contrast(grey: Pixels, cell: int) -> tuple[float, float]:
    rows, columns = grey.shape[0] // cell, grey.shape[1] // cell
    cells, strip = np.zeros((rows, columns), np.float64), np.empty(columns * cell, np.float32)
    total = squares = 0.0
    for i in range(rows):
        for x in range(len(strip)):
            strip[x] = 0
        for y in range(i * cell, (i + 1) * cell):
            line, energy = grey[y], 0
            for x in range(len(strip)):
                strip[x] += line[x]
                energy += np.int64(line[x]) * line[x]
            squares += energy
        for j in range(columns):
            for x in range(j * cell, (j + 1) * cell):
                cells[i, j] += strip[x]
            total += cells[i, j]
    mean, products, spread = total / cells.size, 0.0, 0.0
    for i in range(rows):
        for j in range(columns):
            own = cells[i, j] - mean
            products += own * ((cells[i - 1, j] - mean if i else 0) + (cells[i, j - 1] - mean if j else 0))
            spread += own * own
    pairs, area = 2 * cells.size - rows - columns, cell * cell
    variance = squares / (cells.size * area) - (mean / area) ** 2
    return products / pairs / (spread / cells.size + 1e-5 * area**2), math.sqrt(max(variance, 0.0))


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
