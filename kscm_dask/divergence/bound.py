"""The upper bound on the KL divergence of Qi et al. (2010).

KL(a‖b) ≤ f(a)·g(b) − f(a)·g(a), so their equation 22 is D(a, b) = ½ (f_a − f_b)·(g_b − g_a).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.divergence import factors, tile, vectors
from kscm_dask.divergence.encoder import AdaptedImage, CueGroup, Encoder
from kscm_dask.divergence.interface import Term
from kscm_dask.divergence.joint import Joint, Moments
from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.errors import KSCMError

F, G = 0, 1  # the parts of a vector


class BoundDivergence(msgspec.Struct, frozen=True, tag=True):
    """A `Divergence` of one term, which joins all cues. It has nothing to fit."""

    starting_gamma: ClassVar[float] = 2.0  # a wider kernel is far from definite, and the shift then swamps it
    indefinite: ClassVar[bool] = True
    levels: ClassVar[None] = None

    def gaussians(self, group: CueGroup, most: int) -> list[int]:
        return [most] * len(group.cues)

    def fit_joint(self, sample: Sequence[Moments]) -> Joint | None:
        return None

    def terms(self, encoder: Encoder) -> list[Term]:
        length = sum(summary.centre.size for summary in encoder.summaries)
        for model in (reference.model for reference in encoder.references):
            length += model.layout.initial.size + 2 * model.layout.horizontal.size
            length += sum(mixture.weights.size + 2 * mixture.means.size for mixture in model.mixtures)
        return [Term("bound", "bound", (length, length), 1.0, tunable=False)]

    def embed(self, image: AdaptedImage) -> list[Floats]:
        sides = [factors.bound_factors(each.model, each.reference.model) for each in image.models]
        sides += [(z, -z) for z in map(factors.damped, image.summaries)]
        return [np.concatenate(side) for side in zip(*sides, strict=True)]

    def fitted(self, weights: tuple[float, ...], directions: tuple[Vectors | None, ...]) -> Self:
        return self

    def of_term(self, term: int) -> Self:
        return self

    def sign(self, plain: Vectors) -> Signatures:
        own = -0.5 * vectors.own_products(plain, F, G)
        return Signatures(plain, np.empty((len(plain), 0), np.float32), own.astype(np.float32))

    def tile(self, a: Signatures, b: Signatures) -> Floats:
        cross = np.zeros((len(a), len(b)), np.float32)
        vectors.add_products(cross, a.vectors, F, b.vectors, G)
        vectors.add_products(cross, a.vectors, G, b.vectors, F)
        return tile.from_products(cross, -0.5, a, b)

    def silence(self, encoder: Encoder, image: AdaptedImage, parts: list[Floats]) -> dict[str, list[Floats]]:
        """No cue has a part of its own, so each goes back to the reference model instead."""
        before = self.embed(image)
        return {
            title: [
                part + (new - old) for part, new, old in zip(parts, self.embed(reset), before, strict=True)
            ]
            for title, reset in _resets(encoder, image)
        }

    def points(self, signatures: Signatures) -> Floats:
        raise KSCMError("the bound is no squared distance; vectors need the local divergence")

    def describe(self, encoder: Encoder) -> dict[str, Any]:
        return {"projection": False}


def _resets(encoder: Encoder, image: AdaptedImage) -> Iterator[tuple[str, AdaptedImage]]:
    for index, own in enumerate(image.models):
        group, usual, model = own.reference.group, own.reference.model, own.model
        models = {
            cue: replace(
                model, mixtures=(*model.mixtures[:at], usual.mixtures[at], *model.mixtures[at + 1 :])
            )
            for at, cue in enumerate(group.cues)
        }
        for title, reset in (models | {group.title("layout"): replace(model, layout=usual.layout)}).items():
            yield title, image.with_model(index, replace(own, model=reset))
    for silent, summary in enumerate(encoder.summaries):
        summaries = tuple(each * np.float32(at != silent) for at, each in enumerate(image.summaries))
        yield summary.cue, replace(image, summaries=summaries)
