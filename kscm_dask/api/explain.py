"""Why a model gave one image its class."""

from itertools import islice
from typing import Any

import numpy as np

from kscm_dask.api import inputs
from kscm_dask.api.labels import as_texts, reconcile
from kscm_dask.api.models import LoadedModel, Place, open_model
from kscm_dask.api.request import Request
from kscm_dask.compute.arrays import Bools, Floats
from kscm_dask.config import refuse_unknown
from kscm_dask.diagnostics.attribution import Attribution
from kscm_dask.divergence import vectors
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.model.classifiers import KernelSVM
from kscm_dask.model.gallery import Neighbours
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import classify
from kscm_dask.pipeline.external import opened
from kscm_dask.reports.explanation import Explanation
from kscm_dask.runtime.threads import one_thread

SUPPORTS = 6  # on either side


def explain(model: Place | LoadedModel, image: Any, label: Any = None, **options: Any) -> Explanation:
    """Explain the predicted class of one image, unless `label` names another."""
    request = Request(options)
    found = list(islice(inputs.iter_images(image if inputs.is_path(image) else [image], request), 2))
    if len(found) != 1:
        raise SettingsError(f"explain takes one image, and {image} holds {'several' if found else 'none'}")
    loaded = open_model(model, request)
    trained, classifier = loaded.model, loaded.model.classifier
    if not isinstance(classifier, KernelSVM):
        raise KSCMError("explaining needs a model of the kernel method, trained without `compact`")
    gallery, svm, asked = classifier.gallery, classifier.svm, _class_index(trained, label)

    def divergences(parts: list[Floats]) -> Floats:
        exact = vectors.pack(parts, exact=True)  # 8 bits would drown one region
        return gallery.divergences(gallery.space.divergence.sign(exact))

    with one_thread():
        (working,) = opened([found[0].hashed()], trained.framing, loaded.external)
        (prediction,) = classify([working], trained, trained.priors())
        (row,) = gallery.divergences(gallery.sign([working])[0])
        chosen = int(prediction.probabilities.argmax()) if asked is None else asked
        attribution = Attribution(
            gallery.space, *working, divergences, lambda rows: svm.scores(rows)[:, chosen]
        )
        heat, terms = attribution.heat(), attribution.term_effects()

    def nearest(among: Bools) -> Neighbours:
        stored = np.flatnonzero(among)[np.argsort(row[among], kind="stable")[:SUPPORTS]]
        return Neighbours(gallery.rows[stored], row[stored])

    own, weights = trained.catalogue.labels[gallery.rows] == chosen, svm.coefficients[chosen]
    return Explanation(
        trained,
        found[0].source.name,
        working.pixels,
        trained.classes[chosen],
        prediction,
        float(svm.scores(row[None])[0, chosen]),
        heat,
        terms,
        nearest(own & (weights > 0)),
        nearest(~own & (weights < 0)),
        request.run.n_jobs,
    )


def _class_index(model: Model, label: Any) -> int | None:
    if label is None:
        return None
    (name,) = reconcile(model.classes, model.label_type, *as_texts([label]))[1].values()
    if name not in model.classes:
        refuse_unknown("class", name, model.classes)
    return model.classes.index(name)
