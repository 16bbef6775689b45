"""The emissions B of an SHMM without masks: one full-covariance Gaussian a state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints

_PRIOR_BLOCKS = 5.0  # each state starts from this many blocks' worth of the pooled Gaussian
_RIDGE = 0.003  # of the pooled variance, added to each diagonal
_WIDENING = 3.0  # variances of a class's mean block, added to each covariance
_LEAST_VARIANCE = 1e-4  # of a pooled feature: the colour of a grey set has none


@dataclass(frozen=True)
class Pooled:
    """One Gaussian over the blocks of all classes. It gives the features a scale, and states a prior."""

    mean: Floats  # (dims,)
    covariance: Floats  # (dims, dims)
    between_images: Floats  # (dims, dims), the covariance of the mean blocks of a class's images


@dataclass(frozen=True)
class Gaussians:
    """A Gaussian for each state, whose log density is log_peak − ½‖whitening · [x, 1]‖²."""

    whitening: Floats  # (states, dims, dims + 1), float32
    log_peak: Floats  # (states,)


def flatten(grids: Sequence[Floats]) -> Floats:
    """Join the blocks of some (rows, columns, dims) grids into (blocks, dims)."""
    return np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids])


def pool_blocks(grids: Sequence[Floats], labels: Ints) -> Pooled:
    """Fit the pooled Gaussian to labelled grids of one block size. A few hundred images are plenty."""
    blocks = flatten(grids).astype(np.float64)
    covariance = np.cov(blocks, rowvar=False, bias=True)
    means = np.array([grid.mean(axis=(0, 1), dtype=np.float64) for grid in grids])
    for label in (classes := np.unique(labels)):
        means[labels == label] -= means[labels == label].mean(axis=0)
    between_images = means.T @ means / max(1, len(means) - len(classes))
    return Pooled(blocks.mean(axis=0), covariance + _LEAST_VARIANCE * np.eye(blocks.shape[1]), between_images)


def fit_gaussians(blocks: Floats, posteriors: Floats, pooled: Pooled, images: int) -> Gaussians:
    """Fit each state's Gaussian to blocks (blocks, dims), weighted by posteriors (blocks, states).

    A state that saw nothing gets the pooled Gaussian. An image's blocks are alike, so the fewer `images`
    they came from, the more the Gaussians are widened.
    """
    ridge = _RIDGE * np.diag(np.diag(pooled.covariance)) + _WIDENING / images * pooled.between_images
    whitening, log_peak = [], []
    for weights in posteriors.T:
        seen = weights.sum()
        mean = (weights @ blocks + 1e-6 * pooled.mean) / (seen + 1e-6)
        centred = blocks - mean
        scatter = (centred.T * weights) @ centred
        covariance = (scatter + _PRIOR_BLOCKS * pooled.covariance) / (seen + _PRIOR_BLOCKS) + ridge
        root = np.linalg.inv(np.linalg.cholesky(covariance))
        whitening.append(np.column_stack([root, -root @ mean]))
        log_peak.append(np.log(np.diag(root)).sum() - 0.5 * len(mean) * np.log(2 * np.pi))
    return Gaussians(np.array(whitening, dtype=np.float32), np.array(log_peak))


def log_densities(gaussians: Gaussians, grid: Floats) -> Floats:
    """Return each block's log density in each state: (rows, columns, dims) -> (rows, columns, states)."""
    rows, columns, dims = grid.shape
    blocks = np.ones((rows * columns, dims + 1), np.float32)
    blocks[:, :dims] = grid.reshape(-1, dims)
    white = (blocks @ gaussians.whitening.reshape(-1, dims + 1).T).reshape(rows, columns, -1, dims)
    logs: Floats = gaussians.log_peak - 0.5 * np.einsum("rcsd,rcsd->rcs", white, white)
    return logs
