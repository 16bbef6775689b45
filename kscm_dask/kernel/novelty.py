"""How unlike the training images an image is, as a share of held-out training images that were less so."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.arrays import Floats

FENCE = 0.5  # of the range of the training images' typicality, on either side of it


@dataclass(frozen=True)
class Novelty:
    doubts: Floats  # sorted, of held-out training images
    least_typicality: float
    most_typicality: float

    def __call__(self, doubts: Floats, typicality: Floats) -> Floats:
        """In [0, 1]. Noise and blank images can score well for some class, but fall outside the fences."""
        ranks = np.arange(1, len(self.doubts) + 1) / (len(self.doubts) + 1)
        novelty = np.interp(doubts, self.doubts, ranks, left=0.0)
        return np.where(
            (typicality < self.least_typicality) | (typicality > self.most_typicality), 1.0, novelty
        )


def fit_novelty(doubts: Floats, typicality: Floats) -> Novelty:
    low, high = np.quantile(typicality, [0.005, 0.995])
    margin = (FENCE + 10 / len(typicality)) * (high - low) + 1e-3
    return Novelty(np.sort(doubts), float(low - margin), float(high + margin))
