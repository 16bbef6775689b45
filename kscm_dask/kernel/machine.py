"""The fitted classifier on top of the divergences: SVM, probabilities and novelty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kscm_dask import splits
from kscm_dask.arrays import Bools, Floats, Ints
from kscm_dask.kernel.calibration import Calibration, calibrate
from kscm_dask.kernel.least_squares import LandmarkSVM, Mapper, fit_least_squares
from kscm_dask.kernel.novelty import Novelty, fit_novelty
from kscm_dask.kernel.radial import kernel_width, make_definite, radial
from kscm_dask.kernel.spread import ANCHORS, Spread, components_for, fit_spread
from kscm_dask.kernel.svm import fit_svm

FOLDS = 5
ENOUGH_HELD_OUT = 2000  # images, and
ENOUGH_A_CLASS = 20  # of each class that has them: then further folds add time but no precision
ENOUGH_DOUBTS = 4000  # held-out images, against which novelty is ranked
STRAYING_SHARE = 0.8  # beside the top score, each in units of its own deviation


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
    spread: Spread
    straying_weight: float

    def scores(self, divergences: Floats) -> Floats:
        return self._scores(radial(divergences, self.width))

    def judge(self, divergences: Floats, typicality: Floats) -> tuple[Floats, Floats]:
        """Probabilities (images, classes) and novelty (images,)."""
        kernel = radial(divergences, self.width)
        scores = self._scores(kernel)
        doubts = _doubts(scores, self.spread.straying(kernel, scores.argmax(axis=1)), self.straying_weight)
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
    stored: Ints  # the images that the coefficients belong to
    among: Floats  # the kernel among those
    rows: Callable[[Ints], Floats]  # the kernel between some images and those
    held_out: Callable[[Bools], Floats]  # the scores of some images, from an SVM fitted to the others


def _doubts(scores: Floats, straying: Floats, weight: float) -> Floats:
    return np.asarray(weight * straying - scores.max(axis=1))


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
    fit = _Fit(width, shift, *fitted, np.arange(len(kernel)), kernel, lambda rows: kernel[rows], held_out)
    return _finish(lesson, fit, mapper)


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
    fit = _Fit(width, shift, *svm.fit(), landmarks, among, lambda rows: kernel[rows], svm.held_out)
    return _finish(lesson, fit, mapper)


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


def _fit_spreads(
    lesson: Lesson, fit: _Fit, fold_of: Ints, sample: Ints, top: Ints, mapper: Mapper
) -> tuple[Spread, Floats]:
    """A spread, and how far each image of the sample strays when its fold is held out.

    The spread is one fold's own. Under one fitted to all images, new ones would stray less than these.
    """
    labels, stored_fold = lesson.labels[fit.stored], fold_of[fit.stored]
    anchors = splits.balanced_prefix(labels, lesson.groups[fit.stored], ANCHORS)
    straying = np.zeros(len(sample))

    def without(fold: int) -> Spread:
        kept = anchors[stored_fold[anchors] != fold]
        spread = fit_spread(
            fit.among, labels, kept if len(kept) else anchors, lesson.classes, components_for(len(anchors))
        )
        out = fold_of[sample] == fold
        straying[out] = spread.straying(fit.rows(sample[out]), top[out])
        return spread

    first, *_ = mapper(without, np.unique(fold_of[sample]))
    return first, straying


def _finish(lesson: Lesson, fit: _Fit, mapper: Mapper) -> tuple[Machine, Floats]:
    fold_of = splits.assign_folds(lesson.labels, lesson.groups, FOLDS)
    scores = _held_out_scores(lesson, fit, fold_of)
    scored = np.flatnonzero(~np.isnan(scores[:, 0]))
    calibration = calibrate(scores[scored], lesson.labels[scored])
    sample = scored[np.argsort(fold_of[scored], kind="stable")[:ENOUGH_DOUBTS]]
    spread, straying = _fit_spreads(lesson, fit, fold_of, sample, scores[sample].argmax(axis=1), mapper)
    weight = STRAYING_SHARE * float(scores[sample].max(axis=1).std() / (straying.std() + 1e-3))
    novelty = fit_novelty(_doubts(scores[sample], straying, weight), lesson.typicality, in_reference=True)
    machine = Machine(
        lesson.gamma, lesson.C, fit.width, fit.shift, fit.coefficients, fit.intercepts,
        calibration, novelty, spread, weight,
    )  # fmt: skip
    return machine, calibration.probabilities(scores)
