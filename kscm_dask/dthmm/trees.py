"""Exact inference on a comb tree and its dual. It sees only likelihoods, and nothing of emissions.

In one comb every column hangs from the first row; in its dual every row hangs from the first column.
The teeth of a comb are independent chains, so they run side by side in the lanes of one vector loop.
"""

from typing import Literal

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.dthmm.parameters import Layout

Comb = Literal["columns", "rows"]  # what the teeth are
BOTH: tuple[Comb, ...] = ("columns", "rows")


@inner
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


@inner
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


@inner
def _comb(
    beta: Floats,
    initial: Floats,
    spine: Floats,
    teeth: Floats,
    posterior: Floats,
    spine_edges: Floats,
    teeth_edges: Floats,
) -> float:
    """Fill the posterior and the edges of the comb whose teeth are columns."""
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
    _downward(top, spine, top_messages, top_posterior, spine_edges)
    for q in range(states):
        for j in range(columns):
            posterior[q, 0, j] = top_posterior[q, j, 0]
    _downward(beta, teeth, messages, posterior, teeth_edges)
    log_likelihood, product = 0.0, root
    for j in range(columns):
        product *= top_norms[j, 0]
        for i in range(rows):
            product *= norms[i, j]
            if product < 1e-200:  # one logarithm serves many blocks
                log_likelihood += np.log(product)
                product = 1.0
    return float(log_likelihood + np.log(product))


@compiled
def both_combs(
    grid: Floats,
    flipped: bool,
    wanted: tuple[bool, bool],
    initial: Floats,
    horizontal: Floats,
    vertical: Floats,
    edges: Floats,
) -> tuple[float, float]:
    """Replace likelihoods (states, rows, columns), near 1 at best, by the posterior under the `wanted` combs.

    Counts into the zeros of `edges` (horizontal, vertical), and returns each comb's log-likelihood.
    If `flipped`, the trees run from right to left, as those of the mirror image do.
    """
    states, rows, columns = grid.shape
    upright, turned = np.empty(grid.shape, np.float32), np.empty((states, columns, rows), np.float32)
    for q in range(states):
        for i in range(rows):
            source = grid[q, i]
            for j in range(columns):
                upright[q, i, j] = turned[q, j, i] = source[np.uint32(columns - 1 - j if flipped else j)]
    first, second = np.zeros(upright.shape, np.float32), np.zeros(turned.shape, np.float32)
    of_columns = of_rows = 0.0
    if wanted[0]:
        of_columns = _comb(upright, initial, horizontal, vertical, first, edges[0], edges[1])
    if wanted[1]:  # the dual is the same comb on the transposed grid, with the directions exchanged
        of_rows = _comb(turned, initial, vertical, horizontal, second, edges[1], edges[0])
    share = np.float32(1 / (wanted[0] + wanted[1]))
    for q in range(states):
        for i in range(rows):
            target = grid[q, i]
            for j in range(columns):
                target[np.uint32(columns - 1 - j if flipped else j)] = share * (
                    first[q, i, j] + second[q, j, i]
                )
        for p in range(states):
            edges[0, q, p] *= share
            edges[1, q, p] *= share
    return of_columns, of_rows


def expected_visits(layout: Layout, rows: int, columns: int) -> tuple[Floats, Floats, Floats]:
    """Count, for each state, its expected blocks and the horizontal and vertical edges that leave it.

    The expectation is under the hidden chain alone, averaged over both combs.
    """
    states = np.ones((len(layout.initial), rows, columns), np.float32)
    edges = np.zeros((2, *layout.horizontal.shape), np.float32)
    both_combs(states, False, (True, True), layout.initial, layout.horizontal, layout.vertical, edges)
    return states.sum(axis=(1, 2)), edges[0].sum(axis=1), edges[1].sum(axis=1)
