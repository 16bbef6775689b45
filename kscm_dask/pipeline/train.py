"""From checked, labelled images to a model, by any method."""

from dataclasses import replace
from functools import partial

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.errors import SettingsError
from kscm_dask.features.external import ExternalCues
from kscm_dask.model.classifiers import Classifier, SingleClass
from kscm_dask.model.model import Model
from kscm_dask.model.validation import Validation
from kscm_dask.pipeline.classifiers.kernel import fit_kernel, make_compact
from kscm_dask.pipeline.classifiers.spatial import fit_spatial
from kscm_dask.pipeline.classifiers.trees import fit_trees
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.keywords import check_masks, fit_keywords
from kscm_dask.pipeline.labels import training_groups, warn_of_conflicts, warn_of_weak_classes
from kscm_dask.pipeline.noise import learn_flaw_limits, with_noise_limit
from kscm_dask.pipeline.pool import Pool, check_pool, with_pool
from kscm_dask.runtime.runtime import Runtime


def train(
    runtime: Runtime, data: Dataset, recipe: Recipe, pool: Pool | None = None
) -> tuple[Model, ExternalCues]:
    """Fit everything, the framing included, to these images alone, and then the classifier to any `pool`.

    Also returns the model's external cues.
    """
    data = data.in_content_order(recipe.settings.seed)
    settings = (recipe := recipe.fitted_to(data)).settings
    if settings.method == "shmm" and not settings.kernel_votes and "bands" in settings.cues:
        raise SettingsError(
            "the shmm method sees only three bands; add `kernel_votes`, or choose with `bands`"
        )
    pool = pool and check_pool(runtime, pool, settings, recipe.framing)
    recipe = with_noise_limit(runtime, data, recipe)
    classes, catalogue = data.classes(), data.catalogue()
    warn_of_conflicts(catalogue, classes)
    groups = None if data.masks and len(classes) == 1 else training_groups(catalogue, classes)
    masks = check_masks(runtime, data) if data.masks else {}
    classifier: Classifier = SingleClass()
    validation = flaw_limits = None
    if groups is not None:
        classifier, held_out = runtime.repair_and_retry(
            partial(_fit_classifier, runtime, data, recipe, catalogue.labels, groups)
        )
        validation = Validation.of(catalogue.labels, held_out)
        if settings.method != "kernel":  # whose novelty rises on poor images by itself
            flaw_limits = learn_flaw_limits(runtime, data, recipe.framing)
    model = Model(
        settings,
        classes,
        recipe.framing,
        catalogue,
        classifier,
        recipe.external.backbone,
        validation=validation,
        footprint=data.footprint(),
        flaw_limits=flaw_limits,
    )
    model.priors()  # a mistyped class should fail now, not at the first prediction
    if pool is not None and groups is not None:
        model = runtime.repair_and_retry(partial(with_pool, runtime, model, recipe.external, groups, pool))
    warn_of_weak_classes(model)
    if masks:
        mirror = classifier.describe(classes).get("symmetry", settings.symmetry) != "none"
        fit = partial(fit_keywords, runtime, data, recipe, masks, catalogue.labels, mirror)
        model = replace(model, keywords=runtime.repair_and_retry(fit))
    return model, recipe.external


def _fit_classifier(
    runtime: Runtime, data: Dataset, recipe: Recipe, labels: Ints, groups: Ints
) -> tuple[Classifier, Floats]:
    """Train by the settings' method. Also returns held-out probabilities, or NaN for images without."""
    settings, arguments = recipe.settings, (runtime, data.images, recipe, labels, groups)
    if settings.method == "dthmm":
        return fit_trees(*arguments)
    if settings.method == "shmm":
        voter = fit_kernel(*arguments, hold_out_all=True) if settings.kernel_votes else None
        return fit_spatial(*arguments, voter)
    fit = fit_kernel(*arguments)
    return (
        make_compact(fit.classifier, labels, groups) if settings.compact else (fit.classifier, fit.held_out)
    )
