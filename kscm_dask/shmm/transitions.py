"""The hidden chain of an SHMM, (H, V, π), and its estimate from counts.

Tables and counts are indexed [left, up, state]. A neighbour beyond the border is in one more state,
the last, so that the first row, the first column and the corner need no code of their own.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, normalise


@dataclass(frozen=True)
class Transitions:
    """The probabilities of a block's state, given those of its left and upper neighbours.

    P(q | left = l, up = u) ∝ H[l, q]·V[u, q]; H alone in the first row, V alone in the first column.
    """

    horizontal: Floats  # (states, states), positive, rows sum to 1
    vertical: Floats  # (states, states), likewise
    initial: Floats  # (states,)

    def table(self) -> Floats:
        """Return P(state | left, up), as (states + 1, states + 1, states)."""
        product = _with_border(self.horizontal)[:, None] * _with_border(self.vertical)[None]
        product[-1, -1] = self.initial
        return normalise(product)

    def softened(self, power: float, states: Ints) -> "Transitions":
        """Keep only some states, and raise their probabilities to a power."""
        among = np.ix_(states, states)
        parts = self.horizontal[among], self.vertical[among], self.initial[states]
        return Transitions(*(normalise(part**power) for part in parts))


def count_transitions(labels: Ints, states: int) -> Floats:
    """Count the [left, up, state] triples of a grid, less those with a label of `states` or more."""
    unknown = states + 1
    padded = np.full((labels.shape[0] + 1, labels.shape[1] + 1), states)
    padded[1:, 1:] = labels
    padded[1:, 1:][labels >= states] = unknown
    left, up, state = padded[1:, :-1], padded[:-1, 1:], padded[1:, 1:]
    known = (left != unknown) & (up != unknown) & (state != unknown)
    counts = np.zeros((states + 1, states + 1, states))
    np.add.at(counts, (left[known], up[known], state[known]), 1.0)
    return counts


def fit_transitions(counts: Floats, pseudocount: float = 0.5, steps: int = 30) -> Transitions:
    """Fit H, V and π to counted triples, raising Σ counts·log P(state | left, up) at each step.

    It starts from the counted pairs, which are biased: H·V uses what both neighbours share twice.
    """
    counts = counts.copy()
    counts[-1] += pseudocount  # on the border H, V and π act alone, so this is a Dirichlet prior on each
    counts[:-1, -1] += pseudocount
    horizontal = normalise(counts[:-1].sum(axis=1))
    vertical = normalise(counts[:, :-1].sum(axis=0))
    for _ in range(steps):
        horizontal = _refit(horizontal, vertical, counts[:-1])
        vertical = _refit(vertical, horizontal, counts[:, :-1].swapaxes(0, 1))
    return Transitions(horizontal, vertical, normalise(counts[-1, -1]))


def _refit(own: Floats, other: Floats, counts: Floats) -> Floats:
    """Take one minorise-maximise step on one matrix; counts are [own neighbour, other neighbour, state]."""
    other = _with_border(other)
    exposure = (counts.sum(axis=2) / (own @ other.T)) @ other
    return normalise(counts.sum(axis=1) / exposure)


def _with_border(matrix: Floats) -> Floats:
    return np.vstack([matrix, np.ones(len(matrix))])
