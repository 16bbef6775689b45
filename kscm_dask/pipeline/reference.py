"""The reference model: principal components and distributed EM on a sample, without regard to labels."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.batching import batches
from kscm_dask.config import Settings
from kscm_dask.divergence.encoder import CueGroup, Encoder, ReferenceModel, Summary
from kscm_dask.divergence.joint import Moments, second_moments
from kscm_dask.divergence.space import DIVERGENCES
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.initialisation import initial_model
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.updates import maximise
from kscm_dask.features.cues import BUILT_IN, describe
from kscm_dask.features.degrade import degraded_copy
from kscm_dask.features.external import DIMENSIONS, ExternalCues
from kscm_dask.features.extractor import Extractor
from kscm_dask.features.pca import Reduction, Scatter, fit_reduction
from kscm_dask.images.framing import Framing
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.external import opened
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Runtime

SAMPLE = 300  # images
EM_STEPS = 3
EM_BLOCKS = 100_000  # several hundred for each Gaussian; beyond that, an image gives a band of its rows
PCA_IMAGES = 150
PCA_BLOCKS = 256  # of each
K_MEANS_BLOCKS = 16_000
LEAST_BATCH = 18  # a task returns sums of some megabytes


@dataclass(frozen=True)
class Sampled:
    """A batch of the sample."""

    grids: tuple[tuple[Floats, ...], ...]  # [image][cue] -> (dims, rows, columns)
    moments: tuple[Moments, ...]  # of each whole image


@dataclass(frozen=True)
class Shape:
    """The size of one group's HMM."""

    states: int
    gaussians: int
    relevance: float
    folded: bool = False  # `gaussians` counts the twins too


EXTERNAL_SHAPE = Shape(4, 4, 16.0)  # such cues have few blocks of many dimensions
REGIONS_SHAPE = Shape(8, 1, 0.0)  # it is never adapted


@dataclass(frozen=True)
class Variety:
    """How the sample is varied, so that the reference model covers what it will be adapted to."""

    framing: Framing
    seed: int
    mirrored: bool
    turned: bool
    degraded: bool

    @staticmethod
    def of(settings: Settings, framing: Framing) -> "Variety":
        symmetry = settings.symmetry
        return Variety(
            framing, settings.seed, symmetry != "none", symmetry == "full", settings.projection != "off"
        )

    def apply(self, image: ImageRef, clean: Pixels) -> Pixels:
        rng = image.rng(self.seed, 0)
        degrade, flip, turns = rng.random() < 1 / 3, rng.random() < 0.5, int(rng.integers(4))
        pixels = (
            degraded_copy(image.frame(self.framing), self.framing, rng)
            if degrade and self.degraded
            else clean
        )
        pixels = pixels[:, ::-1] if flip and self.mirrored else pixels
        return np.ascontiguousarray(np.rot90(pixels, turns * self.turned))


def _scatters(
    batch: list[ImageRef], variety: Variety, grid_cues: tuple[str, ...], external: ExternalCues
) -> dict[str, Scatter]:
    picked: dict[str, list[Floats]] = defaultdict(list)
    for image, (clean, described) in zip(batch, opened(batch, variety.framing, external), strict=True):
        grids = dict(zip(grid_cues, describe(variety.apply(image, clean), grid_cues), strict=True))
        for cue, grid in {**grids, **described}.items():
            blocks = grid.reshape(-1, grid.shape[2])
            picked[cue].append(blocks[image.rng(variety.seed, 1).permutation(len(blocks))[:PCA_BLOCKS]])
    # A vector of the whole image needs only a mean, and its products would be megabytes.
    return {cue: Scatter.of(np.vstack(own), cue not in external.vectors) for cue, own in picked.items()}


def _features(
    batch: list[ImageRef], variety: Variety, group: CueGroup, external: ExternalCues, blocks: int
) -> Sampled:
    grids, moments = [], []
    images = opened(batch, variety.framing, ExternalCues() if group.built_in else external)
    for image, (clean, described) in zip(batch, images, strict=True):
        features = group.features(variety.apply(image, clean) if group.built_in else clean, described)
        moments.append(second_moments(features, group.reductions))
        _, rows, columns = features[0].shape
        bands = max(1, min(round(rows * columns / blocks), rows // 2))
        band = image.rng(variety.seed, 2).integers(bands)
        grids.append(
            tuple(cue[:, band * rows // bands : (band + 1) * rows // bands].copy() for cue in features)
        )
    return Sampled(tuple(grids), tuple(moments))


def _start(size: tuple[int, list[int], tuple[int, ...]], sample: Sequence[Handle[Sampled]], seed: int) -> HMM:
    rng = np.random.default_rng(seed)
    grids = [image for piece in sample for image in piece.read().grids]
    picks = [rng.permutation(image[0][0].size)[: -(-K_MEANS_BLOCKS // len(grids))] for image in grids]
    blocks = [
        np.concatenate([grid.reshape(len(grid), -1).T[pick] for grid, pick in zip(cue, picks, strict=True)])
        for cue in zip(*grids, strict=True)
    ]
    states, gaussians, folds = size
    return initial_model(blocks, states, gaussians, rng, folds)


def _e_steps(piece: Handle[Sampled], models: Sequence[HMM], temper: float) -> list[Statistics]:
    return [reduce(operator.add, map(EStep(model, temper), piece.read().grids)) for model in models]


def _fit_hmms(
    runtime: Runtime,
    sample: Sequence[Handle[Sampled]],
    group: CueGroup,
    shapes: list[Shape],
    settings: Settings,
) -> list[HMM]:
    """Fit a model of each shape, in the same passes over the sample."""
    temper, divergence = settings.temper, DIVERGENCES[settings.divergence]

    def improve(models: list[HMM]) -> list[HMM]:
        # Statistics are added in the order of the batches, wherever they ran.
        seen = zip(*runtime.map("fit-reference", _e_steps, sample, models, temper), strict=True)
        return [maximise(model, reduce(operator.add, own)) for model, own in zip(models, seen, strict=True)]

    def size(shape: Shape) -> tuple[int, list[int], tuple[int, ...]]:
        if shape.folded:
            return shape.states, divergence.gaussians(group, shape.gaussians // 2), group.odd()
        return shape.states, divergence.gaussians(group, shape.gaussians), ()

    sizes = list(map(size, shapes))
    models = [
        each.read() for each in runtime.records("start-reference", HMM, _start, sizes, sample, settings.seed)
    ]
    for _ in range(EM_STEPS):
        models = runtime.remember(
            "fit-reference", list[HMM], partial(improve, models), models, sample, temper
        )
    return models


def dimensions_of(cue: str, settings: Settings) -> int:
    """Give the most principal components that a cue keeps."""
    return settings.dimensions or BUILT_IN[cue].dimensions if cue in BUILT_IN else DIMENSIONS


def _fit_groups(
    runtime: Runtime, sample: list[ImageRef], recipe: Recipe
) -> tuple[list[CueGroup], list[Summary]]:
    """Fit each cue's principal components, and group the cues by their grid."""
    settings = recipe.settings
    shared = Variety.of(settings, recipe.framing), settings.grid_cues, recipe.external
    parts = runtime.records(
        "fit-pca", dict[str, Scatter], _scatters, batches(sample, least=LEAST_BATCH), *shared
    )
    scatter = {cue: reduce(operator.add, (part.read()[cue] for part in parts)) for cue in settings.cues}
    extractors = [*(BUILT_IN[cue] for cue in settings.grid_cues), *recipe.external.extractors]
    whole = [
        each.name for each in extractors if scatter[each.name].count == len(sample)
    ]  # one block an image
    gridded = [each for each in extractors if each.name not in whole]
    coordinates = 0.0 if settings.symmetry == "full" else settings.coordinates

    def components(cue: Extractor) -> Reduction:
        most = dimensions_of(cue.name, settings) if cue.name in BUILT_IN else cue.dimensions
        return fit_reduction(scatter[cue.name], most, cue.mirror, coordinates)

    grids: dict[str, dict[str, Reduction]] = {}
    for cue, reduction in zip(gridded, runtime.map_on_driver(components, gridded), strict=True):
        grids.setdefault(cue.grid, {})[cue.name] = reduction
    groups = [CueGroup(tuple(cues), tuple(cues.values())) for cues in grids.values()]
    return groups, [Summary(cue, (scatter[cue].total / len(sample)).astype(np.float32)) for cue in whole]


def fit_encoder(
    runtime: Runtime, images: list[ImageRef], recipe: Recipe, regions: bool = False, folded: bool = False
) -> Encoder:
    """Fit the reference models to the first images in content order. The settings leave no size open.

    With `regions`, built-in cues whose model has too few states to annotate with get a second model.
    If `folded`, half of the Gaussians of their first are the mirror images of the others.
    """
    settings, sample = recipe.settings, images[:SAMPLE]
    assert settings.states and settings.gaussians and settings.em_steps
    groups, summaries = _fit_groups(runtime, sample[:PCA_IMAGES], recipe)
    variety, references = Variety.of(settings, recipe.framing), []
    for group in groups:
        shape = (
            Shape(settings.states, settings.gaussians, settings.relevance, folded)
            if group.built_in
            else EXTERNAL_SHAPE
        )
        shared = variety, group, recipe.external, EM_BLOCKS // len(sample)
        features = runtime.records(
            "extract-sample", Sampled, _features, batches(sample, least=LEAST_BATCH), *shared
        )
        extra = [REGIONS_SHAPE] * (regions and group.built_in and shape.states < REGIONS_SHAPE.states)
        model, *for_regions = _fit_hmms(runtime, features, group, [shape, *extra], settings)
        moments = [each for batch in features for each in batch.read().moments]
        joint = DIVERGENCES[settings.divergence].fit_joint(moments)
        references.append(ReferenceModel(group, model, shape.relevance, joint, *for_regions))
    return Encoder(
        tuple(references), tuple(summaries), settings.temper, settings.adaptation, settings.em_steps
    )
