"""Spreading a few labels, such as scribbles, over the rest of their picture.

A first model, the teacher, learns from the labelled blocks alone. One EM step adapts its emissions to each
training picture, with the labelled blocks held at their keywords. The final model learns from the posteriors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from kscm_dask.compute.arrays import Bools, Floats
from kscm_dask.keywords.mlp import logits
from kscm_dask.keywords.predict import Annotator, smooth_scores
from kscm_dask.keywords.windows import own_statistics

CERTAIN = 30.0  # nats by which a labelled block's keyword leads
_GAUSSIAN_WEIGHT = 0.25  # the network has seen the same statistics
_LABEL_WEIGHT = 50.0  # of a labelled block in the Gaussians, against a block that the teacher is sure of
_RIDGE = 0.02  # added to the variances, and more where the blocks are too few to tell a covariance
_MOST_LEAD = 16.0  # nats


def spread_labels(teacher: Annotator, label: int, inputs: Floats, known: Floats, has_data: Bools) -> Floats:
    """Estimate each keyword's share of every block of a picture: (rows, columns, states).

    Parameters
    ----------
    teacher : Annotator
        A model without a draft.
    label : int
        The picture's class.
    inputs : (rows, columns, inputs)
        The `network_inputs`. The measures of any draft are ignored.
    known : (rows, columns, states)
        The share of each block's pixels that is labelled with each of the teacher's keywords.
    has_data : (rows, columns)
        The other blocks get zeros.
    """
    inputs = inputs[..., : len(teacher.network.hidden)]
    scores = (logits(teacher.network, inputs) + CERTAIN * (known > 0))[has_data]
    weights = softmax(scores, axis=1) ** 2 + _LABEL_WEIGHT * known[has_data]
    scores += _GAUSSIAN_WEIGHT * _gaussian_scores(own_statistics(inputs)[has_data], weights)
    grid = np.zeros(known.shape, np.float32)
    grid[has_data] = scores
    one_hot = np.eye(len(teacher.chains))[label]
    posteriors = smooth_scores(replace(teacher, area_weights=None), grid, one_hot)
    rest = np.maximum(1 - known.sum(axis=2, keepdims=True), 0)
    return np.asarray((known + rest * posteriors) * has_data[..., None], np.float32)


def _gaussian_scores(statistics: Floats, weights: Floats) -> Floats:
    """Fit a Gaussian to each state's weighted blocks, and return the log-likelihoods less each block's best.

    The Gaussians share one covariance. They tell how a keyword looks in this picture's light and season.
    """
    blocks, values = statistics.shape
    x = (statistics - statistics.mean(axis=0)) / (statistics.std(axis=0, dtype=np.float64) + 1e-3)
    weights = weights + 1e-3  # a state may be nowhere
    totals = weights.sum(axis=0, dtype=np.float64)
    means = weights.T @ x / totals[:, None]
    covariance = ((x.T * weights.sum(axis=1)) @ x - (means.T * totals) @ means) / totals.sum()
    slopes = np.linalg.solve(covariance + (_RIDGE + values / blocks) * np.eye(values), means.T)
    scores = x @ slopes - 0.5 * (means.T * slopes).sum(axis=0)
    return np.asarray(np.maximum(scores - scores.max(axis=1, keepdims=True), -_MOST_LEAD), np.float32)
