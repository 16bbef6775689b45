"""What the estimators share. Each method is one call to the API."""

import inspect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from kscm_dask.api import annotate, parameters, predict, tables, train
from kscm_dask.api.annotate import Names
from kscm_dask.api.labels import as_values
from kscm_dask.api.models import LoadedModel, Place
from kscm_dask.api.request import Request
from kscm_dask.compute.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

    from kscm_dask.reports.annotation import Annotation


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of both estimators. A subclass names the parameters that it takes."""

    _taken: ClassVar[tuple[str, ...]] = ()
    _fixed: ClassVar[dict[str, Any]] = {}  # settings that are no parameters of the subclass

    def __init_subclass__(cls, takes: Sequence[str] = (), **more: Any) -> None:
        """Give the subclass a constructor that stores these parameters, and document them."""
        if takes:
            cls._taken = tuple(takes)
            this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
            signature = inspect.Signature([this, *parameters.keywords(takes)])

            def __init__(self: ImageClassifier, **given: Any) -> None:
                (bound := signature.bind(self, **given)).apply_defaults()
                for name, value in bound.kwargs.items():
                    setattr(self, name, value)

            __init__.__signature__ = signature  # type: ignore[attr-defined]
            cls.__init__, cls.__doc__ = __init__, parameters.documented(cls.__doc__, takes)  # type: ignore[method-assign, assignment]
        super().__init_subclass__(**more)

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Iterable[Any] | None = None,
        *,
        reference: Any = None,
        pool: Any = None,
        masks: Any = None,
        keywords: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Learn the classes of some images and, with masks, a keyword for each part of an image.

        Parameters
        ----------
        X : sequence of images, path or DataFrame
            Each image is a path, a URL, a Pillow image, or an array of shape (height, width) or (height,
            width, bands) in RGB order. Without y: a folder of class folders, a CSV list, or a DataFrame
            with such a list's columns.
        y : sequence, optional
            Each image's label. Labels keep their type.
        groups : sequence, optional
            Each image's group, such as its patient. A group stays on one side of every inner split.
        reference : sequence of images, path or DataFrame, optional
            Other images for the reference model, which need no labels.
        pool : sequence of images, path, DataFrame or "none", optional
            Unlabelled images to learn from too, such as those from which `suggest` chose X. By default
            they are found if X is a list that `suggest` wrote.
        masks : path or sequence, optional
            A folder of masks or a file of annotations; or a path, an array or None for each image.
        keywords : path or sequence of str, optional
            The names of the masks' values.
        unlabelled : int or str, optional
            The value or colour in the masks to ignore.

        Returns
        -------
        self

        Examples
        --------
        >>> from kscm_dask import KSCMClassifier
        >>> model = KSCMClassifier().fit("demo/train", masks="demo/masks", keywords="demo/keywords.txt")
        >>> model.info()["fitted"]["keywords"][:3]
        ['sky', 'grass', 'water']
        """
        extra = {"reference": reference, "masks": masks, "keywords": keywords, "unlabelled": unlabelled}
        return self._adopt(train.train(X, y, groups, pool=pool, **extra, **self._options()))

    def predict(self, X: Any) -> np.ndarray:
        """Name the likeliest class of each image.

        Parameters
        ----------
        X : sequence of images, path or DataFrame
            One path stands for all images at it. An unreadable image raises `KSCMError`.

        Returns
        -------
        array of shape (images,)

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").predict(["demo/test/city/city-test-00.png"]).tolist()
        ['city']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """Give each image's probability of each class, under the `priors`.

        Parameters
        ----------
        X : sequence of images, path or DataFrame

        Returns
        -------
        array of shape (images, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").predict_proba("demo/test/city").shape
        (12, 5)
        """
        found = predict.predict(self._fitted(), X, **self._options())
        return np.array([each.probabilities[self._order] for each in found]).reshape(-1, len(self._order))

    def decision_function(self, X: Any) -> Floats:
        """Score each class by the logarithm of its probability.

        Parameters
        ----------
        X : sequence of images, path or DataFrame

        Returns
        -------
        array of shape (images, classes)
            With two classes it has the shape (images,), and holds the log-odds of the second.

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").decision_function("demo/test/city").shape
        (12, 5)
        """
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return np.asarray(logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs)

    def novelty(self, X: Any) -> Floats:
        """Measure how unlike the training images each image is.

        Parameters
        ----------
        X : sequence of images, path or DataFrame

        Returns
        -------
        array of shape (images,)
            From 0 to 1. Rejecting the images above 1 − r loses about a share r of the familiar ones.

        Examples
        --------
        >>> import numpy as np
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").novelty([np.zeros((96, 128), np.uint8)]).tolist()
        [1.0]
        """
        return np.array(
            [each.novelty for each in predict.predict(self._fitted(), X, **self._options())], float
        )

    def predict_table(
        self, X: Any, reject: float = 0.0, *, top: int = 1, sort_into: Place | None = None
    ) -> "pd.DataFrame":
        """Give each image's label, probabilities and novelty, from one pass over the images.

        Parameters
        ----------
        X : sequence of images, path or DataFrame
            An unreadable image gets a row with an `error`, and raises nothing.
        reject : float, default=0
            Label the most novel images "unknown", at this rate of false rejections. The column `best_guess`
            then holds their likeliest class.
        top : int, default=1
            Give so many of the likeliest classes, in the columns `label_2`, `probability_2` and so on.
        sort_into : path or URL, optional
            Also link or copy each image into a subfolder of this for its label. No file is replaced.

        Returns
        -------
        pandas.DataFrame
            A row for each image, with `path`, `label`, `probability`, `novelty`, `error`, and `p_CLASS`
            for each class. It has the index of X, if that is a DataFrame or a Series.

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> table = load_model("demo/model.kscm").predict_table("demo/test/city")
        >>> list(table.columns[:6])
        ['path', 'label', 'probability', 'novelty', 'error', 'p_city']
        """
        return tables.predict_table(self._fitted(), X, reject, top, sort_into, **self._options())

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the share of images that are classified rightly.

        Parameters
        ----------
        X : sequence of images, path or DataFrame
        y : sequence, optional
            Each image's label, unless X brings its own.
        sample_weight : sequence of float, optional

        Returns
        -------
        float

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").score("demo/test") > 0.9
        True
        """
        return float(
            np.average(predict.is_right(self._fitted(), X, y, **self._options()), weights=sample_weight)
        )

    def annotate(self, X: Any, keywords: Names = None, *, output: Place | None = None) -> "list[Annotation]":
        """Name each part of each image: by a keyword or, if the model was fitted without masks, a region.

        Parameters
        ----------
        X : sequence of images, path or DataFrame
        keywords : path or sequence of str, optional
            Other names for the model's regions or keywords. Those with one name merge.
        output : path, optional
            Also write each image's mask, overlay and JSON to this folder, as `kscm annotate` does.

        Returns
        -------
        list of Annotation

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> annotations = load_model("demo/model.kscm").annotate("demo/test/lake")
        >>> annotations[0].mask.shape
        (96, 128)
        """
        return annotate.annotate(self._fitted(), X, keywords, output, **self._options())

    def info(self) -> dict[str, Any]:
        """Give the classes, the settings and all that was chosen by cross-validation.

        Returns
        -------
        dict
            What `kscm info --json` prints.

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").info()["classes"]["city"]
        24
        """
        return self._adjusted().model.describe()

    def save(self, path: Place) -> None:
        """Write the model file, which the command line reads too.

        Parameters
        ----------
        path : path or URL
            A file that is there already is replaced only if it is a model.

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").save("copy.kscm")
        """
        self._adjusted().save(path)

    def _fitted(self) -> LoadedModel:
        check_is_fitted(self)
        return self.model_

    def _adjusted(self) -> LoadedModel:
        """Give the fitted model, with the parameters that have been set since."""
        return self._fitted().adjusted(Request(self._options()))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._taken} | self._fixed

    def _adopt(self, loaded: LoadedModel) -> Self:
        labels = as_values(loaded.model.classes, loaded.model.label_type)
        self._order = np.argsort(labels)  # the model sorts names as text, and scikit-learn by value
        self.model_, self.classes_ = loaded, labels[self._order]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags
