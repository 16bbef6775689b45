"""scikit-learn's own estimator checks. They pass tables of numbers, so each row is drawn as a tiny image."""

import numpy as np
import pytest
from sklearn.utils import InputTags
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import check_is_fitted, validate_data

from kscm_dask import KSCMClassifier, MultiScaleSHMM
from kscm_dask.features import gabor

SIDE = 16
GRAIN = np.random.default_rng(0).uniform(-8, 8, (SIDE, SIDE, 3))


def as_images(table):
    """Give each row a colour: its values go to the three channels in turn."""
    table = np.where(abs(table) > 50, table % 10 - 5, table)  # some checks centre their values on 100
    channels = np.stack([table[:, at % table.shape[1] :: 3].mean(axis=1) for at in range(3)], axis=1)
    return list(np.uint8(128 + 110 * np.tanh(channels / 3)[:, None, None] + GRAIN))


class OnRows:
    """Checks the table, and passes images on. The labels go through untouched."""

    def fit(self, X, y):
        return super().fit(as_images(validate_data(self, X)), y)

    def predict_proba(self, X):
        return super().predict_proba(self._images(X))

    def score(self, X, y):
        return super().score(self._images(X), y)

    def _images(self, X):
        check_is_fitted(self, "model_")
        return as_images(validate_data(self, X, reset=False))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags()
        return tags


class KernelOnRows(OnRows, KSCMClassifier):
    def transform(self, X):
        return super().transform(self._images(X))


class SpatialOnRows(OnRows, MultiScaleSHMM):
    pass


FIXED = {
    "symmetry": "none",
    "projection": "off",
    "gamma": 0.5,
    "C": 10,
    "weights": {"moments": 1, "layout": 0, "joint": 0},
}
ESTIMATORS = [
    KernelOnRows(side=SIDE, cues=["moments"], states=1, gaussians=1, n_jobs=1, **FIXED),
    SpatialOnRows(block_sizes=[32], projection="off", n_jobs=1),
]


CANNOT_HOLD = {
    "check_classifiers_regression_target": "a float such as 0.5 may name a class",
    "check_supervised_y_2d": "a column of labels is taken without a warning",
}
ROUNDED = dict.fromkeys(
    ("check_methods_sample_order_invariance", "check_methods_subset_invariance"),
    "float32 sums round differently in another batch, by more than the 1e-7 allowed",
)


def checks(estimator, may_fail):
    for _, check in estimator_checks_generator(estimator):
        name, variant = check.func.__name__, check.keywords
        # Arrays of other libraries, and read-only tables, would get no further than our adaptor.
        if name != "check_array_api_input" and not variant.get("readonly_memmap"):
            marks = []
            if reason := (CANNOT_HOLD | may_fail).get(name):
                marks = [pytest.mark.xfail(reason=reason, strict=name in CANNOT_HOLD)]
            yield pytest.param(estimator, check, id=f"{type(estimator).__name__}-{name}", marks=marks)


@pytest.mark.parametrize("estimator, check", [*checks(ESTIMATORS[0], ROUNDED), *checks(ESTIMATORS[1], {})])
def test_check(estimator, check, monkeypatch):
    monkeypatch.setattr(gabor, "SPATIAL_SIDE", 64)  # or each of thousands of rows is enlarged to 384 x 256
    check(estimator)
