"""The fitted classifier on top of the divergences: SVM, probabilities and novelty."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.compute.batching import CORES, Mapper
from kscm_dask.learn import splits
from kscm_dask.learn.calibration import Calibration
from kscm_dask.learn.hinge import fit_svm
from kscm_dask.learn.least_squares import LandmarkSVM, fit_least_squares
from kscm_dask.learn.mixing import fit_mixing, fit_offsets
from kscm_dask.learn.novelty import Novelty, fit_novelty
from kscm_dask.learn.radial import kernel_width, make_definite, radial

FOLDS = 5
ENOUGH_HELD_OUT = 2000  # images, and
ENOUGH_A_CLASS = 20  # of each class that has them: then further folds add time but no precision
SAME_PICTURE = 0.01  # of the mean divergence
ENOUGH_DOUBTS = 4000  # held-out images, against which novelty is ranked


@dataclass(frozen=True)
class FittedSVM:
    """Turns divergences from the stored images into scores, probabilities and novelty."""

    gamma: float
    C: float
    width: float  # K = exp(−D / width)
    shift: float  # added to the training kernel's diagonal
    coefficients: Floats  # (classes, stored images)
    intercepts: Floats
    calibration: Calibration
    novelty: Novelty
    # After self-training the last stored images are the pool's. Each weighs so much in its own score.
    own_weights: Floats | None = None

    def scores(self, divergences: Floats) -> Floats:
        return np.asarray(self.kernel(divergences) @ self.coefficients.T + self.intercepts)

    def kernel(self, divergences: Floats) -> Floats:
        """Weigh the stored images. An image of the pool is scored as if its own guess had been left out."""
        kernel = radial(divergences, self.width)
        if self.own_weights is not None:
            start = divergences.shape[1] - len(self.own_weights)
            rows, nearest = np.arange(len(kernel)), divergences[:, start:].argmin(axis=1)
            is_same = divergences[rows, start + nearest] < SAME_PICTURE * self.width * self.gamma
            kernel[rows, start + nearest] -= is_same * self.own_weights[nearest]
        return kernel

    def predict(self, divergences: Floats, typicality: Floats) -> tuple[Floats, Floats]:
        """Return probabilities (images, classes) and novelty (images,)."""
        scores = self.scores(divergences)
        return self.calibration.probabilities(scores), self.novelty(-scores.max(axis=1), typicality)


@dataclass(frozen=True)
class SVMProblem:
    """What there is to learn, one entry an image."""

    labels: Ints
    groups: Ints
    typicality: Floats
    gamma: float
    C: float
    indefinite: bool
    hold_out_all: bool = False  # for callers that need held-out probabilities of every image
    hinge: bool = False

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1


@dataclass(frozen=True)
class _Fit:
    """What the exact SVM and the one on landmarks each hand over."""

    width: float
    shift: float
    coefficients: Floats
    intercepts: Floats
    held_out: Callable[[Bools], Floats]  # the scores of some images, from an SVM fitted to the others


def fit_exact(divergences: Floats, problem: SVMProblem, mapper: Mapper) -> tuple[FittedSVM, Floats]:
    """Fit the SVM to a square matrix. Also returns held-out probabilities, NaN for images never held out."""
    width = kernel_width(divergences, problem.gamma)
    kernel = radial(divergences, width)
    shift = make_definite(kernel) if problem.indefinite else 0.0

    if problem.hinge:
        fitted = fit_svm(kernel, problem.labels, problem.classes, problem.C, mapper)
        held_out: Callable[[Bools], Floats] = partial(_refit_without, kernel, problem, mapper)
    else:
        coefficients, intercepts, scores = fit_least_squares(
            kernel, problem.labels, problem.groups, problem.C, mapper
        )
        fitted, held_out, problem = (
            (coefficients, intercepts),
            scores.__getitem__,
            replace(problem, hold_out_all=True),
        )
    return _finish(problem, _Fit(width, shift, *fitted, held_out), mapper)


def _refit_without(kernel: Floats, problem: SVMProblem, mapper: Mapper, out: Bools) -> Floats:
    inner = kernel[np.ix_(~out, ~out)]
    coefficients, intercepts = fit_svm(inner, problem.labels[~out], problem.classes, problem.C, mapper)
    return np.asarray(kernel[np.ix_(out, ~out)] @ coefficients.T + intercepts)


def fit_on_landmarks(
    divergences: Floats, landmarks: Ints, problem: SVMProblem, mapper: Mapper
) -> tuple[FittedSVM, Floats]:
    """Fit the SVM to float32 (images, landmarks), which it overwrites. The loss is always squared."""
    width = kernel_width(divergences, problem.gamma)
    among = radial(divergences[landmarks], width)
    shift = make_definite(among) if problem.indefinite else 0.0

    def to_kernel(strip: Floats) -> None:
        strip *= np.float32(-1 / width)
        np.exp(strip, out=strip)

    deque(mapper(to_kernel, np.array_split(divergences, CORES)), maxlen=0)
    linear = LandmarkSVM(divergences, landmarks, among, problem.labels, problem.C, mapper)
    return _finish(replace(problem, hinge=False), _Fit(width, shift, *linear.fit(), linear.held_out), mapper)


def _held_out_scores(problem: SVMProblem, fit: _Fit, fold_of: Ints) -> Floats:
    labels = problem.labels
    scores = np.full((len(labels), problem.classes), np.nan)
    wanted = np.minimum(np.bincount(labels), ENOUGH_A_CLASS)
    for fold in np.unique(fold_of):
        scores[fold_of == fold] = fit.held_out(fold_of == fold)
        scored = fold_of <= fold
        enough = scored.sum() >= ENOUGH_HELD_OUT and all(
            np.bincount(labels[scored], None, len(wanted)) >= wanted
        )
        if enough and not problem.hold_out_all:
            break
    return scores


def _finish(problem: SVMProblem, fit: _Fit, mapper: Mapper) -> tuple[FittedSVM, Floats]:
    fold_of = splits.assign_folds(problem.labels, problem.groups, FOLDS)
    scores = _held_out_scores(problem, fit, fold_of)
    scores[~splits.can_be_held_out(problem.labels, problem.groups)] = np.nan
    scored = np.flatnonzero(~np.isnan(scores[:, 0]))
    known = scores[scored], problem.labels[scored]
    # The hinge loss gives the papers' SVM, in which each class has support images of its own.
    mixing, scores[scored] = (
        fit_offsets(*known) if problem.hinge else fit_mixing(*known, fold_of[scored], mapper)
    )
    sample = scored[np.argsort(fold_of[scored], kind="stable")[:ENOUGH_DOUBTS]]
    novelty = fit_novelty(-scores[sample].max(axis=1), problem.typicality, problem.labels, in_reference=True)
    svm = FittedSVM(
        problem.gamma, problem.C, fit.width, fit.shift,
        mixing.matrix.T @ fit.coefficients, mixing(fit.intercepts), mixing.calibration, novelty,
    )  # fmt: skip
    return svm, svm.calibration.probabilities(scores)
