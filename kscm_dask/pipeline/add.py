"""More images or classes for a trained model. Only their own models and kernel rows are computed."""

import logging
from dataclasses import replace

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.divergence import tile
from kscm_dask.errors import KSCMError
from kscm_dask.features.external import ExternalCues
from kscm_dask.learn.svm import fit_exact
from kscm_dask.learn.tuning import Choice
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.classifiers import KernelSVM
from kscm_dask.model.gallery import CHEAP_PAIRS, Gallery, in_strips
from kscm_dask.model.model import Model
from kscm_dask.model.pool import LearnedPool
from kscm_dask.model.validation import Validation
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.classifiers.kernel import svm_problem
from kscm_dask.pipeline.dataset import Dataset, content_order
from kscm_dask.pipeline.embed import embed
from kscm_dask.pipeline.labels import training_groups, warn_of_conflicts, warn_of_weak_classes
from kscm_dask.pipeline.pool import Pool, check_pool, with_pool, with_pool_of
from kscm_dask.runtime.runtime import Runtime

log = logging.getLogger("kscm")


def extensible(model: Model) -> KernelSVM:
    """Return the model's classifier, or refuse one that cannot be added to."""
    if not isinstance(model.classifier, KernelSVM) or len(model.catalogue.names) > model.settings.exact_limit:
        raise KSCMError("only a kernel model without landmarks or `compact` can be added to; train again")
    return model.classifier


def add(runtime: Runtime, model: Model, external: ExternalCues, data: Dataset, pool: Pool | None) -> Model:
    """Fit the SVM again with more images. The reference model, the space, γ and C stay.

    So does a pool that the model stores. `pool` serves only if it has none.
    """
    old, held = extensible(model), len(model.catalogue.names)
    classes, catalogue, rows = _merged(model, data)
    warn_of_conflicts(catalogue, classes)
    groups, space = training_groups(catalogue, classes), old.gallery.space
    plain = embed(runtime, data.images, model.framing, space, external)
    new = pairwise.sign(runtime, plain, space)
    labelled = list(old.gallery.own_strips())
    stored = pairwise.store_signatures(runtime, labelled)
    across = pairwise.compute_matrix(runtime, new, stored, space)
    among_new = pairwise.compute_matrix(runtime, new, None, space)
    if old.gallery.pairs is None:
        among_old = pairwise.compute_matrix(runtime, stored, None, space)
    else:
        among_old = tile.from_triangle(old.gallery.pairs, held)
    matrix = np.block([[among_old, across.T], [across, among_new]])[np.ix_(rows, rows)]
    typicality = np.concatenate([old.gallery.typicality, plain.typicality()])[rows]
    with runtime.step("fit-svm"):
        choice = Choice((), old.svm.gamma, old.svm.C)
        problem = svm_problem(model.settings, space, choice, catalogue.labels, groups, typicality)
        svm, held_out = fit_exact(matrix, problem, runtime.map_on_driver)
    validation = Validation.of(catalogue.labels, held_out)
    strips = in_strips(tile.stack([*labelled, new.read()]).take(rows))
    pairs = tile.to_triangle(matrix) if len(rows) > CHEAP_PAIRS else None
    gallery = Gallery(space, strips, np.arange(len(rows)), typicality, pairs)
    grown = replace(
        model,
        classes=classes,
        catalogue=catalogue,
        classifier=KernelSVM(gallery, svm),
        validation=validation,
        pool=None,
    )
    grown.priors()  # they must give each new class its share
    if isinstance(model.pool, LearnedPool):
        grown = with_pool_of(runtime, grown, groups, model)
    elif pool is not None:
        pool = check_pool(runtime, pool, model.settings, model.framing)
        grown = with_pool(runtime, grown, external, groups, pool)
    elif model.pool is not None:  # its images are not at hand, so their novelty stays as it was measured
        grown = replace(grown, validation=None, pool=model.pool)
    warn_of_weak_classes(grown)
    return grown


def _merged(model: Model, data: Dataset) -> tuple[tuple[str, ...], Catalogue, Ints]:
    """Join the model's images with the new ones. A picture that the model holds takes its new label.

    Returns the classes, the catalogue in content order, and its rows among the old and the new images.
    """
    old, new, limit = model.catalogue, data.catalogue(), model.settings.exact_limit
    given, group_of = set(new.pixel_hashes), dict(zip(old.pixel_hashes, old.groups, strict=True))
    kept = [row for row, pixel_hash in enumerate(old.pixel_hashes) if pixel_hash not in given]
    if repeated := len(old.names) - len(kept):
        log.info("the model already holds %d of the pictures; they take the labels given now", repeated)
    if (count := len(kept) + len(data)) > limit:
        raise KSCMError(f"{count} images are over the exact SVM's limit of {limit}; train again")
    candidates = [*kept, *range(len(old.names), len(old.names) + len(data))]
    hashes = old.pixel_hashes + new.pixel_hashes
    groups = old.groups + tuple(
        own or group_of.get(each) for own, each in zip(new.groups, new.pixel_hashes, strict=True)
    )
    named = [*(model.classes[label] for label in old.labels), *(image.source.label for image in data.images)]
    keys = ([column[row] for row in candidates] for column in (hashes, named, groups))
    rows = np.array(candidates)[content_order(*keys, model.settings.seed)]  # type: ignore[call-arg, arg-type]
    classes, labels = np.unique(np.array(named, object)[rows], return_inverse=True)
    if model.keywords is not None and tuple(classes) != model.classes:
        raise KSCMError("each class has its own model of keywords, so the classes cannot change; train again")
    both = Catalogue(
        old.names + new.names,
        old.urls + new.urls,
        hashes,
        np.concatenate([old.copy_hashes, new.copy_hashes]),
        groups,
        np.empty(0, np.int64),
        tuple(dict.fromkeys(old.group_columns + new.group_columns)),
    )
    return tuple(classes), replace(both.take(rows), labels=labels), rows
