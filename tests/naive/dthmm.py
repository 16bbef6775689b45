"""The dependency-tree HMM and its divergence, as Qi et al. (2010) write them."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from kscm_dask.dthmm.parameters import HMM, Layout, Mixture

TREES = ("columns", "rows")


def random_model(rng, states=2, gaussians=2, dims=(2, 1)):
    def chances(*shape):
        return rng.dirichlet(np.full(shape[-1], 2.0), shape[:-1]).astype(np.float32)

    def mixture(size):
        shape = states, gaussians, size
        means, variances = rng.normal(0, 0.7, shape), rng.uniform(0.5, 1.5, shape)
        return Mixture(chances(states, gaussians), means.astype(np.float32), variances.astype(np.float32))

    layout = Layout(chances(states), chances(states, states), chances(states, states), chances(states))
    return HMM(layout, tuple(map(mixture, dims)))


def parent(tree, i, j):
    """The parent block and the direction of the edge from it."""
    if (i, j) == (0, 0):
        return None
    from_the_left = i == 0 or (tree == "rows" and j > 0)
    return ((i, j - 1), "horizontal") if from_the_left else ((i - 1, j), "vertical")


def log_components(mixture, cue):
    """(rows, columns, states, gaussians): log of weight · density."""
    x = np.moveaxis(cue, 0, 2)[:, :, None, None].astype(float)
    exponent = (x - mixture.means) ** 2 / mixture.variances + np.log(2 * np.pi * mixture.variances)
    return np.log(mixture.weights) - 0.5 * exponent.sum(axis=4)


def log_emissions(model, features):
    """Equation 4."""
    return sum(
        logsumexp(log_components(*pair), axis=3) for pair in zip(model.mixtures, features, strict=True)
    )


def enumerate_states(model, features, tree, temper=1.0):
    """The log-likelihood, the posterior (states, rows, columns) and the edge counts, from all assignments."""
    emissions = np.exp(temper * log_emissions(model, features))
    *shape, states = emissions.shape
    total, posterior = 0.0, np.zeros((states, *shape))
    edges = {"horizontal": np.zeros((states, states)), "vertical": np.zeros((states, states))}
    links = [(block, *parent(tree, *block)) for block in np.ndindex(*shape) if block != (0, 0)]
    for flat in product(range(states), repeat=shape[0] * shape[1]):
        grid = np.reshape(flat, shape)
        weight = float(model.layout.initial[grid[0, 0]])
        for block in np.ndindex(*shape):
            weight *= emissions[block][grid[block]]
        for block, above, direction in links:
            weight *= getattr(model.layout, direction)[grid[above], grid[block]]
        total += weight
        for block in np.ndindex(*shape):
            posterior[grid[block]][block] += weight
        for block, above, direction in links:
            edges[direction][grid[above], grid[block]] += weight
    return np.log(total), posterior / total, {name: counts / total for name, counts in edges.items()}


def moments(mixture, cue, posterior, least=0):
    logs = log_components(mixture, cue)
    shares = np.exp(logs - logsumexp(logs, axis=3, keepdims=True)) * np.moveaxis(posterior, 0, 2)[..., None]
    return np.einsum(
        "ijqg,dij->qgd", shares * (shares > least), np.concatenate([cue, cue**2, np.ones_like(cue[:1])])
    )


def adapt_by_relevance(mixture, seen, relevance):
    dims = mixture.means.shape[2]
    sums, squares, counts = seen[..., :dims], seen[..., dims:-1], seen[..., -1:]
    means = (sums + relevance * mixture.means) / (counts + relevance)
    second = (squares + relevance * (mixture.variances + mixture.means**2)) / (counts + relevance)
    return means, np.maximum(second - means**2, 0.05 * mixture.variances)


def smoothed_shares(counts, prior, strength):
    """Each row's shares after `strength` more draws from the prior, none of them below 1e-6."""
    drawn = np.asarray(counts, float) + strength * prior
    shares = np.maximum(drawn / drawn.sum(axis=-1, keepdims=True), 1e-6)
    return shares / shares.sum(axis=-1, keepdims=True)


def adapt_layout(prior, model, features, strength):
    """The M-step of the hidden chain, from the posteriors of all assignments under both trees."""
    _, posteriors, edges = zip(*(enumerate_states(model, features, tree) for tree in TREES), strict=True)
    posterior = np.mean(posteriors, axis=0)
    counts = {name: np.mean([each[name] for each in edges], axis=0) for name in ("horizontal", "vertical")}
    counts |= {"initial": posterior[:, 0, 0], "usage": posterior.sum(axis=(1, 2))}
    return Layout(**{name: smoothed_shares(counts[name], getattr(prior, name), strength) for name in counts})


def discrete_kl(p, q):
    return np.sum(p * np.log(p.astype(float) / q), axis=-1)


def gaussian_kl(a, b):
    """Equation 18, for every state and Gaussian."""
    ratio = a.variances.astype(float) / b.variances
    return 0.5 * np.sum(ratio - np.log(ratio) + (a.means - b.means) ** 2 / b.variances - 1, axis=2)


def recursive_bound(a, b, tree, shape):
    """Equations 10 to 17, from the leaves to the root."""
    leaf = sum(  # equation 12
        discrete_kl(p.weights, q.weights) + np.sum(p.weights * gaussian_kl(p, q), axis=1)
        for p, q in zip(a.mixtures, b.mixtures, strict=True)
    )
    below = {block: leaf.copy() for block in np.ndindex(*shape)}
    for block in reversed(list(np.ndindex(*shape))[1:]):
        above, direction = parent(tree, *block)
        ours, theirs = getattr(a.layout, direction), getattr(b.layout, direction)
        below[above] += discrete_kl(ours, theirs) + ours @ below[block]  # equations 14, 15 and 17
    return discrete_kl(a.layout.initial, b.layout.initial) + a.layout.initial @ below[0, 0]


def symmetric_bound(a, b, shape):
    """Equations 21 and 22, for each block."""
    both_ways = [recursive_bound(p, q, tree, shape) for p, q in ((a, b), (b, a)) for tree in TREES]
    return np.mean(both_ways) / (shape[0] * shape[1])


def sample(model, shape, rng, tree=None):
    """Features (dims, rows, columns) for each cue, from one tree or from either (equation 20)."""
    tree, states = tree or TREES[rng.integers(2)], np.zeros(shape, int)

    def draw(chances):
        return np.minimum(
            (np.cumsum(chances, axis=-1) < rng.random((*chances.shape[:-1], 1))).sum(axis=-1),
            chances.shape[-1] - 1,
        )

    for block in np.ndindex(*shape):
        link = parent(tree, *block)
        states[block] = draw(
            getattr(model.layout, link[1])[states[link[0]]] if link else model.layout.initial
        )
    features = []
    for mixture in model.mixtures:
        chosen = states, draw(mixture.weights[states])
        values = rng.normal(mixture.means[chosen], np.sqrt(mixture.variances[chosen]))
        features.append(np.ascontiguousarray(np.moveaxis(values, 2, 0), np.float32))
    return features


def monte_carlo_kl(a, b, shape, rng, samples, log_likelihood_under):
    """Equation 22 of the true KL for each block, and its standard error."""
    ratios = []
    for p, q in ((a, b), (b, a)):
        ours, theirs = log_likelihood_under(p), log_likelihood_under(q)
        drawn = (sample(p, shape, rng) for _ in range(samples))
        ratios += [(ours(features) - theirs(features)) / (shape[0] * shape[1]) for features in drawn]
    return np.mean(ratios), np.std(ratios) / np.sqrt(len(ratios))
