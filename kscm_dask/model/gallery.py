"""The stored images that new ones are compared with."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence import tile, top_k
from kscm_dask.divergence.space import Space, WorkingImage
from kscm_dask.divergence.tile import Signatures

STRIP = 1024  # rows
CHEAP_PAIRS = 2000  # images; a model omits the divergences among so few, which `add` soon computes again


@dataclass(frozen=True)
class Neighbours:
    """The stored images nearest to one image, the nearest first."""

    rows: Ints  # of the catalogue
    divergences: Floats


@dataclass(frozen=True)
class Gallery:
    """The signatures of all training images, or of the landmarks among them.

    After self-training, the pool's follow. They have no `rows`, and are nobody's neighbours.
    """

    space: Space
    strips: Sequence[Signatures]  # as `in_strips` cuts them; a worker reads one at a time
    rows: Ints  # of the catalogue
    typicality: Floats  # of every image of the catalogue
    pairs: Floats | None  # the upper triangle of their divergences, where `add` would be slow without it

    def sign(self, images: Iterable[WorkingImage]) -> tuple[Signatures, Floats]:
        """Compute the signatures and the typicality of new images."""
        embedded = self.space.embed(images)
        return self.space.divergence.sign(embedded.vectors), embedded.typicality

    def divergences(self, signatures: Signatures) -> Floats:
        """Compare new images with the stored ones: (images, stored images)."""
        return np.hstack([self.space.divergence.tile(signatures, strip) for strip in self.strips])

    def nearest(self, signatures: Signatures, k: int) -> list[Neighbours]:
        """Find the k nearest stored images of each new one."""
        tiles = enumerate(self.space.divergence.tile(signatures, strip) for strip in self.own_strips())
        columns, divergences = top_k.merge((top_k.shortlist(each, at * STRIP, k) for at, each in tiles), k)
        return [Neighbours(*each) for each in zip(self.rows[columns], divergences, strict=True)]

    def take(self, stored: Ints) -> Signatures:
        """Copy the signatures of some stored images, given in order."""
        return tile.stack(
            [strip.take(stored[stored // STRIP == at] % STRIP) for at, strip in enumerate(self.strips)]
        )

    def describe(self) -> dict[str, Any]:
        """Give what was fitted, as plain values."""
        space, encoder = self.space, self.space.encoder
        shapes = (each.model.mixtures[0].weights.shape for each in encoder.unfolded().references)
        return {
            "symmetry": space.symmetry,
            "model_sizes": [f"{states} x {gaussians}" for states, gaussians in shapes],
            "em_steps": encoder.em_steps,
            "vector_length": space.edges()[-1],
            "stored_images": len(self.rows),
        } | space.divergence.describe(encoder)

    def own_strips(self) -> Iterator[Signatures]:
        """Yield the strips without a pool's images."""
        for at, start in enumerate(range(0, len(self.rows), STRIP)):
            yield self.strips[at].take(slice(len(self.rows) - start))


def in_strips(signatures: Signatures) -> tuple[Signatures, ...]:
    """Cut signatures into strips, which share their memory."""
    return tuple(signatures.take(slice(start, start + STRIP)) for start in range(0, len(signatures), STRIP))
