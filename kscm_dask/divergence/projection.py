"""The directions along which image quality moves a vector, so that the divergence can ignore them."""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.features.degrade import COPIES_AN_IMAGE

SHARE = 0.15  # directions for each copy; more would start to remove the images' own content
SPARED = 0.5  # of the fading of an image's own content; all of it would cost a point on blurred images
MOST_SPARED = 0.8  # with several copies of each image, whose shared fading would else make a direction
ENOUGH_COPIES = 600  # with fewer, the directions catch too little of the degradation to spare as much


def degradation_shifts(originals: Floats, copies: Floats, copies_an_image: float = 1) -> Floats:
    """Compute how degrading each image moves its vector, for one term. Both arrays are overwritten.

    A degraded image also moves toward the average image. Part of that move is taken out, since ignoring it
    would ignore the content of clean images too.
    """
    differences, content = copies, originals
    differences -= originals
    content -= originals.mean(axis=0)
    along = np.vecdot(differences, content) - content @ differences.mean(axis=0)
    of_one_copy = SPARED * min(1, len(copies) / ENOUGH_COPIES)
    spared = float(np.interp(copies_an_image, (1, COPIES_AN_IMAGE), (of_one_copy, MOST_SPARED)))
    content *= (spared * along / (np.vecdot(content, content) + 1e-9))[:, None]
    differences -= content
    return differences


def quality_directions(differences: Floats) -> Floats:
    """Find the top singular directions of `degradation_shifts`, as orthogonal rows.

    A row's squared length is the share of that direction to ignore. It is that of a Wiener filter which
    takes half the median energy for noise, so a direction that only one image shows is partly kept.
    """
    energies, mixes = np.linalg.eigh(differences @ differences.T)
    noise = max(0.5 * float(np.median(energies)), 1e-3 * float(energies[-1]), 1e-9)
    top = np.argsort(-energies)[: int(min(SHARE * len(differences), 0.1 * differences.shape[1]))]
    top = top[energies[top] > noise]
    lengths = np.sqrt(1 - noise / energies[top])
    return np.asarray((mixes[:, top] * lengths / np.sqrt(energies[top])).T @ differences)
