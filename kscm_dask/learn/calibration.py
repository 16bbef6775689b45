"""Probabilities from scores: one temperature, and an offset for each class, as if classes were equal."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints

PRIOR_DEVIATION = 3.0  # of the slope and offsets; it keeps them finite when held-out scores separate fully
LEAST_SLOPE = 0.01
# The mean probability that a class with no held-out image takes from the images of the others:
UNSEEN_SHARE = 0.005, 0.02  # at least and at most,
UNSEEN_TOTAL = 0.04  # and at most for all such classes together


@dataclass(frozen=True)
class Calibration:
    slope: float  # one over the temperature
    offsets: Floats  # (classes,)

    def logits(self, scores: Floats) -> Floats:
        return self.slope * scores.astype(np.float64) + self.offsets

    def probabilities(self, scores: Floats) -> Floats:
        return np.exp(log_softmax(self.logits(scores)))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def balancing_weights(labels: Ints) -> Floats:
    """Mean 1, with the same total in every class."""
    counts = np.bincount(labels)
    return np.asarray(len(labels) / (np.count_nonzero(counts) * counts[labels]))


def classes_seen(labels: Ints, classes: int) -> tuple[Bools, Ints]:
    """Tell which classes occur, and number the labels among those alone."""
    seen = np.bincount(labels, minlength=classes) > 0
    return seen, (np.cumsum(seen) - 1)[labels]


def calibrate(scores: Floats, labels: Ints) -> Calibration:
    """Fit to held-out scores (images, classes). A class need not be among the labels."""
    seen, among_seen = classes_seen(labels, scores.shape[1])
    if seen.all():
        return _minimise_loss(scores, labels)
    if seen.sum() > 1:
        return with_unseen(_minimise_loss(scores[:, seen], among_seen), scores, labels)
    # One class's images are right at any slope. So it follows their margins' spread, widened if they are few.
    margins = scores[:, ~seen] - scores[:, seen]
    spread = np.sqrt(np.mean(margins.var(axis=0) + margins.mean(axis=0) ** 2 / len(labels)))
    return with_unseen(Calibration(2 / max(float(spread), 1e-9), np.zeros(1)), scores, labels)


def fit_slope(scores: Floats, labels: Ints) -> float:
    """Fit one over the temperature alone, to held-out scores whose offsets are settled."""
    from scipy.optimize import minimize_scalar

    centred = scores - scores.mean(axis=1, keepdims=True)
    spread = max(float(centred.std()), 1e-9)

    def loss(slope: float) -> float:
        logs = log_softmax(slope / spread * centred)[np.arange(len(labels)), labels]
        return float(0.5 * (slope / PRIOR_DEVIATION) ** 2 - logs.sum())

    return float(minimize_scalar(loss, bounds=(LEAST_SLOPE, 10 * PRIOR_DEVIATION)).x) / spread


def with_unseen(fitted: Calibration, scores: Floats, labels: Ints) -> Calibration:
    """Extend the calibration of the classes that were held out to those that could not be.

    Only the other classes' images can speak for a class of one example. Its offset lets it take about as much
    of their probability as a usual class takes. If the mean offset is higher it gets that, as
    far as it then wins none of them.
    """
    from scipy.optimize import brentq
    from scipy.special import expit, logsumexp

    seen, among_seen = classes_seen(labels, scores.shape[1])
    logits, weights = fitted.logits(scores[:, seen]), balancing_weights(labels) / len(labels)
    lost = 1 - weights @ np.exp(log_softmax(logits))[np.arange(len(labels)), among_seen]
    usual = lost / (seen.sum() - 1) if seen.sum() > 1 else 1.0
    share = min(np.clip(2 * usual, *UNSEEN_SHARE), UNSEEN_TOTAL / np.sum(~seen))
    total, best = logsumexp(logits, axis=1), logits.max(axis=1)

    def offset(own: Floats) -> float:
        odds = own - total
        taking = brentq(lambda b: weights @ expit(odds + b) - share, -odds.max() - 30, -odds.min() + 30)
        return float(max(taking, min(fitted.offsets.mean(), np.min(best - own) - 1e-6)))

    offsets = np.empty(len(seen))
    offsets[seen], offsets[~seen] = fitted.offsets, [offset(fitted.slope * own) for own in scores.T[~seen]]
    return Calibration(fitted.slope, offsets)


def _minimise_loss(scores: Floats, labels: Ints) -> Calibration:
    """Minimise the balanced log loss by Newton's method."""
    centre = scores.mean(axis=0)
    weights = balancing_weights(labels)
    centred = scores - centre
    centred -= centred.mean(axis=1, keepdims=True)
    spread = max(float(centred.std()), 1e-9)
    # Offsets start from the balanced mean, so that their prior does not pull toward the larger class.
    standard = (centred - (balanced := weights @ centred / len(labels))) / spread
    rows = np.arange(len(labels))

    def objective(theta: Floats) -> tuple[float, Floats]:
        logs = log_softmax(theta[0] * standard + theta[1:])
        return float(0.5 * theta @ theta / PRIOR_DEVIATION**2 - weights @ logs[rows, labels]), np.exp(logs)

    theta: Floats = np.r_[1.0, np.zeros(scores.shape[1])]
    loss, chances = objective(theta)
    for _ in range(50):
        weighted = weights[:, None] * chances
        deviation = standard - np.vecdot(chances, standard)[:, None]
        gradient = (
            np.r_[-weights @ deviation[rows, labels], weighted.sum(axis=0)] + theta / PRIOR_DEVIATION**2
        )
        gradient[1:] -= np.bincount(labels, weights, scores.shape[1])
        hessian = np.diag(np.r_[np.vdot(weighted * deviation, deviation), weighted.sum(axis=0)])
        hessian[0, 1:] = hessian[1:, 0] = np.sum(weighted * deviation, axis=0)
        hessian[1:, 1:] -= weighted.T @ chances
        step = np.linalg.solve(hessian + np.eye(len(theta)) / PRIOR_DEVIATION**2, gradient)
        if gradient @ step < 1e-7:
            break
        while (trial := objective(theta - step))[0] > loss:
            step /= 2
        theta, (loss, chances) = theta - step, trial
    if theta[0] < LEAST_SLOPE:  # scores that fail when held out still order the classes, with no confidence
        theta = np.r_[LEAST_SLOPE, np.zeros(scores.shape[1])]
    slope = float(theta[0]) / spread
    return Calibration(slope, theta[1:] - slope * (centre + balanced))
