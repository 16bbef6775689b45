"""More images or classes for a trained model. Only their own models and kernel rows are computed."""

import logging
from dataclasses import replace

import numpy as np

from kscm_dask.divergence import tile
from kscm_dask.errors import KSCMError
from kscm_dask.features.outside import Outside
from kscm_dask.learn import splits
from kscm_dask.learn.svm import SVMProblem, fit_exact
from kscm_dask.model.records import Catalogue, Gallery, Model
from kscm_dask.pipeline import divergence
from kscm_dask.pipeline.adapt import adapt
from kscm_dask.pipeline.survey import Pool, check_classes, content_rank, warn_of_chance, warn_of_conflicts
from kscm_dask.pipeline.train import LEAST_A_CLASS
from kscm_dask.runtime.runtime import Runtime

log = logging.getLogger("kscm")


def check_extensible(model: Model) -> Gallery:
    gallery = model.gallery
    if model.machine is None or model.voting is not None or gallery is None or gallery.pairs is None:
        raise KSCMError("only a kernel model without landmarks or --compact can be added to; train again")
    return gallery


def add(runtime: Runtime, model: Model, outside: Outside, pool: Pool, label_type: str = "str") -> Model:
    """The reference model, the space, γ and C stay. A picture that the model holds takes its new label."""
    gallery, machine, old = check_extensible(model), model.machine, model.catalogue
    assert machine is not None and gallery.pairs is not None
    given = {image.look for image in pool.images}
    kept = np.array([row for row, look in enumerate(old.looks) if look not in given], np.int64)
    if repeated := len(old.looks) - len(kept):
        log.info("the model already holds %d of the pictures; they take the labels given now", repeated)
    if (count := len(kept) + len(pool.images)) > model.settings.exact_limit:
        raise KSCMError(
            f"{count} images are over the exact SVM's limit of {model.settings.exact_limit}; train again"
        )

    new = pool.catalogue(pool.classes())
    group_of = dict(zip(old.looks, old.groups, strict=True))
    entries = [
        (old.names[r], old.urls[r], old.looks[r], old.groups[r], model.classes[old.labels[r]]) for r in kept
    ]
    entries += [
        (name, url, image.look, image.source.group or group_of.get(image.look), str(image.source.label))
        for name, url, image in zip(new.names, new.urls, pool.images, strict=True)
    ]
    seed = model.settings.seed
    order = np.array(
        sorted(range(count), key=lambda i: content_rank(entries[i][2], entries[i][4], entries[i][3], seed))
    )
    names, urls, looks, user_groups, named = zip(*(entries[i] for i in order), strict=True)
    sorted_classes, labels = np.unique(np.array(named, object), return_inverse=True)
    classes, catalogue = tuple(sorted_classes), Catalogue(names, urls, looks, user_groups, labels)
    if model.keywords is not None and classes != model.classes:
        raise KSCMError("each class has its own model of keywords, so the classes cannot change; train again")
    groups = splits.join_groups(user_groups, looks)
    warn_of_conflicts(catalogue, classes)
    check_classes(classes, labels, groups, LEAST_A_CLASS)

    space = gallery.space
    adapted = adapt(runtime, pool.images, model.framing, space.encoder, space.symmetry, outside)
    strips = divergence.sign(runtime, adapted, space)
    across = divergence.rectangle(runtime, strips, divergence.share_strips(runtime, gallery.signatures))[
        :, kept
    ]
    among_old = tile.from_triangle(gallery.pairs, len(old.looks))[np.ix_(kept, kept)]
    matrix = np.block([[among_old, across.T], [across, divergence.square(runtime, strips)]])[
        np.ix_(order, order)
    ]
    rows = np.concatenate([kept, len(old.looks) + np.arange(len(adapted))])[order]
    signatures = tile.stack([gallery.signatures, strips.joined()]).take(rows)
    typicality = np.concatenate([gallery.typicality, adapted.typicality])[rows]
    with runtime.step("fit-svm"):
        lesson = SVMProblem(
            labels,
            groups,
            typicality,
            machine.gamma,
            machine.C,
            space.metric.bound,
            hinge=model.settings.loss == "hinge",
        )
        machine, held_out = fit_exact(matrix, lesson, runtime.map_on_driver)
    warn_of_chance(named, labels, held_out)
    gallery = Gallery(space, signatures, np.arange(count), typicality, tile.to_triangle(matrix))
    if label_type != model.label_type and not set(classes) <= set(model.classes):
        model = replace(model, label_type="str")
    return replace(model, classes=classes, catalogue=catalogue, gallery=gallery, machine=machine)
