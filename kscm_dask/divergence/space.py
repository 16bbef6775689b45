"""The space in which images are compared: from pixels to vectors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.products import SMALL_BYTE
from kscm_dask.config import Symmetry
from kscm_dask.divergence import vectors
from kscm_dask.divergence.adapting import Adapter
from kscm_dask.divergence.bound import BoundDivergence
from kscm_dask.divergence.encoder import AdaptedImage, Encoder
from kscm_dask.divergence.interface import Term
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.features.extractor import Grids

AnyDivergence = LocalDivergence | BoundDivergence
# Six bits a value cost no accuracy, multiply twice as fast without VNNI, and nearly halve a model's file.
DIVERGENCES: dict[str, AnyDivergence] = {
    "local": LocalDivergence(levels=SMALL_BYTE),
    "bound": BoundDivergence(),
}


class WorkingImage(NamedTuple):
    """An image at its working size, with the grids of its external cues."""

    pixels: Pixels
    external: Grids


@dataclass(frozen=True)
class Embedded:
    """Some images' unweighted vectors."""

    vectors: Vectors
    unmirrored: Vectors | None  # under symmetry "auto", the same without the mirror images
    typicality: Floats


@dataclass(frozen=True)
class Space:
    """All that turns an image into a vector that can be compared."""

    encoder: Encoder
    symmetry: Symmetry  # "auto" only while it is being chosen
    divergence: AnyDivergence

    def terms(self) -> list[Term]:
        return self.divergence.terms(self.encoder)

    def unfitted(self) -> "Space":
        """Drop the weights and the directions, which an image's vector does not depend on."""
        return replace(self, divergence=self.divergence.fitted((), ()))

    def unmirrored(self) -> "Space":
        """Give the space of the images without their mirror images."""
        return replace(self, encoder=self.encoder.unfolded(), symmetry="none")

    def edges(self) -> tuple[int, ...]:
        """List where each part of a vector starts, and where the last ends."""
        return 0, *accumulate(length for term in self.terms() for length in term.lengths)

    def embed(self, images: Iterable[WorkingImage]) -> Embedded:
        """Adapt to each image and compute its vector. There must be one image at least."""

        def packed(adapted: AdaptedImage) -> Vectors:
            parts = self.divergence.embed(adapted)
            return vectors.pack([part[None] for part in parts], self.divergence.levels)

        adapter = Adapter(self.encoder, self.symmetry)
        own, unmirrored, typicality = [], [], []
        for image in images:
            seen = adapter(*image)
            own.append(packed(seen.adapted))
            typicality.append(seen.typicality)
            if seen.unmirrored is not None:
                unmirrored.append(packed(seen.unmirrored))
        return Embedded(
            vectors.stack(own), vectors.stack(unmirrored) if unmirrored else None, np.array(typicality)
        )
