"""The built-in cues by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.features import colour, lbp, lines, sift
from kscm_dask.features.extractor import ImageBatch, extract
from kscm_dask.features.grid import to_grey


class _Planes:
    """What several cues need of one image, each computed at most once."""

    # Not cached_property, which before Python 3.12 holds one lock for all instances.
    def __init__(self, pixels: Pixels) -> None:
        self.grey = grey = to_grey(pixels)
        self.cells = cells = cache(lambda: sift.orientation_cells(grey))
        self.coarse = cache(lambda: sift.coarser(cells()))
        self.luv = cache(lambda: colour.to_luv(pixels))


def _planes(batch: ImageBatch) -> list[_Planes]:
    return [_Planes(image) for image in batch.images]


@dataclass(frozen=True)
class BuiltIn:
    """The extractor of a built-in cue. All are on one grid, of a block every 8 pixels."""

    name: str
    describe: Callable[[_Planes], Floats]
    mirror: tuple[int, ...]
    dimensions: int = 48
    grid: str = ""  # which no external cue can be called

    def __call__(self, batch: ImageBatch) -> list[Floats]:
        return [self.describe(image) for image in batch.shared(_planes)]


_ALL = (
    BuiltIn("sift16", lambda image: sift.root_sift(image.cells(), 2), sift.MIRROR),
    BuiltIn("sift32", lambda image: sift.root_sift(image.coarse(), 1), sift.MIRROR),
    BuiltIn("sift64", lambda image: sift.wide_sift(image.coarse()), sift.MIRROR),
    BuiltIn(
        "opponent",
        lambda image: sift.opponent_sift(image.coarse(), colour.chroma(image.luv())),
        sift.OPPONENT_MIRROR,
    ),
    BuiltIn("lbp", lambda image: lbp.local_binary_patterns(image.grey, 1, 0.4, 0.5), lbp.MIRROR, 32),
    BuiltIn("lbp3", lambda image: lbp.local_binary_patterns(image.grey, 3, 1.0, 1.0), lbp.MIRROR, 32),
    BuiltIn("lines", lambda image: lines.line_directions(image.grey), lines.MIRROR),
    BuiltIn("colour", lambda image: colour.colour_cells(image.luv()), colour.MIRROR),
    BuiltIn("sift", lambda image: sift.plain_sift(image.cells()), sift.MIRROR),
    BuiltIn("moments", lambda image: colour.colour_moments(image.luv()), colour.MOMENTS_MIRROR),
)
BUILT_IN = {cue.name: cue for cue in _ALL}


def describe(pixels: Pixels, names: Sequence[str]) -> list[Floats]:
    """Compute (height / 8, width / 8, dimensions) for each named cue, from an image at its working size."""
    (grids,) = extract([BUILT_IN[name] for name in names], [pixels])
    return list(grids.values())
