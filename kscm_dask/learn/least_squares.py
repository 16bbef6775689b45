"""The one-vs-rest least-squares SVM (Suykens and Vandewalle, 1999), exact or on landmark images.

All classes share one Cholesky factor, and so do the scores that each image would get with its group
left out. That makes cross-validation cost no more than a fit.
"""

from collections import deque
from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.compute.batching import Mapper
from kscm_dask.compute.cholesky import factorise, inverse_factor
from kscm_dask.learn.radial import make_definite

STRIP = 2048  # rows made float64 at a time
BLOCK = 384  # landmarks; 4096 of them make 66 pairs of blocks


def targets_of(labels: Ints, classes: int) -> Floats:
    """Give (images, classes), with 1 for an image's own class and -1 for the others."""
    return np.where(labels[:, None] == np.arange(classes), 1.0, -1.0)


def ridge_of(C: float) -> float:
    """Turn the SVM's C into what is added to the kernel's diagonal."""
    return max(0.5 / C, 1e-4)  # less would let the rounding of float32 divergences show


def inverse_root(kernel: Floats, ridge: float, mapper: Mapper, definite: bool = False) -> Floats:
    """Find the lower triangular L with LᵀL = (K + 1 + ridge·I)⁻¹. The constant stands for the intercept."""
    system = np.add(kernel, 1, dtype=np.float64, order="C")
    if definite:
        make_definite(system)
    system[np.diag_indices_from(system)] += ridge
    try:
        return inverse_factor(system, mapper)
    except np.linalg.LinAlgError:  # rounding among many near copies can outweigh the ridge
        return inverse_root(kernel, 2 * ridge, mapper, definite=True)


def fit_least_squares(
    kernel: Floats, labels: Ints, groups: Ints, C: float, mapper: Mapper = map
) -> tuple[Floats, Floats, Floats]:
    """Fit coefficients (classes, images) and intercepts. Also returns scores with each group left out."""
    targets = targets_of(labels, int(labels.max()) + 1)
    root = inverse_root(kernel, ridge_of(C), mapper)
    alphas = root.T @ (root @ targets)
    return alphas.T.copy(), alphas.sum(axis=0), targets - held_out_residuals(root, alphas, groups)


def held_out_residuals(root: Floats, alphas: Floats, groups: Ints) -> Floats:
    """Compute how far each image's scores miss its targets when its group is left out of the fit."""
    residuals = alphas / np.einsum("ij,ij->j", root, root)[:, None]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        columns = root[:, members := np.flatnonzero(groups == group)]
        residuals[members] = np.linalg.solve(columns.T @ columns, alphas[members])
    return np.asarray(residuals)


class LandmarkSVM:
    """A linear SVM on Nyström features (Williams and Seeger, 2001).

    With K the kernel to the landmarks and M the kernel among them, the features are K·M^(−½). They are
    never formed: the same fit is that of coefficients β of K itself, under the penalty βᵀMβ.
    """

    def __init__(
        self, kernel: Floats, landmarks: Ints, among: Floats, labels: Ints, C: float, mapper: Mapper
    ) -> None:
        """`kernel` is float32 (images, landmarks), and `landmarks` are rows of it."""
        self.landmarks = landmarks
        self.kernel, self.targets = kernel, targets_of(labels, int(labels.max()) + 1)
        self.centre, self.mapper = kernel.mean(axis=0, dtype=np.float64), mapper
        self.normal, self.moments = self._sums(np.arange(len(labels)))
        self.normal[1:, 1:] += ridge_of(C) * among
        self.normal[np.diag_indices_from(self.normal)] += 1e-4  # landmarks may repeat

    def fit(self, without: Bools | None = None) -> tuple[Floats, Floats]:
        """Fit coefficients (classes, landmarks) and intercepts, `without` some images."""
        kept = np.ones(len(self.normal), bool)
        if without is None:
            normal, moments = self.normal.copy(), self.moments
        else:
            less_normal, less_moments = self._sums(np.flatnonzero(without))
            # Their landmarks go too. No new image is a landmark, and all of a small class's images are.
            kept[1:] = ~without[self.landmarks]
            normal = np.subtract(self.normal, less_normal, out=less_normal)[kept].compress(kept, axis=1)
            moments = (self.moments - less_moments)[kept]
        factorise(normal, self.mapper)
        beta = np.zeros_like(self.moments)
        beta[kept] = scipy.linalg.cho_solve((normal.T, False), moments, check_finite=False)
        return beta[1:].T.copy(), beta[0] - self.centre @ beta[1:]

    def held_out(self, out: Bools) -> Floats:
        """Score some images by an SVM that was fitted to the others."""
        coefficients, intercepts = self.fit(without=out)
        return np.concatenate(
            [self.kernel[rows] @ coefficients.T + intercepts for rows in _strips(np.flatnonzero(out))]
        )

    def _sums(self, rows: Ints) -> tuple[Floats, Floats]:
        """Compute XᵀX and XᵀY over some rows, where X is a constant beside the centred kernel."""
        size, strips = 1 + len(self.centre), _strips(rows)
        normal, moments = np.zeros((size, size)), np.zeros((size, self.targets.shape[1]))
        normal[0, 0], moments[0] = len(rows), self.targets[rows].sum(axis=0)
        starts = range(0, len(self.centre), BLOCK)

        def design(strip: Ints, start: int) -> Floats:
            return np.asarray(self.kernel[strip, start : start + BLOCK] - self.centre[start : start + BLOCK])

        def fill(pair: tuple[int, int]) -> None:  # each pair of blocks writes its own entries
            down, across = (slice(1 + start, 1 + start + BLOCK) for start in pair)
            for strip in strips:
                left = design(strip, pair[0])
                normal[down, across] += left.T @ (left if down == across else design(strip, pair[1]))
                if down == across:
                    normal[down, 0] += left.sum(axis=0)
                    moments[down] += left.T @ self.targets[strip]
            normal[across, down] = normal[down, across].T

        deque(self.mapper(fill, combinations_with_replacement(starts, 2)), maxlen=0)
        normal[0] = normal[:, 0]
        return normal, moments


def _strips(rows: Ints) -> list[Ints]:
    return [rows[start : start + STRIP] for start in range(0, len(rows), STRIP)]
