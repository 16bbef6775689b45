"""Image classification with kernels between hidden Markov models.

`KSCMClassifier` learns from a folder of labelled pictures, and `load_model` reads a saved one. `evaluate`,
`audit` and `write_kernel_store` do what the commands of the `kscm` program do. The examples in these
docstrings run beside the folder that `kscm demo -o demo` makes.

Examples
--------
>>> from kscm_dask import KSCMClassifier
>>> model = KSCMClassifier().fit("demo/train")
>>> model.predict(["demo/test/lake/lake-test-00.png"]).tolist()
['lake']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kscm_dask.api.audit import audit as audit
    from kscm_dask.api.evaluate import evaluate as evaluate
    from kscm_dask.api.kernel import divergence_array as divergence_array
    from kscm_dask.api.kernel import pairwise_divergence as pairwise_divergence
    from kscm_dask.api.kernel import write_kernel_store as write_kernel_store
    from kscm_dask.api.map_raster import map_raster as map_raster
    from kscm_dask.api.suggest import suggest as suggest
    from kscm_dask.errors import KSCMError as KSCMError
    from kscm_dask.estimators.classifier import KSCMClassifier as KSCMClassifier
    from kscm_dask.estimators.loading import load_model as load_model
    from kscm_dask.estimators.spatial import MultiScaleSHMM as MultiScaleSHMM
    from kscm_dask.features.external import Cue as Cue
    from kscm_dask.reports.annotation import Annotation as Annotation
    from kscm_dask.reports.audit import Audit as Audit
    from kscm_dask.reports.evaluation import Evaluation as Evaluation
    from kscm_dask.reports.explanation import Explanation as Explanation
    from kscm_dask.reports.raster_map import RasterMap as RasterMap
    from kscm_dask.reports.suggestions import Suggestions as Suggestions
    from kscm_dask.runtime.cluster import connect as connect

__version__ = "0.1.0"

# Imported on first use: scikit-learn and Dask take seconds, and most commands need only one of them.
_HOMES = {
    "Annotation": "reports.annotation",
    "Audit": "reports.audit",
    "Cue": "features.external",
    "Evaluation": "reports.evaluation",
    "Explanation": "reports.explanation",
    "KSCMClassifier": "estimators.classifier",
    "KSCMError": "errors",
    "MultiScaleSHMM": "estimators.spatial",
    "Suggestions": "reports.suggestions",
    "RasterMap": "reports.raster_map",
    "audit": "api.audit",
    "connect": "runtime.cluster",
    "divergence_array": "api.kernel",
    "evaluate": "api.evaluate",
    "load_model": "estimators.loading",
    "map_raster": "api.map_raster",
    "pairwise_divergence": "api.kernel",
    "suggest": "api.suggest",
    "write_kernel_store": "api.kernel",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
