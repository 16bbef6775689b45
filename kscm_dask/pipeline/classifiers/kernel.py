"""Training by the method of Qi et al. (2010): a kernel between adapted models, and an SVM on it."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.config import Settings
from kscm_dask.divergence import tile
from kscm_dask.divergence.compact import fold
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.space import Space
from kscm_dask.errors import SettingsError
from kscm_dask.learn import splits
from kscm_dask.learn.svm import SVMProblem, fit_exact, fit_on_landmarks
from kscm_dask.learn.tuning import Choice
from kscm_dask.model.classifiers import CompactSVM, KernelSVM
from kscm_dask.model.gallery import CHEAP_PAIRS, Gallery, in_strips
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.sizes import training_bytes
from kscm_dask.pipeline.tune import fit_tuned
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.chunked import ChunkedArray

log = logging.getLogger("kscm")


@dataclass(frozen=True)
class KernelFit:
    """A classifier, and what its training found out on the way."""

    classifier: KernelSVM
    held_out: Floats  # each image's probabilities from an SVM without its group; NaN where there was none
    divergences: ChunkedArray  # of all images from the stored ones


def svm_problem(
    settings: Settings,
    space: Space,
    choice: Choice,
    labels: Ints,
    groups: Ints,
    typicality: Floats,
    hold_out_all: bool = False,
) -> SVMProblem:
    """Gather what the SVM is to learn."""
    indefinite, hinge = space.divergence.indefinite, settings.loss == "hinge"
    return SVMProblem(labels, groups, typicality, choice.gamma, choice.C, indefinite, hold_out_all, hinge)


def fit_kernel(
    runtime: Runtime,
    images: list[ImageRef],
    recipe: Recipe,
    labels: Ints,
    groups: Ints,
    hold_out_all: bool = False,
) -> KernelFit:
    """Train on images in content order: an exact SVM or, on very many, one on landmarks."""
    settings = recipe.settings
    if settings.compact and len(images) > settings.exact_limit:
        raise SettingsError(
            f"`compact` needs the exact SVM, so at most {settings.exact_limit} images (`exact_limit`)"
        )
    check_room(runtime, *training_bytes(settings, len(images), int(labels.max()) + 1))
    space, plain, choice = fit_tuned(runtime, images, recipe, labels, groups)
    signatures, typicality = pairwise.sign(runtime, plain, space), plain.typicality()
    problem = svm_problem(settings, space, choice, labels, groups, typicality, hold_out_all)
    if len(images) <= settings.exact_limit:
        rows: Ints = np.arange(len(images))
        stored, divergences = signatures, pairwise.store_matrix(runtime, signatures, None, space)
        matrix = pairwise.gather(runtime, divergences)
        with runtime.step("fit-svm"):
            svm, held_out = fit_exact(matrix, problem, runtime.map_on_driver)
        pairs = tile.to_triangle(matrix) if settings.compact or len(images) > CHEAP_PAIRS else None
    else:
        rows, pairs = splits.balanced_prefix(labels, groups, settings.landmarks), None
        log.info("over %d images: using a linear SVM on %d landmark images", settings.exact_limit, len(rows))
        stored = pairwise.sign(runtime, plain, space, rows)
        divergences = pairwise.store_matrix(runtime, signatures, stored, space)
        matrix = pairwise.gather(runtime, divergences)
        with runtime.step("fit-svm"):
            svm, held_out = fit_on_landmarks(matrix, rows, problem, runtime.map_on_driver)
    gallery = Gallery(space, in_strips(stored.read()), rows, typicality, pairs)
    return KernelFit(KernelSVM(gallery, svm), held_out, divergences)


def make_compact(classifier: KernelSVM, labels: Ints, groups: Ints) -> tuple[CompactSVM, Floats]:
    """Fold an exact SVM into one vector a class. Also returns the held-out probabilities."""
    gallery, divergence = classifier.gallery, classifier.gallery.space.divergence
    assert gallery.pairs is not None and isinstance(divergence, LocalDivergence)  # as the settings ensure
    divergences, stored = tile.from_triangle(gallery.pairs, len(labels)), tile.stack(gallery.strips)
    folded, held_out = fold(
        divergences, stored, divergence, classifier.svm, labels, groups, gallery.typicality
    )
    return CompactSVM(replace(gallery.space, divergence=LocalDivergence()), folded), held_out
