"""The fitted classifier on top of the divergences: SVM, probabilities and novelty."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kscm_dask import splits
from kscm_dask.arrays import Bools, Floats, Ints
from kscm_dask.kernel.calibration import Calibration, calibrate
from kscm_dask.kernel.novelty import Novelty, fit_novelty
from kscm_dask.kernel.radial import kernel_width, make_definite, radial
from kscm_dask.kernel.svm import Mapper, fit_svm

FOLDS = 5
ENOUGH_HELD_OUT = 2000  # images, and
ENOUGH_A_CLASS = 20  # of each class that has them: then further folds add time but no precision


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

    def scores(self, divergences: Floats) -> Floats:
        return np.asarray(radial(divergences, self.width) @ self.coefficients.T + self.intercepts)

    def judge(self, divergences: Floats, typicality: Floats) -> tuple[Floats, Floats]:
        """Probabilities (images, classes) and novelty (images,)."""
        scores = self.scores(divergences)
        return self.calibration.probabilities(scores), self.novelty(
            _doubts(self.calibration, scores), typicality
        )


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

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1


def _doubts(calibration: Calibration, scores: Floats) -> Floats:
    return np.asarray(-calibration.logits(scores).max(axis=1))


def fit_exact(divergences: Floats, lesson: Lesson, mapper: Mapper) -> tuple[Machine, Floats]:
    """The machine, and held-out probabilities (NaN for images that were never held out)."""
    width = kernel_width(divergences, lesson.gamma)
    kernel = radial(divergences, width)
    shift = make_definite(kernel) if lesson.indefinite else 0.0

    def held_out(out: Bools) -> Floats:
        inner = kernel[np.ix_(~out, ~out)]
        coefficients, intercepts = fit_svm(inner, lesson.labels[~out], lesson.classes, lesson.C, mapper)
        return np.asarray(kernel[np.ix_(out, ~out)] @ coefficients.T + intercepts)

    fitted = fit_svm(kernel, lesson.labels, lesson.classes, lesson.C, mapper)
    return _finish(lesson, width, shift, fitted, held_out)


def fit_on_landmarks(divergences: Floats, landmarks: Ints, lesson: Lesson) -> tuple[Machine, Floats]:
    """Like `fit_exact`, from float32 (images, landmarks), which it overwrites."""
    from kscm_dask.kernel.nystrom import LandmarkSVM

    width = kernel_width(divergences, lesson.gamma)
    among = radial(divergences[landmarks], width)
    shift = make_definite(among) if lesson.indefinite else 0.0
    divergences *= np.float32(-1 / width)
    svm = LandmarkSVM(np.exp(divergences, out=divergences), among, lesson.C)
    fitted = svm.fit(lesson.labels, lesson.classes, np.ones(len(divergences), bool))
    return _finish(
        lesson,
        width,
        shift,
        fitted,
        lambda out: svm.scores(out, *svm.fit(lesson.labels, lesson.classes, ~out)),
    )


def _finish(
    lesson: Lesson,
    width: float,
    shift: float,
    fitted: tuple[Floats, Floats],
    held_out: Callable[[Bools], Floats],
) -> tuple[Machine, Floats]:
    labels = lesson.labels
    scores = np.full((len(labels), lesson.classes), np.nan)
    fold_of = splits.assign_folds(labels, lesson.groups, FOLDS)
    wanted = np.minimum(np.bincount(labels), ENOUGH_A_CLASS)
    for fold in np.unique(fold_of):
        scores[fold_of == fold] = held_out(fold_of == fold)
        scored = fold_of <= fold
        enough = scored.sum() >= ENOUGH_HELD_OUT and all(
            np.bincount(labels[scored], None, len(wanted)) >= wanted
        )
        if enough and not lesson.hold_out_all:
            break
    calibration = calibrate(scores[scored], labels[scored])
    novelty = fit_novelty(_doubts(calibration, scores[scored]), lesson.typicality)
    machine = Machine(lesson.gamma, lesson.C, width, shift, *fitted, calibration, novelty)
    return machine, calibration.probabilities(scores)
