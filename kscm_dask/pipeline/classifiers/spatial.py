"""Training by the method of Wang and Ip: an SHMM for each class and block size, and their combiner."""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import batches
from kscm_dask.images.framing import Framing
from kscm_dask.model.class_scores import Blocks, blocks_of, kernel_votes, score_blocks
from kscm_dask.model.classifiers import SpatialHMMs
from kscm_dask.pipeline.classifiers.folds import as_score_columns, learn_voting, plan_folds, score_columns
from kscm_dask.pipeline.classifiers.kernel import KernelFit
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Columns, Runtime
from kscm_dask.shmm.classes import SHMM, fit_class
from kscm_dask.shmm.gaussians import Pooled, pool_blocks

MOST_A_CLASS = 600  # images; `fit_class` would drop the blocks of more
POOLED_IMAGES = 300
REGIONS = 8  # states of the one model that all classes share, whose states the user may name


Place = tuple[Handle[tuple[Blocks, ...]], int]  # a stored batch, and a row of it


def _extract(batch: list[ImageRef], framing: Framing, sizes: tuple[int, ...]) -> tuple[Blocks, ...]:
    return tuple(blocks_of(image.working(framing), sizes) for image in batch)


def _grids(places: Sequence[Place], size: int) -> list[Floats]:
    return [piece.read()[row].grids[size] for piece, row in places]


def _pool(size: int, places: Sequence[Place]) -> Pooled:
    return pool_blocks(_grids(places, size))


def _fit(
    job: tuple[int, list[Place], list[Ints]], pooled: Sequence[Handle[Pooled]], seed: int
) -> tuple[SHMM, ...]:
    size, places, fits = job
    grids = _grids(places, size)
    return tuple(fit_class([grids[row] for row in fit], pooled[size].read(), seed) for fit in fits)


def _fit_regions(size: int, places: Sequence[Place], pooled: Handle[Pooled], seed: int) -> SHMM:
    return fit_class(_grids(places, size), pooled.read(), seed, states=REGIONS, steps=4)


def _score(batch: list[tuple[Place, int]], fitted: list[list[Handle[tuple[SHMM, ...]]]]) -> Columns:
    models = [[each.read() for each in size] for size in fitted]
    return as_score_columns(
        [
            score_blocks(stored.read()[row], [[fits[fold] for fits in size] for size in models])
            for (stored, row), fold in batch
        ]
    )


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
    used = batches(np.union1d(np.concatenate([rows for rows, _ in members]), tested).tolist())
    jobs = [[images[row] for row in rows] for rows in used]
    blocks = runtime.records(
        "extract-blocks", tuple[Blocks, ...], _extract, jobs, recipe.framing, block_sizes
    )
    place = {
        row: (stored, i) for rows, stored in zip(used, blocks, strict=True) for i, row in enumerate(rows)
    }

    sample, finest = list(place.values())[:POOLED_IMAGES], int(np.argmin(block_sizes))
    pooled = runtime.records("pool-blocks", Pooled, _pool, sizes, sample)
    tasks = [(size, [place[row] for row in rows], fits) for size in sizes for rows, fits in members]
    flat = runtime.records("fit-classes", tuple[SHMM, ...], _fit, tasks, pooled, settings.seed)
    fitted = [flat[size * classes : (size + 1) * classes] for size in sizes]
    (regions,) = runtime.records(
        "fit-regions", SHMM, _fit_regions, [finest], sample, pooled[finest], settings.seed
    )

    tests = batches([(place[row], int(folding.fold_of[row])) for row in tested], least=16)
    scored = runtime.rows("score-held-out", score_columns(len(sizes), classes), _score, tests, fitted)
    voters, scores = tuple(f"blocks of {size}" for size in block_sizes), scored.take("scores")
    if kernel is not None:
        voters, scores = (*voters, "kernel SVM"), np.hstack([scores, kernel_votes(kernel.held_out[tested])])
    voting, held_out = learn_voting(voters, tested, labels, scores, scored.take("typicality"))
    models = tuple(tuple(each.read()[-1] for each in size) for size in fitted)
    return SpatialHMMs(
        voting, block_sizes, models, regions.read(), kernel.classifier if kernel else None
    ), held_out
