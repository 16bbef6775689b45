"""Fitting the space in which images are compared: model size, symmetry, projection and cue weights."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.config import Settings, Symmetry
from kscm_dask.divergence import tile, vectors
from kscm_dask.divergence.encoder import Encoder
from kscm_dask.divergence.projection import degradation_shifts, quality_directions
from kscm_dask.divergence.tile import Metric
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.features.outside import Outside
from kscm_dask.images.framing import Framing
from kscm_dask.learn import splits, tuning
from kscm_dask.learn.tuning import BOUND_GAMMA, Choice, CrossValidator, Freedom, Trial
from kscm_dask.model.records import Space
from kscm_dask.pipeline.adapt import Rows, Selection, adapt, adapt_degraded, describe_ahead, gather
from kscm_dask.pipeline.divergence import Tile
from kscm_dask.pipeline.images import Image, batched
from kscm_dask.pipeline.reference import SAMPLE, fit_encoder
from kscm_dask.runtime.runtime import Runtime

log = logging.getLogger("kscm")

TUNING_A_CLASS = 50
TUNING_IMAGES = 750, 1500  # at least and at most, but never under 4 a class
OPEN_SIZES = ((4, 2), (2, 2), (4, 4))  # (states, Gaussians) to choose from; the first is the start
OPEN_STEPS = (1, 3)


@dataclass(frozen=True)
class Job:
    """The training images in content order, and how to treat them."""

    runtime: Runtime
    images: list[Image]
    framing: Framing
    settings: Settings
    outside: Outside
    reference: list[Image] | None = None  # other images for the reference model


def _compare(job: tuple[Symmetry, int | None], sample: Selection) -> Tile:
    """Among the sample, under one term of the local divergence or, for None, under the bound."""
    rows = gather(sample, *job)
    terms = rows.scales.shape[1]
    signatures = tile.sign(rows, Metric(job[1] is None, (1.0,) * terms, (None,) * terms))
    return Tile(tile.divergences(signatures, signatures))


def _directions(term: int, originals: Selection, copies: Selection, symmetry: Symmetry) -> Vectors:
    differences = degradation_shifts(*(gather(rows, symmetry, term).term(0) for rows in (originals, copies)))
    return vectors.pack([quality_directions(differences)])


def _along(job: tuple[int, Vectors], sample: Selection, symmetry: Symmetry) -> Floats:
    term, directions = job
    return tile.sign(gather(sample, symmetry, term), Metric(False, (1.0,), (directions,))).ignored


class _Sample:
    """A bounded sample of the training images, on which candidates are cross-validated."""

    def __init__(self, job: Job, labels: Ints, groups: Ints) -> None:
        self.runtime, self.bound = job.runtime, job.settings.divergence == "bound"
        classes = int(labels.max()) + 1
        most = max(int(np.clip(TUNING_A_CLASS * classes, *TUNING_IMAGES)), 4 * classes)
        self.rows = splits.balanced_prefix(labels, groups, most)
        self.judge = CrossValidator(labels[self.rows], groups[self.rows], indefinite=self.bound)

    def start(self, weights: tuple[float, ...]) -> Choice:
        return Choice((1.0,), BOUND_GAMMA) if self.bound else Choice(weights)

    def matrices(
        self, selection: Selection, symmetries: Sequence[Symmetry], terms: int
    ) -> list[list[Floats]]:
        jobs = list(product(symmetries, [None] if self.bound else range(terms)))
        pieces = self.runtime.stage("compare-sample", Tile, _compare, jobs, selection)
        return list(batched((piece.read().values for piece in pieces), len(jobs) // len(symmetries)))

    def trials(self, candidates: Sequence[Sequence[Floats]], choice: Choice) -> list[Trial]:
        return self.runtime.map_on_driver(lambda terms: self.judge(terms, choice), candidates)


def _encoder(job: Job, settings: Settings) -> Encoder:
    return fit_encoder(job.runtime, job.reference or job.images, job.framing, settings, job.outside)


def _sized(settings: Settings) -> list[Settings]:
    """One candidate for each model size and number of EM steps that is open."""
    sizes = dict.fromkeys((settings.states or s, settings.gaussians or g) for s, g in OPEN_SIZES)
    steps = (settings.em_steps,) if settings.em_steps else OPEN_STEPS
    return [replace(settings, states=s, gaussians=g, em_steps=n) for n in steps for s, g in sizes]


def _choose_encoder(job: Job, sample: _Sample | None) -> Encoder:
    candidates = _sized(job.settings)
    if sample is None or len(candidates) == 1:
        return _encoder(job, candidates[0])
    symmetry = "mirror" if job.settings.symmetry == "auto" else job.settings.symmetry
    images = [job.images[row] for row in sample.rows]
    encoders, trials = [_encoder(job, settings) for settings in candidates], []
    for encoder in encoders:
        adapted = adapt(job.runtime, images, job.framing, encoder, symmetry, job.outside)
        (terms,) = sample.matrices(adapted.select(np.arange(len(images))), [symmetry], len(encoder.terms()))
        start, free = sample.start(_weights(job.settings, encoder)), Freedom((), gamma=True, C=False)
        trials.append(tuning.search(partial(sample.judge, terms), start, free, job.runtime.map_on_driver)[1])
    better = [i for i, trial in enumerate(trials) if trial.beats(trials[0])]
    return encoders[min(better, key=lambda i: trials[i].losses.mean(), default=0)]


def _weights(settings: Settings, encoder: Encoder) -> tuple[float, ...]:
    starts = zip(encoder.terms(), encoder.starting_weights(), strict=True)
    return tuple(settings.weights.get(name, start) for (name, _), start in starts)


def _fit_directions(
    job: Job, encoder: Encoder, adapted: Rows, originals: Ints, symmetry: Symmetry
) -> tuple[Vectors | None, ...]:
    """For the terms of the built-in cues, which come first. A network has learned its own robustness.

    `originals` are the rows of `adapted` that hold the job's first images.
    """
    terms = encoder.terms()
    # The layout term is so short that its directions would span all that it has to say.
    projected = [term for term, (name, built_in) in enumerate(terms) if built_in and name != "layout"]
    if job.settings.projection == "off" or not projected:
        return (None,) * len(terms)
    built_in = replace(encoder, chains=encoder.chains[:1], summaries=())
    images = job.images[: len(originals)]
    copies = adapt_degraded(job.runtime, images, job.framing, built_in, symmetry, job.settings.seed)
    pairs = adapted.select(originals), copies
    pieces = job.runtime.stage("fit-projection", Vectors, _directions, projected, *pairs, symmetry)
    found = {term: piece.read() for term, piece in zip(projected, pieces, strict=True)}
    return tuple(map(found.get, range(len(terms))))


def _projected(
    job: Job, terms: list[Floats], directions: Sequence[Vectors | None], sample: Selection, symmetry: Symmetry
) -> list[Floats]:
    jobs = [(term, each) for term, each in enumerate(directions) if each is not None]
    projected = list(terms)
    coordinates = job.runtime.map("project-sample", _along, jobs, sample, symmetry)
    for (term, _), along in zip(jobs, coordinates, strict=True):
        own = 0.5 * np.vecdot(along, along)
        projected[term] = terms[term] - (own[:, None] + own - along @ along.T)
    return projected


def _with_sample_described(job: Job) -> Job:
    images = describe_ahead(job.runtime, job.reference or job.images, job.framing, job.outside, SAMPLE)
    return replace(job, reference=images) if job.reference else replace(job, images=images)


def fit_untuned(job: Job, images: list[Image]) -> tuple[Space, Rows]:
    """Without labels, every choice keeps its starting value. The rows are those of `images`."""
    job = _with_sample_described(job)
    encoder = _choose_encoder(job, None)
    symmetry = "mirror" if job.settings.symmetry == "auto" else job.settings.symmetry
    described = {image.key: image.described for image in job.images[:SAMPLE]}
    images = [image.but(described=described.get(image.key)) for image in images]
    adapted = adapt(job.runtime, images, job.framing, encoder, symmetry, job.outside)
    row_of = {image.key: row for row, image in enumerate(images)}
    originals = np.array([row_of[image.key] for image in job.images[: job.settings.copies]])
    directions = _fit_directions(job, encoder, adapted, originals, symmetry)
    metric = Metric(encoder.divergence == "bound", _weights(job.settings, encoder), directions)
    return Space(encoder, symmetry, metric), adapted


def fit_tuned(job: Job, labels: Ints, groups: Ints) -> tuple[Space, Rows, Choice]:
    job, settings, runtime = _with_sample_described(job), job.settings, job.runtime
    sample = _Sample(job, labels, groups)
    encoder = _choose_encoder(job, sample)
    symmetries: list[Symmetry] = ["mirror", "none"] if settings.symmetry == "auto" else [settings.symmetry]
    embed = partial(adapt, runtime, job.images, job.framing, encoder)
    adapted = embed(symmetries[0], job.outside, sample.rows.tolist() if len(symmetries) > 1 else ())
    selection, weights = adapted.select(sample.rows), _weights(settings, encoder)
    start = sample.start(weights)

    matrices = sample.matrices(selection, symmetries, len(weights))
    trials = sample.trials(matrices, start)
    # Keeping the mirror wrongly costs whole classes and dropping it a point, so a plain gain decides.
    chosen = int(trials[-1].beats(trials[0]) or trials[-1].clearly_beats(trials[0]))
    symmetry, terms = symmetries[chosen], matrices[chosen]
    if chosen:
        log.info("left and right tell the classes apart, so images are not mirrored")
        adapted = embed(symmetry, job.outside)

    directions = _fit_directions(job, encoder, adapted, np.arange(len(adapted))[: settings.copies], symmetry)
    judge: Callable[[Choice], Trial] = cache(partial(sample.judge, terms))
    if any(each is not None for each in directions):
        robust = cache(partial(sample.judge, _projected(job, terms, directions, selection, symmetry)))
        if settings.projection == "auto" and trials[chosen].clearly_beats(robust(start)):
            log.info("image quality tells the classes apart, so it is not projected away")
            directions = (None,) * len(directions)
        else:
            judge = robust

    with runtime.step("tune-kernel"):
        # Weights are chosen at the starting γ and C, so that changing those computes no new tile.
        open_terms = [t for t, (name, _) in enumerate(encoder.terms()) if name not in settings.weights]
        free = Freedom(() if sample.bound else tuple(open_terms), False, False)
        choice, _ = tuning.search(judge, start, free, runtime.map_on_driver)
        choice = replace(choice, gamma=settings.gamma or choice.gamma, C=settings.C or choice.C)
        free = Freedom((), settings.gamma is None, settings.C is None)
        choice, _ = tuning.search(judge, choice, free, runtime.map_on_driver)
    metric = Metric(sample.bound, weights if sample.bound else choice.weights, directions)
    return Space(encoder, symmetry, metric), adapted, choice
