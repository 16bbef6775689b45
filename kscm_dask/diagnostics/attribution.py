"""What a class's score owes to each region of an image, and to each term of the divergence.

Something is taken out of the image's statistics or of its adapted model, the product's own code makes the
vector again, and the score is seen to move. Nothing here knows the form of a vector.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Pixels
from kscm_dask.config import Symmetry
from kscm_dask.divergence.adapting import Adapter, observe, turns
from kscm_dask.divergence.encoder import AdaptedImage, AdaptedModel, ReferenceModel
from kscm_dask.divergence.joint import Moments
from kscm_dask.divergence.space import Space
from kscm_dask.dthmm.emissions import design
from kscm_dask.dthmm.inference import EStep, View
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.features.extractor import Grids

MOST_PLACES = 20  # of a window, along either side of a grid
WINDOW_SHARE = 0.14  # of the grid's side. Without one block of an object, the rest would say the same.
BATCH = 128

Terms = list[Floats]


def windows_of(rows: int, columns: int) -> list[Bools]:
    """Cover a grid with overlapping squares, as masks. They overhang it, so edges are covered as often."""
    side = math.sqrt(rows * columns)
    size = max(2 if side > 6 else 1, round(WINDOW_SHARE * side))

    def spans(length: int) -> list[Bools]:
        starts = np.unique(np.linspace(1 - size, length - 1, MOST_PLACES).round())
        reach = np.diff(starts).max(initial=size)  # a long strip must leave no gaps
        return [(start <= np.arange(length)) & (np.arange(length) < start + reach) for start in starts]

    return [np.outer(down, across) for down in spans(rows) for across in spans(columns)]


@dataclass(frozen=True)
class _Variant:
    """One turn or mirror image, with its blocks in the order of the unmirrored turn."""

    responsibilities: list[Floats]  # for each cue (states · gaussians, blocks)
    designs: list[Floats]
    states: Floats  # (states, rows, columns)
    turn: int
    direction: int

    def moments(self, masks: Sequence[Bools]) -> list[Floats]:
        inside = np.flatnonzero(masks[self.turn])
        return [
            r[:, inside] @ d[:, inside].T for r, d in zip(self.responsibilities, self.designs, strict=True)
        ]

    def edges(self, masks: Sequence[Bools]) -> Floats:
        """(2, states, states): the edges into some blocks, as if neighbours' states were independent."""
        states, inside = self.states, masks[self.turn][:, :: self.direction]
        across, down = inside[:, 1:], inside[1:]
        horizontal = states[:, :, :-1][:, across] @ states[:, :, 1:][:, across].T
        return np.stack([horizontal, states[:, :-1][:, down] @ states[:, 1:][:, down].T])


def _variants(
    reference: ReferenceModel, step: EStep, features: list[Floats], turn: int, mirror: bool
) -> list[_Variant]:
    def variant(view: View, grids: list[Floats], direction: int) -> _Variant:
        designs = [design(cue) for cue in grids]
        return _Variant(view.responsibilities, designs, view.states[..., ::direction], turn, direction)

    if not mirror:
        return [variant(step.views(features)[0], features, 1)]
    odd = reference.group.odd()
    own, flipped = step.views(features, odd)
    negated = [np.concatenate([-cue[:count], cue[count:]]) for cue, count in zip(features, odd, strict=True)]
    return [variant(own, features, 1), variant(flipped, negated, -1)]


def without_each(
    reference: ReferenceModel,
    step: EStep,
    views: Sequence[list[Floats]],
    symmetry: Symmetry,
    windows: Sequence[Bools],
) -> Iterator[tuple[Statistics, Moments | None]]:
    """Yield the image's statistics without each window in turn. The other blocks keep their posteriors."""

    def turned(mask: Bools) -> list[Bools]:
        return [each > 0 for each in turns(mask.view(np.uint8), symmetry)]

    seen, _ = observe(reference, step, views, symmetry)
    variants = [
        each
        for k, view in enumerate(views)
        for each in _variants(reference, step, view, k, symmetry != "none")
    ]
    everything = turned(np.ones_like(windows[0]))
    all_edges = np.sum([variant.edges(everything) for variant in variants], axis=0) + np.float32(1e-20)
    for masks in map(turned, windows):
        parts = zip(seen.moments, *(variant.moments(masks) for variant in variants), strict=True)
        kept = np.maximum(1 - np.sum([variant.edges(masks) for variant in variants], axis=0) / all_edges, 0)
        rest = replace(
            seen,
            moments=tuple(whole - np.sum(own, axis=0).reshape(whole.shape) for whole, *own in parts),
            horizontal=seen.horizontal * kept[0],
            vertical=seen.vertical * kept[1],
        )
        others = [[cue[:, None, ~mask] for cue in view] for view, mask in zip(views, masks, strict=True)]
        yield rest, reference.moments(others)


class Attribution:
    """Finds what one image's score for one class rests on.

    `divergences` maps terms, each (variants, length), to (variants, stored images). `score` maps those to
    the class's scores.
    """

    def __init__(
        self,
        space: Space,
        pixels: Pixels,
        external: Grids,
        divergences: Callable[[Terms], Floats],
        score: Callable[[Floats], Floats],
    ) -> None:
        self.space, self.pixels, self.external = space, pixels, external
        self.divergences, self.score = divergences, score
        self.terms = space.divergence.embed(Adapter(space.encoder, space.symmetry)(pixels, external).adapted)
        self.row = divergences([term[None] for term in self.terms])
        # A further EM step would look at the whole image again, so changes are measured on the first.
        self.adapter = Adapter(replace(space.encoder, em_steps=1), space.symmetry)
        self.first_step = self.adapter(pixels, external).adapted
        self.first_terms = space.divergence.embed(self.first_step)

    def heat(self) -> Floats:
        """Map each block's part in the fall of the score without a window, as (rows, columns)."""
        maps = [self._grid_heat(index) for index in range(len(self.first_step.models))] or [np.zeros((1, 1))]
        rows, columns = np.max([each.shape for each in maps], axis=0).tolist()
        spread = [
            cv2.resize(each, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT) * each.size
            for each in maps
        ]
        return np.asarray(np.sum(spread, axis=0) / (rows * columns))

    def term_effects(self) -> dict[str, float]:
        """Measure how far the score falls when a term says nothing about the image."""
        changes = self.space.divergence.silence(self.space.encoder, self.first_step, self.terms)
        rows = self._rows(changes.values())
        # A silent term brings all images nearer alike, which is no evidence.
        falls = self.score(self.row) - self.score(rows - rows.mean(axis=1, keepdims=True) + self.row.mean())
        return dict(zip(changes, falls.tolist(), strict=True))

    def _grid_heat(self, index: int) -> Floats:
        reference, step = self.adapter.encoder.references[index], self.adapter.steps[index]
        symmetry = self.adapter.symmetry_of(reference)
        views = [reference.group.features(turned, self.external) for turned in turns(self.pixels, symmetry)]
        windows = windows_of(*views[0][0].shape[1:])

        def terms(seen: Statistics, moments: Moments | None) -> Terms:
            adapted = self.adapter.adapt(reference, views, seen, symmetry)
            model = AdaptedModel(reference, adapted, reference.joint_term(moments))
            return self._moved(self.first_step.with_model(index, model))

        variants = (terms(*each) for each in without_each(reference, step, views, symmetry, windows))
        falls = self.score(self.row) - self.score(self._rows(variants))
        masks = np.array(windows, np.float32)
        return np.asarray(np.tensordot(falls, masks, 1) / np.tensordot(masks.sum(axis=(1, 2)), masks, 1))

    def _moved(self, changed: AdaptedImage) -> Terms:
        each = zip(self.terms, self.space.divergence.embed(changed), self.first_terms, strict=True)
        return [term + (after - before) for term, after, before in each]

    def _rows(self, variants: Iterable[Terms]) -> Floats:
        remaining, rows = iter(variants), []
        while batch := list(islice(remaining, BATCH)):
            rows.append(self.divergences([np.stack(term) for term in zip(*batch, strict=True)]))
        return np.concatenate(rows)
