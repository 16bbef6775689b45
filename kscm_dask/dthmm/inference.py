"""The E-step on one image, and on its mirror image for little more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import small_products_are_fast
from kscm_dask.dthmm.emissions import (
    PerCue,
    Scored,
    accumulate,
    coefficients,
    join_runs,
    score,
    weigh,
    work_arrays,
)
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.trees import BOTH, Comb, both_combs


@dataclass(frozen=True)
class View:
    """The posteriors of the image or of its mirror, with blocks in the order of the image."""

    responsibilities: list[Floats]  # for each cue (states · gaussians, blocks)
    states: Floats  # (states, rows, columns), averaged over the trees


@dataclass(frozen=True)
class _Inferred:
    """What inference finds in each view of an image."""

    cues: tuple[Scored, ...]
    posterior: Floats  # (views, states, blocks)
    edges: Floats  # (views, 2, states, states): the expected horizontal and vertical edges
    log_likelihoods: Floats  # (views, combs)


class EStep:
    """Runs inference under one model. Features are float32 (dims, rows, columns), one array a cue.

    `odd` says for each cue how many leading features a flip negates.
    """

    def __init__(self, model: HMM, temper: float = 1.0, trees: tuple[Comb, ...] = BOTH) -> None:
        layout, wanted = model.layout, ("columns" in trees, "rows" in trees)
        self.chain = wanted, layout.initial, layout.horizontal, layout.vertical
        self.states, self.temper = len(layout.initial), float(temper)
        self.combs = slice(not wanted[0], 1 + wanted[1])
        self.coefficients = [coefficients(mixture) for mixture in model.mixtures]
        self.small = small_products_are_fast()
        self._parts: dict[tuple[int, ...], tuple[PerCue, PerCue]] = {}

    def __call__(self, features: Sequence[Floats]) -> Statistics:
        """Return the statistics of one image."""
        return self._statistics(features, None, 1)[0]

    def with_mirror(
        self, features: Sequence[Floats], odd: Sequence[int], also_alone: bool
    ) -> tuple[Statistics, Statistics | None]:
        """Return the statistics of the image and its mirror together and, if asked, of the image alone."""
        pooled, *alone = self._statistics(features, odd, 1 + also_alone)
        return pooled, alone[0] if alone else None

    def log_likelihood(self, features: Sequence[Floats]) -> float:
        """Return the log of the mean of the trees' likelihoods (equation 20)."""
        each = self._infer(features, None).log_likelihoods[0]
        return float(np.logaddexp.reduce(each) - np.log(len(each)))

    def views(self, features: Sequence[Floats], odd: Sequence[int] | None = None) -> list[View]:
        """Return the posteriors of the image and, given `odd`, those of its mirror."""
        found = self._infer(features, odd)
        for scores, totals, _ in found.cues:
            for run in range(len(scores)):
                weigh(scores, totals, found.posterior, run, False)
        joined = [join_runs(scores, found.posterior.shape[2]) for scores, _, _ in found.cues]
        grids = found.posterior.reshape(-1, self.states, *features[0].shape[1:])
        return [View([cue[view] for cue in joined], grid) for view, grid in enumerate(grids)]

    def _statistics(
        self, features: Sequence[Floats], odd: Sequence[int] | None, kinds: int
    ) -> list[Statistics]:
        """Return the statistics of all views and, if `kinds` is 2, those of the first alone."""
        found = self._infer(features, odd)
        posterior, edges = found.posterior, found.edges
        moments = tuple([np.empty((kinds, *cue.shape), np.float32) for cue in self.coefficients])
        accumulate(found.cues, posterior, tuple(odd or [0] * len(moments)), moments, self.small)
        (views, states, blocks), mirror_root = posterior.shape, features[0].shape[2] - 1
        results = []
        for kind in range(kinds):
            both, logs = views - kind == 2, found.log_likelihoods[: views - kind]
            horizontal, vertical = edges[0] + edges[1] if both else edges[0]
            initial = posterior[0, :, 0] + (posterior[1, :, mirror_root] if both else 0)
            own = tuple([cue[kind].reshape(states, -1, cue.shape[2]) for cue in moments])
            likelihood = float(logs.sum()) / logs.shape[1]
            results.append(Statistics(own, initial, horizontal, vertical, likelihood, blocks * len(logs)))
        return results

    def _infer(self, features: Sequence[Floats], odd: Sequence[int] | None) -> _Inferred:
        """Score every block, then pass messages on the trees of the image and, given `odd`, of its mirror."""
        (_, rows, columns), views = features[0].shape, 1 if odd is None else 2
        flat = tuple([np.ascontiguousarray(cue).reshape(len(cue), rows * columns) for cue in features])
        cues = work_arrays(self.coefficients, views, self.states, rows * columns, self.small)
        parts = self._even_and_odd(tuple(odd or [0] * len(flat)))
        posterior, scales = score(flat, *parts, cues, self.temper, self.small)
        grids = posterior.reshape(views, self.states, rows, columns)
        edges = np.zeros((views, 2, self.states, self.states), np.float32)
        logs = np.array(
            [both_combs(grids[view], view == 1, *self.chain, edges[view]) for view in range(views)]
        )
        return _Inferred(cues, posterior, edges, logs[:, self.combs] + scales[:, None])

    def _even_and_odd(self, splits: tuple[int, ...]) -> tuple[PerCue, PerCue]:
        """Split each cue's coefficients into those that a flip leaves alone and those that it negates."""
        if splits not in self._parts:
            pairs = list(zip(self.coefficients, splits, strict=True))
            self._parts[splits] = (
                tuple(cue[:, split:].copy() for cue, split in pairs),
                tuple(cue[:, :split].copy() for cue, split in pairs),
            )
        return self._parts[splits]
