"""The fitted classifier on top of the divergences: SVM, probabilities and novelty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kscm_dask import splits
from kscm_dask.arrays import Bools, Floats, Ints
from kscm_dask.kernel.calibration import Calibration
from kscm_dask.kernel.least_squares import LandmarkSVM, Mapper, fit_least_squares
from kscm_dask.kernel.mixing import fit_mixing, fit_offsets
from kscm_dask.kernel.novelty import Novelty, fit_novelty
from kscm_dask.kernel.radial import kernel_width, make_definite, radial
from kscm_dask.kernel.spread import Spread
from kscm_dask.kernel.svm import fit_svm

FOLDS = 5
ENOUGH_HELD_OUT = 2000  # images, and
ENOUGH_A_CLASS = 20  # of each class that has them: then further folds add time but no precision
ENOUGH_DOUBTS = 4000  # held-out images, against which novelty is ranked


@dataclass(frozen=True)
class Machine:
    gamma: float
    C: float
    width: float  # K = exp(−D / width)
    shift: float  # added to the training kernel's diagonal
    coefficients: Floats  # (classes, stored images)
    intercepts: Floats
    calibration: Calibration
    novelty: Novelty
    spread: Spread | None = None  # these two are in models of format 1 alone
    straying_weight: float = 0.0

    def scores(self, divergences: Floats) -> Floats:
        return self._scores(radial(divergences, self.width))

    def judge(self, divergences: Floats, typicality: Floats) -> tuple[Floats, Floats]:
        """Probabilities (images, classes) and novelty (images,)."""
        kernel = radial(divergences, self.width)
        scores = self._scores(kernel)
        doubts = -scores.max(axis=1)
        if self.spread is not None:
            doubts += self.straying_weight * self.spread.straying(kernel, scores.argmax(axis=1))
        return self.calibration.probabilities(scores), self.novelty(doubts, typicality)

    def _scores(self, kernel: Floats) -> Floats:
        return np.asarray(kernel @ self.coefficients.T + self.intercepts)


@dataclass(frozen=True)
class Lesson:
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


def fit_exact(divergences: Floats, lesson: Lesson, mapper: Mapper) -> tuple[Machine, Floats]:
    """The machine, and held-out probabilities (NaN for images that were never held out)."""
    width = kernel_width(divergences, lesson.gamma)
    kernel = radial(divergences, width)
    shift = make_definite(kernel) if lesson.indefinite else 0.0

    if lesson.hinge:
        fitted = fit_svm(kernel, lesson.labels, lesson.classes, lesson.C, mapper)
        held_out: Callable[[Bools], Floats] = partial(_refit_without, kernel, lesson, mapper)
    else:
        coefficients, intercepts, scores = fit_least_squares(kernel, lesson.labels, lesson.groups, lesson.C)
        fitted, held_out, lesson = (
            (coefficients, intercepts),
            scores.__getitem__,
            replace(lesson, hold_out_all=True),
        )
    return _finish(lesson, _Fit(width, shift, *fitted, held_out))


def _refit_without(kernel: Floats, lesson: Lesson, mapper: Mapper, out: Bools) -> Floats:
    inner = kernel[np.ix_(~out, ~out)]
    coefficients, intercepts = fit_svm(inner, lesson.labels[~out], lesson.classes, lesson.C, mapper)
    return np.asarray(kernel[np.ix_(out, ~out)] @ coefficients.T + intercepts)


def fit_on_landmarks(
    divergences: Floats, landmarks: Ints, lesson: Lesson, mapper: Mapper
) -> tuple[Machine, Floats]:
    """Like `fit_exact`, from float32 (images, landmarks), which it overwrites. The loss is always squared."""
    width = kernel_width(divergences, lesson.gamma)
    among = radial(divergences[landmarks], width)
    shift = make_definite(among) if lesson.indefinite else 0.0
    divergences *= np.float32(-1 / width)
    kernel = np.exp(divergences, out=divergences)
    svm = LandmarkSVM(kernel, landmarks, among, lesson.labels, lesson.C, mapper)
    return _finish(replace(lesson, hinge=False), _Fit(width, shift, *svm.fit(), svm.held_out))


def _held_out_scores(lesson: Lesson, fit: _Fit, fold_of: Ints) -> Floats:
    labels = lesson.labels
    scores = np.full((len(labels), lesson.classes), np.nan)
    wanted = np.minimum(np.bincount(labels), ENOUGH_A_CLASS)
    for fold in np.unique(fold_of):
        scores[fold_of == fold] = fit.held_out(fold_of == fold)
        scored = fold_of <= fold
        enough = scored.sum() >= ENOUGH_HELD_OUT and all(
            np.bincount(labels[scored], None, len(wanted)) >= wanted
        )
        if enough and not lesson.hold_out_all:
            break
    return scores


def _finish(lesson: Lesson, fit: _Fit) -> tuple[Machine, Floats]:
    fold_of = splits.assign_folds(lesson.labels, lesson.groups, FOLDS)
    scores = _held_out_scores(lesson, fit, fold_of)
    scored = np.flatnonzero(~np.isnan(scores[:, 0]))
    known = scores[scored], lesson.labels[scored]
    # The hinge loss gives the papers' SVM, in which each class has support images of its own.
    mixing, scores[scored] = fit_offsets(*known) if lesson.hinge else fit_mixing(*known, fold_of[scored])
    sample = scored[np.argsort(fold_of[scored], kind="stable")[:ENOUGH_DOUBTS]]
    novelty = fit_novelty(-scores[sample].max(axis=1), lesson.typicality, in_reference=True)
    machine = Machine(
        lesson.gamma, lesson.C, fit.width, fit.shift,
        mixing.matrix.T @ fit.coefficients, mixing(fit.intercepts), mixing.calibration, novelty,
    )  # fmt: skip
    return machine, machine.calibration.probabilities(scores)
