"""Smoothing a grid of class probabilities under an SHMM whose transitions are fitted to the grid itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.shmm.recursions import smooth
from kscm_dask.shmm.transitions import Transitions, count_transitions, fit_transitions

_MOST_STATES = 16  # the recursions cost states³ a tile
_PSEUDOCOUNT = 2.0
_LEAST_PROBABILITY = 1e-6
_WEIGHT = 0.5  # neighbours' errors are alike, so a chain at full strength would trust them too much


@dataclass(frozen=True)
class Smoother:
    """A chain over the commonest classes. The others keep their probabilities."""

    classes: Ints
    chain: Transitions

    def apply(self, probabilities: Floats) -> Floats:
        """Smooth (rows, columns, classes). A tile that was skipped holds zeros, before and after."""
        own = probabilities[..., self.classes]
        smoothed = probabilities.copy()
        posteriors = smooth(self.chain, np.log(own + _LEAST_PROBABILITY)).posteriors
        smoothed[..., self.classes] = posteriors * own.sum(axis=2, keepdims=True)
        return smoothed


def fit_smoother(grids: Sequence[Floats], fresh: float) -> Smoother:
    """Fit the chain to the likeliest classes of some grids, so it smooths only as far as neighbours agree.

    `fresh` is the share of a tile's side that its neighbour does not overlap. Overlap alone makes them agree.
    """
    totals = np.sum([grid.sum(axis=(0, 1)) for grid in grids], axis=0)
    classes = np.sort(np.argsort(-totals, kind="stable")[:_MOST_STATES])
    states = len(classes)
    labels = (np.where(grid.any(axis=2), grid[..., classes].argmax(axis=2), states) for grid in grids)
    counts = np.sum([count_transitions(each, states) for each in labels], axis=0)
    return Smoother(
        classes, fit_transitions(counts, _PSEUDOCOUNT).softened(_WEIGHT * fresh, np.arange(states))
    )
