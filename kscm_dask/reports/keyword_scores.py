"""How well a model names pixels: the figures of an evaluation with masks, and the overlays on its page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kscm_dask.diagnostics.metrics import intersection_over_union
from kscm_dask.errors import KSCMError
from kscm_dask.images.framing import Framing
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.resize import as_rgb, resize
from kscm_dask.pipeline.testing import Example, Tested, spread
from kscm_dask.reports import overlays
from kscm_dask.reports.thumbnails import jpeg_url


@dataclass(frozen=True)
class Comparison:
    """A test image tinted by its mask, and by the model's answer."""

    name: str
    accuracy: float
    pictures: tuple[str, ...]  # two data URLs, or none if the file can no longer be read


def keyword_scores(splits: Sequence[Tested]) -> dict[str, Any]:
    """Pool the pixels of all splits into the JSON fields. There are none without masks.

    As in Pascal VOC, the mean is over the keywords that the masks show or the model answers.
    """
    if not (counts := [split.pixels for split in splits if split.pixels is not None]):
        return {}
    confusion, keywords = np.sum(counts, axis=0), splits[0].data.keywords
    if not confusion.any():
        raise KSCMError("no test image has a mask with a labelled pixel")
    right, labelled, said = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    iou = intersection_over_union(confusion)
    shown = [(index, name) for index, name in enumerate(keywords) if labelled[index]]
    return {
        "mean_iou": float(np.nanmean(iou)),
        "iou": {name: float(each) for name, each in zip(keywords, iou, strict=True) if not np.isnan(each)},
        "pixel_accuracy": float(right.sum() / labelled.sum()),
        "per_keyword": {name: float(right[index] / labelled[index]) for index, name in shown},
        "area_ratio": {name: float(said[index] / labelled[index]) for index, name in shown},
    }


def comparisons(splits: Sequence[Tested], framing: Framing) -> list[Comparison]:
    """Draw some test images, from the worst to the best."""
    examples = spread([each for split in splits for each in split.examples])
    keywords = splits[0].data.keywords
    return [
        Comparison(each.image.source.name, each.accuracy, _pictures(each, keywords, framing))
        for each in examples
    ]


def _pictures(example: Example, keywords: Sequence[str], framing: Framing) -> tuple[str, ...]:
    try:
        pixels = as_rgb(example.image.frame(framing, keep=False).pixels)
    except KSCMError:
        return ()
    picture = resize(pixels, *example.truth.shape)
    names = dict(enumerate(keywords)) | {len(keywords): "another keyword", UNLABELLED: "unlabelled"}
    legend = {index: names[index] for index in np.union1d(example.truth, example.answer).tolist()}
    return tuple(
        jpeg_url(overlays.overlay(picture, mask, legend)) for mask in (example.truth, example.answer)
    )
