"""Testing a model on labelled images: its predictions, and with masks, its pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.compute.batching import batched
from kscm_dask.diagnostics.drift import Drift
from kscm_dask.errors import KSCMError
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.model.model import Model
from kscm_dask.pipeline.annotate import BlockLabels, annotating
from kscm_dask.pipeline.apply import Applied, Work, apply, predicting
from kscm_dask.pipeline.check import report_unreadable
from kscm_dask.pipeline.dataset import Dataset, as_hashes
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_dask.pipeline.masks import MaskRef
from kscm_dask.runtime.runtime import Runtime

HELD = 256  # images whose blocks wait to be compared with their masks


@dataclass(frozen=True)
class Outcome:
    """One prediction of one held-out image."""

    image: ImageRef
    predicted: str
    probability: float
    novelty: float | None = None
    votes: tuple[str, ...] = ()
    leak: str | None = None  # what it shares with the training images

    @property
    def truth(self) -> str:
        return str(self.image.source.label)


@dataclass(frozen=True)
class Tested:
    """The results of one split."""

    data: Dataset  # its readable images, with their hashes
    outcomes: list[Outcome]
    pixels: Ints | None = None  # with masks: (2, keywords), those that are right and all labelled ones


def test_model(
    runtime: Runtime, model: Model, external: ExternalCues, data: Dataset, skip_unreadable: bool
) -> Tested:
    """Predict every image, and find what each shares with the training images."""
    work: Work[Any] = (annotating if data.masks else predicting)(model, hashes=True)
    pixels = np.zeros((2, len(data.keywords)), np.int64)
    masks, unreadable, readable = iter(data.masks), [], list[Any]()
    for group in batched(apply(runtime, model, external, data.images, work), HELD):
        if data.masks:
            pairs = [(each, next(masks)) for each in group]
            pixels += sum(
                runtime.map_on_driver(lambda pair: _count_pixels(model, data.keywords, *pair), pairs)
            )
        for each in group:
            if isinstance(each.result, Unreadable):
                unreadable.append(each.result)
            else:
                readable.append(replace(each, result=each.result.prediction) if data.masks else each)
    report_unreadable(unreadable, skip_unreadable)
    if not readable:
        raise KSCMError("no test image can be read")
    hashes = as_hashes(each.copy_hash for each in readable)
    tested = Dataset(
        [each.image for each in readable], data.group_columns, [], data.keywords, copy_hashes=hashes
    )
    outcomes = [
        Outcome(
            each.image,
            model.classes[each.result.probabilities.argmax()],
            float(each.result.probabilities.max()),
            each.result.novelty,
            tuple(model.classes[vote] for vote in each.result.votes),
            leak,
        )
        for each, leak in zip(readable, model.catalogue.shared_with(tested.catalogue()), strict=True)
    ]
    return Tested(tested, outcomes, pixels if data.masks else None)


def measure_drift(model: Model, outcomes: Iterable[Outcome]) -> Drift:
    """Sum up how unlike the model's training images some test images are."""
    drift, label_of = Drift(model.class_counts()), {name: label for label, name in enumerate(model.classes)}
    for each in outcomes:
        drift.add(label_of[each.predicted], each.novelty)
    return drift


def _count_pixels(
    model: Model, keywords: tuple[str, ...], found: Applied[BlockLabels], mask: MaskRef | None
) -> Ints:
    """Count the labelled pixels that are right, and all labelled ones, by keyword."""
    if mask is None or isinstance(found.result, Unreadable):
        return np.zeros((2, len(keywords)), np.int64)
    assert model.keywords is not None
    # Keywords are matched by name, in case the test masks number them in another way.
    renumbered = np.array(
        [keywords.index(name) if name in keywords else UNLABELLED for name in model.keywords.names]
    )
    first = np.array([keywords.index(name) for name in keywords])
    truth = mask.read(size := found.image.size(model.framing))
    labelled = truth != UNLABELLED
    said, wanted = renumbered[found.result.mask(size)[labelled]], first[truth[labelled]]
    return np.array([np.bincount(each, minlength=len(keywords)) for each in (wanted[said == wanted], wanted)])
