"""Probabilities from scores: one temperature, and an offset for each class, as if classes were equal."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints

PRIOR_DEVIATION = 3.0  # of the slope and offsets; it keeps them finite when held-out scores separate fully
LEAST_SLOPE = 0.01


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


def calibrate(scores: Floats, labels: Ints) -> Calibration:
    """Minimise the balanced log loss of held-out scores (images, classes), by Newton's method."""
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
