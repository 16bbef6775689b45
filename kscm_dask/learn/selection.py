"""Choosing the images to label: a few that between them resemble all the others.

This is greedy facility location, on the cosines between images in the kernel's leading principal components.
The other components hold what is peculiar to single images, which a label cannot pass on.
"""

import numpy as np
import scipy.linalg

from kscm_dask.compute.arrays import Floats, Ints, normalise
from kscm_dask.learn.radial import kernel_width, radial

COMPONENTS = 80, 256  # at least and at most; between them, one for each image to choose


def uncertainty(probabilities: Floats) -> float:
    """Measure from 0 to 1 how nearly an image's two likeliest classes tie. With one class it is 1."""
    top = np.sort(probabilities)[-2:]
    return float(1 - (top[-1] - top[0]))


def resemblances(divergences: Floats, gamma: float, count: int) -> Floats:
    """Turn a square matrix of divergences into cosines, as fine as suits a choice of `count` images."""
    kernel = radial(divergences, kernel_width(divergences, gamma), np.float32)
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    kept = min(int(np.clip(count, *COMPONENTS)), len(kernel))
    values, vectors = scipy.linalg.eigh(kernel, subset_by_index=(len(kernel) - kept, len(kernel) - 1))
    points = vectors * np.sqrt(np.maximum(values, 0))
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    return np.asarray(points @ points.T)


def cover(resemblance: Floats, weights: Floats, count: int) -> Ints:
    """Choose rows one by one, each to add most to the weighted sum of every row's best resemblance to one."""
    weights = normalise(weights + 1e-12)
    best, chosen = np.full(len(resemblance), resemblance.min()), list[int]()
    gains = weights @ (resemblance - best[:, None])
    for _ in range(count):
        chosen.append(row := int(gains.argmax()))
        served = np.flatnonzero(resemblance[row] > best)  # only their part of the gains changes
        low, high = best[served, None], resemblance[row, served, None]
        gains -= weights[served] @ (np.clip(resemblance[served], low, high) - low)
        best[served], gains[row] = high[:, 0], -np.inf
    return np.array(chosen, np.int64)
