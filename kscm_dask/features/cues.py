"""The built-in cues by name, and the protocol for a user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.features import colour, lbp, lines, sift
from kscm_dask.features.grid import to_grey


class Cue(Protocol):
    """A user's own cue: an image in, a grid of vectors out."""

    @property
    def name(self) -> str:
        """Identifies the cue in models and workspaces. Change it when the output changes."""

    def __call__(self, image: Pixels, /) -> Floats:
        """(height, width, 3) RGB bytes at the working size -> (rows, columns, dimensions)."""


class _Planes:
    """What several cues need of one image, each computed at most once."""

    # Not cached_property, which before Python 3.12 holds one lock for all instances.
    def __init__(self, pixels: Pixels) -> None:
        self.grey = grey = to_grey(pixels)
        self.cells = cells = cache(lambda: sift.orientation_cells(grey))
        self.coarse = cache(lambda: sift.coarser(cells()))
        self.luv = cache(lambda: colour.to_luv(pixels))


@dataclass(frozen=True)
class BuiltIn:
    describe: Callable[[_Planes], Floats]
    mirror: tuple[int, ...]  # flipping the image flips the grid, and permutes each descriptor like this
    dimensions: int = 48  # principal components, at most, unless the user sets a number


BUILT_IN = {
    "sift16": BuiltIn(lambda image: sift.root_sift(image.cells(), 2), sift.MIRROR),
    "sift32": BuiltIn(lambda image: sift.root_sift(image.coarse(), 1), sift.MIRROR),
    "sift64": BuiltIn(lambda image: sift.wide_sift(image.coarse()), sift.MIRROR),
    "opponent": BuiltIn(
        lambda image: sift.opponent_sift(image.coarse(), colour.chroma(image.luv())), sift.OPPONENT_MIRROR
    ),
    "lbp": BuiltIn(lambda image: lbp.local_binary_patterns(image.grey, 1, 0.4, 0.5), lbp.MIRROR, 32),
    "lbp3": BuiltIn(lambda image: lbp.local_binary_patterns(image.grey, 3, 1.0, 1.0), lbp.MIRROR, 32),
    "lines": BuiltIn(lambda image: lines.line_directions(image.grey), lines.MIRROR),
    "colour": BuiltIn(lambda image: colour.colour_cells(image.luv()), colour.MIRROR),
    "sift": BuiltIn(lambda image: sift.plain_sift(image.cells()), sift.MIRROR),
    "moments": BuiltIn(lambda image: colour.colour_moments(image.luv()), colour.MOMENTS_MIRROR),
}


def describe(pixels: Pixels, names: Sequence[str]) -> list[Floats]:
    """For each built-in cue, (height / 8, width / 8, dimensions), from an image at its working size."""
    planes = _Planes(pixels)
    return [BUILT_IN[name].describe(planes) for name in names]
