"""Choosing the images that are worth labelling next."""

import logging
import os
from functools import partial
from typing import Any

import numpy as np

from kscm_dask.api import inputs
from kscm_dask.api.models import Place, open_trained
from kscm_dask.api.parameters import in_scope, takes
from kscm_dask.api.request import Request
from kscm_dask.api.train import make_recipe, with_reference
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.suggest import most_informative, most_representative
from kscm_dask.reports.suggestions import Suggestions, check_list_target
from kscm_dask.text import counted
from kscm_storage.pool_files import pool_beside as pool_beside

log = logging.getLogger("kscm")


@takes(name for name in in_scope("features") if name != "priors")
def suggest(X: Any, n: int = 50, *, model: Any = None, **options: Any) -> Suggestions:
    """Choose the images that are worth labelling next, as `kscm suggest` does.

    Without a model they are the most representative ones. With a model they stand for the images of which
    it is least sure. No two show the same picture, and none shows one that the model holds.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        One path stands for all images at it. Labels are not needed.
    n : int, default=50
        How many to choose.
    model : path or fitted estimator, optional
        The model that was trained on the labels so far.
    {options}

    Returns
    -------
    Suggestions

    Examples
    --------
    >>> from kscm_dask import suggest
    >>> len(suggest("demo/test", 10, model="demo/model.kscm").paths)
    10
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise SettingsError(f"`n` must be a whole number of at least 1, not {n}")
    request = Request(options)
    loaded = None if model is None else open_trained(model, request)
    recipe = (
        Recipe(loaded.model.settings, loaded.external, loaded.model.framing)
        if loaded
        else make_recipe(request)
    )
    data, skip = inputs.unlabelled(X, request), request.run.skip_unreadable
    if not data.images:
        raise KSCMError(f"there are no images in {', '.join(inputs.typed_places(X)) or 'X'}")
    with request.session(X) as runtime:
        if loaded is None:
            job = partial(most_representative, runtime, data, with_reference(runtime, recipe, request))
        else:
            job = partial(most_informative, runtime, data, loaded.model, recipe)
        choice = runtime.repair_and_retry(partial(job, int(n), skip))
    if len(choice.images) < n:
        log.warning("found only %s to suggest", counted(len(choice.images), "different picture"))
    row_of = {image.source: row for row, image in enumerate(data.images)}
    indices = [row_of[image.source] for image in choice.images]
    return Suggestions(choice, indices, loaded.model.classes if loaded else (), request.run.n_jobs)


def check_target(output: Place, places: inputs.Places) -> None:
    """Refuse, before any work, a place to which the list cannot be saved."""
    inputs.refuse_as_output(os.fspath(output), places, "suggestions")
    check_list_target(output)


def page_beside(output: str) -> str:
    """Name the page that goes with a list."""
    return f"{output.removesuffix('.csv')}.html"
