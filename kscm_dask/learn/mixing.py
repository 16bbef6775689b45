"""Letting each class's score borrow from the others.

One-vs-rest scores are fitted apart, so a bedroom's middling score for "living room" counts as nothing,
though it speaks for an indoor scene. Held-out scores show which classes are alike, and a matrix fitted to
them puts that to use. Most of its gain comes through one number, the weight of the classes' affinity.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import Mapper
from kscm_dask.learn.calibration import (
    LEAST_SLOPE,
    PRIOR_DEVIATION,
    Calibration,
    balancing_weights,
    calibrate,
    classes_seen,
    log_softmax,
    with_unseen,
)

AFFINITY_DEVIATION = 1.0  # of the priors, on scores of unit deviation
ENTRY_DEVIATION = 0.2
FEW_CLASSES = 25  # with more, the entries must be smaller, or they would learn single images
MANY_CLASSES = 200  # with more, they are too many to fit, and the affinity serves alone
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


def fit_offsets(scores: Floats, labels: Ints) -> tuple[Mixing, Floats]:
    """Like `fit_mixing`, but nothing is borrowed."""
    found = calibrate(scores, labels)
    offsets = (found.offsets - found.offsets.mean()) / found.slope
    return Mixing(np.eye(len(offsets)), offsets, found.slope), scores + offsets


def _affinity(scores: Floats, members: Floats) -> tuple[Floats, Floats]:
    """How each class's images score for each other class, and `scores @ affinity` less each image's own part.

    An image has a part twice: in its class's mean, and in the scores of the other classes' images.
    """
    sizes = np.maximum(members.sum(axis=0), 1)
    others = scores * (1 - members)
    means = members.T @ others / sizes[:, None]
    affinity = means + means.T
    shares = others * ((members @ (1 / sizes))[:, None] + 1 / sizes)
    own = members * np.vecdot(shares, others)[:, None] + shares * np.vecdot(scores, members)[:, None]
    norm = np.sqrt(np.mean(np.vecdot(affinity, affinity))) + 1e-9
    return affinity / norm, (scores @ affinity - own) / norm


def fit_mixing(scores: Floats, labels: Ints, fold_of: Ints, mapper: Mapper = map) -> tuple[Mixing, Floats]:
    """Fit the mixing to held-out scores (images, classes).

    The scores come back mixed and still held out: each fold by a matrix that was fitted to the other folds.
    """
    classes = scores.shape[1]
    if 1 < len(np.unique(labels)) < classes:
        return _fit_with_unseen(scores, labels, fold_of, mapper)
    typical = 1 / np.mean(1 / np.maximum(np.bincount(labels, minlength=classes), 1e-9))
    trust = min(1.0, float(typical) / ENOUGH_A_CLASS)
    if classes <= 2 or typical < LEAST_A_CLASS:
        return fit_offsets(scores, labels)
    folds = [out for out in np.equal.outer(np.unique(fold_of), fold_of) if not out.all()]
    mixing, *others = mapper(
        lambda kept: _fit(scores[kept], labels[kept], trust), [slice(None), *(~out for out in folds)]
    )
    if mixing is None:
        return fit_offsets(scores, labels)
    mixed = mixing(scores)
    for out, without in zip(folds, others, strict=True):
        if without is not None:
            mixed[out] = without(scores[out]) * (without.slope / mixing.slope)
    return mixing, mixed


def _fit_with_unseen(scores: Floats, labels: Ints, fold_of: Ints, mapper: Mapper) -> tuple[Mixing, Floats]:
    """Mix the classes that were held out. The others neither lend nor borrow."""
    seen, among_seen = classes_seen(labels, scores.shape[1])
    inner, inner_scores = fit_mixing(scores[:, seen], among_seen, fold_of, mapper)
    matrix, offsets = np.eye(len(seen)), np.zeros(len(seen))
    matrix[np.ix_(seen, seen)], offsets[seen] = inner.matrix, inner.offsets
    # The mixed scores may have lost their mean, so the others' must lose as much.
    matrix[np.ix_(seen, ~seen)] = (inner.matrix.mean(axis=1) - 1 / seen.sum())[:, None]
    offsets[~seen] = inner.offsets.mean()
    mixed = scores @ matrix + offsets
    mixed[:, seen] = inner_scores
    lift = with_unseen(inner.calibration, mixed, labels).offsets / inner.slope
    return Mixing(matrix, offsets + lift, inner.slope), mixed + lift


def _fit(scores: Floats, labels: Ints, trust: float) -> Mixing | None:
    """Minimise the balanced log loss. None if the scores fail when held out.

    The calibration is fitted with the matrix. Afterwards it would be too confident, on the same scores.
    """
    from scipy.optimize import Bounds, minimize

    count, classes = scores.shape
    identity, weights = np.eye(classes), balancing_weights(labels)
    members, free = identity[labels], classes * (classes <= MANY_CLASSES)
    centre = weights @ scores / count
    centring = identity - 1 / classes
    standard = (scores - centre) @ centring
    spread = max(float(standard.std()), 1e-9)
    standard /= spread
    affinity, borrowed = _affinity(standard, members)
    entry = ENTRY_DEVIATION * np.sqrt(trust * min(1, FEW_CLASSES / classes))
    deviations = np.repeat(
        [PRIOR_DEVIATION, AFFINITY_DEVIATION * trust**2, PRIOR_DEVIATION, entry],
        [1, 1, classes, free * classes],
    )

    def unpack(theta: Floats) -> tuple[float, float, Floats, Floats]:
        values = theta * deviations
        return values[0], values[1], values[2 : 2 + classes], values[2 + classes :].reshape(free, classes)

    def objective(theta: Floats) -> tuple[float, Floats]:
        slope, lean, offsets, entries = unpack(theta)
        logs = log_softmax(slope * standard + standard[:, :free] @ entries + lean * borrowed + offsets)
        errors = weights[:, None] * (np.exp(logs) - members)
        moments = standard[:, :free].T @ errors
        gradient = np.r_[
            np.vdot(standard, errors), np.vdot(borrowed, errors), errors.sum(axis=0), moments.ravel()
        ]
        return 0.5 * theta @ theta - weights @ np.vecdot(logs, members), theta + deviations * gradient

    start = np.eye(1, len(deviations))[0] / PRIOR_DEVIATION
    # A negative weight of the affinity could only profit from what was taken out for each image.
    bounds = Bounds(np.where(np.arange(len(start)) == 1, 0, -np.inf))
    found = minimize(
        objective, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"maxiter": STEPS, "ftol": 1e-6}
    )
    slope, lean, offsets, entries = unpack(found.x)
    if slope < LEAST_SLOPE:
        return None
    lent = lean * affinity
    lent[:free] += entries
    matrix = centring @ (identity + lent / slope) @ centring
    return Mixing(matrix, offsets @ centring * spread / slope - centre @ matrix, slope / spread)
