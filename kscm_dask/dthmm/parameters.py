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

    def with_twins(self, odd: int) -> "Mixture":
        """Add each Gaussian's mirror image, in which the `odd` leading features are negated."""
        twins = np.concatenate([-self.means[..., :odd], self.means[..., odd:]], axis=2)
        pairs = (self.weights / 2,) * 2, (self.means, twins), (self.variances,) * 2
        return Mixture(*(np.concatenate(pair, axis=1) for pair in pairs))


@dataclass(frozen=True)
class Layout:
    """The hidden Markov chain: how likely each state is, alone and beside each other state."""

    initial: Floats  # (states,)
    horizontal: Floats  # (states, states), from the left neighbour
    vertical: Floats  # (states, states), from the neighbour above
    usage: Floats  # (states,), the share of blocks seen in each state


@dataclass(frozen=True)
class HMM:
    """A dependency-tree HMM: one hidden chain, which all cues share, and each cue's emissions.

    In a *folded* model each Gaussian stands for itself and its twin, its mirror image, which share its
    weight. An image and its mirror image move twins alike, so only one of them need be computed and stored.
    """

    layout: Layout
    mixtures: tuple[Mixture, ...]  # one a cue
    folds: tuple[int, ...] = ()  # if folded, how many leading features of each cue a flip negates

    def unfolded(self) -> "HMM":
        """Give the same model with its twins written out, so that each can move on its own."""
        if not self.folds:
            return self
        return HMM(self.layout, tuple(map(Mixture.with_twins, self.mixtures, self.folds, strict=True)))

    def arrays(self) -> tuple[MixtureArrays, ...]:
        """Return each cue's weights, means and variances, as a kernel takes them."""
        return tuple([(each.weights, each.means, each.variances) for each in self.mixtures])
