"""Likelihood, posteriors and decoding on a grid. The recursions see only emission likelihoods.

Exact inference is exponential in the grid's width. These are one forward and one backward sweep of
belief propagation, which treats a block's left and upper neighbours as independent: exact on one row
or one column, approximate elsewhere.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled
from kscm_dask.shmm.transitions import Transitions

# A state this many nats behind a block's best is held there, which keeps products clear of denormals.
_LOG_FLOOR = -100.0


@dataclass(frozen=True)
class Smoothed:
    """What a whole grid says about its hidden states."""

    log_likelihood: float
    posteriors: Floats  # (rows, columns, states)
    counts: Floats  # (states + 1, states + 1, states): expected [left, up, state] triples


def log_likelihood(transitions: Transitions, log_emissions: Floats) -> float:
    """Return log P(grid), from each block's log-likelihood in each state, (rows, columns, states)."""
    emissions, log_scale = _rescale(log_emissions)
    return _forward(_by_state(transitions), emissions)[1] + log_scale


def smooth(transitions: Transitions, log_emissions: Floats) -> Smoothed:
    """Compute each block's posterior given the whole grid, and the expected counts that EM needs."""
    emissions, log_scale = _rescale(log_emissions)
    table = _by_state(transitions)
    filtered, log_evidence = _forward(table, emissions)
    posteriors, counts = _backward(table, emissions, filtered)
    states = len(table)
    return Smoothed(log_evidence + log_scale, posteriors, counts.T.reshape(states + 1, states + 1, states))


def decode(transitions: Transitions, log_emissions: Floats) -> Ints:
    """Return each block's most probable state, which gives the fewest wrong blocks on average."""
    states: Ints = smooth(transitions, log_emissions).posteriors.argmax(axis=2)
    return states


def _rescale(log_emissions: Floats) -> tuple[Floats, float]:
    logs = np.ascontiguousarray(log_emissions, dtype=np.float64)
    peaks = logs.max(axis=2, keepdims=True)
    return np.exp(np.maximum(logs - peaks, _LOG_FLOOR)), float(peaks.sum())


def _by_state(transitions: Transitions) -> Floats:
    """Arrange the table as (states, pairs of neighbours). With the long axis last, inner loops vectorise."""
    return np.ascontiguousarray(transitions.table().reshape(-1, len(transitions.initial)).T)


@compiled
def _join(left: Floats, up: Floats, pairs: Floats) -> None:
    for i in range(len(left)):
        for j in range(len(up)):
            pairs[i * len(up) + j] = left[i] * up[j]


@compiled
def _forward(table: Floats, emissions: Floats) -> tuple[Floats, float]:
    """Filter in raster order. Block (r, c) lands at [r + 1, c + 1], behind a border in the last state."""
    rows, columns, states = emissions.shape
    filtered = np.zeros((rows + 1, columns + 1, states + 1))
    filtered[0, :, states] = 1.0
    filtered[:, 0, states] = 1.0
    pairs = np.zeros(table.shape[1])
    log_evidence = 0.0
    for r in range(rows):
        for c in range(columns):
            _join(filtered[r + 1, c], filtered[r, c + 1], pairs)
            evidence = 0.0
            for q in range(states):
                predicted = 0.0
                for pair in range(len(pairs)):
                    predicted += table[q, pair] * pairs[pair]
                filtered[r + 1, c + 1, q] = predicted * emissions[r, c, q]
                evidence += predicted * emissions[r, c, q]
            for q in range(states):
                filtered[r + 1, c + 1, q] /= evidence
            log_evidence += np.log(evidence)
    return filtered, log_evidence


@compiled
def _backward(table: Floats, emissions: Floats, filtered: Floats) -> tuple[Floats, Floats]:
    """Smooth in reverse raster order, and return the posteriors and the expected counts.

    Each block tells its two neighbours how well their states explain what follows.
    """
    rows, columns, states = emissions.shape
    size = states + 1
    future = np.ones(filtered.shape)  # the product of the messages from the right and from below
    posteriors = np.zeros(emissions.shape)
    counts = np.zeros(table.shape)
    pairs = np.zeros(size * size)
    explained = np.zeros(size * size)  # P(this block and what follows | left, up), up to a factor
    for r in range(rows - 1, -1, -1):
        for c in range(columns - 1, -1, -1):
            left, up, ahead = filtered[r + 1, c], filtered[r, c + 1], future[r + 1, c + 1]
            _join(left, up, pairs)
            explained[:] = 0.0
            for q in range(states):
                weight = emissions[r, c, q] * ahead[q]
                for pair in range(len(pairs)):
                    explained[pair] += table[q, pair] * weight
            total = 0.0
            for pair in range(len(pairs)):
                total += explained[pair] * pairs[pair]
            for q in range(states):
                weight = emissions[r, c, q] * ahead[q] / total
                posterior = 0.0
                for pair in range(len(pairs)):
                    triple = table[q, pair] * pairs[pair] * weight
                    counts[q, pair] += triple
                    posterior += triple
                posteriors[r, c, q] = posterior
            for i in range(states):
                to_left = to_up = 0.0
                for j in range(size):
                    to_left += explained[i * size + j] * up[j]
                    to_up += explained[j * size + i] * left[j]
                future[r + 1, c, i] *= to_left / total
                future[r, c + 1, i] *= to_up / total
    return posteriors, counts
