"""From divergences to a kernel (equation 23)."""

import numpy as np
import scipy.linalg

from kscm_dask.compute.arrays import Floats


def kernel_width(divergences: Floats, gamma: float) -> float:
    """Choose the width of K = exp(−D / width): the mean divergence between different images, over γ."""
    pairs = max(1, divergences.size - min(divergences.shape))
    return width_of_mean(float(divergences.sum(dtype=np.float64)) / pairs, gamma)


def width_of_mean(mean: float, gamma: float) -> float:
    """Choose the kernel's width from the mean divergence."""
    return max(mean, 1e-12) / gamma


def radial(divergences: Floats, width: float, dtype: type[np.floating] = np.float64) -> Floats:
    """Compute exp(−D / width)."""
    kernel = np.multiply(divergences, -1 / width, dtype=dtype)
    return np.asarray(np.exp(kernel, out=kernel))


def make_definite(kernel: Floats) -> float:
    """Add the size of the lowest eigenvalue to the diagonal, in place, if that is negative."""
    lowest = scipy.linalg.eigh(kernel, eigvals_only=True, subset_by_index=(0, 0), check_finite=False)[0]
    shift = max(0.0, -float(lowest))
    kernel[np.diag_indices_from(kernel)] += shift
    return shift
