"""Applying a model to any number of images, a window at a time, in constant memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, overload

import numpy as np

from kscm_dask.compute.arrays import Floats, normalise
from kscm_dask.compute.batching import CORES, batched, batches
from kscm_dask.diagnostics.copy_hash import copy_hash
from kscm_dask.diagnostics.drift import Drift, Quality
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.divergence.tile import Signatures
from kscm_dask.errors import ImageError, for_the_caller
from kscm_dask.features.external import ExternalCues
from kscm_dask.features.quality import measure_flaws
from kscm_dask.images.framing import Frame
from kscm_dask.images.memory import OutOfMemoryError
from kscm_dask.model.gallery import Neighbours
from kscm_dask.model.model import Model
from kscm_dask.model.pool import MeasuredPool
from kscm_dask.pipeline.external import with_external
from kscm_dask.pipeline.images import ImageRef, Unreadable, spreading, witnesses
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.preflight import check_workers
from kscm_dask.runtime.runtime import Load, Runtime, work_key
from kscm_storage.records import fingerprint
from kscm_storage.workspace import Workspace

BATCH, LEAST_BATCH = 256, 32  # each batch passes over the whole gallery
NETWORK_BATCH = 64
WINDOW = CORES * BATCH  # images in flight, for each so many cores


@dataclass(frozen=True)
class Applied[T]:
    """What became of one image."""

    image: ImageRef
    result: T | Unreadable
    quality: Quality = field(default_factory=Quality)
    copy_hash: bytes = b""  # with `image.pixel_hash`, only if the work asks for hashes


@dataclass(frozen=True)
class Prediction:
    """A classifier's answer for one image."""

    probabilities: Floats  # (classes,), under the model's priors
    novelty: float | None  # a model of one class has no measure of it
    votes: tuple[int, ...] = ()  # the class that each voter would answer alone

    def is_rejected(self, rate: float) -> bool:
        """Tell whether it is too novel. About `rate` of the familiar images are too."""
        return rate > 0 and self.novelty is not None and self.novelty > 1 - rate


@dataclass(frozen=True)
class Work[T]:
    """What to do with the images of a batch: `function(images, model, *options)` gives each one's result.

    The images arrive one by one, so that no pixels pile up. Results are stored for resuming.
    """

    stage: str
    kind: type[T]
    function: Callable[..., list[T]]
    options: tuple[Any, ...] = ()
    hashes: bool = False  # whether to hash each image's pixels too
    files: bool = False  # whether a last argument lists the images' references, each as it arrives


class _Strips(Sequence[Signatures]):
    """A gallery's strips, each fetched when it is asked for."""

    def __init__(self, handles: Sequence[Handle[Signatures]]) -> None:
        self.handles = handles

    def __len__(self) -> int:
        return len(self.handles)

    @overload
    def __getitem__(self, index: int) -> Signatures: ...
    @overload
    def __getitem__(self, index: slice) -> "_Strips": ...
    def __getitem__(self, index: int | slice) -> "Signatures | _Strips":
        return _Strips(self.handles[index]) if isinstance(index, slice) else self.handles[index].read()


@dataclass(frozen=True)
class Shipped:
    """A model as tasks get it: the gallery in strips, and all else in one piece."""

    head: Handle[Model]
    strips: list[Handle[Signatures]]
    external: ExternalCues

    @staticmethod
    def of(runtime: Runtime, model: Model, external: ExternalCues) -> "Shipped":
        classifier, gallery = model.classifier, model.classifier.stored()
        if gallery is not None:
            classifier = classifier.storing(replace(gallery, strips=(), pairs=None))
        head = replace(model, classifier=classifier, catalogue=model.catalogue.take(np.empty(0, np.int64)))
        strips = [runtime.share(strip) for strip in gallery.strips] if gallery else []
        return Shipped(runtime.share(head), strips, external)

    def model(self) -> Model:
        head = self.head.read()
        if (gallery := head.classifier.stored()) is None:
            return head
        return replace(
            head, classifier=head.classifier.storing(replace(gallery, strips=_Strips(self.strips)))
        )


@dataclass
class _Batch[T]:
    results: list[T]  # of the readable images
    qualities: list[Quality]
    hashes: list[tuple[str, bytes]]
    errors: dict[int, str]  # by row
    is_final: bool = True  # unless an error may pass


def _run[T](batch: list[ImageRef], work: Work[T], shipped: Shipped) -> _Batch[T]:
    model = shipped.model()
    done: _Batch[T] = _Batch([], [], [], {})
    arrived: list[ImageRef] = []

    def decoded() -> Iterator[tuple[ImageRef, Frame]]:
        for row, image in enumerate(batch):
            try:
                frame = image.frame(model.framing, keep=False)
                if work.hashes:
                    pixels = image.unscaled(model.framing, frame)
                    done.hashes.append((fingerprint(pixels), copy_hash(pixels).tobytes()))
            except ImageError as error:
                done.errors[row] = str(error)
                done.is_final &= not isinstance(error, OutOfMemoryError)
            else:
                arrived.append(image)
                cleaned, limits = frame.denoised(model.framing.noise_limit), model.flaw_limits
                flaws = measure_flaws(cleaned, model.framing.side, limits.enlargement) if limits else None
                done.qualities.append(Quality(cleaned is not frame, flaws))
                yield image, cleaned

    images = with_external(decoded(), model.framing.side, shipped.external)
    if (first := next(images, None)) is not None:
        done.results.extend(
            work.function(chain([first], images), model, *work.options, *[arrived] * work.files)
        )
    return done


def _run_once[T](
    batch: list[ImageRef], work: Work[T], shipped: Shipped, workspace: Workspace | None
) -> _Batch[T]:
    hashed = [image.hashed() for image in batch]
    if workspace is None:
        return _run(hashed, work, shipped)
    key, kind = work_key(hashed, work.options, work.hashes, shipped), _Batch[work.kind]  # type: ignore[name-defined]
    return workspace.once(
        work.stage, key, kind, partial(_run, hashed, work, shipped), lambda done: done.is_final
    )


def apply[T](
    runtime: Runtime, model: Model, external: ExternalCues, images: Iterable[ImageRef], work: Work[T]
) -> Iterator[Applied[T]]:
    """Do some work on each image, and yield the results in the order given."""
    most = WINDOW * max(1, runtime.cores() // CORES if runtime.client else 1)

    def run(window: list[ImageRef]) -> list[Applied[T]]:
        check_workers(runtime, partial(witnesses, window))
        jobs = (
            batches(window, NETWORK_BATCH if external.names else BATCH, LEAST_BATCH)
            if len(window) > 8
            else [window]
        )
        shipped, load = (
            Shipped.of(runtime, model, external),
            Load(len(jobs), len(window), len(window) == most),
        )
        with spreading(runtime, window, external.names):
            done = runtime.map(work.stage, _run_once, jobs, work, shipped, runtime.kept, load=load)
        return [each for job, batch in zip(jobs, done, strict=True) for each in _unpacked(job, batch)]

    for window in batched(images, most):
        yield from runtime.repair_and_retry(partial(run, window))


def _unpacked[T](images: list[ImageRef], batch: _Batch[T]) -> Iterator[Applied[T]]:
    results, qualities, hashes = iter(batch.results), iter(batch.qualities), iter(batch.hashes)
    for row, image in enumerate(images):
        if row in batch.errors:
            yield Applied(image, Unreadable(image.source.name, for_the_caller(batch.errors[row])))
        elif found := next(hashes, None):
            yield Applied(image.but(pixel_hash=found[0]), next(results), next(qualities), found[1])
        else:
            yield Applied(image, next(results), next(qualities))


def classify(images: Iterable[WorkingImage], model: Model, priors: Floats | None) -> list[Prediction]:
    """Predict each image's class."""
    probabilities, novelty, votes = model.classifier.predict(images)
    if novelty is not None and isinstance(model.pool, MeasuredPool):
        novelty = model.pool.rank(novelty)
    if priors is not None:
        probabilities = normalise(probabilities * priors)
    return [
        Prediction(
            own,
            None if novelty is None else float(novelty[row]),
            () if votes is None else tuple(votes[row].tolist()),
        )
        for row, own in enumerate(probabilities)
    ]


def predicting(model: Model, hashes: bool = False) -> Work[Prediction]:
    """Describe the work of classifying images."""
    return Work("predict-images", Prediction, classify, (model.priors(),), hashes)


def adding_to(drift: Drift, results: Iterable[Applied[Prediction]]) -> Iterator[Applied[Prediction]]:
    """Pass predictions on, and add each to the measure of drift."""
    for each in results:
        if isinstance(each.result, Prediction):
            drift.add(int(each.result.probabilities.argmax()), each.result.novelty, each.quality)
        yield each


def _search(images: Iterable[WorkingImage], model: Model, k: int) -> list[Neighbours]:
    gallery = model.gallery("searching")
    return gallery.nearest(gallery.sign(images)[0], k)


def searching(k: int) -> Work[Neighbours]:
    """Describe the work of finding each image's k nearest stored ones."""
    return Work("search-images", Neighbours, _search, (k,))


def _locate(images: Iterable[WorkingImage], model: Model) -> list[Floats]:
    gallery = model.gallery("transform")
    return list(gallery.space.divergence.points(gallery.sign(images)[0]))


LOCATING: Work[Floats] = Work("transform-images", np.ndarray, _locate)
