"""From a model file to a fitted estimator."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kscm_dask.api.models import Place, open_model
from kscm_dask.api.request import Request
from kscm_dask.estimators.classifier import KSCMClassifier
from kscm_dask.estimators.spatial import MultiScaleSHMM

if TYPE_CHECKING:
    from kscm_dask.features.external import Cue


def load_model(
    path: Place, *, cues: "Sequence[Cue]" = (), backbone: str | None = None, device: str = "cpu"
) -> KSCMClassifier | MultiScaleSHMM:
    """Read a model file as a fitted estimator. No code is loaded, and every part is checked.

    Parameters
    ----------
    path : path or URL
        A model file. A kernel store gives an estimator that can only search.
    cues : sequence of Cue
        Your own cues, if the model was fitted with any.
    backbone : str, optional
        Where the model's pretrained network is now, if it has moved.
    device : str, default="cpu"
        Where that network runs.

    Returns
    -------
    KSCMClassifier or MultiScaleSHMM

    Examples
    --------
    >>> from kscm_dask import load_model
    >>> len(load_model("demo/model.kscm").classes_)
    5
    """
    loaded = open_model(path, Request({"backbone": backbone, "device": device}), cues)
    estimator = MultiScaleSHMM() if loaded.model.settings.method == "shmm" else KSCMClassifier()
    given = loaded.parameters()
    estimator.set_params(**{name: given[name] for name in estimator.get_params() if name in given})
    return estimator._adopt(loaded)
