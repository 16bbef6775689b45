"""The kernel method of Qi et al. (2010) as a scikit-learn estimator."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kscm_dask.compute.arrays import Floats
from kscm_dask.config import Adaptation, Divergence, Loss, Preset, Projection, Symmetry
from kscm_dask.estimators.base import ImageClassifier, each_result
from kscm_dask.estimators.validation import as_images, as_labelled
from kscm_dask.features.cues import Cue
from kscm_dask.pipeline import predict
from kscm_dask.pipeline.add import add
from kscm_dask.pipeline.survey import readable


class KSCMClassifier(ImageClassifier):
    """Classifies images, given as paths or arrays, by a kernel between their hidden Markov models.

    A parameter left at None takes the preset's value, or is chosen by cross-validation. They are those of
    the command line, which docs/commands.md describes; `work` is a workspace to keep and reuse.
    """

    def __init__(
        self,
        *,
        preset: Preset = "default",
        method: Literal["kernel", "dthmm"] = "kernel",
        cues: Sequence[str | Cue] | None = None,
        weights: Mapping[str, float] | None = None,
        loss: Loss | None = None,
        gamma: float | None = None,
        C: float | None = None,
        symmetry: Symmetry | None = None,
        projection: Projection | None = None,
        side: int | None = None,
        states: int | None = None,
        gaussians: int | None = None,
        dimensions: int | None = None,
        coordinates: float | None = None,
        temper: float | None = None,
        relevance: float | None = None,
        em_steps: int | None = None,
        adaptation: Adaptation | None = None,
        divergence: Divergence | None = None,
        copies: int | None = None,
        compact: bool | None = None,
        exact_limit: int | None = None,
        landmarks: int | None = None,
        bands: Sequence[int] | None = None,
        max_megapixels: float | None = None,
        backbone: str | os.PathLike[str] | None = None,
        device: str = "cpu",
        seed: int = 0,
        skip_unreadable: bool = False,
        work: str | os.PathLike[str] | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def add(self, X: Any, y: Any = None, groups: Iterable[Any] | None = None) -> Self:
        """Learn more images or classes, under the same reference model and settings."""
        check_is_fitted(self)
        if y is not None:  # 2.0 names the class 2
            whole = self.model_.label_type == "int"
            y = [
                int(label) if whole and isinstance(label, float) and label.is_integer() else label
                for label in y
            ]
        images, label_type = as_labelled(X, y, groups)
        with self._session() as runtime:
            pool = readable(runtime, images, self.model_.settings, self.skip_unreadable, self.model_.framing)
            model = runtime.repair_and_retry(
                lambda: add(runtime, self.model_, self.outside_, pool, label_type)
            )
        return self._adopt(model, self.outside_)

    def similar(self, X: Any, k: int = 5) -> tuple[np.ndarray, Floats]:
        """The names of the k nearest training images, (images, k), and their divergences."""
        check_is_fitted(self)
        with self._session() as runtime:
            found = each_result(predict.similar(runtime, self.model_, self.outside_, as_images(X), k))
        names = np.array(self.model_.catalogue.names)
        return np.array([names[each.rows] for each in found]), np.array([each.divergences for each in found])
