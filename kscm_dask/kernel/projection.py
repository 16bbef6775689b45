"""The directions along which image quality moves a vector, so that the divergence can ignore them."""

import numpy as np

from kscm_dask.arrays import Floats

COPIES = 500  # how many training images get a degraded copy
SHARE = 0.3  # directions for each copy; more would start to remove the images' own content


def quality_directions(differences: Floats) -> Floats:
    """Orthonormal rows: the top singular directions of (degraded copy − original), for one term."""
    energies, mixes = np.linalg.eigh(differences @ differences.T)
    count = int(min(SHARE * len(differences), 0.1 * differences.shape[1]))
    top = np.argsort(-energies)[:count]
    top = top[energies[top] > 1e-4 * energies[-1] + 1e-9]
    return np.asarray((mixes[:, top] / np.sqrt(energies[top])).T @ differences)
