"""The parameters of a dependency-tree HMM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kscm_dask.compute.arrays import Floats

MixtureArrays = tuple[Floats, Floats, Floats]  # weights, means, variances


@dataclass(frozen=True)
class Mixture:
    """One cue's emissions: for each state, a mixture of diagonal Gaussians (equation 4)."""

    weights: Floats  # (states, gaussians)
    means: Floats  # (states, gaussians, dims)
    variances: Floats  # (states, gaussians, dims)

    @cached_property
    def coefficients(self) -> Floats:
        """The (states · gaussians, 2·dims + 1) whose product with x, x² and 1 is log(weight · density)."""
        precision = 1 / self.variances.astype(np.float64)
        constant = np.log(self.weights) - 0.5 * np.sum(
            self.means**2 * precision - np.log(precision / (2 * np.pi)), axis=2
        )
        joined = np.concatenate([self.means * precision, -0.5 * precision, constant[..., None]], axis=2)
        return joined.reshape(constant.size, -1).astype(np.float32, order="C")


@dataclass(frozen=True)
class Layout:
    """The hidden Markov chain: how likely each state is, alone and beside each other state."""

    initial: Floats  # (states,)
    horizontal: Floats  # (states, states), from the left neighbour
    vertical: Floats  # (states, states), from the neighbour above
    usage: Floats  # (states,), the share of blocks seen in each state


@dataclass(frozen=True)
class HMM:
    """A dependency-tree HMM: one hidden chain, which all cues share, and each cue's emissions."""

    layout: Layout
    mixtures: tuple[Mixture, ...]  # one a cue

    def arrays(self) -> tuple[MixtureArrays, ...]:
        """Return each cue's weights, means and variances, as a kernel takes them."""
        return tuple([(each.weights, each.means, each.variances) for each in self.mixtures])
