"""The built-in cues by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.features import colour, lbp, lines, sift, statistics
from kscm_dask.features.extractor import ImageBatch
from kscm_dask.features.grid import Descriptors, as_descriptors, gather, to_grey
from kscm_dask.features.pca import FoldedBasis, Reduction, reduce_folded
from kscm_dask.images.resize import shown


class _Planes:
    """What several cues need of one image, each computed at most once."""

    def __init__(self, pixels: Pixels) -> None:
        self.bands, self.pixels = pixels, shown(pixels)
        self.grey = to_grey(self.pixels)

    @cached_property
    def luv(self) -> Pixels:
        return colour.to_luv(self.pixels)

    @cached_property
    def cells(self) -> Floats:
        """The orientation histograms of the grey image."""
        return sift.orientation_cells(self.grey[None])

    def opponent_cells(self) -> Floats:
        cells = sift.orientation_cells(colour.opponent_planes(self.grey, self.luv))
        self.cells = cells[:1]
        return cells


def _planes(batch: ImageBatch) -> list[_Planes]:
    return [_Planes(image) for image in batch.images]


@dataclass(frozen=True)
class BuiltIn:
    """The extractor of a built-in cue. All are on one grid, of a block every 8 pixels."""

    name: str
    describe: Callable[[_Planes], Descriptors]
    mirror: tuple[int, ...] | None  # None where a flip changes nothing
    dimensions: int = 48
    grid: str = ""  # which no external cue can be called

    def __call__(self, batch: ImageBatch) -> list[Floats]:
        return [self.describe(image).grid() for image in batch.shared(_planes)]


_ALL = (
    BuiltIn("sift16", lambda image: gather(image.cells, sift.SIFT16), sift.MIRROR),
    BuiltIn("sift32", lambda image: gather(image.cells, sift.SIFT32), sift.MIRROR),
    BuiltIn("sift64", lambda image: gather(image.cells, sift.SIFT64), sift.MIRROR),
    BuiltIn("opponent", lambda image: sift.opponent_sift(image.opponent_cells()), sift.OPPONENT_MIRROR),
    BuiltIn("lbp", lambda image: lbp.local_binary_patterns(image.grey, 1, 0.4, 0.5), lbp.MIRROR, 32),
    BuiltIn("lbp3", lambda image: lbp.local_binary_patterns(image.grey, 3, 1.0, 1.0), lbp.MIRROR, 32),
    BuiltIn("lines", lambda image: lines.line_directions(image.grey), lines.MIRROR),
    BuiltIn("colour", lambda image: colour.colour_cells(image.luv), colour.MIRROR),
    BuiltIn("sift", lambda image: sift.plain_sift(image.cells), sift.MIRROR),
    BuiltIn("moments", lambda image: colour.colour_moments(image.luv), colour.MOMENTS_MIRROR),
    BuiltIn("bands", lambda image: as_descriptors(statistics.band_statistics(image.bands)), None),
)
BUILT_IN = {cue.name: cue for cue in _ALL}


def descriptors(pixels: Pixels, names: Sequence[str]) -> list[Descriptors]:
    """Compute each named cue of an image at its working size, without copying the descriptors out."""
    image = _Planes(pixels)
    return [BUILT_IN[name].describe(image) for name in names]


def describe(pixels: Pixels, names: Sequence[str]) -> list[Floats]:
    """Compute (height / 8, width / 8, dimensions) for each named cue, from an image at its working size."""
    return [each.grid() for each in descriptors(pixels, names)]


class ReducedCues:
    """Computes each named cue's (features, rows, columns), as `reduce` would from `describe`, but faster."""

    def __init__(self, names: Sequence[str], reductions: Sequence[Reduction]) -> None:
        self.names, self.coordinates = names, reductions[0].coordinates
        self.lengths = [each.basis.shape[1] for each in reductions]
        self.bases = list(
            map(FoldedBasis.of, reductions, (BUILT_IN[name].mirror for name in names), strict=True)
        )

    def __call__(self, pixels: Pixels) -> list[Floats]:
        cues = descriptors(pixels, self.names)
        if [len(cue.packing.starts) for cue in cues] != self.lengths:  # the kernel checks no bounds
            raise KSCMError("the model's cues were made for another number of bands")
        return reduce_folded(cues, self.bases, self.coordinates)
