"""Exact inference on a comb tree and its dual. It sees only likelihoods, and nothing of emissions.

In one comb every column hangs from the first row; in its dual every row hangs from the first column.
The teeth of a comb are independent chains, so they run side by side in the lanes of one vector loop.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kscm_dask.arrays import Floats, compiled
from kscm_dask.dthmm.parameters import Layout

Comb = Literal["columns", "rows"]  # what the teeth are
BOTH: tuple[Comb, ...] = ("columns", "rows")


@dataclass(frozen=True)
class Posterior:
    """Averages over the trees, with equal weights."""

    states: Floats  # (states, rows, columns)
    horizontal: Floats  # (states, states), expected numbers of edges
    vertical: Floats
    log_likelihoods: tuple[float, ...]  # one a tree


@compiled
def _upward(beta: Floats, transition: Floats, messages: Floats, norms: Floats) -> None:
    """Turn likelihoods (states, steps, lanes) into normalised β in place (equations 11 and 13)."""
    states, steps, lanes = beta.shape
    for t in range(steps - 1, -1, -1):
        norm = norms[t]
        for lane in range(lanes):
            norm[lane] = 0
        for q in range(states):
            own, message = beta[q, t], messages[q, t]
            if t < steps - 1:
                for p in range(states):
                    chance, child = transition[q, p], beta[p, t + 1]
                    for lane in range(lanes):
                        message[lane] += chance * child[lane]
                for lane in range(lanes):
                    own[lane] *= message[lane]
            for lane in range(lanes):
                norm[lane] += own[lane]
        for q in range(states):
            own = beta[q, t]
            for lane in range(lanes):
                own[lane] /= norm[lane]


@compiled
def _downward(beta: Floats, transition: Floats, messages: Floats, posterior: Floats, edges: Floats) -> None:
    """Extend the posterior from step 0 to all steps, and count the edges. Overwrites the messages."""
    states, steps, lanes = beta.shape
    for t in range(steps - 1):
        for q in range(states):
            ratio, parent = messages[q, t], posterior[q, t]
            for lane in range(lanes):
                ratio[lane] = parent[lane] / ratio[lane]
        for p in range(states):
            child, below = posterior[p, t + 1], beta[p, t + 1]
            for q in range(states):
                chance, ratio = transition[q, p], messages[q, t]
                for lane in range(lanes):
                    child[lane] += chance * ratio[lane]
            for lane in range(lanes):
                child[lane] *= below[lane]
    ratios, betas = messages.reshape(states, steps * lanes), beta.reshape(states, steps * lanes)
    for q in range(states):
        for p in range(states):
            parents, children = ratios[q], betas[p, lanes:]
            total = np.float32(0)
            for n in range(len(children)):
                total += parents[n] * children[n]
            edges[q, p] += transition[q, p] * total


@compiled
def _comb(
    beta: Floats, initial: Floats, spine: Floats, teeth: Floats, posterior: Floats, edges: Floats
) -> float:
    """Fill the posterior and the edges (spine, teeth) of the comb whose teeth are columns."""
    states, rows, columns = beta.shape
    messages = np.zeros((states, rows, columns), np.float32)
    norms = np.empty((rows, columns), np.float32)
    _upward(beta, teeth, messages, norms)
    top = np.empty((states, columns, 1), np.float32)
    for q in range(states):
        for j in range(columns):
            top[q, j, 0] = beta[q, 0, j]
    top_messages = np.zeros((states, columns, 1), np.float32)
    top_posterior = np.zeros((states, columns, 1), np.float32)
    top_norms = np.empty((columns, 1), np.float32)
    _upward(top, spine, top_messages, top_norms)
    root = 0.0
    for q in range(states):
        root += initial[q] * top[q, 0, 0]
    for q in range(states):
        top_posterior[q, 0, 0] = initial[q] * top[q, 0, 0] / root
    _downward(top, spine, top_messages, top_posterior, edges[0])
    for q in range(states):
        for j in range(columns):
            posterior[q, 0, j] = top_posterior[q, j, 0]
    _downward(beta, teeth, messages, posterior, edges[1])
    log_likelihood, product = 0.0, root
    for j in range(columns):
        product *= top_norms[j, 0]
        for i in range(rows):
            product *= norms[i, j]
            if product < 1e-200:  # one logarithm serves many blocks
                log_likelihood += np.log(product)
                product = 1.0
    return float(log_likelihood + np.log(product))


def infer(likelihoods: Floats, layout: Layout, trees: tuple[Comb, ...] = BOTH) -> Posterior:
    """`likelihoods` is float32 (states, rows, columns), scaled so that each block's largest is about 1."""
    states = np.zeros(likelihoods.shape, np.float32)
    edges = np.zeros((2, len(states), len(states)), np.float32)
    log_likelihoods = []
    for tree in trees:
        # The dual is the same comb on the transposed grid, with the two directions exchanged.
        axes, order = ((0, 1, 2), 1) if tree == "columns" else ((0, 2, 1), -1)
        spine, teeth = (layout.horizontal, layout.vertical)[::order]
        beta = likelihoods.transpose(axes).copy()
        posterior, counted = np.zeros_like(beta), np.zeros_like(edges)
        log_likelihoods.append(_comb(beta, layout.initial, spine, teeth, posterior, counted))
        states += posterior.transpose(axes)
        edges += counted[::order]
    states /= len(trees)
    edges /= len(trees)
    return Posterior(states, edges[0], edges[1], tuple(log_likelihoods))


def expected_visits(layout: Layout, rows: int, columns: int) -> tuple[Floats, Floats, Floats]:
    """Under the chain alone, averaged over both combs, for each state: the expected numbers of blocks
    in it, of horizontal edges that leave it and of vertical ones."""
    prior = infer(np.ones((len(layout.initial), rows, columns), np.float32), layout)
    return prior.states.sum(axis=(1, 2)), prior.horizontal.sum(axis=1), prior.vertical.sum(axis=1)
