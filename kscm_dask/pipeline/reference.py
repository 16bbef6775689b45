"""The reference model: principal components and distributed EM on a sample, without regard to labels."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from functools import reduce as fold

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import Settings
from kscm_dask.divergence.encoder import CueGroup, Encoder, ReferenceModel, Summary
from kscm_dask.divergence.joint import Moments, fit_joint, second_moments
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.initialisation import initial_model
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.updates import maximise
from kscm_dask.features.cues import BUILT_IN, describe
from kscm_dask.features.degrade import degraded_copy
from kscm_dask.features.outside import Outside
from kscm_dask.features.pca import Scatter, fit_reduction
from kscm_dask.images.framing import Framing
from kscm_dask.pipeline.adapt import pictures
from kscm_dask.pipeline.images import Image, batches
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.workspace import Readable

SAMPLE = 300  # images
EM_STEPS = 3
EM_BLOCKS = 100_000  # several hundred for each Gaussian; beyond that, an image gives a band of its rows
PCA_IMAGES = 150
PCA_BLOCKS = 256  # of each
K_MEANS_BLOCKS = 16_000


@dataclass(frozen=True)
class Sampled:
    """A batch of the sample."""

    grids: tuple[tuple[Floats, ...], ...]  # [image][cue] -> (dims, rows, columns)
    moments: tuple[Moments, ...]  # of each whole image


@dataclass(frozen=True)
class Shape:
    """The size of one chain's model."""

    states: int
    gaussians: int
    relevance: float


OUTSIDE_SHAPE = Shape(4, 4, 16.0)  # such cues have few blocks of many dimensions
OUTSIDE_DIMENSIONS = 128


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

    def apply(self, image: Image, clean: Pixels) -> Pixels:
        rng = image.rng(self.seed, 0)
        harm, flip, turns = rng.random() < 1 / 3, rng.random() < 0.5, int(rng.integers(4))
        pixels = (
            degraded_copy(image.frame(self.framing), self.framing.side, rng)
            if harm and self.degraded
            else clean
        )
        pixels = pixels[:, ::-1] if flip and self.mirrored else pixels
        return np.ascontiguousarray(np.rot90(pixels, turns * self.turned))


def _scatters(
    batch: list[Image], variety: Variety, grid_cues: tuple[str, ...], outside: Outside
) -> dict[str, Scatter]:
    total: dict[str, Scatter] = {}
    for image, clean, described in pictures(batch, variety.framing, outside):
        grids = dict(zip(grid_cues, describe(variety.apply(image, clean), grid_cues), strict=True))
        for cue, grid in {**grids, **described}.items():
            blocks = grid.reshape(-1, grid.shape[2])
            scatter = Scatter.of(blocks[image.rng(variety.seed, 1).permutation(len(blocks))[:PCA_BLOCKS]])
            total[cue] = total[cue] + scatter if cue in total else scatter
    return total


def _features(batch: list[Image], variety: Variety, lens: CueGroup, outside: Outside, blocks: int) -> Sampled:
    grids, moments = [], []
    for image, clean, described in pictures(batch, variety.framing, Outside() if lens.built_in else outside):
        features = lens.features(variety.apply(image, clean) if lens.built_in else clean, described)
        moments.append(second_moments(features, lens.reductions))
        _, rows, columns = features[0].shape
        bands = max(1, min(round(rows * columns / blocks), rows // 2))
        band = image.rng(variety.seed, 2).integers(bands)
        grids.append(
            tuple(cue[:, band * rows // bands : (band + 1) * rows // bands].copy() for cue in features)
        )
    return Sampled(tuple(grids), tuple(moments))


def _start(seed: int, sample: Sequence[Readable[Sampled]], states: int, gaussians: list[int]) -> HMM:
    rng = np.random.default_rng(seed)
    grids = [image for piece in sample for image in piece.read().grids]
    picks = [rng.permutation(image[0][0].size)[: -(-K_MEANS_BLOCKS // len(grids))] for image in grids]
    blocks = [
        np.concatenate([grid.reshape(len(grid), -1).T[pick] for grid, pick in zip(cue, picks, strict=True)])
        for cue in zip(*grids, strict=True)
    ]
    return initial_model(blocks, states, gaussians, rng)


def e_step(piece: Readable[Sampled], model: HMM, temper: float) -> Statistics:
    return fold(operator.add, map(EStep(model, temper), piece.read().grids))


def fit_hmm(
    runtime: Runtime, sample: Sequence[Readable[Sampled]], lens: CueGroup, shape: Shape, settings: Settings
) -> HMM:
    temper, local = settings.temper, settings.divergence == "local"
    gaussians = [math.ceil(shape.gaussians * (share if local else 1)) for share in lens.fullness()]

    def improve(model: HMM) -> HMM:  # statistics are added in the order of the batches, wherever they ran
        return maximise(
            model, fold(operator.add, runtime.map("fit-reference", e_step, sample, model, temper))
        )

    model = runtime.stage("start-reference", HMM, _start, [settings.seed], sample, shape.states, gaussians)[
        0
    ].read()
    for _ in range(EM_STEPS):
        model = runtime.remember("fit-reference", HMM, partial(improve, model), model, sample, temper)
    return model


def dimensions_of(cue: str, settings: Settings) -> int:
    """At most."""
    return settings.dimensions or BUILT_IN[cue].dimensions if cue in BUILT_IN else OUTSIDE_DIMENSIONS


def fit_lenses(
    runtime: Runtime, sample: list[Image], framing: Framing, settings: Settings, outside: Outside
) -> tuple[list[CueGroup], list[Summary]]:
    """One lens for the built-in cues, which share a grid, and one for each other cue."""
    sample = sample[:PCA_IMAGES]
    kind, grid_cues = dict[str, Scatter], settings.grid_cues
    parts = runtime.stage(
        "fit-pca", kind, _scatters, batches(sample, 40), Variety.of(settings, framing), grid_cues, outside
    )
    scatter = {cue: fold(operator.add, (part.read()[cue] for part in parts)) for cue in settings.cues}
    coordinates = 0.0 if settings.symmetry == "full" else settings.coordinates
    lenses, summaries = [], []
    if grid_cues:
        reductions = runtime.map_on_driver(
            lambda cue: fit_reduction(
                scatter[cue], dimensions_of(cue, settings), BUILT_IN[cue].mirror, coordinates
            ),
            grid_cues,
        )
        lenses.append(CueGroup(grid_cues, tuple(reductions)))
    for cue in settings.outside_cues:
        if scatter[cue].count == len(sample):
            summaries.append(Summary(cue, (scatter[cue].total / len(sample)).astype(np.float32)))
        else:
            lenses.append(
                CueGroup((cue,), (fit_reduction(scatter[cue], OUTSIDE_DIMENSIONS, None, coordinates),))
            )
    return lenses, summaries


def extract(
    runtime: Runtime, sample: list[Image], variety: Variety, lens: CueGroup, outside: Outside
) -> list[Readable[Sampled]]:
    blocks = EM_BLOCKS // len(sample)
    return runtime.stage(
        "extract-sample", Sampled, _features, batches(sample, 40), variety, lens, outside, blocks
    )


def fit_encoder(
    runtime: Runtime, images: list[Image], framing: Framing, settings: Settings, outside: Outside
) -> Encoder:
    """`images` are in content order; `settings` leave no size open."""
    assert settings.states and settings.gaussians and settings.em_steps
    sample = images[:SAMPLE]
    own_shape = Shape(settings.states, settings.gaussians, settings.relevance)
    lenses, summaries = fit_lenses(runtime, sample, framing, settings, outside)
    chains = []
    for lens in lenses:
        shape = own_shape if lens.built_in else OUTSIDE_SHAPE
        features = extract(runtime, sample, Variety.of(settings, framing), lens, outside)
        model = fit_hmm(runtime, features, lens, shape, settings)
        moments = [each for piece in features for each in piece.read().moments]
        joint = fit_joint(moments) if settings.divergence == "local" else None
        chains.append(ReferenceModel(lens, model, shape.relevance, joint))
    return Encoder(
        tuple(chains),
        tuple(summaries),
        settings.temper,
        settings.adaptation,
        settings.em_steps,
        settings.divergence,
    )
