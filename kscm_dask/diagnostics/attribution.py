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
from kscm_dask.divergence.encoder import Described, Embedder, Encoder, ReferenceModel, observe, turns
from kscm_dask.divergence.joint import Moments
from kscm_dask.dthmm.emissions import design, join_runs
from kscm_dask.dthmm.inference import EStep, View
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics

MOST_PLACES = 20  # of a window, along either side of a grid
WINDOW_SHARE = 0.14  # of the grid's side. Without one block of an object, the rest would say the same.
BATCH = 128

Terms = list[Floats]


def windows_of(rows: int, columns: int) -> list[Bools]:
    """Overlapping squares, as masks of the grid. They overhang it, so that edges are covered as often."""
    side = math.sqrt(rows * columns)
    size = max(2 if side > 6 else 1, round(WINDOW_SHARE * side))

    def spans(length: int) -> list[Bools]:
        starts = np.unique(np.linspace(1 - size, length - 1, MOST_PLACES).round())
        reach = np.diff(starts).max(initial=size)  # a long strip must leave no gaps
        return [(start <= np.arange(length)) & (np.arange(length) < start + reach) for start in starts]

    return [np.outer(down, across) for down in spans(rows) for across in spans(columns)]


@dataclass(frozen=True)
class _Sight:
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


def _sights(
    chain: ReferenceModel, step: EStep, features: list[Floats], turn: int, mirror: bool
) -> list[_Sight]:
    def sight(view: View, grids: list[Floats], direction: int) -> _Sight:
        designs = [join_runs(design(cue.reshape(len(cue), -1), False), cue[0].size) for cue in grids]
        return _Sight(view.responsibilities, designs, view.states[..., ::direction], turn, direction)

    if not mirror:
        return [sight(step.views(features)[0], features, 1)]
    odd = [reduction.odd for reduction in chain.lens.reductions]
    own, flipped = step.views(features, odd)
    negated = [np.concatenate([-cue[:count], cue[count:]]) for cue, count in zip(features, odd, strict=True)]
    return [sight(own, features, 1), sight(flipped, negated, -1)]


def without_each(
    chain: ReferenceModel,
    step: EStep,
    views: Sequence[list[Floats]],
    symmetry: Symmetry,
    windows: Sequence[Bools],
) -> Iterator[tuple[Statistics, Moments | None]]:
    """The image's statistics less those of each window in turn. The other blocks keep their posteriors."""

    def turned(mask: Bools) -> list[Bools]:
        return [each > 0 for each in turns(mask.view(np.uint8), symmetry)]

    seen, _ = observe(chain, step, views, symmetry)
    sights = [
        each for k, view in enumerate(views) for each in _sights(chain, step, view, k, symmetry != "none")
    ]
    everything = turned(np.ones_like(windows[0]))
    all_edges = np.sum([sight.edges(everything) for sight in sights], axis=0) + np.float32(1e-20)
    for masks in map(turned, windows):
        parts = zip(seen.moments, *(sight.moments(masks) for sight in sights), strict=True)
        kept = np.maximum(1 - np.sum([sight.edges(masks) for sight in sights], axis=0) / all_edges, 0)
        rest = replace(
            seen,
            moments=tuple(whole - np.sum(own, axis=0).reshape(whole.shape) for whole, *own in parts),
            horizontal=seen.horizontal * kept[0],
            vertical=seen.vertical * kept[1],
        )
        others = [[cue[:, None, ~mask] for cue in view] for view, mask in zip(views, masks, strict=True)]
        yield rest, chain.moments(others)


class Attribution:
    """`divergences` maps terms, each (variants, length), to (variants, stored images); `score` maps those
    to the class's scores."""

    def __init__(
        self,
        encoder: Encoder,
        symmetry: Symmetry,
        pixels: Pixels,
        described: Described,
        divergences: Callable[[Terms], Floats],
        score: Callable[[Floats], Floats],
    ) -> None:
        self.described, self.divergences, self.score = described, divergences, score
        self.terms = Embedder(encoder, symmetry)(pixels, described).terms
        self.row = divergences([term[None] for term in self.terms])
        # A further EM step would look at the whole image again, so changes are measured on the first.
        self.embedder = Embedder(replace(encoder, em_steps=1), symmetry)
        self.symmetries: list[Symmetry] = [symmetry if c.lens.built_in else "none" for c in encoder.chains]
        self.views = [
            [chain.lens.features(turned, described) for turned in turns(pixels, own)]
            for chain, own in zip(encoder.chains, self.symmetries, strict=True)
        ]
        self.models = [
            self.embedder.adapt(chain, views, observe(chain, step, views, own)[0], own)
            for chain, step, views, own in zip(
                encoder.chains, self.embedder.steps, self.views, self.symmetries, strict=True
            )
        ]
        self.moments = [chain.moments(views) for chain, views in zip(encoder.chains, self.views, strict=True)]
        self.first_step = self.embedder.terms(self.models, self.moments, described)

    def heat(self) -> Floats:
        """(rows, columns) over the image: each block's part in the fall of the score without a window."""
        maps = [self._chain_heat(index) for index in range(len(self.models))] or [np.zeros((1, 1))]
        rows, columns = np.max([each.shape for each in maps], axis=0).tolist()
        spread = [
            cv2.resize(each, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT) * each.size
            for each in maps
        ]
        return np.asarray(np.sum(spread, axis=0) / (rows * columns))

    def term_effects(self) -> dict[str, float]:
        """How far the score falls when a term says nothing about the image."""
        titles, variants = zip(*self._silenced(), strict=True)
        rows = self._rows(variants)
        # A silent term brings all images nearer alike, which is no evidence.
        falls = self.score(self.row) - self.score(rows - rows.mean(axis=1, keepdims=True) + self.row.mean())
        return dict(zip(titles, falls.tolist(), strict=True))

    def _chain_heat(self, index: int) -> Floats:
        chain, views, symmetry = (
            self.embedder.encoder.chains[index],
            self.views[index],
            self.symmetries[index],
        )
        windows = windows_of(*views[0][0].shape[1:])
        variants = (
            self._with_chain(index, self.embedder.adapt(chain, views, seen, symmetry), moments)
            for seen, moments in without_each(chain, self.embedder.steps[index], views, symmetry, windows)
        )
        falls = self.score(self.row) - self.score(self._rows(variants))
        masks = np.array(windows, np.float32)
        return np.asarray(np.tensordot(falls, masks, 1) / np.tensordot(masks.sum(axis=(1, 2)), masks, 1))

    def _silenced(self) -> Iterator[tuple[str, Terms]]:
        encoder = self.embedder.encoder
        if encoder.divergence == "local":
            for silent, title in enumerate(encoder.term_titles()):
                yield title, [term * np.float32(t != silent) for t, term in enumerate(self.terms)]
            return
        # The bound joins all cues in two factors, so each goes back to the reference model instead.
        local = replace(encoder, divergence="local")
        named = zip(local.term_titles(), local.terms(), strict=True)
        titles = (title for title, (name, _) in named if name != "joint")
        for index, (chain, model) in enumerate(zip(encoder.chains, self.models, strict=True)):
            for cue, plain in enumerate(chain.model.mixtures):
                mixtures = (*model.mixtures[:cue], plain, *model.mixtures[cue + 1 :])
                yield next(titles), self._with_chain(index, replace(model, mixtures=mixtures), None)
            yield next(titles), self._with_chain(index, replace(model, layout=chain.model.layout), None)
        for summary in encoder.summaries:
            described = {**self.described, summary.cue: summary.centre}
            yield summary.cue, self._moved(self.embedder.terms(self.models, self.moments, described))

    def _with_chain(self, index: int, model: HMM, moments: Moments | None) -> Terms:
        models, all_moments = list(self.models), list(self.moments)
        models[index], all_moments[index] = model, moments
        return self._moved(self.embedder.terms(models, all_moments, self.described))

    def _moved(self, changed: Terms) -> Terms:
        each = zip(self.terms, changed, self.first_step, strict=True)
        return [term + (after - before) for term, after, before in each]

    def _rows(self, variants: Iterable[Terms]) -> Floats:
        remaining, rows = iter(variants), []
        while batch := list(islice(remaining, BATCH)):
            rows.append(self.divergences([np.stack(term) for term in zip(*batch, strict=True)]))
        return np.concatenate(rows)
