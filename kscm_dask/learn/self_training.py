"""Learning from unlabelled images too, by self-training.

The SVM of the labelled images guesses a class for each image of the pool, and a second SVM is fitted to the
labels and the guesses together. Most guesses are right and the wrong ones disagree, so the second is better.
Every score from which probabilities and novelty are fitted is held out: the image's own label or guess has
no part in it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, normalise
from kscm_dask.compute.batching import Mapper
from kscm_dask.learn import splits
from kscm_dask.learn.calibration import Calibration, fit_slope, log_softmax
from kscm_dask.learn.least_squares import held_out_residuals, inverse_root, ridge_of, targets_of
from kscm_dask.learn.mixing import fit_mixing
from kscm_dask.learn.radial import radial
from kscm_dask.learn.svm import FOLDS, FittedSVM

GUESS_RIDGE = 0.1  # added for the pool's images, so that a guess binds less than a label
SHARPENING = 3.0  # the power to which the first SVM's probabilities are raised
LEAST_SAMPLE = 100  # images; where less is left of the pool, labelled ones make up for it
SHARE_STEPS = 20  # of EM, for the classes' shares of the pool


class SelfTrained(NamedTuple):
    """An SVM, and how it is expected to do on a sample of the pool, in images of each class."""

    svm: FittedSVM
    tested: Ints
    right: Ints


def self_train(
    first: FittedSVM, divergences: Floats, labels: Ints, groups: Ints, share: float, mapper: Mapper
) -> SelfTrained:
    """Fit a least-squares SVM to labelled images and to its own guesses about others.

    Parameters
    ----------
    first
        The exact least-squares SVM of the labelled images.
    divergences, groups
        Of the labelled images in random order, followed by a random sample of the pool's others.
    labels
        Of the labelled images.
    share
        That the sample is of those others.

    Returns
    -------
    SelfTrained
    """
    count = len(labels)
    svm, scores = _fit(first, divergences, labels, groups, mapper)
    known = np.flatnonzero(~np.isnan(scores[:, 0]))
    tested, others = known[known < count], known[known >= count]
    # The labelled images are the pool's hard ones, so they belong to the sample, in the same proportion.
    sampled = tested[: max(round(share * len(tested)), LEAST_SAMPLE - len(others))]
    scores_of_sample = scores[np.r_[sampled, others]]
    svm = replace(svm, novelty=replace(first.novelty, doubts=np.sort(-scores_of_sample.max(axis=1))))
    one_hot = np.eye(scores.shape[1])
    likely = _under_own_shares(svm.calibration.probabilities(scores[others]), np.bincount(labels))
    truth = np.vstack([one_hot[labels[sampled]], likely])
    truth[:, _untestable(labels, groups)] = 0
    found = truth * one_hot[scores_of_sample.argmax(axis=1)]
    return SelfTrained(svm, *(each.sum(axis=0).round().astype(np.int64) for each in (truth, found)))


def _fit(
    first: FittedSVM, divergences: Floats, labels: Ints, groups: Ints, mapper: Mapper
) -> tuple[FittedSVM, Floats]:
    """Fit the second SVM. Also returns held-out scores, NaN for images that cannot be held out."""
    count, classes = len(labels), len(first.intercepts)
    tested = splits.can_be_held_out(labels, groups[:count])
    fold_of = splits.assign_folds(labels, groups[:count], FOLDS)
    folds = [np.flatnonzero(tested & (fold_of == fold)) for fold in np.unique(fold_of[tested])]
    kernel = radial(divergences, first.width)
    guesses = _guesses(first, kernel[:, :count], folds, mapper)

    # A labelled image would come back through the guesses, so it is scored with those made without its fold.
    targets = np.hstack([np.vstack([targets_of(labels, classes), 2 * each - 1]) for each in guesses])
    pool = np.arange(count, len(kernel))
    kernel[pool, pool] += GUESS_RIDGE
    root = inverse_root(kernel, ridge_of(first.C), mapper)
    alphas = root.T @ (root @ targets)
    scores, *by_fold = np.hsplit(targets - held_out_residuals(root, alphas, groups), len(guesses))
    for rows, without in zip(folds, by_fold, strict=True):
        scores[rows] = without[rows]
    guessed = guesses[0].argmax(axis=1)
    answers, known = np.r_[labels, guessed], np.r_[tested, ~np.isin(guessed, _untestable(labels, groups))]
    scores[~known] = np.nan

    # The guesses show which classes are alike and which are common. Only labels show how often they err.
    mixing, _ = fit_mixing(scores[known], answers[known], np.zeros(known.sum(), np.int64))
    scores = mixing(scores)
    slope = fit_slope(scores[:count][tested], labels[tested])
    fitted = replace(
        first,
        coefficients=(alphas[:, :classes] @ mixing.matrix).T.copy(),
        intercepts=mixing(alphas[:, :classes].sum(axis=0)),
        calibration=Calibration(slope, np.zeros(classes)),
        own_weights=1 / np.vecdot(root.T, root.T)[count:] - GUESS_RIDGE - ridge_of(first.C),
    )
    return fitted, scores


def _untestable(labels: Ints, groups: Ints) -> Ints:
    """List the classes whose one group goes on in the pool. Not even their guesses can be held out."""
    own, of_pool = np.split(groups, [len(labels)])
    return np.unique(labels[~splits.can_be_held_out(labels, own) & np.isin(own, of_pool)])


def _guesses(first: FittedSVM, kernel: Floats, folds: Sequence[Ints], mapper: Mapper) -> list[Floats]:
    """Give the pool's sharpened probabilities: from all labels, and then without each fold.

    `kernel` is (labelled images and then the pool's, labelled images).
    """
    among, across = np.split(kernel, [kernel.shape[1]])
    root = inverse_root(among, ridge_of(first.C), mapper)
    scores = [across @ first.coefficients.T + first.intercepts]
    for rows in folds:
        columns = root.T @ root[:, rows]
        # Leaving images out changes the coefficients by just what makes their own ones zero.
        change = columns @ np.linalg.solve(columns[rows], first.coefficients.T[rows])
        scores.append(scores[0] - (across + 1) @ change)
    return [np.exp(log_softmax(SHARPENING * first.calibration.logits(each))) for each in scores]


def _under_own_shares(probabilities: Floats, counts: Ints) -> Floats:
    """Adjust probabilities, given as if classes were equal, to the classes' shares of these very images.

    This is the EM of Saerens, Latinne and Decaestecker. `counts` are of further images whose class is known.
    """
    adjusted = probabilities
    for _ in range(SHARE_STEPS):
        adjusted = normalise(probabilities * (adjusted.sum(axis=0) + counts))
    return adjusted
