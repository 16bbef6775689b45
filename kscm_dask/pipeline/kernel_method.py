"""Training by the method of Qi et al.: a kernel between adapted models, and an SVM on it."""

import logging

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.config import Settings
from kscm_dask.divergence.tile import to_triangle
from kscm_dask.learn import splits
from kscm_dask.learn.svm import FittedSVM, SVMProblem, fit_exact, fit_on_landmarks
from kscm_dask.model.records import Gallery
from kscm_dask.pipeline import divergence
from kscm_dask.pipeline.reference import OUTSIDE_SHAPE, SAMPLE, dimensions_of
from kscm_dask.pipeline.space import OPEN_SIZES, Job, fit_tuned
from kscm_dask.runtime.preflight import check_room

log = logging.getLogger("kscm")
BASE_MEMORY = 1.2e9  # libraries, caches and the tuning sample


def vector_bytes(settings: Settings) -> int:
    """An upper bound on one stored vector."""

    def chain(cues: tuple[str, ...], states: int, gaussians: int) -> int:
        features = sum(dimensions_of(cue, settings) + 3 for cue in cues)  # with coordinates and a frequency
        return 2 * states * gaussians * features + 2 * states**2 + features**2 // 2

    size = settings.states or OPEN_SIZES[-1][0], settings.gaussians or OPEN_SIZES[-1][1]
    values = chain(settings.grid_cues, *size)
    values += sum(
        chain((cue,), OUTSIDE_SHAPE.states, OUTSIDE_SHAPE.gaussians) for cue in settings.outside_cues
    )
    return values * (8 if settings.divergence == "bound" else 1)


def estimate(settings: Settings, images: int) -> tuple[float, float]:
    """Bytes of the driver's memory and of the workspace."""
    vector = vector_bytes(settings)
    stored = images * vector * (3 if settings.symmetry == "auto" else 2) + 7e5 * min(images, SAMPLE)
    stored += vector * min(images, settings.copies)
    if images <= settings.exact_limit:  # the divergences, their triangle, and two matrices in float64
        return BASE_MEMORY + 2 * images * vector + 22 * images**2, stored + 2 * images**2
    landmarks = min(images, settings.landmarks)
    matrix = 4 * images * landmarks
    return BASE_MEMORY + 2 * landmarks * vector + matrix + 80 * landmarks**2 + 2000 * images, stored + matrix


def fit_kernel(
    job: Job, labels: Ints, groups: Ints, hold_out_all: bool = False
) -> tuple[Gallery, FittedSVM, Floats]:
    """Also returns the held-out probabilities of the training images."""
    runtime, settings = job.runtime, job.settings
    check_room(runtime, *estimate(settings, len(labels)))
    space, adapted, choice = fit_tuned(job, labels, groups)
    strips = divergence.sign(runtime, adapted, space)
    typicality = adapted.typicality
    hinge = settings.loss == "hinge"
    lesson = SVMProblem(
        labels, groups, typicality, choice.gamma, choice.C, space.metric.bound, hold_out_all, hinge
    )
    if len(labels) <= settings.exact_limit:
        matrix = divergence.square(runtime, strips)
        with runtime.step("fit-svm"):
            machine, held_out = fit_exact(matrix, lesson, runtime.map_on_driver)
        everyone = np.arange(len(labels))
        return (
            Gallery(space, strips.joined(), everyone, typicality, to_triangle(matrix)),
            machine,
            held_out,
        )
    rows = splits.balanced_prefix(labels, groups, settings.landmarks)
    log.info("over %d images: using a linear SVM on %d landmark images", settings.exact_limit, len(rows))
    landmarks = divergence.sign(runtime, adapted, space, rows)
    matrix = divergence.rectangle(runtime, strips, landmarks)
    with runtime.step("fit-svm"):
        machine, held_out = fit_on_landmarks(matrix, rows, lesson, runtime.map_on_driver)
    return Gallery(space, landmarks.joined(), rows, typicality, None), machine, held_out
