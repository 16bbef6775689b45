"""Images that are unlike the rest of their set."""

import math

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.features.typicality import Typicality
from kscm_dask.learn.novelty import FORMLESS, FORMLESS_CLASS, NEARLY_FORMLESS

NEIGHBOURS = 5
FAR = 3.5  # deviations
BLANK = math.log(0.1)  # contrast, in grey levels
SMALL_CLASS = 5  # images; a smaller class is measured against the whole set


def isolation(neighbours: Ints, divergences: Floats, pictures: Ints, labels: Ints) -> Floats:
    """How much farther each image is from its nearest ones than is usual in its class, in deviations.

    Images of one number in `pictures` are copies, which must not vouch for each other.
    """
    other = pictures[neighbours] != pictures[:, None]
    counted = other & (other.cumsum(axis=1) <= NEIGHBOURS)
    distance = np.sum(divergences, axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)
    excess = distance - np.median(distance)
    deviation = np.zeros(len(labels))
    # Near twins draw out the lower tail, so deviations are taken from the upper side.
    for label in np.flatnonzero(np.bincount(labels) >= SMALL_CLASS):
        middle, upper = np.quantile(excess[labels == label], [0.5, 0.84], method="lower")
        excess[labels == label] -= middle
        deviation[labels == label] = upper - middle
    least = max(float(np.quantile(excess, 0.84)), 0.02 * float(np.median(distance)), 1e-9)
    return np.asarray(excess / np.maximum(deviation, least))


def reasons(isolated: Floats, typicality: Floats, labels: Ints) -> list[str]:
    """Why each image is an outlier, or an empty string."""
    likelihood, coherence, contrast = Typicality.of(typicality)
    usual = np.bincount(labels, coherence < NEARLY_FORMLESS)[labels] - 1
    low, high = np.quantile(likelihood, [0.05, 0.95])
    findings = {
        "blank": contrast < BLANK,
        "like noise": (coherence < FORMLESS) & (usual < FORMLESS_CLASS * np.bincount(labels)[labels]),
        "unusually isolated": isolated > FAR,
        "unusual texture or colour": (likelihood < 2 * low - high) | (likelihood > 2 * high - low),
    }
    return [str(each) for each in np.select(list(findings.values()), list(findings), "")]
