"""Finding the stored images nearest to new ones."""

from typing import Any

import numpy as np

from kscm_dask.api.applying import all_results, applying
from kscm_dask.api.models import LoadedModel, Place, open_model
from kscm_dask.api.request import Request
from kscm_dask.compute.arrays import Floats
from kscm_dask.errors import SettingsError
from kscm_dask.pipeline.apply import apply, searching
from kscm_dask.reports.similar import SimilarImages


def similar(model: Place | LoadedModel, X: Any, k: int = 5, **options: Any) -> SimilarImages:
    """Find the k nearest images of a model or a kernel store, for each image of X."""
    request = Request(options)
    if k < 1:
        raise SettingsError(f"k must be at least 1, not {k}")
    loaded = open_model(model, request)
    loaded.model.gallery("searching")
    with applying(X, request) as (runtime, images):
        found = list(apply(runtime, loaded.model, loaded.external, images, searching(k)))
    return SimilarImages(loaded.model, found, request.run.n_jobs)


def nearest(model: Place | LoadedModel, X: Any, k: int = 5, **options: Any) -> tuple[np.ndarray, Floats]:
    """Give the names and the divergences of the k nearest images as arrays. All of X must be readable."""
    found = similar(model, X, k, **options)
    neighbours, names = all_results(found.found), np.array(found.model.catalogue.names)
    return np.array([names[each.rows] for each in neighbours]), np.array(
        [each.divergences for each in neighbours]
    )
