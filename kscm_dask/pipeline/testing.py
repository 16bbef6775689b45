"""Testing a model on labelled images: its predictions, and with masks, its pixels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.batching import batched
from kscm_dask.diagnostics.drift import Drift
from kscm_dask.errors import KSCMError
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.resize import resize_mask
from kscm_dask.model.model import Model
from kscm_dask.pipeline.annotate import BlockLabels, annotating
from kscm_dask.pipeline.apply import Applied, Work, adding_to, apply, predicting
from kscm_dask.pipeline.check import report_unreadable
from kscm_dask.pipeline.dataset import Dataset, as_hashes
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_dask.pipeline.masks import MaskRef
from kscm_dask.runtime.runtime import Runtime

HELD = 256  # images whose blocks wait to be compared with their masks
EXAMPLES = 8  # test images that are kept to be shown
EXAMPLE_SIDE = 400


@dataclass(frozen=True)
class Outcome:
    """One prediction of one held-out image."""

    image: ImageRef
    predicted: str
    probabilities: Floats  # in the order of the model's classes
    novelty: float | None = None
    votes: tuple[str, ...] = ()
    leak: str | None = None  # what it shares with the training images

    @property
    def probability(self) -> float:
        return float(self.probabilities.max())

    @property
    def truth(self) -> str:
        return str(self.image.source.label)


@dataclass(frozen=True)
class Example:
    """A test image's mask and the model's answer, at a size for viewing."""

    image: ImageRef
    accuracy: float
    truth: Pixels
    answer: Pixels


@dataclass(frozen=True)
class Tested:
    """The results of one split."""

    data: Dataset  # its readable images, with their hashes
    classes: tuple[str, ...]  # of its model
    outcomes: list[Outcome]
    drift: Drift  # how unlike the training images they are
    # With masks, counts of [truth, answer]. A last column is for the model's keywords that the masks lack.
    pixels: Ints | None = None
    examples: tuple[Example, ...] = ()


def test_model(
    runtime: Runtime, model: Model, external: ExternalCues, data: Dataset, skip_unreadable: bool
) -> Tested:
    """Predict every image, and find what each shares with the training images."""
    work: Work[Any] = (annotating if data.masks else predicting)(model, hashes=True)
    pixels = np.zeros((len(data.keywords), len(data.keywords) + 1), np.int64)
    examples: list[Example] = []
    masks, unreadable, readable = iter(data.masks), [], list[Any]()
    for group in batched(apply(runtime, model, external, data.images, work), HELD):
        if data.masks:
            pairs = [(each, next(masks)) for each in group]
            compared = runtime.map_on_driver(lambda pair: _compare(model, data.keywords, *pair), pairs)
            pixels += sum(each[0] for each in compared if each)
            examples += spread([each[1] for each in compared if each])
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
    drift = Drift(model.class_counts(), model.flaw_limits)
    readable = list[Any](adding_to(drift, readable))
    outcomes = [
        Outcome(
            each.image,
            model.classes[each.result.probabilities.argmax()],
            each.result.probabilities,
            each.result.novelty,
            tuple(model.classes[vote] for vote in each.result.votes),
            leak,
        )
        for each, leak in zip(readable, model.catalogue.shared_with(tested.catalogue()), strict=True)
    ]
    shown = tuple(spread(examples))
    return Tested(tested, model.classes, outcomes, drift, pixels if data.masks else None, shown)


def spread(examples: list[Example]) -> list[Example]:
    """Pick a few examples, evenly from the worst to the best."""
    ranked = sorted(examples, key=lambda each: (each.accuracy, each.image.source.name))
    return [ranked[round(at)] for at in np.linspace(0, len(ranked) - 1, min(EXAMPLES, len(ranked)))]


def _compare(
    model: Model, keywords: tuple[str, ...], found: Applied[BlockLabels], mask: MaskRef | None
) -> tuple[Ints, Example] | None:
    """Count an image's labelled pixels by [truth, answer], or return None if it has none."""
    if mask is None or isinstance(found.result, Unreadable):
        return None
    assert model.keywords is not None
    size, count = found.image.size(model.framing), len(keywords)
    truth = _renumbered(mask.read(size), keywords, keywords)
    answer = _renumbered(found.result.mask(size), model.keywords.names, keywords)
    pairs = np.bincount((truth.astype(np.uint16) << 8 | answer).ravel(), minlength=256 * 256)
    counts = pairs.reshape(256, 256)[:count, : count + 1].copy()
    if not counts.any():
        return None
    height, width = (max(1, round(side * EXAMPLE_SIDE / max(size))) for side in size)
    small = (resize_mask(each, (height, width)) for each in (truth, answer))
    return counts, Example(found.image, float(counts.trace() / counts.sum()), *small)


def _renumbered(mask: Pixels, names: tuple[str, ...], keywords: tuple[str, ...]) -> Pixels:
    """Match a mask's names with the keywords, which may number them in another way or lack some."""
    table = np.full(256, UNLABELLED, np.uint8)
    table[: len(names)] = [keywords.index(name) if name in keywords else len(keywords) for name in names]
    return table[mask]
