"""What a trained model rests on: the terms of its divergence, and its support images."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.learn import splits
from kscm_dask.learn.tuning import Choice, CrossValidator
from kscm_dask.model.classifiers import KernelSVM, SpatialHMMs
from kscm_dask.model.model import Model
from kscm_dask.runtime.runtime import Runtime

SAMPLE = 1000  # stored images


@dataclass(frozen=True)
class TermWorth:
    """How well one term of the divergence classifies."""

    name: str
    weight: float
    alone: float  # balanced accuracy
    left_out: float | None  # None for the only term


@dataclass(frozen=True)
class Contributions:
    """How well all terms classify together, and each one's part."""

    images: int
    together: float
    terms: list[TermWorth]


def contributions(runtime: Runtime, model: Model) -> Contributions | None:
    """Cross-validate each term on a sample of the stored images. None where there are no separate terms."""
    gallery, catalogue, classifier = model.classifier.stored(), model.catalogue, _kernel_svm(model)
    if gallery is None or classifier is None or not all(term.tunable for term in gallery.space.terms()):
        return None
    labels, groups = catalogue.labels[gallery.rows], catalogue.split_groups()[gallery.rows]
    rows, divergence = splits.balanced_prefix(labels, groups, SAMPLE), gallery.space.divergence
    validate = CrossValidator(labels[rows], groups[rows], divergence.indefinite)
    sample = gallery.take(rows).vectors
    titles, weights = zip(*divergence.describe(gallery.space.encoder)["weights"].items(), strict=True)
    used = [term for term in range(len(titles)) if sample.scales[:, term].any()]

    def compare(term: int) -> Floats:  # stored vectors carry their weights already
        signatures = divergence.of_term(term).sign(sample.only(term))
        return divergence.tile(signatures, signatures)

    def accuracy(mask: Floats) -> float | None:
        choice = Choice(tuple(mask), classifier.svm.gamma, classifier.svm.C)
        return 1 - float(validate(matrices, choice).errors.mean()) if mask.any() else None

    matrices, alone = runtime.map_on_driver(compare, used), np.eye(len(used))
    together, *found = runtime.map_on_driver(accuracy, [np.ones(len(used)), *alone, *(1 - alone)])
    terms = [
        TermWorth(titles[t], weights[t], found[i] or 0.0, found[len(used) + i]) for i, t in enumerate(used)
    ]
    return Contributions(len(rows), together or 0.0, terms)


def support_images(model: Model) -> dict[str, Ints]:
    """List, for each class, the catalogue's rows of its own support images, the weightiest first."""
    if (classifier := _kernel_svm(model)) is None:
        return {}
    rows, found = classifier.gallery.rows, {}
    labelled = classifier.svm.coefficients[:, : len(rows)]
    for label, (name, weights) in enumerate(zip(model.classes, labelled, strict=True)):
        own = np.flatnonzero((model.catalogue.labels[rows] == label) & (weights > 0))
        found[name] = rows[own[np.argsort(-weights[own], kind="stable")]]
    return found


def _kernel_svm(model: Model) -> KernelSVM | None:
    classifier = model.classifier.kernel if isinstance(model.classifier, SpatialHMMs) else model.classifier
    return classifier if isinstance(classifier, KernelSVM) else None
