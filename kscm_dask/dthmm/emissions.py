"""Gaussian mixtures on many blocks at once. Arrays run over blocks last, so every loop vectorises."""

import numpy as np

from kscm_dask.arrays import Floats, compiled
from kscm_dask.dthmm.parameters import Mixture

LEAST_EXPONENT = -30.0  # products of such terms stay clear of denormal numbers, which are slow


def coefficients(mixture: Mixture) -> Floats:
    """(states · gaussians, 2·dims + 1), whose product with `design` is log(weight · density)."""
    precision = 1 / mixture.variances.astype(np.float64)
    constant = np.log(mixture.weights) - 0.5 * np.sum(
        mixture.means**2 * precision - np.log(precision / (2 * np.pi)), axis=2
    )
    joined = np.concatenate([mixture.means * precision, -0.5 * precision, constant[..., None]], axis=2)
    return joined.reshape(constant.size, -1).astype(np.float32)


@compiled
def design(features: Floats) -> Floats:
    """(dims, blocks) -> (2·dims + 1, blocks): x, x² and 1."""
    dims, blocks = features.shape
    rows = np.empty((2 * dims + 1, blocks), np.float32)
    for k in range(dims):
        source, plain, squared = features[k], rows[k], rows[dims + k]
        for n in range(blocks):
            plain[n] = source[n]
            squared[n] = source[n] * source[n]
    for n in range(blocks):
        rows[2 * dims, n] = 1
    return rows


@compiled
def sum_and_difference(first: Floats, second: Floats) -> None:
    for k in range(len(first)):
        a, b = first[k], second[k]
        for n in range(len(a)):
            a[n], b[n] = a[n] + b[n], a[n] - b[n]


@compiled
def exponentiate(scores: Floats, totals: Floats, peaks: Floats, product: Floats) -> None:
    """Replace log scores (states · gaussians, blocks) by exp(score − the state's peak).

    Their sums go to `totals` (states, blocks). `peaks` and `product` gather the peaks and the sums of
    all cues, so that a state's log-likelihood, peaks + log(product), costs a single logarithm.
    """
    states, blocks = totals.shape
    gaussians = len(scores) // states
    peak = np.empty(blocks, np.float32)
    for q in range(states):
        total = totals[q]
        for n in range(blocks):
            peak[n] = -np.inf
            total[n] = 0
        for g in range(gaussians):
            row = scores[q * gaussians + g]
            for n in range(blocks):
                peak[n] = row[n] if row[n] > peak[n] else peak[n]
        for g in range(gaussians):
            row = scores[q * gaussians + g]
            for n in range(blocks):
                x = row[n] - peak[n]
                x = (x if x > np.float32(LEAST_EXPONENT) else np.float32(LEAST_EXPONENT)) * np.float32(
                    1.44269504
                )
                # 2^x: the whole part goes into the exponent bits, the rest through a polynomial (error 4e-6).
                whole = np.floor(x)
                f = x - whole
                power = np.float32(0.0520114606) + f * np.float32(0.0135341679)
                power = np.float32(0.693003834) + f * (np.float32(0.241442757) + f * power)
                power = np.float32(1.00000259) + f * power
                row[n] = power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
                total[n] += row[n]
        summed, multiplied = peaks[q], product[q]
        for n in range(blocks):
            summed[n] += peak[n]
            multiplied[n] *= total[n]


@compiled
def weigh(scores: Floats, totals: Floats, posterior: Floats) -> None:
    """Turn the output of `exponentiate` into responsibilities, given the states' posterior."""
    states, blocks = totals.shape
    gaussians = len(scores) // states
    weight = np.empty(blocks, np.float32)
    for q in range(states):
        chance, total = posterior[q], totals[q]
        for n in range(blocks):
            share = chance[n] / total[n]
            weight[n] = share if share > np.float32(1e-9) else np.float32(0)
        for g in range(gaussians):
            row = scores[q * gaussians + g]
            for n in range(blocks):
                row[n] *= weight[n]
