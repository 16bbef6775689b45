"""From an image to its adapted models, and from those to the vectors that the kernel compares."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce as fold

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import CHAIN_TERMS, GRID_CUES, Adaptation, Divergence, Symmetry
from kscm_dask.divergence import factors
from kscm_dask.divergence.joint import Joint, Moments, joint_term, mean_moments, second_moments
from kscm_dask.dthmm import updates
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.features.cues import describe
from kscm_dask.features.pca import Reduction, reduce_all
from kscm_dask.features.typicality import measure_typicality

Described = Mapping[str, Floats]  # the grids of the cues that are not built in, by name
LAYOUT_WEIGHT = 0.05
JOINT_WEIGHT = 0.25  # for each cue that it joins
NETWORK_WEIGHTS = {"patches": 0.4, "patches layout": 0.02, "patches joint": 1.5, "summary": 0.2}
BESIDE_A_NETWORK = 2.0  # the weight of all built-in terms together
FULL_CUE = 24  # components


@dataclass(frozen=True)
class CueGroup:
    """Cues that share a grid, and their reductions."""

    cues: tuple[str, ...]
    reductions: tuple[Reduction, ...]

    @property
    def built_in(self) -> bool:
        return self.cues[0] in GRID_CUES

    def fullness(self) -> list[float]:
        """1 for most cues. One with few components, such as the colour of a grey set, has less to say."""
        return [min(1, len(reduction.basis) / FULL_CUE) for reduction in self.reductions]

    def features(self, pixels: Pixels, described: Described) -> list[Floats]:
        grids = describe(pixels, self.cues) if self.built_in else [described[cue] for cue in self.cues]
        return reduce_all(grids, self.reductions)


@dataclass(frozen=True)
class ReferenceModel:
    """The reference model of one grid."""

    lens: CueGroup
    model: HMM
    relevance: float
    joint: Joint | None  # the bound has no such term

    def moments(self, views: Sequence[list[Floats]]) -> Moments | None:
        if self.joint is None:
            return None
        return mean_moments([second_moments(view, self.lens.reductions) for view in views])


@dataclass(frozen=True)
class Summary:
    """A cue with one vector for the whole image. It needs no model, and is a term by itself."""

    cue: str
    centre: Floats


@dataclass(frozen=True)
class Encoder:
    chains: tuple[ReferenceModel, ...]
    summaries: tuple[Summary, ...]
    temper: float
    adaptation: Adaptation
    em_steps: int
    divergence: Divergence

    def terms(self) -> list[tuple[str, bool]]:
        """Each term's name, and whether it comes from the built-in cues."""
        if self.divergence == "bound":
            return [("f", False), ("g", False)]
        named = [
            (name, chain.lens.built_in) for chain in self.chains for name in (*chain.lens.cues, *CHAIN_TERMS)
        ]
        return named + [(summary.cue, False) for summary in self.summaries]

    def term_titles(self) -> list[str]:
        """Distinct names: the layout and joint terms of an outside cue's chain are called after that cue."""
        titles, cue = [], ""
        for name, built_in in self.terms():
            cue = cue if name in CHAIN_TERMS else name
            titles.append(name if built_in or name == cue else f"{cue} {name}")
        return titles

    def starting_weights(self) -> tuple[float, ...]:
        if self.divergence == "bound":
            return 1.0, 1.0
        titles, weights = self.term_titles(), []
        for lens in (chain.lens for chain in self.chains):
            own = [
                *(lens.fullness() if lens.built_in else [1.0]),
                LAYOUT_WEIGHT,
                JOINT_WEIGHT * len(lens.cues),
            ]
            share = BESIDE_A_NETWORK / sum(own) if lens.built_in and "patches" in titles else 1.0
            weights += [share * weight for weight in own]
        weights += [1.0] * len(self.summaries)
        return tuple(NETWORK_WEIGHTS.get(*pair) for pair in zip(titles, weights, strict=True))


@dataclass(frozen=True)
class Embedding:
    terms: list[Floats]
    unmirrored: list[Floats] | None  # under symmetry "auto", the same without the mirror image
    typicality: Floats  # see `measure_typicality`; the likelihood is that of the first reference model


class Embedder:
    """An encoder that is ready to run. Symmetry applies to the built-in cues alone."""

    def __init__(self, encoder: Encoder, symmetry: Symmetry) -> None:
        self.encoder, self.symmetry = encoder, symmetry
        self.steps = [EStep(chain.model, encoder.temper) for chain in encoder.chains]

    def __call__(self, pixels: Pixels, described: Described) -> Embedding:
        """`pixels` are at the working size."""
        models, moments, typicalities = [], [], []
        unmirrored = None  # of the built-in cues, whose chain is the first
        for chain, step in zip(self.encoder.chains, self.steps, strict=True):
            symmetry = self.symmetry if chain.lens.built_in else "none"
            views = [chain.lens.features(turned, described) for turned in turns(pixels, symmetry)]
            seen, alone = observe(chain, step, views, symmetry)
            models.append(self.adapt(chain, views, seen, "mirror" if symmetry == "auto" else symmetry))
            if alone is not None:
                unmirrored = self.adapt(chain, views, alone, "none")
            moments.append(chain.moments(views))
            typicalities.append(seen.log_likelihood / seen.blocks / self.encoder.temper)
        terms = self.terms(models, moments, described)
        typicality = measure_typicality(typicalities[0] if typicalities else 0.0, pixels)
        if self.symmetry != "auto":
            return Embedding(terms, None, typicality)
        if unmirrored is None:
            return Embedding(terms, terms, typicality)
        if self.encoder.divergence == "bound":
            return Embedding(terms, self.terms([unmirrored, *models[1:]], moments, described), typicality)
        own = factors.local_terms(unmirrored, self.encoder.chains[0].model)
        return Embedding(terms, own + terms[len(own) :], typicality)

    def adapt(
        self, chain: ReferenceModel, views: Sequence[list[Floats]], seen: Statistics, symmetry: Symmetry
    ) -> HMM:
        model = chain.model
        for step in range(self.encoder.em_steps):
            if step:
                seen, _ = observe(chain, EStep(model, self.encoder.temper), views, symmetry)
            if self.encoder.adaptation == "map":
                model = updates.adapt_by_relevance(chain.model, seen, chain.relevance)
            else:
                model = updates.adapt_by_interpolation(chain.model, model, seen)
        return model

    def terms(
        self, models: Sequence[HMM], moments: Sequence[Moments | None], described: Described
    ) -> list[Floats]:
        """`models` and `moments` have an entry for each chain."""
        chains = self.encoder.chains
        summaries = [
            factors.damp((described[summary.cue] - summary.centre).reshape(1, -1))
            for summary in self.encoder.summaries
        ]
        if self.encoder.divergence == "bound":
            sides = [
                factors.bound_factors(model, chain.model) for model, chain in zip(models, chains, strict=True)
            ]
            return [np.concatenate(side) for side in zip(*sides, *((z, -z) for z in summaries), strict=True)]
        terms = []
        for model, seen, chain in zip(models, moments, chains, strict=True):
            assert seen is not None and chain.joint is not None
            terms += [*factors.local_terms(model, chain.model), joint_term(seen, chain.joint)]
        return terms + summaries


def turns(pixels: Pixels, symmetry: Symmetry) -> list[Pixels]:
    """The four quarter turns under full symmetry, else the image alone. Their mirrors need no pixels."""
    return [np.ascontiguousarray(np.rot90(pixels, k)) for k in range(4)] if symmetry == "full" else [pixels]


def observe(
    chain: ReferenceModel, step: EStep, views: Sequence[list[Floats]], symmetry: Symmetry
) -> tuple[Statistics, Statistics | None]:
    """The statistics of all views and, under symmetry "auto", those without the mirror as well."""
    if symmetry == "none":
        return step(views[0]), None
    odd = [reduction.odd for reduction in chain.lens.reductions]
    results = [step.with_mirror(view, odd, also_alone=symmetry == "auto") for view in views]
    return fold(operator.add, (pooled for pooled, _ in results)), results[0][1]
