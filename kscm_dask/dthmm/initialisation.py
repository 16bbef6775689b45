"""A starting model: k-means on the joined cues for the states, then within each state for each cue."""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture

LLOYD_STEPS = 8


def k_means(points: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Cluster points by Lloyd's algorithm, and return the centres and each point's cluster.

    Flat images repeat one point, so an empty cluster simply keeps its centre.
    """
    centres = points[rng.choice(len(points), count, replace=len(points) < count)]
    for _ in range(LLOYD_STEPS):
        nearest = np.argmax(points @ centres.T - 0.5 * np.sum(centres**2, axis=1), axis=1)
        members = np.eye(count, dtype=np.float32)[nearest]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), centres)
    return centres, nearest


def initial_model(
    blocks: Sequence[Floats], states: int, sizes: Sequence[int], rng: np.random.Generator
) -> HMM:
    """Make the model that EM starts from.

    `blocks` holds (count, dims) for each cue, and `sizes` each cue's number of Gaussians a state.
    """
    _, state_of = k_means(np.concatenate(blocks, axis=1), states, rng)
    mixtures = []
    for cue, gaussians in zip(blocks, sizes, strict=True):
        means, variances = np.empty((2, states, gaussians, cue.shape[1]), np.float32)
        for q in range(states):
            points = cue[state_of == q] if np.any(state_of == q) else cue
            means[q], nearest = k_means(points, gaussians, rng)
            variances[q] = np.mean((points - means[q, nearest]) ** 2, axis=0) + 0.02 * cue.var(axis=0) + 1e-5
        mixtures.append(Mixture(np.full((states, gaussians), 1 / gaussians, np.float32), means, variances))
    uniform = np.full((states, states), 1 / states, np.float32)
    return HMM(Layout(uniform[0], uniform, uniform, uniform[0]), tuple(mixtures))
