"""The directions along which image quality moves a vector, so that the divergence can ignore them."""

import numpy as np

from kscm_dask.arrays import Floats

SHARE = 0.15  # directions for each copy; more would start to remove the images' own content


def quality_directions(differences: Floats) -> Floats:
    """Orthogonal rows: the top singular directions of (degraded copy − original), for one term.

    A row's squared length is the share of that direction to ignore. It is that of a Wiener filter which
    takes half the median energy for noise, so a direction that only one image shows is partly kept.
    """
    energies, mixes = np.linalg.eigh(differences @ differences.T)
    noise = max(0.5 * float(np.median(energies)), 1e-3 * float(energies[-1]), 1e-9)
    top = np.argsort(-energies)[: int(min(SHARE * len(differences), 0.1 * differences.shape[1]))]
    top = top[energies[top] > noise]
    lengths = np.sqrt(1 - noise / energies[top])
    return np.asarray((mixes[:, top] * lengths / np.sqrt(energies[top])).T @ differences)
