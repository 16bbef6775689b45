"""A trial run, to find a network that is random even when it is not training."""

import numpy as np

from kscm_dask.features.backbones.records import DEFAULT_SIDE, Network

TRIAL_IMAGE = np.random.default_rng(0).integers(0, 256, (DEFAULT_SIDE, DEFAULT_SIDE, 3), np.uint8)


def is_repeatable(network: Network) -> bool:
    """Run one image twice, and tell whether its features are finite and the same but for rounding."""
    first, second = network([TRIAL_IMAGE]), network([TRIAL_IMAGE])
    return all(
        grid.shape == second[cue].shape and np.abs(grid - second[cue]).max() <= 1e-3 * np.abs(grid).max()
        for cue, grid in first.items()
    )
