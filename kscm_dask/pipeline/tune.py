"""Fitting the space in which images are compared: model size, symmetry, projection and cue weights."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import batched
from kscm_dask.config import Settings
from kscm_dask.config.model_size import FOLDED_SIZE, is_folded, open_sizes
from kscm_dask.divergence import vectors
from kscm_dask.divergence.network_weights import starting_weights
from kscm_dask.divergence.projection import degradation_shifts, quality_directions
from kscm_dask.divergence.space import DIVERGENCES, AnyDivergence, Space
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.features.degrade import COPIES_AN_IMAGE
from kscm_dask.images.resize import BLOCK
from kscm_dask.learn import splits, tuning
from kscm_dask.learn.tuning import Choice, CrossValidator, Freedom, Trial
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.degraded import count_copies, plan_copies
from kscm_dask.pipeline.embed import VectorStore, embed, embed_degraded
from kscm_dask.pipeline.external import describe_ahead
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.reference import SAMPLE, fit_encoder
from kscm_dask.runtime.runtime import Columns, Runtime
from kscm_storage.row_store import Column

log = logging.getLogger("kscm")

TUNING_A_CLASS = 50
TUNING_IMAGES = 750, 1500  # at least and at most, but never under 4 a class
# Directions from several copies of each image hold some of its own content. That costs the training images
# up to half of their cross-validated errors, and new images nothing, so the projection must cost more to go.
CLEAR_SHARE_OF_FEW = 0.55
OPEN_STEPS = (1, 3)

Directions = tuple[Vectors | None, ...]  # for each term, those to ignore


def tuning_images(classes: int) -> int:
    """Bound the sample on which choices are cross-validated."""
    return max(int(np.clip(TUNING_A_CLASS * classes, *TUNING_IMAGES)), 4 * classes)


def _compare(
    jobs: list[tuple[bool, int]], plain: VectorStore, rows: Ints, divergence: AnyDivergence
) -> Columns:
    """Compare some rows with each other under one term, with or without their mirror images."""
    ((unmirrored, term),) = jobs
    signatures = divergence.of_term(term).sign(plain.take(rows, term, unmirrored))
    return {"divergence": divergence.tile(signatures, signatures)[None]}


def _directions(
    term: int, plain: VectorStore, originals: Ints, degraded: VectorStore, levels: int
) -> Vectors:
    before, after = plain.take(np.resize(originals, len(degraded)), term), degraded.take(None, term)
    shifts = degradation_shifts(before.term(0), after.term(0), len(degraded) / len(originals))
    return vectors.pack([quality_directions(shifts)], levels)


def _along(job: tuple[int, Vectors], plain: VectorStore, rows: Ints, divergence: AnyDivergence) -> Floats:
    """Compute the part of one term's divergences that lies along its directions."""
    term, directions = job
    along = divergence.fitted((1.0,), (directions,)).sign(plain.take(rows, term)).ignored
    own = 0.5 * np.vecdot(along, along)
    return np.asarray(own[:, None] + own - along @ along.T)


class _SpaceFitter:
    """The steps of fitting a space to images in content order."""

    def __init__(self, runtime: Runtime, images: list[ImageRef], recipe: Recipe, classes: int) -> None:
        self.runtime, self.recipe, self.settings = runtime, recipe, recipe.settings
        blocks = len(images) * (recipe.framing.side / BLOCK) ** 2
        self.classes, self.is_folded = classes, is_folded(self.settings, classes, blocks)
        self.divergence = DIVERGENCES[self.settings.divergence]
        self.reference = describe_ahead(
            runtime, recipe.reference or images, recipe.framing, recipe.external, SAMPLE
        )
        self.images = images if recipe.reference else self.reference

    def candidates(self) -> list[Settings]:
        """List the settings for each model size and number of EM steps that is open."""
        settings = self.settings
        sizes = [FOLDED_SIZE] if self.is_folded else open_sizes(settings, self.classes)
        steps = (settings.em_steps,) if settings.em_steps else OPEN_STEPS
        return [replace(settings, states=s, gaussians=g, em_steps=n) for n in steps for s, g in sizes]

    def space(self, settings: Settings) -> Space:
        """Fit the reference models. An open symmetry starts as the mirror."""
        regions = self.settings.states is None and settings.preset != "paper"  # the size follows a rule
        recipe = replace(self.recipe, settings=settings)
        encoder = fit_encoder(self.runtime, self.reference, recipe, regions, self.is_folded)
        return Space(encoder, "mirror" if settings.symmetry == "auto" else settings.symmetry, self.divergence)

    def embed(self, images: list[ImageRef], space: Space, also_unmirrored: Sequence[int] = ()) -> VectorStore:
        return embed(self.runtime, images, self.recipe.framing, space, self.recipe.external, also_unmirrored)

    def start(self, space: Space) -> Choice:
        """Give the kernel at which tuning starts, with the weights that the user has fixed."""
        terms, backbone = space.terms(), self.recipe.external.backbone
        usual = zip(
            terms, starting_weights(terms, space.encoder, backbone.cues if backbone else ()), strict=True
        )
        weights = tuple(self.settings.weights.get(term.name, weight) for term, weight in usual)
        return Choice(weights, self.divergence.starting_gamma)

    def directions(self, space: Space, plain: VectorStore, originals: Ints) -> Directions:
        """Fit the directions of image quality. `originals` are the rows of `plain` with the first images."""
        terms = space.terms()
        projected = [index for index, term in enumerate(terms) if term.projected]
        if not projected or not (copies := plan_copies(self.images, self.settings)):
            return (None,) * len(terms)
        degraded = embed_degraded(self.runtime, copies, self.recipe.framing, space, self.settings.seed)
        fitted = self.runtime.records(
            "fit-projection",
            Vectors,
            _directions,
            projected,
            plain,
            originals,
            degraded,
            self.divergence.levels,
        )
        found = {term: each.read() for term, each in zip(projected, fitted, strict=True)}
        return tuple(map(found.get, range(len(terms))))


class _Tuner(_SpaceFitter):
    """Makes each choice by cross-validation on a bounded sample of the training images."""

    def __init__(
        self, runtime: Runtime, images: list[ImageRef], recipe: Recipe, labels: Ints, groups: Ints
    ) -> None:
        super().__init__(runtime, images, recipe, int(labels.max()) + 1)
        self.sample = splits.balanced_prefix(labels, groups, tuning_images(self.classes))
        self.validate = CrossValidator(labels[self.sample], groups[self.sample], self.divergence.indefinite)

    def matrices(
        self, space: Space, plain: VectorStore, rows: Ints, both_ways: bool = False
    ) -> list[list[Floats]]:
        """Compare the sample under each term: as embedded, and if `both_ways`, also without the mirror."""
        terms = len(space.terms())
        jobs = [[job] for job in product((False, True)[: 1 + both_ways], range(terms))]
        columns = {"divergence": Column("float32", (len(rows), len(rows)))}
        stored = self.runtime.rows("compare-sample", columns, _compare, jobs, plain, rows, self.divergence)
        return list(batched((stored.chunk("divergence", index)[0] for index in range(len(jobs))), terms))

    def choose_size(self) -> Space:
        spaces = [self.space(settings) for settings in self.candidates()]
        if len(spaces) == 1:
            return spaces[0]
        images, trials = [self.images[row] for row in self.sample], []
        for space in spaces:
            (terms,) = self.matrices(space, self.embed(images, space), np.arange(len(images)))
            trials.append(
                self._search(partial(self.validate, terms), self.start(space), Freedom(gamma=True))[1]
            )
        better = [index for index, trial in enumerate(trials) if trial.beats(trials[0])]
        return spaces[min(better, key=lambda index: trials[index].losses.mean(), default=0)]

    def choose_symmetry(self, space: Space) -> tuple[Space, VectorStore, list[Floats], Trial]:
        """Embed all images. Also returns the sample's matrix under each term, and how the start does."""
        is_open = self.settings.symmetry == "auto" and bool(self.settings.grid_cues)
        plain = self.embed(self.images, space, self.sample.tolist() if is_open else ())
        matrices = self.matrices(space, plain, self.sample, both_ways=is_open)
        trials = self.runtime.map_on_driver(partial(self.validate, choice=self.start(space)), matrices)
        # Keeping the mirror wrongly costs whole classes and dropping it a point, so a plain gain decides.
        if trials[-1].beats(trials[0]) or trials[-1].clearly_beats(trials[0]):
            log.info("left and right tell the classes apart, so images are not mirrored")
            space = space.unmirrored()
            return space, self.embed(self.images, space), matrices[-1], trials[-1]
        return space, plain, matrices[0], trials[0]

    def choose_projection(
        self, space: Space, plain: VectorStore, terms: list[Floats], unprojected: Trial
    ) -> tuple[Directions, Callable[[Choice], Trial]]:
        """Fit the directions to ignore, if any. Also returns the cross-validation under them."""
        directions = self.directions(space, plain, np.arange(len(plain))[: self.settings.copies])
        if jobs := [(term, each) for term, each in enumerate(directions) if each is not None]:
            parts = self.runtime.map("project-sample", _along, jobs, plain, self.sample, self.divergence)
            ignored = {term: part for (term, _), part in zip(jobs, parts, strict=True)}
            robust = cache(
                partial(self.validate, [whole - ignored.get(t, 0) for t, whole in enumerate(terms)])
            )
            copies = count_copies(len(plain), self.settings) / len(plain)
            share = float(np.interp(copies, (1, COPIES_AN_IMAGE), (tuning.CLEAR_SHARE, CLEAR_SHARE_OF_FEW)))
            if self.settings.projection == "on" or not unprojected.clearly_beats(
                robust(self.start(space)), share
            ):
                return directions, robust
            log.info("image quality tells the classes apart, so it is not projected away")
        return (None,) * len(terms), cache(partial(self.validate, terms))

    def choose_kernel(self, space: Space, validate: Callable[[Choice], Trial]) -> Choice:
        """Choose the weights at the starting γ and C, so that changing those computes no new tile."""
        settings, terms = self.settings, enumerate(space.terms())
        free = tuple(index for index, term in terms if term.tunable and term.name not in settings.weights)
        choice, _ = self._search(validate, self.start(space), Freedom(weights=free))
        choice = replace(choice, gamma=settings.gamma or choice.gamma, C=settings.C or choice.C)
        return self._search(validate, choice, Freedom(gamma=not settings.gamma, C=not settings.C))[0]

    def _search(
        self, validate: Callable[[Choice], Trial], start: Choice, free: Freedom
    ) -> tuple[Choice, Trial]:
        return tuning.search(validate, start, free, self.runtime.map_on_driver)


def fit_tuned(
    runtime: Runtime, images: list[ImageRef], recipe: Recipe, labels: Ints, groups: Ints
) -> tuple[Space, VectorStore, Choice]:
    """Fit a space to labelled images in content order. Also returns their vectors, and the kernel to use."""
    tuner = _Tuner(runtime, images, recipe, labels, groups)
    space, plain, terms, unprojected = tuner.choose_symmetry(tuner.choose_size())
    directions, validate = tuner.choose_projection(space, plain, terms, unprojected)
    with runtime.step("tune-kernel"):
        choice = tuner.choose_kernel(space, validate)
    return replace(space, divergence=space.divergence.fitted(choice.weights, directions)), plain, choice


def fit_untuned(runtime: Runtime, data: Dataset, recipe: Recipe) -> tuple[Space, VectorStore]:
    """Fit a space without labels, so every choice keeps its starting value.

    The vectors are in the order of the set, on which the space does not depend.
    """
    images, order = data.images, data.content_order(recipe.settings.seed)
    fitter = _SpaceFitter(runtime, [images[row] for row in order], recipe, len(data.classes()))
    space = fitter.space(fitter.candidates()[0])
    plain = fitter.embed([fitter.images[place] for place in np.argsort(order)], space)
    directions = fitter.directions(space, plain, order[: recipe.settings.copies])
    return replace(space, divergence=space.divergence.fitted(fitter.start(space).weights, directions)), plain
