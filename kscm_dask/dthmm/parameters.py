"""The parameters of a dependency-tree HMM."""

from dataclasses import dataclass

from kscm_dask.compute.arrays import Floats

MixtureArrays = tuple[Floats, Floats, Floats]  # weights, means, variances


@dataclass(frozen=True)
class Mixture:
    """One cue's emissions: for each state, a mixture of diagonal Gaussians (equation 4)."""

    weights: Floats  # (states, gaussians)
    means: Floats  # (states, gaussians, dims)
    variances: Floats  # (states, gaussians, dims)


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
