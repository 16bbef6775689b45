"""The compact model: a linear kernel, folded into one vector a class.

Between different images the kernel stays near its mean, so its tangent there serves almost as well. The
tangent is linear in z_a·z_b, and then a class's sum over the training images can be taken beforehand.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence import vectors
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.learn import splits
from kscm_dask.learn.calibration import Calibration
from kscm_dask.learn.least_squares import fit_least_squares
from kscm_dask.learn.mixing import fit_mixing
from kscm_dask.learn.novelty import Novelty, fit_novelty
from kscm_dask.learn.svm import FOLDS, FittedSVM

ROWS = 1024  # made float32 at a time


@dataclass(frozen=True)
class Folded:
    """A linear classifier on an image's unweighted vector."""

    weights: Vectors  # a row a class; the cue weights and the projection are in them
    intercepts: Floats
    calibration: Calibration
    novelty: Novelty

    def predict(self, plain: Vectors, typicality: Floats) -> tuple[Floats, Floats]:
        """Return probabilities (images, classes) and novelty (images,)."""
        terms = range(plain.scales.shape[1])
        scores = self.intercepts + sum(plain.term(term) @ self.weights.term(term).T for term in terms)
        return self.calibration.probabilities(scores), self.novelty(-scores.max(axis=1), typicality)


def fold(
    divergences: Floats,
    stored: Signatures,
    divergence: LocalDivergence,
    svm: FittedSVM,
    labels: Ints,
    groups: Ints,
    typicality: Floats,
) -> tuple[Folded, Floats]:
    """Fit the linear classifier that stands in for an SVM, from the divergences among its stored images.

    Also returns held-out probabilities, which are NaN for images that cannot be held out.
    """
    slope = np.exp(-svm.gamma) / svm.width
    own = stored.own.astype(np.float64)
    kernel = slope * (own[:, None] + own - divergences)
    # The radial kernel lies above its tangent on the diagonal, which acts as a ridge.
    ridge = 1 - np.exp(-svm.gamma) * (1 + svm.gamma) + 0.5 / svm.C
    coefficients, intercepts, held_out = fit_least_squares(kernel, labels, groups, 0.5 / ridge)
    tested, fold_of = splits.can_be_held_out(labels, groups), splits.assign_folds(labels, groups, FOLDS)
    mixing, held_out[tested] = fit_mixing(held_out[tested], labels[tested], fold_of[tested])
    held_out[~tested] = np.nan
    mix = (slope * mixing.matrix.T @ coefficients).astype(np.float32)
    parts = [slice(start, start + ROWS) for start in range(0, len(stored), ROWS)]
    terms = []
    for term, (weight, directions) in enumerate(zip(divergence.weights, divergence.directions, strict=True)):
        summed = np.sum(
            [mix[:, rows] @ stored.vectors.only(term).take(rows).term(0) for rows in parts], axis=0
        )
        if directions is not None:
            summed -= summed @ directions.term(0).T @ directions.term(0)
        terms.append(summed * np.float32(np.sqrt(weight)))
    novelty = fit_novelty(-held_out[tested].max(axis=1), typicality, labels, in_reference=True)
    folded = Folded(vectors.pack(terms), mixing(intercepts), mixing.calibration, novelty)
    return folded, mixing.calibration.probabilities(held_out)
