"""The kernel method of Qi et al. (2010) as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from kscm_dask.api import explain, predict, similar, train
from kscm_dask.compute.arrays import Floats
from kscm_dask.config import RUN_OPTIONS, SETTINGS
from kscm_dask.estimators.base import ImageClassifier

if TYPE_CHECKING:
    from kscm_dask.reports.explanation import Explanation

_TAKEN = [*(name for name, setting in SETTINGS.items() if setting.about.parts != ("shmm",)), *RUN_OPTIONS]


class KSCMClassifier(TransformerMixin, ImageClassifier, takes=_TAKEN):  # type: ignore[misc]
    """Classify images, given as paths or arrays, by a kernel between their hidden Markov models.

    A setting left at None takes the preset's value, or is chosen by cross-validation. After fitting,
    `priors`, `bands`, `max_megapixels` and the options of the run can still be changed.

    Parameters
    ----------
    {options}

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels, sorted.

    See Also
    --------
    MultiScaleSHMM : One spatial HMM for each class and block size.
    load_model : Read a saved model.

    Examples
    --------
    >>> from kscm_dask import KSCMClassifier
    >>> model = KSCMClassifier().fit("demo/train")
    >>> model.classes_.tolist()
    ['city', 'coast', 'forest', 'lake', 'mountain']
    >>> model.score("demo/test") > 0.9
    True
    """

    def add(self, X: Any, y: Any = None, groups: Iterable[Any] | None = None) -> Self:
        """Learn more images or classes, under the same reference model and settings.

        Parameters
        ----------
        X, y, groups
            As for `fit`. A picture that the model already holds takes its new label.

        Returns
        -------
        self

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> load_model("demo/model.kscm").add("demo/test").info()["images"]
        180
        """
        return self._adopt(train.add(self._fitted(), X, y, groups, **self._options()))

    def similar(self, X: Any, k: int = 5) -> tuple[np.ndarray, Floats]:
        """Find the nearest training images of each image.

        Parameters
        ----------
        X : sequence of images, path or DataFrame
        k : int, default=5

        Returns
        -------
        names : array of shape (images, k)
            The nearest first. Arrays are named X[0], X[1] and so on, counting on through each `add`.
        divergences : array of shape (images, k)

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> names, divergences = load_model("demo/model.kscm").similar(["demo/train/city/city-train-00.png"])
        >>> str(names[0, 0]), float(divergences[0, 0])
        ('demo/train/city/city-train-00.png', 0.0)
        """
        return similar.nearest(self._fitted(), X, k, **self._options())

    def explain(self, image: Any, label: Any = None) -> "Explanation":
        """Show which blocks, cues and training images decided one image's class.

        Parameters
        ----------
        image : path, URL, Pillow image or array
        label : optional
            Explain this class instead of the predicted one.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> explanation = load_model("demo/model.kscm").explain("demo/test/city/city-test-00.png")
        >>> explanation.save_html("why.html")
        """
        return explain.explain(self._fitted(), image, label, **self._options())

    def transform(self, X: Any) -> Floats:
        """Turn images into vectors whose squared distances are the model's divergences.

        It needs the local divergence, and a model that is not compact.

        Parameters
        ----------
        X : sequence of images, path or DataFrame

        Returns
        -------
        float32 array of shape (images, length)

        Examples
        --------
        >>> from kscm_dask import load_model
        >>> model = load_model("demo/model.kscm")
        >>> model.transform("demo/test/city").shape == (12, model.info()["fitted"]["vector_length"])
        True
        """
        return predict.transform(self._fitted(), X, **self._options())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags
