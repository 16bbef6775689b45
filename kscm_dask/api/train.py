"""Training a model, and adding to one."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from kscm_dask.api import inputs
from kscm_dask.api.labels import named_priors
from kscm_dask.api.models import LoadedModel, Place, open_model, with_shared_labels
from kscm_dask.api.pool import find_pool
from kscm_dask.api.request import Request
from kscm_dask.config import wanted_network
from kscm_dask.features.backbones import identify
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.framing import first_framing
from kscm_dask.model.model import LabelType
from kscm_dask.model.pool import LearnedPool
from kscm_dask.pipeline import add as adding
from kscm_dask.pipeline import train as training
from kscm_dask.pipeline.check import readable
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.labels import warn_of_greyness
from kscm_dask.runtime.runtime import Runtime


def make_recipe(request: Request, classes: tuple[str, ...] = (), label_type: LabelType = "str") -> Recipe:
    """Settle all that can be checked before any image is read."""
    if "priors" in request.given:
        request.given["priors"] = named_priors(request.given["priors"], classes, label_type)
    name, side = wanted_network(request.given)
    found = None if name is None else identify(name, side)
    settings = request.settings(found.cues if found else ())
    backbone = found if settings.has_network else None
    external = ExternalCues(settings.external_cues, request.own_cues, backbone, request.run.device)
    return Recipe(settings, external, first_framing(settings))


def with_reference(runtime: Runtime, recipe: Recipe, request: Request) -> Recipe:
    """Check the images that the request names for the reference model, and add them to the recipe."""
    if request.extra.reference is None:
        return recipe
    data = inputs.unlabelled(request.extra.reference, request)
    checked = readable(runtime, data, recipe.settings, request.run.skip_unreadable)
    return replace(recipe, reference=checked.in_content_order(recipe.settings.seed).images)


def train(X: Any, y: Any = None, groups: Any = None, **options: Any) -> LoadedModel:
    """Fit a model to labelled images."""
    request = Request(options)
    data, label_type = inputs.labelled(X, y, groups, request)
    recipe = make_recipe(request, data.classes(), label_type)
    pool = find_pool(X, data, request)
    (data,) = inputs.with_masks([data], request)
    with request.session(X) as runtime:
        data = readable(runtime, data, recipe.settings, request.run.skip_unreadable)
        warn_of_greyness(data)
        model, external = training.train(runtime, data, with_reference(runtime, recipe, request), pool)
    return LoadedModel(replace(model, label_type=label_type), external, request.given.get("backbone"))


def add(model: Place | LoadedModel, X: Any, y: Any = None, groups: Any = None, **options: Any) -> LoadedModel:
    """Teach a model more images or classes, under the same reference model."""
    request = Request(options)
    loaded = open_model(model, request)
    adding.extensible(old := loaded.model)
    arrays = (re.fullmatch(r"X\[(\d+)]", name) for name in old.catalogue.names)
    first = max((int(found[1]) + 1 for found in arrays if found), default=0)  # as if X were appended
    loaded, data = with_shared_labels(loaded, *inputs.labelled(X, y, groups, request, first))
    pool = None if isinstance(old.pool, LearnedPool) else find_pool(X, data, request)
    with request.session((model, X)) as runtime:
        data = readable(runtime, data, old.settings, request.run.skip_unreadable, old.framing)
        grown = runtime.repair_and_retry(
            partial(adding.add, runtime, loaded.model, loaded.external, data, pool)
        )
    return replace(loaded, model=grown)
