"""The E-step on one image, and on its mirror image for little more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled, small_products_are_fast
from kscm_dask.dthmm.emissions import accumulate, coefficients, join_runs, score, tempered_likelihoods, weigh
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.trees import BOTH, Comb, both_combs

PerCue = tuple[Floats, ...]
Scored = tuple[Floats, Floats, Floats]  # a cue's scores, their totals and the design
TreeArguments = tuple[
    tuple[bool, bool], Floats, Floats, Floats, float
]  # the combs wanted, the layout, the temper


@dataclass(frozen=True)
class View:
    """Inference on the image or on its mirror, with blocks in the order of the image."""

    responsibilities: list[Floats]  # for each cue (states · gaussians, blocks)
    states: Floats  # (states, rows, columns), averaged over the trees


@compiled
def _infer(
    features: PerCue, even: PerCue, odd: PerCue, chain: TreeArguments, views: int, small: bool
) -> tuple[list[Scored], Floats, Floats, Floats]:
    """Also gives each view's posterior (states, blocks), its edges, and its log-likelihood on each comb."""
    wanted, initial, horizontal, vertical, temper = chain
    (_, rows, columns), states = features[0].shape, len(initial)
    peaks = np.zeros((views, states, rows * columns), np.float32)
    posterior = np.ones(peaks.shape, np.float32)
    cues = [
        score(features[c].reshape(-1, rows * columns), even[c], odd[c], peaks, posterior, small)
        for c in range(len(features))
    ]
    edges, likelihoods = np.zeros((views, 2, states, states), np.float32), np.empty((views, 2), np.float64)
    for view in range(views):
        scale = tempered_likelihoods(peaks[view], posterior[view], temper)
        grid = posterior[view].reshape(states, rows, columns)
        first, second = both_combs(grid, view == 1, wanted, initial, horizontal, vertical, edges[view])
        likelihoods[view, 0], likelihoods[view, 1] = first + scale, second + scale
    return cues, posterior, edges, likelihoods


@compiled
def _accumulate(
    cues: tuple[Scored, ...], posterior: Floats, splits: tuple[int, ...], kinds: int, small: bool
) -> list[Floats]:
    return [
        accumulate(cues[c][0], cues[c][1], posterior, cues[c][2], splits[c], kinds, small)
        for c in range(len(cues))
    ]


class EStep:
    """Inference under one model. Features are float32 (dims, rows, columns), one array a cue.

    `odd` says for each cue how many leading features a flip negates.
    """

    def __init__(self, model: HMM, temper: float = 1.0, trees: tuple[Comb, ...] = BOTH) -> None:
        layout, wanted = model.layout, ("columns" in trees, "rows" in trees)
        self.chain = wanted, layout.initial, layout.horizontal, layout.vertical, float(temper)
        self.combs = slice(not wanted[0], 1 + wanted[1])
        self.coefficients = [coefficients(mixture) for mixture in model.mixtures]
        self.small = small_products_are_fast()
        self._parts: dict[tuple[int, ...], tuple[PerCue, PerCue]] = {}

    def __call__(self, features: Sequence[Floats]) -> Statistics:
        return self._statistics(features, None, 1)[0]

    def with_mirror(
        self, features: Sequence[Floats], odd: Sequence[int], also_alone: bool
    ) -> tuple[Statistics, Statistics | None]:
        """The statistics of the image and its mirror together and, if asked, of the image alone."""
        pooled, *alone = self._statistics(features, odd, 1 + also_alone)
        return pooled, alone[0] if alone else None

    def log_likelihood(self, features: Sequence[Floats]) -> float:
        """The mean of the trees' likelihoods (equation 20)."""
        each = _infer(*self._arguments(features, None))[3][0, self.combs]
        return float(np.logaddexp.reduce(each) - np.log(len(each)))

    def views(self, features: Sequence[Floats], odd: Sequence[int] | None = None) -> list[View]:
        """The image's and, given `odd`, its mirror's."""
        cues, posterior, _, _ = _infer(*self._arguments(features, odd))
        for scores, totals, _ in cues:
            for run in range(len(scores)):
                weigh(scores, totals, posterior, run, False)
        joined = [join_runs(scores, posterior.shape[2]) for scores, _, _ in cues]
        grids = posterior.reshape(*posterior.shape[:2], *features[0].shape[1:])
        return [View([cue[view] for cue in joined], grid) for view, grid in enumerate(grids)]

    def _statistics(
        self, features: Sequence[Floats], odd: Sequence[int] | None, kinds: int
    ) -> list[Statistics]:
        cues, posterior, edges, likelihoods = _infer(*self._arguments(features, odd))
        moments = _accumulate(tuple(cues), posterior, tuple(odd or [0] * len(cues)), kinds, self.small)
        (views, states, blocks), mirror_root = posterior.shape, features[0].shape[2] - 1
        found = []
        for kind in range(kinds):
            both, logs = views - kind == 2, likelihoods[: views - kind, self.combs]
            horizontal, vertical = edges[0] + edges[1] if both else edges[0]
            initial = posterior[0, :, 0] + (posterior[1, :, mirror_root] if both else 0)
            own = tuple([cue[kind].reshape(states, -1, cue.shape[2]) for cue in moments])
            likelihood = float(logs.sum()) / logs.shape[1]
            found.append(Statistics(own, initial, horizontal, vertical, likelihood, blocks * len(logs)))
        return found

    def _arguments(
        self, features: Sequence[Floats], odd: Sequence[int] | None
    ) -> tuple[PerCue, PerCue, PerCue, TreeArguments, int, bool]:
        splits = (0,) * len(features) if odd is None else tuple(odd)
        if splits not in self._parts:
            pairs = list(zip(self.coefficients, splits, strict=True))
            self._parts[splits] = (
                tuple(cue[:, split:].copy() for cue, split in pairs),
                tuple(cue[:, :split].copy() for cue, split in pairs),
            )
        grids = tuple(map(np.ascontiguousarray, features))
        return grids, *self._parts[splits], self.chain, 1 if odd is None else 2, self.small
