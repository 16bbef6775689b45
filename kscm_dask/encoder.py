"""From an image to its adapted models, and from those to the vectors that the kernel compares."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce as fold

import numpy as np

from kscm_dask.arrays import Floats, Pixels
from kscm_dask.config import GRID_CUES, Adaptation, Divergence, Symmetry
from kscm_dask.dthmm import updates
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.features.cues import describe
from kscm_dask.features.pca import Reduction, reduce
from kscm_dask.kernel import factors

Described = Mapping[str, Floats]  # the grids of the cues that are not built in, by name
LAYOUT_WEIGHT = 0.05
SUMMARY_WEIGHT = 0.3


@dataclass(frozen=True)
class Lens:
    """Cues that share a grid, and their reductions."""

    cues: tuple[str, ...]
    reductions: tuple[Reduction, ...]

    @property
    def built_in(self) -> bool:
        return self.cues[0] in GRID_CUES

    def features(self, pixels: Pixels, described: Described) -> list[Floats]:
        grids = describe(pixels, self.cues) if self.built_in else [described[cue] for cue in self.cues]
        return [reduce(grid, reduction) for grid, reduction in zip(grids, self.reductions, strict=True)]


@dataclass(frozen=True)
class Chain:
    """The reference model of one grid."""

    lens: Lens
    model: HMM
    relevance: float


@dataclass(frozen=True)
class Summary:
    """A cue with one vector for the whole image. It needs no model, and is a term by itself."""

    cue: str
    centre: Floats


@dataclass(frozen=True)
class Encoder:
    chains: tuple[Chain, ...]
    summaries: tuple[Summary, ...]
    temper: float
    adaptation: Adaptation
    em_steps: int
    divergence: Divergence

    def terms(self) -> list[tuple[str, bool]]:
        """Each term's name, and whether it comes from the built-in cues. Every chain has a `layout`."""
        if self.divergence == "bound":
            return [("f", False), ("g", False)]
        named = [
            (name, chain.lens.built_in) for chain in self.chains for name in (*chain.lens.cues, "layout")
        ]
        return named + [(summary.cue, False) for summary in self.summaries]

    def term_titles(self) -> list[str]:
        """Distinct names: the layout of an outside cue's chain is called after that cue."""
        terms = self.terms()
        return [
            f"{terms[i - 1][0]} layout" if name == "layout" and not built_in else name
            for i, (name, built_in) in enumerate(terms)
        ]

    def starting_weights(self) -> tuple[float, ...]:
        """Beside a network's patches, the built-in cues together count as much as one cue."""
        names = [name for name, _ in self.terms()]
        share = 1 / max(1, sum(name in GRID_CUES for name in names)) if "patches" in names else 1.0
        special = {"layout": LAYOUT_WEIGHT, "summary": SUMMARY_WEIGHT}
        return tuple(special.get(name, 1.0) * (share if built_in else 1) for name, built_in in self.terms())


@dataclass(frozen=True)
class Embedding:
    terms: list[Floats]
    unmirrored: list[Floats] | None  # under symmetry "auto", the same without the mirror image
    typicality: float  # the log-likelihood of a block under the first reference model


class Embedder:
    """An encoder that is ready to run. Symmetry applies to the built-in cues alone."""

    def __init__(self, encoder: Encoder, symmetry: Symmetry) -> None:
        self.encoder, self.symmetry = encoder, symmetry
        self.steps = [EStep(chain.model, encoder.temper) for chain in encoder.chains]

    def __call__(self, pixels: Pixels, described: Described) -> Embedding:
        """`pixels` are at the working size."""
        models, unmirrored, typicalities = [], [], []
        for chain, step in zip(self.encoder.chains, self.steps, strict=True):
            symmetry = self.symmetry if chain.lens.built_in else "none"
            views = [chain.lens.features(turned, described) for turned in turns(pixels, symmetry)]
            seen, alone = observe(chain, step, views, symmetry)
            models.append(self.adapt(chain, views, seen, "mirror" if symmetry == "auto" else symmetry))
            unmirrored.append(models[-1] if alone is None else self.adapt(chain, views, alone, "none"))
            typicalities.append(seen.log_likelihood / seen.blocks / self.encoder.temper)
        return Embedding(
            self.terms(models, described),
            self.terms(unmirrored, described) if self.symmetry == "auto" else None,
            typicalities[0] if typicalities else 0.0,
        )

    def adapt(self, chain: Chain, views: Sequence[list[Floats]], seen: Statistics, symmetry: Symmetry) -> HMM:
        model = chain.model
        for step in range(self.encoder.em_steps):
            if step:
                seen, _ = observe(chain, EStep(model, self.encoder.temper), views, symmetry)
            if self.encoder.adaptation == "map":
                model = updates.adapt_by_relevance(chain.model, seen, chain.relevance)
            else:
                model = updates.adapt_by_interpolation(chain.model, model, seen)
        return model

    def terms(self, models: Sequence[HMM], described: Described) -> list[Floats]:
        pairs = [(model, chain.model) for model, chain in zip(models, self.encoder.chains, strict=True)]
        summaries = [
            factors.damp((described[summary.cue] - summary.centre).reshape(1, -1))
            for summary in self.encoder.summaries
        ]
        if self.encoder.divergence == "local":
            return [term for pair in pairs for term in factors.local_terms(*pair)] + summaries
        sides = [factors.bound_factors(*pair) for pair in pairs] + [(z, -z) for z in summaries]
        return [np.concatenate(side) for side in zip(*sides, strict=True)]


def turns(pixels: Pixels, symmetry: Symmetry) -> list[Pixels]:
    """The four quarter turns under full symmetry, else the image alone. Their mirrors need no pixels."""
    return [np.ascontiguousarray(np.rot90(pixels, k)) for k in range(4)] if symmetry == "full" else [pixels]


def observe(
    chain: Chain, step: EStep, views: Sequence[list[Floats]], symmetry: Symmetry
) -> tuple[Statistics, Statistics | None]:
    """The statistics of all views and, under symmetry "auto", those without the mirror as well."""
    if symmetry == "none":
        return step(views[0]), None
    odd = [reduction.odd for reduction in chain.lens.reductions]
    results = [step.with_mirror(view, odd, also_alone=symmetry == "auto") for view in views]
    return fold(operator.add, (pooled for pooled, _ in results)), results[0][1]
