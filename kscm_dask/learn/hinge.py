"""The one-vs-rest SVM with the hinge loss, on a precomputed kernel."""

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import Mapper


def fit_svm(kernel: Floats, labels: Ints, classes: int, C: float, mapper: Mapper) -> tuple[Floats, Floats]:
    """Coefficients (classes, images) and intercepts: scores are K @ coefficients.T + intercepts.

    The kernel is C-ordered float64, or scikit-learn copies it for every class.
    """
    from sklearn import config_context
    from sklearn.svm import SVC

    def against_the_rest(label: int) -> tuple[Floats, float]:
        inside = labels == label
        coefficients = np.zeros(len(labels))
        if inside.all() or not inside.any():  # a fold may hold out every group of a class
            return coefficients, 1.0 if inside.all() else -1.0
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm = SVC(kernel="precomputed", C=C, tol=1e-4, random_state=0).fit(kernel, inside)
        coefficients[svm.support_] = svm.dual_coef_[0]
        return coefficients, float(svm.intercept_[0])

    if classes == 2:
        coefficients, intercept = against_the_rest(1)
        return np.stack([-coefficients, coefficients]), np.array([-intercept, intercept])
    rows, intercepts = zip(*mapper(against_the_rest, range(classes)), strict=True)
    return np.stack(rows), np.array(intercepts)
