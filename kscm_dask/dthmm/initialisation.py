"""A starting model: k-means on the joined cues for the states, then within each state for each cue."""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture

LLOYD_STEPS = 8


def k_means(points: Floats, count: int, rng: np.random.Generator, odd: int = 0) -> tuple[Floats, Ints]:
    """Cluster points by Lloyd's algorithm, and return the centres and each point's cluster.

    A point whose `odd` leading features are negated is the same point. They are left with the sign that
    brings the point nearer to its centre. Flat images repeat one point, so an empty cluster simply keeps
    its centre.
    """
    centres, rows = (
        points[rng.choice(len(points), count, replace=len(points) < count)],
        np.arange(len(points)),
    )
    for _ in range(LLOYD_STEPS):
        closeness = points[:, odd:] @ centres[:, odd:].T - 0.5 * np.sum(centres**2, axis=1)
        if odd:
            agreement = points[:, :odd] @ centres[:, :odd].T
            closeness += np.abs(agreement)
        nearest = closeness.argmax(axis=1)
        if odd:
            points[:, :odd] *= np.where(agreement[rows, nearest] < 0, np.float32(-1), np.float32(1))[:, None]
        members = np.eye(count, dtype=np.float32).take(nearest, axis=0)
        sizes = np.bincount(nearest, minlength=count).astype(np.float32)[:, None]
        centres = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), centres)
    return centres, nearest


def initial_model(
    blocks: Sequence[Floats],
    states: int,
    sizes: Sequence[int],
    rng: np.random.Generator,
    folds: tuple[int, ...] = (),
) -> HMM:
    """Make the model that EM starts from, which is folded if it is given `folds`.

    `blocks` holds (count, dims) for each cue, and `sizes` each cue's number of Gaussians a state.
    """
    odds, mixtures = folds or (0,) * len(blocks), []
    _, state_of = k_means(
        np.hstack([cue[:, odd:] for cue, odd in zip(blocks, odds, strict=True)]), states, rng
    )
    for cue, gaussians, odd in zip(blocks, sizes, odds, strict=True):
        means, variances = np.empty((2, states, gaussians, cue.shape[1]), np.float32)
        least = 0.02 * cue.var(axis=0) + 1e-5
        for q in range(states):
            points = cue[state_of == q] if np.any(state_of == q) else cue.copy()
            means[q], nearest = k_means(points, gaussians, rng, odd)
            variances[q] = np.mean((points - means[q, nearest]) ** 2, axis=0) + least
        mixtures.append(Mixture(np.full((states, gaussians), 1 / gaussians, np.float32), means, variances))
    uniform = np.full((states, states), 1 / states, np.float32)
    return HMM(Layout(uniform[0], uniform, uniform, uniform[0]), tuple(mixtures), folds)
