"""A linear one-vs-rest SVM on the Nyström features of landmark images (Williams and Seeger, 2001).

With K the kernel to the landmarks and M the kernel among them, the features are K·M^(−½). They are never
formed: the squared hinge loss is minimised over coefficients β of K itself, with the penalty ½ βᵀMβ.
Written as β = P·u, where P whitens the Hessian of the all-active case, the problem is well conditioned.
"""

import numpy as np
import scipy.linalg
import scipy.optimize

from kscm_dask.arrays import Bools, Floats, Ints

MOST_STEPS = 40


class LandmarkSVM:
    def __init__(self, kernel: Floats, among: Floats, C: float) -> None:
        """`kernel` is float32 (images, landmarks), and is centred in place. `among` is definite."""
        self.centre = kernel.mean(axis=0, dtype=np.float64)
        kernel -= self.centre.astype(np.float32)
        self.kernel, self.among, self.C = kernel, among.astype(np.float32), C
        hessian = among + 2 * C * (kernel.T @ kernel)
        # The jitter covers the rounding of a float32 product, and repeated landmarks.
        hessian[np.diag_indices_from(hessian)] += 1e-4 * np.trace(hessian) / len(hessian)
        root = scipy.linalg.cholesky(hessian, overwrite_a=True, check_finite=False)
        self.whitening = scipy.linalg.lapack.dtrtri(root, overwrite_c=True)[0].astype(np.float32)

    def fit(self, labels: Ints, classes: int, used: Bools) -> tuple[Floats, Floats]:
        """Coefficients (classes, landmarks) and intercepts, from the `used` images alone."""
        signs = (2 * np.eye(classes, dtype=np.float32)[labels] - 1) * used[:, None]
        bias_scale = 1 / np.sqrt(2 * self.C * len(labels))

        def unpack(flat: Floats) -> tuple[Floats, Floats]:
            u = flat.reshape(-1, classes).astype(np.float32)
            return self.whitening @ u[1:], u[0] * np.float32(bias_scale)

        def objective(flat: Floats) -> tuple[float, Floats]:
            beta, bias = unpack(flat)
            slack = np.maximum(np.abs(signs) - signs * (self.kernel @ beta + bias), 0)
            pull, penalty = np.float32(-2 * self.C) * signs * slack, self.among @ beta
            loss = 0.5 * np.sum(beta * penalty, dtype=np.float64) + self.C * np.sum(
                slack**2, dtype=np.float64
            )
            gradient = (penalty.T + pull.T @ self.kernel) @ self.whitening
            return float(loss), np.vstack([pull.sum(axis=0) * bias_scale, gradient.T]).ravel()

        start = np.zeros((len(self.among) + 1) * classes)
        start -= objective(start)[1]  # Newton's step while every image is active: the least-squares fit
        found = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", options={"maxiter": MOST_STEPS}
        )
        beta, bias = unpack(found.x)
        return beta.T.astype(np.float64), bias - self.centre @ beta

    def scores(self, rows: Bools, coefficients: Floats, intercepts: Floats) -> Floats:
        centred = self.kernel @ coefficients.T.astype(np.float32)
        return np.asarray(centred[rows] + coefficients @ self.centre + intercepts)
