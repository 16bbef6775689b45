"""The spatial HMM, written out: by enumeration, and by sweeps that follow the equations term by term."""

import itertools

import numpy as np

from kscm_dask.shmm.transitions import Transitions


def random_transitions(random, states, stickiness=0.0):
    def rows():
        weights = random.dirichlet(np.ones(states), states) + 0.01 + stickiness * np.eye(states)
        return weights / weights.sum(axis=1, keepdims=True)

    return Transitions(rows(), rows(), random.dirichlet(np.full(states, 2.0)))


def next_state(transitions, left, up):
    """P(state | left, up), where a neighbour beyond the border is None."""
    if left is None:
        return transitions.initial if up is None else transitions.vertical[up]
    if up is None:
        return transitions.horizontal[left]
    product = transitions.horizontal[left] * transitions.vertical[up]
    return product / product.sum()


def neighbours(labels, r, c):
    return labels[r, c - 1] if c else None, labels[r - 1, c] if r else None


def sample(transitions, shape, random):
    labels = np.zeros(shape, int)
    for r, c in np.ndindex(shape):
        chances = next_state(transitions, *neighbours(labels, r, c))
        labels[r, c] = np.searchsorted(np.cumsum(chances)[:-1], random.random())
    return labels


def enumerate_all(transitions, log_emissions):
    """The exact log-likelihood, posteriors and expected triples, from every assignment of states."""
    rows, columns, states = log_emissions.shape
    every = np.array(list(itertools.product(range(states), repeat=rows * columns))).reshape(-1, rows, columns)
    options = [*range(states), None]
    table = np.array([[next_state(transitions, left, up) for up in options] for left in options])
    padded = np.pad(every, ((0, 0), (1, 0), (1, 0)), constant_values=states)
    triples = {
        (r, c): (padded[:, r + 1, c], padded[:, r, c + 1], every[:, r, c])
        for r, c in np.ndindex(rows, columns)
    }
    joint = np.prod(
        [table[at] * np.exp(log_emissions[block][at[2]]) for block, at in triples.items()], axis=0
    )
    posteriors, counts = np.zeros(log_emissions.shape), np.zeros(table.shape)
    for block, at in triples.items():
        np.add.at(posteriors[block], at[2], joint / joint.sum())
        np.add.at(counts, at, joint / joint.sum())
    return np.log(joint.sum()), posteriors, counts


def sweep(transitions, log_emissions):
    """The approximate log-likelihood, filtered posteriors and smoothed posteriors."""
    rows, columns, _ = log_emissions.shape
    emissions = np.exp(log_emissions)
    filtered, future = np.zeros(emissions.shape), np.ones(emissions.shape)

    def parents(r, c):
        left = enumerate(filtered[r, c - 1]) if c else [(None, 1.0)]
        up = enumerate(filtered[r - 1, c]) if r else [(None, 1.0)]
        return itertools.product(left, up)

    log_likelihood = 0.0
    for r, c in np.ndindex(rows, columns):
        predicted = sum(p * q * next_state(transitions, left, up) for (left, p), (up, q) in parents(r, c))
        evidence = predicted @ emissions[r, c]
        filtered[r, c] = predicted * emissions[r, c] / evidence
        log_likelihood += np.log(evidence)
    for r, c in reversed(list(np.ndindex(rows, columns))):
        to_left, to_up = np.zeros((2, emissions.shape[2]))
        for (left, p), (up, q) in parents(r, c):
            explained = next_state(transitions, left, up) @ (emissions[r, c] * future[r, c])
            if c:
                to_left[left] += q * explained
            if r:
                to_up[up] += p * explained
        if c:
            future[r, c - 1] *= to_left / to_left.sum()
        if r:
            future[r - 1, c] *= to_up / to_up.sum()
    smoothed = filtered * future
    return log_likelihood, filtered, smoothed / smoothed.sum(axis=2, keepdims=True)


def block_shares(mask, shape, keyword):
    hits, pixels = np.zeros(shape), np.zeros(shape)
    for y, x in np.ndindex(mask.shape):
        block = y * shape[0] // mask.shape[0], x * shape[1] // mask.shape[1]
        hits[block] += mask[y, x] == keyword
        pixels[block] += 1
    return hits / pixels


def errors_on_3_by_3(stickiness, models=100, states=3):
    """For each random model and a grid that it made: the errors of the log-likelihood, and the largest and
    mean errors of the smoothed and mean error of the filtered posteriors."""
    random = np.random.default_rng(0)
    errors = []
    for _ in range(models):
        transitions = random_transitions(random, states, stickiness)
        seen = 2.0 * sample(transitions, (3, 3), random) + random.standard_normal((3, 3))
        log_emissions = -0.5 * (seen[..., None] - 2.0 * np.arange(states)) ** 2
        exact, posteriors, _ = enumerate_all(transitions, log_emissions)
        approximate, filtered, smoothed = sweep(transitions, log_emissions)
        off = np.abs(smoothed - posteriors)
        errors.append((abs(approximate - exact), off.max(), off.mean(), np.abs(filtered - posteriors).mean()))
    return np.array(errors)
