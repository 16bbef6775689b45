"""Learning block keywords from masks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.divergence.encoder import Described
from kscm_dask.errors import KSCMError
from kscm_dask.features.cues import describe
from kscm_dask.features.outside import Outside
from kscm_dask.images.framing import Framing
from kscm_dask.keywords.fit import COMPONENTS, fit_annotator
from kscm_dask.keywords.predict import Annotator
from kscm_dask.model.records import Keywords
from kscm_dask.pipeline.images import Image, batches
from kscm_dask.pipeline.masks import MaskFile, Masks
from kscm_dask.pipeline.space import Job
from kscm_dask.pipeline.survey import Pool
from kscm_storage.records import digest

log = logging.getLogger("kscm")

KEYWORD_CUES = ("sift16", "sift32", "lbp", "colour", "opponent")
OUTSIDE_COMPONENTS = 128


def grids_of(pixels: Pixels, described: Described, cues: Sequence[str]) -> list[Floats]:
    """`cues` lists the built-in ones first."""
    return describe(pixels, [cue for cue in cues if cue not in described]) + [
        described[cue] for cue in cues if cue in described
    ]


def _check(batch: list[MaskFile], keywords: tuple[str, ...]) -> list[MaskFile | str]:
    checked: list[MaskFile | str] = []
    for mask in batch:
        try:
            checked.append(MaskFile(mask.source, mask.size, digest(mask.read(keywords))))
        except KSCMError as error:
            checked.append(str(error))
    return checked


def check_masks(job: Job, pool: Pool, masks: Masks) -> dict[int, MaskFile]:
    """By the row of each image that has one."""
    files = {
        row: MaskFile(masks.of_image[image.source.url], (survey.height, survey.width))
        for row, (image, survey) in enumerate(zip(pool.images, pool.surveys, strict=True))
        if image.source.url in masks.of_image
    }
    if not files:
        raise KSCMError("no training image has a mask")
    results = job.runtime.map("check-masks", _check, batches(list(files.values())), masks.keywords)
    checked = dict(zip(files, (each for batch in results for each in batch), strict=True))
    if errors := [each for each in checked.values() if isinstance(each, str)]:
        raise KSCMError(
            f"cannot use {len(errors)} of the masks:" + "".join(f"\n  {error}" for error in errors)
        )
    log.info("%d of %d images have a mask", len(files), len(pool.images))
    return {row: each for row, each in checked.items() if isinstance(each, MaskFile)}


@dataclass(frozen=True)
class _Lesson:
    pairs: list[tuple[Image, MaskFile]]
    labels: Ints
    classes: int
    keywords: tuple[str, ...]
    cues: tuple[str, ...]
    mirror: bool
    seed: int


def _fit(lesson: _Lesson, framing: Framing, outside: Outside) -> Annotator:
    def load(index: int) -> tuple[Pixels, Pixels]:
        image, mask = lesson.pairs[index]
        pixels = image.working(framing)
        small = cv2.resize(
            mask.read(lesson.keywords), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        return pixels, np.asarray(small, np.uint8)

    return fit_annotator(
        load,
        lambda pixels: grids_of(pixels, outside.describe([pixels])[0], lesson.cues),
        lesson.labels,
        lesson.classes,
        mirror=lesson.mirror,
        components=[OUTSIDE_COMPONENTS if cue in outside.names else COMPONENTS for cue in lesson.cues],
        seed=lesson.seed,
    )


def fit_keywords(
    job: Job, files: dict[int, MaskFile], labels: Ints, names: tuple[str, ...], mirror: bool
) -> Keywords:
    cues = (*KEYWORD_CUES, *(cue for cue in job.outside.names if cue != "summary"))
    pairs = [(job.images[row], mask) for row, mask in files.items()]
    lesson = _Lesson(
        pairs, labels[list(files)], int(labels.max()) + 1, names, cues, mirror, job.settings.seed
    )
    annotator = job.runtime.stage("fit-keywords", Annotator, _fit, [lesson], job.framing, job.outside)[
        0
    ].read()
    if unseen := [name for index, name in enumerate(names) if name and index not in annotator.keywords]:
        log.warning("no mask that was used shows %s (the value 255 means unlabelled)", ", ".join(unseen))
    return Keywords(names, cues, annotator)
