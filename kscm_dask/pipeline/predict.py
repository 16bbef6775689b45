"""Applying a model to any number of images, a window at a time, in constant memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.divergence import tile
from kscm_dask.divergence.tile import Signatures
from kscm_dask.dthmm.inference import EStep
from kscm_dask.errors import ImageError, KSCMError, SettingsError
from kscm_dask.features.outside import Outside
from kscm_dask.learn.combiner import votes
from kscm_dask.model.records import Catalogue, Model, Space
from kscm_dask.pipeline import divergence
from kscm_dask.pipeline.adapt import Picture, embed, with_outside
from kscm_dask.pipeline.divergence import Strips
from kscm_dask.pipeline.dthmm_method import score_image
from kscm_dask.pipeline.images import Image, batched, batches
from kscm_dask.pipeline.neighbours import nearest
from kscm_dask.pipeline.shmm_method import blocks_of, kernel_votes, score_blocks
from kscm_dask.pipeline.stored import gallery_of
from kscm_dask.runtime.preflight import check_workers
from kscm_dask.runtime.runtime import Runtime, ensure
from kscm_storage.workspace import Readable, Workspace, read_once

T = TypeVar("T")

BATCH = 256  # enough rows for the product with the gallery to run at the rate of BLAS
WINDOW = 16  # batches in flight for each pair of a cluster's cores, and in all without one


@dataclass(frozen=True)
class Shipped:
    """A model as tasks get it: the gallery in strips, and all else in one piece."""

    head: Readable[Model]
    space: Readable[Space] | None
    strips: Strips | None
    outside: Outside

    def signatures(self, pictures: Iterable[Picture]) -> tuple[Signatures, Floats]:
        """With each image's typicality."""
        assert self.space is not None
        space = self.space.read()
        adapted = embed(pictures, space.encoder, space.symmetry)
        return tile.sign(adapted.vectors, space.metric), adapted.typicality


@dataclass(frozen=True)
class Prediction:
    probabilities: Floats  # (classes,)
    novelty: float | None  # a model of one class has no measure of it
    look: str
    votes: tuple[int, ...] = ()  # the class that each voter would answer alone


@dataclass(frozen=True)
class Neighbours:
    rows: Ints  # of the catalogue, nearest first
    divergences: Floats


def ship(runtime: Runtime, model: Model, outside: Outside) -> Shipped:
    gallery = model.gallery
    head = runtime.share(
        replace(model, gallery=None, catalogue=Catalogue((), (), (), (), np.empty(0, np.int64)))
    )
    if gallery is None:
        return Shipped(head, None, None, outside)
    return Shipped(
        head, runtime.share(gallery.space), divergence.share_strips(runtime, gallery.signatures), outside
    )


Work = Callable[[Iterator[Picture], Shipped], list[T]]


def _apply(batch: list[Image], work: Work[T], shipped: Shipped) -> tuple[T | str, ...]:
    """Each image's result, or the reason why it has none."""
    framing = shipped.head.read().framing
    errors: dict[int, str] = {}

    def opened() -> Iterator[tuple[Image, Pixels]]:
        for row, image in enumerate(batch):
            try:
                frame = image.frame(framing, keep=False)
                look = image.look or image.look_under(framing, frame)
            except ImageError as error:
                errors[row] = str(error)
            else:
                yield image.but(look=look), frame.working(framing.side)

    pictures = with_outside(opened(), shipped.outside)
    first = next(pictures, None)
    results = iter([] if first is None else work(chain([first], pictures), shipped))
    return tuple(errors[row] if row in errors else next(results) for row in range(len(batch)))


def _apply_once(
    batch: list[Image],
    stage: str,
    kind: Any,
    work: Work[T],
    options: object,
    shipped: Shipped,
    workspace: Workspace | None,
) -> tuple[T | str, ...]:
    hashed = [image.hashed() for image in batch]
    compute = partial(_apply, hashed, work, shipped)
    if workspace is None:
        return compute()
    return read_once(ensure(workspace, stage, tuple[kind | str, ...], compute, hashed, options, shipped))


def stream(
    runtime: Runtime,
    model: Model,
    outside: Outside,
    images: Iterable[Image],
    stage: str,
    work: Work[T],
    kind: type[T],
    options: object = None,
) -> Iterator[tuple[Image, T | str]]:
    """Results are stored for resuming, under a key that includes the work's `options`."""
    cores = sum(runtime.client.nthreads().values()) if runtime.client else 0

    def run(window: list[Image]) -> list[tuple[T | str, ...]]:
        check_workers(runtime, window)
        jobs = batches(window, 64 if outside.names else BATCH) if len(window) > 8 else [window]
        shipped = ship(runtime, model, outside)
        return runtime.map(stage, _apply_once, jobs, stage, kind, work, options, shipped, runtime.workspace)

    for window in batched(images, BATCH * WINDOW * max(1, cores // 2)):
        results = runtime.repair_and_retry(partial(run, window))
        yield from zip(window, (result for batch in results for result in batch), strict=True)


def _scorer(model: Model) -> Callable[[Pixels], tuple[Floats, Floats]] | None:
    """For the methods with a model for each class: an image's scores and typicality."""
    if (spatial := model.spatial) is not None:
        return lambda pixels: score_blocks(blocks_of(pixels, model.settings.block_sizes), spatial.classes)
    if (trees := model.trees) is not None:
        steps = [EStep(each, model.settings.temper) for each in trees.classes]
        return partial(score_image, lens=trees.chain.lens, steps=steps)
    return None


def _judge(pictures: Iterator[Picture], shipped: Shipped) -> tuple[Floats, Floats] | None:
    """The SVM's probabilities and novelty, if the model has one. Either way, the pictures are used up."""
    model = shipped.head.read()
    if model.compact is not None:
        adapted = embed(pictures, model.compact.encoder, model.compact.symmetry)
        return model.compact.folded.judge(adapted.vectors, adapted.typicality)
    if model.machine is not None and shipped.strips is not None:
        signatures, typicality = shipped.signatures(pictures)
        return model.machine.judge(divergence.against(signatures, shipped.strips), typicality)
    deque(pictures, maxlen=0)
    return None


def classify(pictures: Iterator[Picture], shipped: Shipped) -> list[Prediction]:
    model = shipped.head.read()
    scorer, looks, scored = _scorer(model), [], []

    def noted() -> Iterator[Picture]:  # one pass serves all parts, so that no pixels pile up
        for image, pixels, described in pictures:
            looks.append(image.look)
            if scorer is not None:
                scored.append(scorer(pixels))
            yield image, pixels, described

    judged = _judge(noted(), shipped)
    if model.voting is None:
        probabilities, novelty = judged or (np.ones((len(looks), 1)), np.full(len(looks), None))
        return [Prediction(*each) for each in zip(probabilities, novelty.tolist(), looks, strict=True)]
    scores, typicality = (np.stack(side) for side in zip(*scored, strict=True))
    if judged is not None:
        scores = np.hstack([scores, kernel_votes(judged[0])])
    probabilities, novelty = model.voting.judge(scores, typicality)
    ballots = map(tuple, votes(model.voting.combiner, scores).tolist())
    return [Prediction(*each) for each in zip(probabilities, novelty.tolist(), looks, ballots, strict=True)]


def predict(
    runtime: Runtime, model: Model, outside: Outside, images: Iterable[Image]
) -> Iterator[tuple[Image, Prediction | str]]:
    """In the order given. A string is the reason why an image could not be read."""
    if not model.classes:
        raise KSCMError("a kernel store has no classes to predict; train a model")
    return stream(runtime, model, outside, images, "predict-images", classify, Prediction)


def _search(k: int, pictures: Iterator[Picture], shipped: Shipped) -> list[Neighbours]:
    assert shipped.strips is not None
    found = nearest(shipped.signatures(pictures)[0], shipped.strips, k)
    return [Neighbours(*each) for each in zip(*found, strict=True)]


def similar(
    runtime: Runtime, model: Model, outside: Outside, images: Iterable[Image], k: int
) -> Iterator[tuple[Image, Neighbours | str]]:
    if k < 1:
        raise SettingsError(f"k must be at least 1, not {k}")
    rows = gallery_of(model, "searching").rows
    for image, found in stream(
        runtime, model, outside, images, "search-images", partial(_search, k), Neighbours, k
    ):
        yield image, found if isinstance(found, str) else replace(found, rows=rows[found.rows])


def is_rejected(novelty: float | None, rate: float) -> bool:
    """About `rate` of the images that are like the training images get rejected too."""
    return rate > 0 and novelty is not None and novelty > 1 - rate
