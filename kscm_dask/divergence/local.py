"""The local divergence: the second-order form of the KL divergence about the reference model.

D(a, b) = ½‖z_a − z_b‖², term by term, less the part that lies along the directions of image quality.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.divergence import factors, joint, tile, vectors
from kscm_dask.divergence.encoder import AdaptedImage, CueGroup, Encoder, ReferenceModel
from kscm_dask.divergence.interface import Term
from kscm_dask.divergence.joint import Joint, Moments
from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.vectors import Vectors

LAYOUT_WEIGHT = 0.05
JOINT_WEIGHT = 0.25  # for each cue that it joins


class LocalDivergence(msgspec.Struct, frozen=True, tag=True):
    """A `Divergence` with a term for each cue, and a layout and a joint term for each group of cues."""

    weights: tuple[float, ...] = ()  # one a term, once fitted
    directions: tuple[Vectors | None, ...] = ()  # for each term, those to ignore
    levels: int = 127  # of the vectors and the directions

    starting_gamma: ClassVar[float] = 0.5
    indefinite: ClassVar[bool] = False

    def gaussians(self, group: CueGroup, most: int) -> list[int]:
        return [math.ceil(most * share) for share in group.fullness()]

    def fit_joint(self, sample: Sequence[Moments]) -> Joint | None:
        return joint.fit_joint(sample)

    def terms(self, encoder: Encoder) -> list[Term]:
        terms = [term for reference in encoder.references for term in _group_terms(reference)]
        return terms + [Term(each.cue, each.cue, (each.centre.size,), 1.0) for each in encoder.summaries]

    def embed(self, image: AdaptedImage) -> list[Floats]:
        parts = []
        for each in image.models:
            assert each.joint is not None
            parts += [*factors.local_terms(each.model, each.reference.model), each.joint]
        return parts + [factors.damped(summary) for summary in image.summaries]

    def fitted(self, weights: tuple[float, ...], directions: tuple[Vectors | None, ...]) -> Self:
        return type(self)(weights, directions, self.levels)

    def of_term(self, term: int) -> Self:
        return self.fitted((1.0,), (self.directions[term] if self.directions else None,))

    def sign(self, plain: Vectors) -> Signatures:
        weighted = replace(plain, scales=plain.scales * np.sqrt(np.array(self.weights, np.float32)))
        along: list[Floats] = [np.empty((len(plain), 0), np.float32)]
        own = np.zeros(len(plain))
        for term, directions in enumerate(self.directions):
            if self.weights[term] > 0:
                own += 0.5 * vectors.own_products(weighted, term, term)
                if directions is not None:
                    along.append(np.zeros((len(plain), len(directions)), np.float32))
                    vectors.add_products(along[-1], weighted, term, directions, 0, self.levels)
        ignored = np.concatenate(along, axis=1)
        own -= 0.5 * np.vecdot(ignored, ignored)
        return Signatures(weighted, ignored, own.astype(np.float32))

    def tile(self, a: Signatures, b: Signatures) -> Floats:
        cross = -(a.ignored @ b.ignored.T)
        vectors.add_all_products(cross, a.vectors, b.vectors, self.levels, same=b is a)
        return tile.from_products(cross, 1.0, a, b)

    def silence(self, encoder: Encoder, image: AdaptedImage, parts: list[Floats]) -> dict[str, list[Floats]]:
        return {
            term.title: [part * np.float32(index != silent) for index, part in enumerate(parts)]
            for silent, term in enumerate(self.terms(encoder))
        }

    def points(self, signatures: Signatures) -> Floats:
        """With U the ignored directions, a term's point is (I − UᵀU)^½ z / √2."""
        parts = []
        for term, directions in enumerate(self.directions):
            part = signatures.vectors.term(term)
            if directions is not None:
                rows = directions.term(0).astype(np.float64)
                shares, mixes = np.linalg.eigh(rows @ rows.T)
                # With UUᵀ = M·diag(s)·Mᵀ, the root is I − Uᵀ·M·diag(1 / (1 + √(1 − s)))·Mᵀ·U.
                rows = mixes.T @ rows
                part -= (part @ rows.T / (1 + np.sqrt(np.maximum(1 - shares, 0)))) @ rows
            parts.append(part)
        return np.hstack(parts) / np.float32(math.sqrt(2))

    def describe(self, encoder: Encoder) -> dict[str, Any]:
        weighted = zip(self.terms(encoder), self.weights, strict=True)
        return {
            "projection": any(each is not None for each in self.directions),
            "weights": {term.title: round(weight, 4) for term, weight in weighted},
        }


def _group_terms(reference: ReferenceModel) -> list[Term]:
    """List the terms of one group of cues.

    Only built-in cues are projected, as a network has learned its own robustness. The layout term is so
    short that its directions would span all that it has to say.
    """
    assert reference.joint is not None
    group, model, built_in = reference.group, reference.model, reference.group.built_in
    weights = [*(group.fullness() if built_in else [1.0]), LAYOUT_WEIGHT, JOINT_WEIGHT * len(group.cues)]
    lengths = [2 * mixture.means.size + mixture.weights.size for mixture in model.mixtures]
    lengths += [2 * model.layout.horizontal.size, reference.joint.centre.size]
    names = [
        *((cue, cue) for cue in group.cues),
        *((name, group.title(name)) for name in ("layout", "joint")),
    ]
    return [
        Term(name, title, (length,), weight, projected=built_in and name != "layout")
        for (name, title), length, weight in zip(names, lengths, weights, strict=True)
    ]
