"""Training by the method of Wang and Ip: an SHMM for each class and block size, and their combiner."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import batched, batches
from kscm_dask.images.framing import Framing
from kscm_dask.learn.tuning import Trial
from kscm_dask.model.class_scores import Blocks, blocks_of, kernel_votes, score_blocks
from kscm_dask.model.classifiers import SpatialHMMs
from kscm_dask.pipeline.classifiers.folds import as_score_columns, learn_voting, plan_folds, score_columns
from kscm_dask.pipeline.classifiers.kernel import KernelFit
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.degraded import DegradedRef, plan_copies
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Columns, Runtime
from kscm_dask.shmm.classes import SHMM, fit_class
from kscm_dask.shmm.gaussians import Pooled, pool_blocks
from kscm_storage.row_store import RowStore

log = logging.getLogger("kscm")

MOST_A_CLASS = 600  # images; `fit_class` would drop the blocks of more
POOLED_IMAGES = 300
REGIONS = 8  # states of the one model that all classes share, whose states the user may name


Place = tuple[Handle[tuple[Blocks, ...]], int]  # a stored batch, and a row of it
Fitted = list[tuple[int, list[Handle[tuple[SHMM, ...]]]]]  # block sizes' indices, with [class][fit]


def _extract(batch: list[ImageRef], framing: Framing, sizes: tuple[int, ...]) -> tuple[Blocks, ...]:
    return tuple(blocks_of(image.working(framing), sizes) for image in batch)


def _extract_degraded(
    batch: list[DegradedRef], framing: Framing, sizes: tuple[int, ...], seed: int
) -> tuple[Blocks, ...]:
    return tuple(blocks_of(copy.working(framing, seed), sizes) for copy in batch)


def _places(jobs: Sequence[Sequence[object]], stored: Sequence[Handle[tuple[Blocks, ...]]]) -> list[Place]:
    return [(piece, row) for job, piece in zip(jobs, stored, strict=True) for row in range(len(job))]


def _degraded_copies(runtime: Runtime, images: list[ImageRef], recipe: Recipe) -> list[list[Place]]:
    """Extract the blocks of degraded copies, and list those of each image."""
    settings = recipe.settings
    jobs = batches(plan_copies(images, settings))
    shared = recipe.framing, settings.block_sizes, settings.seed
    stored = (
        runtime.records("extract-degraded", tuple[Blocks, ...], _extract_degraded, jobs, *shared)
        if jobs
        else []
    )
    places = _places(jobs, stored)
    return [places[row :: len(images)] for row in range(len(images))]


def _grids(places: Sequence[Place], size: int) -> list[Floats]:
    return [piece.read()[row].grids[size] for piece, row in places]


def _pool(size: int, places: Sequence[Place], labels: Ints) -> Pooled:
    return pool_blocks(_grids(places, size), labels)


def _fit(
    job: tuple[int, list[list[Place]], list[Ints]], pooled: Sequence[Handle[Pooled]], seed: int
) -> tuple[SHMM, ...]:
    """Fit one class at one block size, for each fold. An image's places are its own, and then its copies'."""
    size, places, fits = job
    grids = [_grids(image, size) for image in places]
    return tuple(
        fit_class(
            [grids[row][0] for row in fit],
            pooled[size].read(),
            seed,
            copies=[copy for row in fit for copy in grids[row][1:]],
        )
        for fit in fits
    )


def _fit_regions(size: int, places: Sequence[Place], pooled: Handle[Pooled], seed: int) -> SHMM:
    return fit_class(_grids(places, size), pooled.read(), seed, states=REGIONS, steps=4)


def _score(batch: list[tuple[Place, int]], fitted: Fitted) -> Columns:
    models = {size: [each.read() for each in classes] for size, classes in fitted}
    results = []
    for (stored, row), fold in batch:
        blocks = stored.read()[row]
        blocks = replace(blocks, grids=tuple(blocks.grids[size] for size in models))
        results.append(score_blocks(blocks, [[fits[fold] for fits in size] for size in models.values()]))
    return as_score_columns(results)


def fit_spatial(
    runtime: Runtime,
    images: list[ImageRef],
    recipe: Recipe,
    labels: Ints,
    groups: Ints,
    kernel: KernelFit | None,
) -> tuple[SpatialHMMs, Floats]:
    """Train on images in content order, with the `kernel` SVM as one more voter.

    Also returns their held-out probabilities.
    """
    settings, block_sizes = recipe.settings, recipe.settings.block_sizes
    sizes, classes = range(len(block_sizes)), int(labels.max()) + 1
    folding = plan_folds(labels, groups, settings.table_share)
    members, tested = (
        [folding.members(labels, label, MOST_A_CLASS) for label in range(classes)],
        folding.scored(),
    )
    learned = np.sort(np.concatenate([rows for rows, _ in members])).tolist()
    used = np.union1d(learned, tested).tolist()
    jobs = batches([images[row] for row in used])
    blocks = runtime.records(
        "extract-blocks", tuple[Blocks, ...], _extract, jobs, recipe.framing, block_sizes
    )
    place = dict(zip(used, _places(jobs, blocks), strict=True))
    copies = dict(
        zip(learned, _degraded_copies(runtime, [images[row] for row in learned], recipe), strict=True)
    )

    sample, finest = [place[row] for row in used[:POOLED_IMAGES]], int(np.argmin(block_sizes))
    pooled = runtime.records("pool-blocks", Pooled, _pool, sizes, sample, labels[used[:POOLED_IMAGES]])
    (regions,) = runtime.records(
        "fit-regions", SHMM, _fit_regions, [finest], sample, pooled[finest], settings.seed
    )

    tests = batches([(place[row], int(folding.fold_of[row])) for row in tested], least=16)

    def cross_validate(sizes: Sequence[int], with_copies: bool) -> tuple[Fitted, RowStore]:
        tasks = [
            (size, [[place[row], *(copies[row] if with_copies else ())] for row in rows], fits)
            for size in sizes
            for rows, fits in members
        ]
        flat = runtime.records("fit-classes", tuple[SHMM, ...], _fit, tasks, pooled, settings.seed)
        fitted = list(zip(sizes, batched(flat, classes), strict=True))
        return fitted, runtime.rows(
            "score-held-out", score_columns(len(sizes), classes), _score, tests, fitted
        )

    fitted, scored = cross_validate(sizes, with_copies=True)
    if settings.projection == "auto":  # one block size is enough to see whether the copies do harm
        plain = cross_validate([finest], with_copies=False)[1].take("scores")[:, 0]
        robust = Trial.of(scored.take("scores")[:, finest], labels[tested])
        if Trial.of(plain, labels[tested]).clearly_beats(robust):
            log.info("image quality tells the classes apart, so the models see no degraded copies")
            fitted, scored = cross_validate(sizes, with_copies=False)

    voters, scores = tuple(f"blocks of {size}" for size in block_sizes), scored.take("scores")
    if kernel is not None:
        voters, scores = (*voters, "kernel SVM"), np.hstack([scores, kernel_votes(kernel.held_out[tested])])
    voting, held_out = learn_voting(voters, tested, labels, scores, scored.take("typicality"))
    models = tuple(tuple(each.read()[-1] for each in by_class) for _, by_class in fitted)
    return SpatialHMMs(
        voting, block_sizes, models, regions.read(), kernel.classifier if kernel else None
    ), held_out
