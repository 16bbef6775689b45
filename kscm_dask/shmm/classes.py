"""One SHMM for each class and block size, learned without masks: fitting, scoring and regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.dthmm.initialisation import k_means
from kscm_dask.shmm.gaussians import Gaussians, Pooled, fit_gaussians, flatten, log_densities
from kscm_dask.shmm.recursions import decode, log_likelihood, smooth
from kscm_dask.shmm.transitions import Transitions, count_transitions, fit_transitions

STATES = 24
_MOST_BLOCKS = 50_000  # bounds the time and memory of one class


@dataclass(frozen=True)
class SHMM:
    """A spatial HMM, the paper's λ = (H, V, B, π)."""

    transitions: Transitions
    emissions: Gaussians


def fit_class(
    grids: Sequence[Floats],
    pooled: Pooled,
    seed: int = 0,
    states: int = STATES,
    steps: int = 2,
    copies: Sequence[Floats] = (),
) -> SHMM:
    """Fit an SHMM to one class's (rows, columns, dims) grids of one block size, by k-means and then EM.

    `copies` are the grids of degraded copies of those images, which the model is to cover too.
    """
    random = np.random.default_rng(seed)
    images, grids = len(grids), _subsample([*grids, *copies], random)
    blocks = flatten(grids).astype(np.float64)
    _, clusters = k_means((blocks - pooled.mean) / np.sqrt(np.diag(pooled.covariance)), states, random)
    ends = np.cumsum([grid.shape[0] * grid.shape[1] for grid in grids])
    counts = np.zeros((states + 1, states + 1, states))
    for grid, labels in zip(grids, np.split(clusters, ends[:-1]), strict=True):
        counts += count_transitions(labels.reshape(grid.shape[:2]), states)
    model = SHMM(fit_transitions(counts), fit_gaussians(blocks, np.eye(states)[clusters], pooled, images))
    for _ in range(steps):
        counts[:] = 0
        posteriors = []
        for grid in grids:
            smoothed = smooth(model.transitions, log_densities(model.emissions, grid))
            counts += smoothed.counts
            posteriors.append(smoothed.posteriors)
        model = SHMM(fit_transitions(counts), fit_gaussians(blocks, flatten(posteriors), pooled, images))
    return model


def score_classes(models: Sequence[SHMM], grid: Floats) -> Floats:
    """Return the log-likelihood per block of one image's grid under each class's model."""
    totals = [log_likelihood(model.transitions, log_densities(model.emissions, grid)) for model in models]
    return np.asarray(np.divide(totals, grid.shape[0] * grid.shape[1]))


def regions(model: SHMM, grid: Floats) -> Floats:
    """Decode a grid into (rows, columns, states), which is 1 for the state of each block."""
    states = decode(model.transitions, log_densities(model.emissions, grid))
    return np.eye(len(model.transitions.initial), dtype=np.float32)[states]


def _subsample(grids: Sequence[Floats], random: np.random.Generator) -> Sequence[Floats]:
    most = max(1, _MOST_BLOCKS // (grids[0].shape[0] * grids[0].shape[1]))
    return [grids[index] for index in np.sort(random.permutation(len(grids))[:most])]
