"""Learning block keywords from masks."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.batching import batches
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.errors import KSCMError
from kscm_dask.features.cues import describe
from kscm_dask.features.external import DIMENSIONS, ExternalCues
from kscm_dask.features.pca import Reduction
from kscm_dask.images.decode import decode
from kscm_dask.images.framing import Framing
from kscm_dask.images.resize import resize_mask
from kscm_dask.images.windows import holds_data
from kscm_dask.keywords import windows
from kscm_dask.keywords.chains import FEW_LABELS
from kscm_dask.keywords.fit import (
    COMPONENTS,
    MOST_IMAGES,
    fit_draft,
    fit_teacher,
    fit_to_samples,
    held_out_iou,
    plan_images,
    sample_pictures,
)
from kscm_dask.keywords.mlp import Network
from kscm_dask.keywords.predict import Annotator
from kscm_dask.keywords.samples import Plan, Sample, sample_windows, share_labelled
from kscm_dask.keywords.scales import images_and_windows, scale_for_strokes, scale_for_thin, scales_to_try
from kscm_dask.model.model import Keywords
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.masks import MaskRef
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Runtime
from kscm_storage import cache
from kscm_storage.records import fingerprint

log = logging.getLogger("kscm")

KEYWORD_CUES = ("sift16", "sift32", "lbp", "colour", "opponent")
_LEAST_BLOCKS = 500
_STROKE_IMAGES = 32
# Added to the mean IoU of the finer scale for a thin keyword. It is slow, so with masks it must gain a point.
# Held-out strokes cannot show that a keyword comes out too wide, so with scribbles it may lose a few.
_THIN_BONUS, _STROKES_BONUS = -0.01, 0.05
_FIRST_BLOCKS, _FINAL_BLOCKS = 120_000, 240_000  # drawn on the own pixels, before and after the draft
_DRAWING = 15  # sets these random numbers apart from the others of an image


def grids_of(image: WorkingImage, cues: Sequence[str]) -> list[Floats]:
    """Compute the descriptors of an image for the `cues`, of which the built-in ones come first."""
    built_in = describe(image.pixels, [cue for cue in cues if cue not in image.external])
    return built_in + [image.external[cue] for cue in cues if cue in image.external]


class SizedMask:
    """A mask with its image's size. It is no dataclass: fingerprints see `key`, its content's hash, alone."""

    def __init__(self, mask: MaskRef, size: tuple[int, int]) -> None:
        self.mask, self.size, self.key = mask, size, ""

    def read(self) -> Pixels:
        """Decode the mask, or take it from memory: training opens it up to five times."""
        mask: Pixels | None = cache.recall(("mask", self.key))
        return self.mask.read(self.size) if mask is None else mask


def _hash_masks(batch: list[SizedMask]) -> list[str | KSCMError]:
    found: list[str | KSCMError] = []
    for mask in batch:
        try:
            found.append(key := fingerprint(pixels := mask.mask.read(mask.size)))
            cache.keep(("mask", key), pixels, pixels.nbytes)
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


@dataclass(frozen=True)
class _Drawn:
    """Blocks of some images, and the reductions that made their inputs."""

    reductions: tuple[Reduction, ...]
    samples: list[Sample]


@dataclass(frozen=True)
class _Aids:
    """The models that are fitted before the final one, and that help to draw its blocks."""

    teacher: Annotator | None = None
    draft: Network | None = None


@dataclass(frozen=True)
class _Candidate:
    """A scale, with the stored blocks of all images at it."""

    scale: float | None
    parts: list[Handle[_Drawn]]

    def samples(self) -> list[Sample]:
        return [sample for part in self.parts for sample in part.read().samples]


def _draw_from_pictures(problem: _Problem, framing: Framing, external: ExternalCues) -> _Drawn:
    def load(index: int) -> tuple[Pixels, Pixels]:
        image, mask = problem.pairs[index]
        pixels = image.working(framing)
        return pixels, resize_mask(mask.read(), (pixels.shape[0], pixels.shape[1]))

    reductions, samples = sample_pictures(
        load,
        lambda pixels: grids_of(WorkingImage(pixels, external([pixels])[0]), problem.cues),
        problem.labels,
        problem.mirror,
        [DIMENSIONS if cue in external.names else COMPONENTS for cue in problem.cues],
        np.random.default_rng(problem.seed),
    )
    return _Drawn(reductions, samples)


def _draw_from_windows(
    batch: list[tuple[ImageRef, SizedMask, Plan]],
    framing: Framing,
    scale: float,
    most: int,
    seed: int,
    aids: _Aids,
) -> _Drawn:
    samples = []
    for image, mask, plan in batch:
        pixels = decode(image.data(), framing.reading)
        valid = holds_data(image.data(), framing.reading)
        random = image.rng(seed, _DRAWING)
        samples += sample_windows(
            pixels, mask.read(), valid, scale, plan, most, random, aids.draft, aids.teacher
        )
    return _Drawn((), samples)


def _draw(
    runtime: Runtime, problem: _Problem, recipe: Recipe, scale: float | None, aids: _Aids
) -> _Candidate:
    if scale is None:
        shared = recipe.framing, recipe.external
        return _Candidate(
            None, runtime.records("sample-pictures", _Drawn, _draw_from_pictures, [problem], *shared)
        )
    areas, random = [math.prod(mask.size) for _, mask in problem.pairs], np.random.default_rng(problem.seed)
    images, most = images_and_windows(scale, areas)
    blocks = _FIRST_BLOCKS if aids.draft is None else _FINAL_BLOCKS
    plans = plan_images(problem.labels, min(images, MOST_IMAGES), random, np.array(areas), blocks)
    jobs = batches([(*problem.pairs[index], plan) for index, plan in plans.items()])
    arguments = recipe.framing, scale, most, problem.seed, aids
    return _Candidate(scale, runtime.records("sample-windows", _Drawn, _draw_from_windows, jobs, *arguments))


def _with_enough_blocks(candidates: list[_Candidate]) -> list[_Candidate]:
    """Drop the scales at which the labels fill too few blocks to be judged, unless none has more."""
    counts = [sum(len(sample.inputs) for sample in each.samples()) for each in candidates]
    return [
        each
        for each, count in zip(candidates, counts, strict=True)
        if count >= min(_LEAST_BLOCKS, max(counts))
    ]


def _try(candidate: _Candidate, classes: int, seed: int) -> float:
    return held_out_iou(candidate.samples(), classes, candidate.scale, seed)


def _choose_scale(runtime: Runtime, problem: _Problem, recipe: Recipe) -> _Candidate:
    """Draw blocks at each scale that is worth trying, and keep those with the best held-out mean IoU."""
    settings, areas = recipe.settings, [math.prod(mask.size) for _, mask in problem.pairs]
    scales = scales_to_try(settings.scale, areas)
    if settings.scale != "auto" or (settings.symmetry == "none" and None in scales):
        return _draw(runtime, problem, recipe, scales[0], _Aids())  # `fit` alone can tell left from right
    candidates = [_draw(runtime, problem, recipe, each, _Aids()) for each in scales]
    finest = max(candidates, key=lambda each: each.scale or 0)
    if share_labelled(samples := finest.samples()) < FEW_LABELS:
        (stored,) = runtime.records(
            "measure-strokes", float, _for_strokes, [problem], recipe.framing, finest.scale
        )
        finer, bonus = stored.read() or None, _STROKES_BONUS
    else:
        finer, bonus = scale_for_thin(samples, finest.scale, areas), _THIN_BONUS
    if finer:
        candidates.append(_draw(runtime, problem, recipe, finer, _Aids()))
    if len(candidates := _with_enough_blocks(candidates)) == 1:
        return candidates[0]
    trials = runtime.records("try-scales", float, _try, candidates, problem.classes, problem.seed)
    scores = {each.scale: trial.read() for each, trial in zip(candidates, trials, strict=True)}
    best = max(candidates, key=lambda each: scores[each.scale] + bonus * (each.scale not in scales))
    tried = ", ".join(f"{scale or 'fit'}: {score:.1%}" for scale, score in scores.items())
    log.info("keywords take the `scale` %s; the held-out mean IoU is, for %s", best.scale or "fit", tried)
    return best


def _for_strokes(problem: _Problem, framing: Framing, scale: float | None) -> float:
    """Return the finer scale that scribbles on thin things need, or 0."""
    some = problem.pairs[:: math.ceil(len(problem.pairs) / _STROKE_IMAGES)]
    pictures = ((decode(image.data(), framing.reading), mask.read()) for image, mask in some)
    return scale_for_strokes(pictures, scale, [math.prod(mask.size) for _, mask in some]) or 0.0


def _fit_teacher(candidate: _Candidate, classes: int, seed: int) -> _Aids:
    assert candidate.scale is not None
    return _Aids(fit_teacher(candidate.samples(), classes, np.random.default_rng(seed), candidate.scale))


def _fit_draft(candidate: _Candidate, classes: int, seed: int) -> _Aids:
    return _Aids(draft=fit_draft(candidate.samples(), classes, np.random.default_rng(seed)))


def _fit(candidate: _Candidate, classes: int, seed: int, draft: Network | None) -> Annotator:
    reductions, random = candidate.parts[0].read().reductions, np.random.default_rng(seed)
    return fit_to_samples(candidate.samples(), classes, random, reductions, candidate.scale, draft)


def fit_keywords(
    runtime: Runtime, data: Dataset, recipe: Recipe, masks: dict[int, SizedMask], labels: Ints, mirror: bool
) -> Keywords:
    """Fit the model that names each block, to the images that have `masks`, at the scale that does best."""
    bands = ["bands"] * ("bands" in recipe.settings.cues)
    cues = (
        *KEYWORD_CUES,
        *bands,
        *(cue for cue in recipe.external.names if cue not in recipe.external.vectors),
    )
    pairs = [(data.images[row], mask) for row, mask in masks.items()]
    classes, seed = int(labels.max()) + 1, recipe.settings.seed
    problem = _Problem(pairs, labels[list(masks)], classes, cues, mirror, seed)
    best, draft = _choose_scale(runtime, problem, recipe), None
    if best.scale is not None:
        teacher = runtime.records("fit-teacher", _Aids, _fit_teacher, [best], classes, seed)[0].read().teacher
        if teacher is not None:
            best = _draw(runtime, problem, recipe, best.scale, _Aids(teacher))
        draft = runtime.records("fit-draft", _Aids, _fit_draft, [best], classes, seed)[0].read().draft
        if draft is not None:
            best = _draw(runtime, problem, recipe, best.scale, _Aids(teacher, draft))
    (stored,) = runtime.records("fit-keywords", Annotator, _fit, [best], classes, seed, draft)
    annotator = stored.read()
    if unseen := [
        name for index, name in enumerate(data.keywords) if name and index not in annotator.keywords
    ]:
        log.warning("no mask that was used shows %s", ", ".join(unseen))
    return Keywords(data.keywords, cues if best.scale is None else (windows.CUE,), annotator, data.mask_codes)
