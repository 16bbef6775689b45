"""What the estimators share: fitting through the pipeline, predicting, saving."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from kscm_dask.compute.arrays import Floats
from kscm_dask.config import NAMES
from kscm_dask.errors import KSCMError
from kscm_dask.estimators.validation import LABEL_TYPES, as_images, as_labelled, as_settings
from kscm_dask.features.outside import Outside
from kscm_dask.model.records import Model
from kscm_dask.pipeline import predict
from kscm_dask.pipeline.about import describe_model
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.survey import readable
from kscm_dask.pipeline.train import Plan, outside_for, train
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.session import session
from kscm_storage import model_file

T = TypeVar("T")


def each_result(results: Iterator[tuple[Image, T | str]]) -> list[T]:
    """An array cannot hold an error in one row, so any unreadable image fails the call."""
    found = list(results)
    if errors := [f"{image.source.name}: {result}" for image, result in found if isinstance(result, str)]:
        raise KSCMError("\n".join(errors))
    return [result for _, result in found if not isinstance(result, str)]


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    work: str | os.PathLike[str] | None
    skip_unreadable: bool
    device: str
    model_: Model
    outside_: Outside

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params(deep=False).items() if name in NAMES}

    def _session(self, stores: bool = False) -> AbstractContextManager[Runtime]:
        return session(None if self.work is None else os.fspath(self.work), stores)

    def _adopt(self, model: Model, outside: Outside) -> Self:
        self.model_, self.outside_ = model, outside
        self._labels = np.array([LABEL_TYPES[model.label_type](name) for name in model.classes])
        self._order = np.argsort(self._labels)  # the model sorts names as text, and scikit-learn by value
        self.classes_ = self._labels[self._order]
        return self

    def fit(
        self, X: Any, y: Any = None, groups: Iterable[Any] | None = None, *, reference: Any = None
    ) -> Self:
        """X is a sequence of paths or arrays or, without y, a folder of class folders or a CSV list.

        Images of one group stay on one side of every inner split. `reference` gives other images, which
        need no labels, for the reference model.
        """
        settings, own = as_settings(self._given())
        images, label_type = as_labelled(X, y, groups)
        outside = outside_for(settings, own, self.device)
        with self._session(stores=True) as runtime:
            pool = readable(runtime, images, settings, self.skip_unreadable)
            others = (
                None
                if reference is None
                else readable(runtime, as_images(reference), settings, self.skip_unreadable)
            )
            model = train(runtime, pool, Plan(settings, outside, others))
        return self._adopt(replace(model, label_type=label_type), outside)  # type: ignore[arg-type]

    def _verdicts(self, X: Any) -> list[predict.Prediction]:
        check_is_fitted(self)
        with self._session() as runtime:
            return each_result(predict.predict(runtime, self.model_, self.outside_, as_images(X)))

    def predict_proba(self, X: Any) -> Floats:
        """(images, classes), in the order of `classes_`, as if all classes were equally common."""
        verdicts = self._verdicts(X)
        return np.array([verdict.probabilities[self._order] for verdict in verdicts]).reshape(
            -1, len(self._order)
        )

    def predict(self, X: Any) -> np.ndarray:
        best = [verdict.probabilities.argmax() for verdict in self._verdicts(X)]
        return np.asarray(self._labels[np.array(best, np.int64)])

    def novelty(self, X: Any) -> Floats:
        """In [0, 1]. Rejecting images above 1 − r rejects about a share r of the familiar ones."""
        return np.array([verdict.novelty for verdict in self._verdicts(X)], float)

    def info(self) -> dict[str, Any]:
        """The classes, the settings and all that was chosen by cross-validation."""
        check_is_fitted(self)
        return describe_model(self.model_)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        model_file.save(self.model_, os.fspath(path))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags
