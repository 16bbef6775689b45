"""Why a model gave one image its class."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from kscm_dask.api import inputs
from kscm_dask.api.labels import as_texts, reconcile
from kscm_dask.api.models import LoadedModel, Place, open_model
from kscm_dask.api.request import Request
from kscm_dask.compute.arrays import Floats
from kscm_dask.config import refuse_unknown
from kscm_dask.diagnostics.attribution import Attribution
from kscm_dask.divergence import vectors
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.learn.radial import radial
from kscm_dask.model.classifiers import KernelSVM
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import classify
from kscm_dask.pipeline.external import opened
from kscm_dask.reports.explanation import Evidence, Explanation, check_png_target
from kscm_dask.reports.result import check_page_target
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
        exact = vectors.pack(parts, levels=None)  # rounding would drown one region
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

    # With the intercept, and the part of a pool's images if there are any, these make the score.
    effects = (svm.coefficients[chosen] * radial(row, svm.width))[: len(gallery.rows)]

    def weightiest(pull: Floats) -> Evidence:
        stored = np.argsort(-pull, kind="stable")[: min(SUPPORTS, np.count_nonzero(pull > 0))]
        return Evidence(gallery.rows[stored], row[stored], effects[stored])

    return Explanation(
        trained,
        found[0].source.name,
        working.pixels,
        trained.classes[chosen],
        prediction,
        float(svm.scores(row[None])[0, chosen]),
        heat,
        terms,
        weightiest(effects),
        weightiest(-effects),
        request.run.n_jobs,
    )


def check_target(output: Place | None) -> None:
    """Refuse, before any work, a place to which an explanation cannot be saved, if one is named."""
    if output is not None:
        (check_png_target if _is_png(output) else check_page_target)(output)


def save(explanation: Explanation, output: Place) -> None:
    """Write the heat map alone to a name that ends in .png, and the page to any other."""
    (explanation.save_png if _is_png(output) else explanation.save_html)(output)


def _is_png(output: Place) -> bool:
    return Path(output).suffix.lower() == ".png"


def _class_index(model: Model, label: Any) -> int | None:
    if label is None:
        return None
    (name,) = reconcile(model.classes, model.label_type, *as_texts([label]))[1].values()
    if name not in model.classes:
        refuse_unknown("class", name, model.classes)
    return model.classes.index(name)
