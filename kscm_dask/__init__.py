"""Image classification with kernels between hidden Markov models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kscm_dask.errors import KSCMError

if TYPE_CHECKING:
    from kscm_dask.estimators.classifier import KSCMClassifier
    from kscm_dask.estimators.functions import load_model, pairwise_divergence
    from kscm_dask.estimators.spatial import MultiScaleSHMM
    from kscm_dask.features.cues import Cue
    from kscm_dask.runtime.cluster import connect

__version__ = "0.1.0"
__all__ = [
    "Cue",
    "KSCMClassifier",
    "KSCMError",
    "MultiScaleSHMM",
    "connect",
    "load_model",
    "pairwise_divergence",
]

# Imported on first use: scikit-learn and Dask take seconds, and most commands need only one of them.
_HOMES = {
    "Cue": "kscm_dask.features.cues",
    "KSCMClassifier": "kscm_dask.estimators.classifier",
    "MultiScaleSHMM": "kscm_dask.estimators.spatial",
    "connect": "kscm_dask.runtime.cluster",
    "load_model": "kscm_dask.estimators.functions",
    "pairwise_divergence": "kscm_dask.estimators.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
