"""Letting each class's score borrow from the others.

One-vs-rest scores are fitted apart, so a bedroom's middling score for "living room" counts as nothing,
though it speaks for an indoor scene. Held-out scores show which classes are alike, and a matrix fitted to
them puts that to use. Most of its gain comes through one number, the weight of the classes' affinity.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.arrays import Floats, Ints
from kscm_dask.kernel.calibration import (
    LEAST_SLOPE,
    PRIOR_DEVIATION,
    Calibration,
    balancing_weights,
    calibrate,
    log_softmax,
)

AFFINITY_DEVIATION = 1.0  # of the priors, on scores of unit deviation
ENTRY_DEVIATION = 0.2
LEAST_A_CLASS = 4  # held-out images; with fewer, their chance resemblances would pass for affinity
ENOUGH_A_CLASS = 20  # the priors narrow below this
STEPS = 30


@dataclass(frozen=True)
class Mixing:
    """scores @ matrix + offsets are logits over the `slope`, so the top one is the label."""

    matrix: Floats  # (classes, classes); a class's own score keeps about its weight
    offsets: Floats
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(scores @ self.matrix + self.offsets)

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.slope, np.zeros(len(self.offsets)))


def fit_offsets(scores: Floats, labels: Ints) -> Mixing:
    """One that borrows nothing."""
    found = calibrate(scores, labels)
    return Mixing(np.eye(scores.shape[1]), (found.offsets - found.offsets.mean()) / found.slope, found.slope)


def _affinity(scores: Floats, members: Floats) -> tuple[Floats, Floats]:
    """How each class's images score for each other class, and `scores @ affinity` less each image's own part.

    An image has a part twice: in its class's mean, and in the scores of the other classes' images.
    """
    sizes = members.sum(axis=0)
    others = scores * (1 - members)
    means = members.T @ others / sizes[:, None]
    affinity = means + means.T
    shares = others * ((members @ (1 / sizes))[:, None] + 1 / sizes)
    own = members * np.vecdot(shares, others)[:, None] + shares * np.vecdot(scores, members)[:, None]
    norm = np.sqrt(np.mean(np.vecdot(affinity, affinity))) + 1e-9
    return affinity / norm, (scores @ affinity - own) / norm


def fit_mixing(scores: Floats, labels: Ints) -> Mixing:
    """Minimise the balanced log loss of held-out scores (images, classes), with the calibration.

    Calibrating afterwards would be too confident, since the matrix has seen the same scores.
    """
    count, classes = scores.shape
    identity, weights = np.eye(classes), balancing_weights(labels)
    members = identity[labels]
    typical = 1 / np.mean(1 / np.maximum(members.sum(axis=0), 1e-9))
    if classes < 3 or typical < LEAST_A_CLASS:
        return fit_offsets(scores, labels)
    from scipy.optimize import minimize

    centre = weights @ scores / count
    centring = identity - 1 / classes
    standard = (scores - centre) @ centring
    spread = max(float(standard.std()), 1e-9)
    standard /= spread
    affinity, borrowed = _affinity(standard, members)
    trust = min(1.0, typical / ENOUGH_A_CLASS)
    deviations = np.repeat(
        [PRIOR_DEVIATION, AFFINITY_DEVIATION * trust**2, PRIOR_DEVIATION, ENTRY_DEVIATION * trust**0.5],
        [1, 1, classes, classes**2],
    )

    def unpack(theta: Floats) -> tuple[float, float, Floats, Floats]:
        values = theta * deviations
        return values[0], values[1], values[2 : 2 + classes], values[2 + classes :].reshape(classes, classes)

    def objective(theta: Floats) -> tuple[float, Floats]:
        slope, lean, offsets, entries = unpack(theta)
        logs = log_softmax(standard @ (slope * identity + entries) + lean * borrowed + offsets)
        errors = weights[:, None] * (np.exp(logs) - members)
        moments = standard.T @ errors
        gradient = np.r_[moments.trace(), np.vdot(borrowed, errors), errors.sum(axis=0), moments.ravel()]
        return 0.5 * theta @ theta - weights @ np.vecdot(logs, members), theta + deviations * gradient

    start = np.eye(1, len(deviations))[0] / PRIOR_DEVIATION
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS, "ftol": 1e-6})
    slope, lean, offsets, entries = unpack(found.x)
    if slope < LEAST_SLOPE:
        return fit_offsets(scores, labels)
    matrix = centring @ (identity + (lean * affinity + entries) / slope) @ centring
    return Mixing(matrix, offsets @ centring * spread / slope - centre @ matrix, slope / spread)
