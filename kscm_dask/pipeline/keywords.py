"""Learning block keywords from masks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.batching import batches
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.errors import KSCMError
from kscm_dask.features.cues import describe
from kscm_dask.features.external import DIMENSIONS, ExternalCues
from kscm_dask.images.framing import Framing
from kscm_dask.keywords.fit import COMPONENTS, fit_annotator
from kscm_dask.keywords.predict import Annotator
from kscm_dask.model.model import Keywords
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.masks import MaskRef
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.records import fingerprint

log = logging.getLogger("kscm")

KEYWORD_CUES = ("sift16", "sift32", "lbp", "colour", "opponent")


def grids_of(image: WorkingImage, cues: Sequence[str]) -> list[Floats]:
    """Compute the descriptors of an image for the `cues`, of which the built-in ones come first."""
    built_in = describe(image.pixels, [cue for cue in cues if cue not in image.external])
    return built_in + [image.external[cue] for cue in cues if cue in image.external]


class SizedMask:
    """A mask with its image's size. It is no dataclass: fingerprints see `key`, its content's hash, alone."""

    def __init__(self, mask: MaskRef, size: tuple[int, int]) -> None:
        self.mask, self.size, self.key = mask, size, ""

    def read(self) -> Pixels:
        return self.mask.read(self.size)


def _hash_masks(batch: list[SizedMask]) -> list[str | KSCMError]:
    found: list[str | KSCMError] = []
    for mask in batch:
        try:
            found.append(fingerprint(mask.read()))
        except KSCMError as error:
            found.append(error)
    return found


def check_masks(runtime: Runtime, data: Dataset) -> dict[int, SizedMask]:
    """Read every mask once, and return them by the row of their image."""
    pairs = enumerate(zip(data.masks, data.infos, strict=True))
    masks = {row: SizedMask(mask, (info.height, info.width)) for row, (mask, info) in pairs if mask}
    if not masks:
        raise KSCMError("no training image has a mask")
    results = [
        each
        for batch in runtime.map("check-masks", _hash_masks, batches([*masks.values()]))
        for each in batch
    ]
    if errors := [each for each in results if isinstance(each, KSCMError)]:
        raise KSCMError(
            f"cannot use {len(errors)} of the masks:" + "".join(f"\n  {error}" for error in errors)
        )
    for mask, key in zip(masks.values(), results, strict=True):
        mask.key = str(key)
    log.info("%d of %d images have a mask", len(masks), len(data))
    return masks


@dataclass(frozen=True)
class _Problem:
    pairs: list[tuple[ImageRef, SizedMask]]
    labels: Ints
    classes: int
    cues: tuple[str, ...]
    mirror: bool
    seed: int


def _fit(problem: _Problem, framing: Framing, external: ExternalCues) -> Annotator:
    def load(index: int) -> tuple[Pixels, Pixels]:
        image, mask = problem.pairs[index]
        pixels = image.working(framing)
        small = cv2.resize(mask.read(), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return pixels, np.asarray(small, np.uint8)

    return fit_annotator(
        load,
        lambda pixels: grids_of(WorkingImage(pixels, external([pixels])[0]), problem.cues),
        problem.labels,
        problem.classes,
        mirror=problem.mirror,
        components=[DIMENSIONS if cue in external.names else COMPONENTS for cue in problem.cues],
        seed=problem.seed,
    )


def fit_keywords(
    runtime: Runtime, data: Dataset, recipe: Recipe, masks: dict[int, SizedMask], labels: Ints, mirror: bool
) -> Keywords:
    """Fit the model that names each block, to the images that have `masks`."""
    cues = (*KEYWORD_CUES, *(cue for cue in recipe.external.names if cue != "summary"))
    pairs = [(data.images[row], mask) for row, mask in masks.items()]
    problem = _Problem(pairs, labels[list(masks)], int(labels.max()) + 1, cues, mirror, recipe.settings.seed)
    (stored,) = runtime.records("fit-keywords", Annotator, _fit, [problem], recipe.framing, recipe.external)
    annotator = stored.read()
    if unseen := [
        name for index, name in enumerate(data.keywords) if name and index not in annotator.keywords
    ]:
        log.warning("no mask that was used shows %s", ", ".join(unseen))
    return Keywords(data.keywords, cues, annotator)
