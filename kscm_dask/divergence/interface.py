"""What every divergence offers. No other module asks which one it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from kscm_dask.compute.arrays import Floats
from kscm_dask.divergence.encoder import AdaptedImage, CueGroup, Encoder
from kscm_dask.divergence.joint import Joint, Moments
from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.vectors import Vectors


@dataclass(frozen=True)
class Term:
    """One of the divergences whose weighted sum is the whole."""

    name: str  # as the setting `weights` knows it; each group of cues has a "layout" and a "joint"
    title: str  # distinct
    lengths: tuple[int, ...]  # of its parts in an image's vector
    weight: float  # where tuning starts
    tunable: bool = True
    projected: bool = False  # whether the directions of image quality are fitted for it


class Divergence(Protocol):
    """A way to compare adapted models: each becomes a vector, and matrix products compare the vectors."""

    starting_gamma: ClassVar[float]
    indefinite: ClassVar[bool]  # whether its kernel can have negative eigenvalues

    @property
    def levels(self) -> int | None:
        """The largest of the whole numbers to which a vector is rounded, or None if it needs float32."""

    def gaussians(self, group: CueGroup, most: int) -> list[int]:
        """Choose the number of Gaussians for each state, for each cue of a group."""

    def fit_joint(self, sample: Sequence[Moments]) -> Joint | None:
        """Fit the joint term of a group, if it has one."""

    def terms(self, encoder: Encoder) -> list[Term]:
        """List the terms, in the order of their parts in a vector."""

    def embed(self, image: AdaptedImage) -> list[Floats]:
        """Compute the parts of one image's vector."""

    def fitted(self, weights: tuple[float, ...], directions: tuple[Vectors | None, ...]) -> Self:
        """Return this divergence with a weight, and directions to ignore, for each term."""

    def of_term(self, term: int) -> Self:
        """Return the divergence of one term alone, at weight 1."""

    def sign(self, plain: Vectors) -> Signatures:
        """Weight the vectors, and compute all that depends on one image alone."""

    def tile(self, a: Signatures, b: Signatures) -> Floats:
        """Compute float32 (len(a), len(b)). Pass one object twice for a diagonal tile, which is quicker."""

    def silence(self, encoder: Encoder, image: AdaptedImage, parts: list[Floats]) -> dict[str, list[Floats]]:
        """For each cue or term by title, change the image's `parts` so that it says nothing."""

    def points(self, signatures: Signatures) -> Floats:
        """Compute vectors whose squared distances are the divergences."""

    def describe(self, encoder: Encoder) -> dict[str, Any]:
        """Give what was fitted, as plain values."""
