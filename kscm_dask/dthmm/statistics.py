"""The sufficient statistics that pass from an E-step to an M-step."""

from dataclasses import dataclass

from kscm_dask.compute.arrays import Floats


@dataclass(frozen=True)
class Statistics:
    """What an E-step learns from some blocks. Those of separate images add."""

    # For each cue (states, gaussians, 2·dims + 1): Σγx, then Σγx², then Σγ.
    moments: tuple[Floats, ...]
    initial: Floats  # (states,)
    horizontal: Floats  # (states, states), expected numbers of edges
    vertical: Floats
    log_likelihood: float  # the mean over the trees, with emissions tempered
    blocks: int

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            tuple(a + b for a, b in zip(self.moments, other.moments, strict=True)),
            self.initial + other.initial,
            self.horizontal + other.horizontal,
            self.vertical + other.vertical,
            self.log_likelihood + other.log_likelihood,
            self.blocks + other.blocks,
        )


def split_moments(moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Split moments into views of the sums, squares and counts; the counts keep a last axis of length 1."""
    dims = moments.shape[-1] // 2
    return moments[..., :dims], moments[..., dims:-1], moments[..., -1:]
