"""Why a model gave one image its class."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.config import refuse_unknown
from kscm_dask.diagnostics.attribution import Attribution
from kscm_dask.divergence import tile, vectors
from kscm_dask.errors import ImageError, KSCMError
from kscm_dask.features.outside import Outside
from kscm_dask.model.records import Model
from kscm_dask.pipeline.adapt import embed, with_outside
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.predict import Neighbours
from kscm_dask.runtime.threads import one_thread

SUPPORTS = 6  # on either side


@dataclass(frozen=True)
class Explanation:
    pixels: Pixels  # upright, at the working size
    label: int  # the class that is explained
    probabilities: Floats
    novelty: float
    score: float
    heat: Floats  # (rows, columns) over the whole image; positive speaks for the class
    terms: dict[str, float]  # what each adds to the score
    supports: Neighbours  # of the class
    opponents: Neighbours  # of other classes


def explain(model: Model, outside: Outside, image: Image, label: str | None = None) -> Explanation:
    """Of the predicted class, unless `label` names another."""
    gallery, machine = model.gallery, model.machine
    if gallery is None or machine is None or model.settings.method != "kernel":
        raise KSCMError("explaining needs a model of the kernel method, trained without --compact")
    if label is not None and label not in model.classes:
        refuse_unknown("class", label, model.classes)
    try:
        pixels = image.hashed().frame(model.framing, keep=False).working(model.framing.side)
    except ImageError as error:
        raise KSCMError(f"{image.source.name}: {error}") from error
    space = gallery.space

    def divergences(plain: vectors.Vectors) -> Floats:
        return tile.divergences(tile.sign(plain, space.metric), gallery.signatures)

    with one_thread():
        (picture,) = with_outside([(image, pixels)], outside)
        adapted = embed([picture], space.encoder, space.symmetry)
        row = divergences(adapted.vectors)
        probabilities, novelty = machine.judge(row, adapted.typicality)
        chosen = int(probabilities.argmax()) if label is None else model.classes.index(label)
        attribution = Attribution(
            space.encoder,
            space.symmetry,
            pixels,
            picture[2],
            lambda terms: divergences(vectors.pack(terms, exact=True)),  # 8 bits would drown one region
            lambda rows: machine.scores(rows)[:, chosen],
        )
        heat, terms = attribution.heat(), attribution.term_effects()

    def nearest(stored: Ints) -> Neighbours:
        stored = stored[np.argsort(row[0, stored], kind="stable")[:SUPPORTS]]
        return Neighbours(gallery.rows[stored], row[0, stored])

    own, weights = model.catalogue.labels[gallery.rows] == chosen, machine.coefficients[chosen]
    return Explanation(
        pixels,
        chosen,
        probabilities[0],
        float(novelty[0]),
        float(machine.scores(row)[0, chosen]),
        heat,
        terms,
        nearest(np.flatnonzero(own & (weights > 0))),
        nearest(np.flatnonzero(~own & (weights < 0))),
    )
