"""The shapes that labelling tools store in place of masks, and the pixels that each covers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints, Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images.masks import Size, check_size, open_mask


@dataclass(frozen=True)
class Polygon:
    """Covers the pixels whose centres it encloses. OpenCV would add those that its outline touches."""

    corners: Floats  # (corners, 2): x and y, from the top left corner of the image
    holes: tuple[Floats, ...] = ()

    def cover(self, size: Size) -> tuple[tuple[slice, slice], Bools]:
        """A window of the image, and which of the window's pixels are covered."""
        limits = np.array(size[::-1])
        rings = self.corners, *self.holes
        sides = np.concatenate([np.stack([ring, np.roll(ring, -1, axis=0)], axis=1) for ring in rings])
        first = np.clip(np.ceil(sides - 0.5), 0, limits).astype(np.intp)  # centre at or past a corner
        (left, top), (right, bottom) = first.min(axis=(0, 1)), first.max(axis=(0, 1))
        # Each edge crosses the rows between its ends, and flips inside and outside from there rightwards.
        rows_from, rows_to = np.sort(first[..., 1], axis=1).T
        spans = rows_to - rows_from
        edges = np.repeat(np.arange(len(spans)), spans)
        rows = rows_from[edges] + np.arange(len(edges)) - np.repeat(spans.cumsum() - spans, spans)
        (x0, y0), (x1, y1) = sides[edges].transpose(1, 2, 0)
        columns = np.clip(np.ceil(x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0) - 0.5), left, right)
        flips = np.zeros((bottom - top, right - left + 1), bool)
        np.logical_xor.at(flips, (rows - top, columns.astype(np.intp) - left), True)
        return np.s_[top:bottom, left:right], np.logical_xor.accumulate(flips, axis=1)[:, :-1]


@dataclass(frozen=True)
class RunLengths:
    """COCO's runs of pixels outside and inside in turn, down each column."""

    size: Size
    counts: Sequence[int] | str

    def cover(self, size: Size) -> tuple[tuple[slice, slice], Bools]:
        """The whole image, and which of its pixels are covered."""
        check_size(self.size, size)
        counts = _unpack_counts(self.counts) if isinstance(self.counts, str) else list(self.counts)
        if sum(counts) != size[0] * size[1] or min(counts) < 0:
            raise ImageError("the run lengths of a shape do not add up to the image's size")
        inside: Ints = np.arange(len(counts)) % 2
        return np.s_[:, :], np.repeat(inside == 1, counts).reshape(size, order="F")


@dataclass(frozen=True)
class Patch:
    """A small mask file that lies somewhere on the image, as LabelMe stores them."""

    left: int
    top: int
    png: bytes

    def cover(self, size: Size) -> tuple[tuple[slice, slice], Bools]:
        """A window of the image, and which of the window's pixels are covered."""
        mask = open_mask(self.png)
        top, left = max(self.top, 0), max(self.left, 0)
        inside = mask.paint(mask.contents.stored > 0)[top - self.top :, left - self.left :]
        inside = inside[: max(size[0] - top, 0), : max(size[1] - left, 0)]
        return np.s_[top : top + inside.shape[0], left : left + inside.shape[1]], inside


class Shape(NamedTuple):
    """A labelled part of an image."""

    label: str
    region: Polygon | RunLengths | Patch


class Drawing(NamedTuple):
    """The shapes on one image. Later ones lie on top."""

    shapes: tuple[Shape, ...]
    size: Size | None = None  # of the image that they were drawn on, if the file says
    is_partial: bool = False  # the shapes may be mere examples, as is usual in GIS programs and QuPath

    def paint(self, index_of: Mapping[str, int], outside: int, size: Size) -> Pixels:
        """Make the mask: each shape has its label's index, and all other pixels have `outside`."""
        self._check(size)
        mask = np.full(size, outside, np.uint8)
        for label, region in self.shapes:
            window, inside = region.cover(size)
            mask[window][inside] = index_of[label]
        return mask

    def cut(self, size: Size, side: int) -> list["Drawing"]:
        """Divide a drawing of polygons among an image's windows of side × side pixels, row by row."""
        self._check(size)
        rows, columns = (-(-length // side) for length in size)
        shapes: list[list[Shape]] = [[] for _ in range(rows * columns)]
        for label, region in self.shapes:
            assert isinstance(region, Polygon)
            left, top = np.maximum(region.corners.min(axis=0) // side, 0).astype(int)
            right, bottom = np.minimum(region.corners.max(axis=0) // side + 1, (columns, rows)).astype(int)
            for row, column in product(range(top, bottom), range(left, right)):
                outline, *holes = (
                    ring - (column * side, row * side) for ring in (region.corners, *region.holes)
                )
                shapes[row * columns + column].append(Shape(label, Polygon(outline, tuple(holes))))
        return [Drawing(tuple(each), None, self.is_partial) for each in shapes]

    def _check(self, size: Size) -> None:
        if self.size is not None and self.size != tuple(size):
            raise ImageError(
                f"the shapes were drawn on a picture of {self.size[1]} x {self.size[0]}, "
                f"and the upright image is {size[1]} x {size[0]}"
            )


def largest_first(shapes: list[Shape]) -> tuple[Shape, ...]:
    """Order shapes so that a small object stays visible on a large one."""

    def extent(shape: Shape) -> float:
        if not isinstance(shape.region, Polygon):
            return math.inf
        return float((shape.region.corners.max(axis=0) - shape.region.corners.min(axis=0)).prod())

    return tuple(sorted(shapes, key=extent, reverse=True))


def polygon(points: Sequence[float] | Sequence[Sequence[float]] | Floats) -> Polygon:
    """A polygon from x and y in turn, or from pairs of them."""
    corners = np.array(points, np.float64).reshape(-1, 2)
    if not corners.size or not np.all(np.abs(corners) < 2**31):
        raise ValueError("a shape's coordinates are missing or out of range")
    return Polygon(corners)


def box(left: float, top: float, right: float, bottom: float) -> Polygon:
    """An upright rectangle."""
    return polygon([left, top, right, top, right, bottom, left, bottom])


def disc(x: float, y: float, radius: float) -> Polygon:
    """A filled circle."""
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return polygon(np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)]))


def stroke(start: Sequence[float] | Floats, end: Sequence[float] | Floats, width: float) -> Polygon:
    """A straight line of some width."""
    a, b = np.array([start, end], np.float64)
    side = (b - a)[::-1] * [1, -1] * width / 2 / max(np.hypot(*(b - a)), 1e-9)
    return polygon(np.array([a + side, b + side, b - side, a - side]))


def _unpack_counts(text: str) -> list[int]:
    """Read COCO's compressed run lengths.

    A character, less 48, holds five bits of a signed number and a bit that says whether more follow. From the
    fourth on, a number is the difference from the count two places before it.
    """
    counts: list[int] = []
    number = bits = 0
    for character in text:
        digit = ord(character) - 48
        number, bits = number | (digit & 31) << bits, bits + 5
        if not digit & 32:
            signed = number - (1 << bits if digit & 16 else 0)
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            number = bits = 0
    return counts
