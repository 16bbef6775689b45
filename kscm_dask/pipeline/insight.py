"""What a trained model rests on: the terms of its divergence, and its support images."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence import tile
from kscm_dask.divergence.tile import Metric
from kscm_dask.learn import splits
from kscm_dask.learn.tuning import STARTING_C, STARTING_GAMMA, Choice, CrossValidator
from kscm_dask.model.records import Model
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.threads import one_thread

SAMPLE = 1000  # stored images


@dataclass(frozen=True)
class Term:
    name: str
    weight: float
    alone: float  # balanced accuracy
    left_out: float | None  # None for the only term


@dataclass(frozen=True)
class Contributions:
    images: int
    together: float
    terms: list[Term]


def contributions(runtime: Runtime, model: Model) -> Contributions | None:
    """Cross-validated on a sample of the stored images. None where the model has no separate terms."""
    gallery, catalogue, machine = model.gallery, model.catalogue, model.machine
    if gallery is None or gallery.space.metric.bound:
        return None
    metric, labels = gallery.space.metric, catalogue.labels[gallery.rows]
    groups = splits.join_groups(catalogue.groups, catalogue.looks)[gallery.rows]
    rows = splits.balanced_prefix(labels, groups, SAMPLE)
    sample, judge = (
        gallery.signatures.vectors.take(rows),
        CrossValidator(labels[rows], groups[rows], indefinite=False),
    )
    used = [term for term, weight in enumerate(metric.weights) if weight > 0]
    gamma, C = (machine.gamma, machine.C) if machine else (STARTING_GAMMA, STARTING_C)

    def compare(term: int) -> Floats:  # stored vectors carry their weights already
        signatures = tile.sign(sample.only(term), Metric(False, (1.0,), (metric.directions[term],)))
        return tile.divergences(signatures, signatures)

    def accuracy(mask: Floats) -> float | None:
        return 1 - float(judge(matrices, Choice(tuple(mask), gamma, C)).errors.mean()) if mask.any() else None

    alone = np.eye(len(used))
    with one_thread():
        matrices = runtime.map_on_driver(compare, used)
        together, *found = runtime.map_on_driver(accuracy, [np.ones(len(used)), *alone, *(1 - alone)])
    titles = gallery.space.encoder.term_titles()
    terms = [
        Term(titles[term], metric.weights[term], found[i] or 0.0, found[len(used) + i])
        for i, term in enumerate(used)
    ]
    return Contributions(len(rows), together or 0.0, terms)


def support_images(model: Model) -> dict[str, Ints]:
    """For each class, the catalogue's rows of its own support images, the weightiest first."""
    if model.gallery is None or model.machine is None:
        return {}
    rows, found = model.gallery.rows, {}
    for label, (name, weights) in enumerate(zip(model.classes, model.machine.coefficients, strict=True)):
        own = np.flatnonzero((model.catalogue.labels[rows] == label) & (weights > 0))
        found[name] = rows[own[np.argsort(-weights[own], kind="stable")]]
    return found
