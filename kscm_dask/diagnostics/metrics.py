"""Figures that say how good a set of predictions is."""

import math

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints

Z_95 = 1.96


def confusion_matrix(truth: Ints, predicted: Ints, classes: int) -> Ints:
    """Count the predictions of each class for each true class, which are the rows."""
    return np.bincount(truth * classes + predicted, minlength=classes * classes).reshape(classes, classes)


def balanced_accuracy(truth: Ints, right: Bools) -> float:
    """Compute the mean recall of the classes that occur."""
    counts = np.bincount(truth)
    return float(np.mean(np.bincount(truth, right)[counts > 0] / counts[counts > 0]))


def balanced_interval(truth: Ints, right: Bools, groups: Ints) -> tuple[float, float]:
    """Compute a 95% Wilson interval of the balanced accuracy.

    Its sample size is the effective one: predictions of one group, or of one image in several splits,
    tend to fail together and so count for less.
    """
    counts = np.bincount(truth)
    weights = 1 / (np.count_nonzero(counts) * counts[truth])
    mean = float(weights @ right)
    recall = np.bincount(truth, right)[truth] / counts[truth]
    variance = float(np.sum(np.bincount(groups, weights * (right - recall)) ** 2))
    independent_groups = 1 / float(np.sum(np.bincount(groups, weights) ** 2))
    size = min(mean * (1 - mean) / variance, len(truth)) if variance > 1e-12 else independent_groups
    centre = mean + Z_95**2 / (2 * size)
    reach = Z_95 * math.sqrt(max(0.0, mean * (1 - mean)) / size + Z_95**2 / (4 * size**2))
    scale = 1 + Z_95**2 / size
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


def roc_auc(positive: Bools, scores: Floats) -> float:
    """Compute the chance that a positive outscores a negative, where a tie counts as half."""
    negatives = np.sort(scores[~positive])
    below, up_to = (np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float(np.mean(below + up_to) / (2 * len(negatives)))


def reliability(confidence: Floats, right: Bools, bins: int = 15) -> tuple[Floats, Floats, Ints]:
    """Give the mean confidence, the accuracy and the count of each occupied bin. Bins are equally wide."""
    bin_of = np.minimum((confidence * bins).astype(np.int64), bins - 1)
    counts = np.bincount(bin_of)
    used = counts > 0
    return (
        np.bincount(bin_of, confidence)[used] / counts[used],
        np.bincount(bin_of, right)[used] / counts[used],
        counts[used],
    )


def calibration_error(confidence: Floats, right: Bools) -> float:
    """Compute the mean gap between confidence and accuracy, over the bins of `reliability`."""
    said, found, counts = reliability(confidence, right)
    return float(np.abs(said - found) @ counts / counts.sum())


def intersection_over_union(confusion: Ints | Floats) -> Floats:
    """Compute each row's IoU from counts of [truth, answer]. It is NaN for one that is in neither.

    There may be more columns than rows, for answers that are never the truth.
    """
    both = confusion.diagonal()
    either = confusion.sum(axis=1) + confusion.sum(axis=0)[: len(both)] - both
    return np.asarray(both / np.where(either > 0, either, np.nan))
