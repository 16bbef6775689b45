"""Exact inference on a comb tree and its dual. It sees only likelihoods, and nothing of emissions.

In one comb every column hangs from the first row; in its dual every row hangs from the first column.
The teeth of a comb are independent chains, so they run side by side in a kernel's lanes. Chains are held
as (steps · states, chains), and the comb's spine is one more chain.
"""

from typing import Literal

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.elementary import log
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.compute.lanes import WIDTH, broadcast, load, splat, store, total
from kscm_dask.compute.scratch import clear, scratch
from kscm_dask.dthmm.parameters import Layout

Comb = Literal["columns", "rows"]  # what the teeth are
BOTH: tuple[Comb, ...] = ("columns", "rows")


@inner
def _upward(beta: Floats, chains: int, transition: Floats, messages: Floats) -> float:
    """Turn likelihoods into normalised β in place (equations 11 and 13), and return the log of the norms."""
    states, log_norms = len(transition), 0.0
    for n in range(0, chains, WIDTH):
        logs = splat(0)
        for row in range(len(beta) - states, -1, -states):
            norm = splat(1e-30)  # the lanes beyond the chains hold zeros
            for q in range(states):
                own = load(beta, (row + q, n))
                if row + states < len(beta):
                    message = splat(1e-30)
                    for p in range(states):
                        message += broadcast(transition, (q, p)) * load(beta, (row + states + p, n))
                    store(messages, (row + q, n), message)
                    own *= message
                    store(beta, (row + q, n), own)
                norm += own
            scale = 1 / norm
            for q in range(states):
                store(beta, (row + q, n), load(beta, (row + q, n)) * scale)
            logs += log(norm)
        log_norms += total(logs, chains - n)
    return log_norms


@inner
def _downward(beta: Floats, chains: int, transition: Floats, messages: Floats, flows: Floats) -> None:
    """Replace β by the posterior, which step 0 already holds. Row q·states + p of `flows` counts edges."""
    states = len(transition)
    clear(flows)
    for n in range(0, chains, WIDTH):
        for row in range(0, len(beta) - states, states):
            for q in range(states):
                store(messages, (row + q, n), load(beta, (row + q, n)) / load(messages, (row + q, n)))
            for p in range(states):
                below, child = load(beta, (row + states + p, n)), splat(0)
                for q in range(states):
                    flow = broadcast(transition, (q, p)) * load(messages, (row + q, n)) * below
                    store(flows, (q * states + p, 0), load(flows, (q * states + p, 0)) + flow)
                    child += flow
                store(beta, (row + states + p, n), child)


@compiled
def both_combs(
    grids: Floats,
    columns: int,
    wanted: tuple[bool, bool],
    initial: Floats,
    transitions: tuple[Floats, Floats],
    counts: Floats,
    log_likelihoods: Floats,
) -> None:
    """Replace likelihoods (views, states, blocks), near 1 at best, by the posterior under the `wanted` combs.

    The trees of a second view run from right to left, as those of the mirror image do. `transitions` are
    the horizontal and the vertical. `log_likelihoods` is filled as (views, combs), and `counts` as (views,
    2·states + 1, states) with the horizontal edges, the vertical edges and the root, of all views so far.
    """
    views, states, blocks = grids.shape
    rows, share = blocks // columns, np.float32(1 / (wanted[0] + wanted[1]))
    posterior, flows = scratch(states, blocks), scratch(states * states, WIDTH)
    clear(counts)
    for view in range(views):
        clear(posterior)
        root, right = view * (columns - 1), 1 - 2 * view
        for comb in range(1 - wanted[0], 1 + wanted[1]):
            # The dual is the same comb on the transposed grid, with the directions exchanged.
            steps, chains = (columns, rows) if comb else (rows, columns)
            along, across = (right, columns) if comb else (columns, right)
            teeth, messages = scratch(steps * states, chains), scratch(steps * states, chains)
            spine, spine_messages = scratch(chains * states, 1), scratch(chains * states, 1)
            clear(teeth)
            clear(spine)
            for t in range(steps):
                for q in range(states):
                    for n in range(chains):
                        teeth[t * states + q, n] = grids[view, q, np.uint64(root + t * along + n * across)]
            logs = _upward(teeth, chains, transitions[1 - comb], messages)
            for n in range(chains):
                for q in range(states):
                    spine[n * states + q, 0] = teeth[q, n]
            logs += _upward(spine, 1, transitions[comb], spine_messages)
            chance = 0.0
            for q in range(states):
                chance += initial[q] * spine[q, 0]
            log_likelihoods[view, comb] = logs + np.log(chance)
            for q in range(states):
                spine[q, 0] *= initial[q] / chance
            for is_teeth in range(2):
                direction = comb ^ is_teeth
                if is_teeth:
                    for n in range(chains):
                        for q in range(states):
                            teeth[q, n] = spine[n * states + q, 0]
                beta, count, sent = (teeth, chains, messages) if is_teeth else (spine, 1, spine_messages)
                _downward(beta, count, transitions[direction], sent, flows)
                for at in range(states * states):
                    edges = share * total(load(flows, (at, 0)), WIDTH)
                    for later in range(view, views):
                        counts[later, direction * states + at // states, at % states] += edges
            for t in range(steps):
                for q in range(states):
                    for n in range(chains):
                        block = np.uint64(root + t * along + n * across)
                        posterior[q, block] += share * teeth[t * states + q, n]
        for q in range(states):
            for n in range(blocks):
                grids[view, q, n] = posterior[q, n]
            for later in range(view, views):
                counts[later, 2 * states, q] += posterior[q, root]


def expected_visits(layout: Layout, rows: int, columns: int) -> tuple[Floats, Floats, Floats]:
    """Count, for each state, its expected blocks and the horizontal and vertical edges that leave it.

    The expectation is under the hidden chain alone, averaged over both combs.
    """
    states, transitions = len(layout.initial), (layout.horizontal, layout.vertical)
    grids = np.ones((1, states, rows * columns), np.float32)
    counts = np.empty((1, 2 * states + 1, states), np.float32)
    both_combs(grids, columns, (True, True), layout.initial, transitions, counts, np.empty((1, 2)))
    leaving = counts[0].sum(axis=1)
    return grids[0].sum(axis=1), leaving[:states], leaving[states:-1]
