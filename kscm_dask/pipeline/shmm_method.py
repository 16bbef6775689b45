"""Training by the method of Wang and Ip: an SHMM for each class and block size, and their combiner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.features.gabor import block_features
from kscm_dask.features.typicality import measure_typicality
from kscm_dask.images.framing import Framing
from kscm_dask.learn.voting import Voting
from kscm_dask.model.records import SpatialModels
from kscm_dask.pipeline.class_models import joined, learn_voting, plan_folds
from kscm_dask.pipeline.images import Image, batches
from kscm_dask.pipeline.space import Job
from kscm_dask.shmm.classes import SHMM, fit_class, score_classes
from kscm_dask.shmm.gaussians import Pooled, pool_blocks
from kscm_storage.workspace import Readable

MOST_A_CLASS = 600  # images; `fit_class` would drop the blocks of more
POOLED_IMAGES = 300
REGIONS = 8  # states of the one model that all classes share, whose states the user may name


@dataclass(frozen=True)
class Blocks:
    grids: tuple[Floats, ...]  # one for each block size
    appearance: Floats  # `measure_typicality`, without a likelihood yet


Place = tuple[Readable[tuple[Blocks, ...]], int]


def blocks_of(pixels: Pixels, sizes: Sequence[int]) -> Blocks:
    return Blocks(tuple(block_features(pixels, sizes)), measure_typicality(0.0, pixels))


def score_blocks(blocks: Blocks, models: Sequence[Sequence[SHMM]]) -> tuple[Floats, Floats]:
    """`models` is [size][class]. Returns the scores, (sizes, classes), and the typicality."""
    scores = np.stack([score_classes(*pair) for pair in zip(models, blocks.grids, strict=True)])
    return scores, np.r_[scores[0].max(), blocks.appearance[1:]]


def kernel_votes(probabilities: Floats) -> Floats:
    """The SVM as a voter: (images, 1, classes)."""
    return np.log(np.maximum(probabilities, 1e-30))[:, None]


def _extract(batch: list[Image], framing: Framing, sizes: tuple[int, ...]) -> tuple[Blocks, ...]:
    return tuple(blocks_of(image.working(framing), sizes) for image in batch)


def _grids(places: Sequence[Place], size: int) -> list[Floats]:
    return [piece.read()[row].grids[size] for piece, row in places]


def _pool(size: int, places: Sequence[Place]) -> Pooled:
    return pool_blocks(_grids(places, size))


def _fit(
    job: tuple[int, list[Place], list[Ints]], pooled: Sequence[Readable[Pooled]], seed: int
) -> tuple[SHMM, ...]:
    size, places, fits = job
    grids = _grids(places, size)
    return tuple(fit_class([grids[row] for row in fit], pooled[size].read(), seed) for fit in fits)


def _fit_regions(size: int, places: Sequence[Place], pooled: Readable[Pooled], seed: int) -> SHMM:
    return fit_class(_grids(places, size), pooled.read(), seed, states=REGIONS, steps=4)


def _score(
    batch: list[tuple[Place, int]], fitted: list[list[Readable[tuple[SHMM, ...]]]]
) -> tuple[Floats, Floats]:
    models = [[piece.read() for piece in size] for size in fitted]
    results = [
        score_blocks(piece.read()[row], [[fits[fold] for fits in size] for size in models])
        for (piece, row), fold in batch
    ]
    return np.stack([scores for scores, _ in results]), np.stack([typicality for _, typicality in results])


def fit_spatial(
    job: Job, labels: Ints, groups: Ints, svm_held_out: Floats | None
) -> tuple[SpatialModels, Voting]:
    runtime, settings = job.runtime, job.settings
    sizes, classes = range(len(settings.block_sizes)), int(labels.max()) + 1
    folding = plan_folds(labels, groups, settings.table_share)
    members = [folding.members(labels, label, MOST_A_CLASS) for label in range(classes)]
    scored = folding.scored()
    jobs = batches(np.union1d(np.concatenate([rows for rows, _ in members]), scored).tolist())
    images = [[job.images[row] for row in rows] for rows in jobs]
    pieces = runtime.stage(
        "extract-blocks", tuple[Blocks, ...], _extract, images, job.framing, settings.block_sizes
    )
    place = {row: (piece, i) for rows, piece in zip(jobs, pieces, strict=True) for i, row in enumerate(rows)}

    sample = list(place.values())[:POOLED_IMAGES]
    pooled = runtime.stage("pool-blocks", Pooled, _pool, sizes, sample)
    tasks = [(size, [place[row] for row in rows], fits) for size in sizes for rows, fits in members]
    flat = runtime.stage("fit-classes", tuple[SHMM, ...], _fit, tasks, pooled, settings.seed)
    fitted = [flat[size * classes : (size + 1) * classes] for size in sizes]
    finest = int(np.argmin(settings.block_sizes))
    (regions,) = runtime.stage(
        "fit-regions", SHMM, _fit_regions, [finest], sample, pooled[finest], settings.seed
    )

    held_out = batches([(place[row], int(folding.fold_of[row])) for row in scored])
    scores, typicality = joined(
        runtime.stage("score-held-out", tuple[Floats, Floats], _score, held_out, fitted)
    )
    voters = tuple(f"blocks of {size}" for size in settings.block_sizes)
    if svm_held_out is not None:
        scores, voters = np.hstack([scores, kernel_votes(svm_held_out[scored])]), (*voters, "kernel SVM")
    models = tuple(tuple(piece.read()[-1] for piece in size) for size in fitted)
    return SpatialModels(models, regions.read()), learn_voting(
        job, voters, scored, labels, scores, typicality
    )
