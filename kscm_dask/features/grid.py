"""From cells to descriptors. A block's descriptor joins the cells of a window around it.

Neighbouring windows overlap, so descriptors are left in planes of cells, and copied out only on request.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import WIDTH, broadcast, load, load_part, splat, sqrt, store
from kscm_dask.compute.scratch import clear, scratch

CELL = 4

# Blurs by the weights 1, 3, 3, 1, as (stride, margin). Each doubles the size of the cells.
COARSER = (2, 2)  # from cells of 4 pixels to cells of 8, which are centred on the corners of blocks
WIDER = (1, 1)  # without thinning them


class Window(NamedTuple):
    """How cells make descriptors: size × size of them, `step` apart, after some blurs.

    Windows are `stride` cells apart and start `margin` cells outside the grid, where indices clamp.
    If `root`, each value is replaced by its square root. Given a `floor` above 0, each descriptor d is then
    divided by √(‖d‖² + floor).
    """

    size: int
    stride: int = 1
    margin: int = 0
    step: int = 1
    blurs: tuple[tuple[int, int], ...] = ()
    root: bool = False
    floor: float = 0.0


# How each line of a plane is made from consecutive lines of cells, along one axis: (lines, 2) with the first
# line of cells and the line's offset in a plane, and (lines, taps) with the weights.
Taps = tuple[Ints, Floats]


class Packing(NamedTuple):
    """Where descriptors lie in flat planes: entry k of block (i, j) is at starts[k] + i·pitch + j."""

    rows: int
    columns: int
    pitch: int
    starts: Ints
    plane: int  # the length of one channel's plane
    length: int  # of all planes, with room for lanes to run past the last
    down: Taps
    across: Taps


class Descriptors(NamedTuple):
    """The descriptors of all blocks of an image, before the division that the window's `floor` asks for."""

    planes: Floats
    packing: Packing
    floor: float

    def grid(self) -> Floats:
        """Copy the descriptors out, as (rows, columns, dims)."""
        rows, columns, pitch, starts = self.packing[:4]
        shifted = as_strided(self.planes, (starts.max() + 1, rows, columns), (4, 4 * pitch, 4))
        entries = shifted[starts]
        if self.floor:
            entries /= np.sqrt(np.einsum("kij,kij->ij", entries, entries) + np.float32(self.floor))
        return entries.transpose(1, 2, 0)


def to_grey(pixels: Pixels) -> Floats:
    """Convert an image to float32 grey values in [0, 1]."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return np.multiply(grey, np.float32(1 / 255), order="C")


def _line_weights(cells: int, window: Window) -> tuple[Ints, Floats]:
    """Follow the blurs and the margin along one axis. Returns each line's first cell and its weights."""
    first, weights = np.arange(cells), np.ones((cells, 1))
    for stride, margin in window.blurs:
        sources = np.arange(-margin, len(first) + margin - 3, stride)[:, None] + np.arange(4)
        sources = sources.clip(0, len(first) - 1)
        reached = first[sources][..., None] + np.arange(weights.shape[1])
        shares = weights[sources] * np.array([[1], [3], [3], [1]]) / 8
        taps = int((reached.max(axis=(1, 2)) - reached[:, 0, 0]).max()) + 1
        first, weights = np.minimum(reached[:, 0, 0], cells - taps), np.zeros((len(sources), taps))
        np.add.at(weights, (np.arange(len(first))[:, None, None], reached - first[:, None, None]), shares)
    lines = np.arange(-window.margin, len(first) + window.margin).clip(0, len(first) - 1)
    return first[lines], weights[lines].astype(np.float32)


@lru_cache(maxsize=1024)
def packing(window: Window, height: int, width: int, channels: int) -> Packing:
    """Lay out the planes of a grid of cells. Every `stride`-th line goes together, so blocks are adjacent."""
    (tops, down), (lefts, across) = _line_weights(height, window), _line_weights(width, window)
    stride, span = window.stride, window.step * (window.size - 1) + 1
    pitch = -(-len(across) // stride)
    phase = pitch * -(-len(down) // stride)
    y, x = np.arange(len(down)), np.arange(len(across))
    of_rows, of_columns = y % stride * stride * phase + y // stride * pitch, x % stride * phase + x // stride
    plane = WIDTH * -(-phase * stride**2 // WIDTH)
    corners = of_rows[: span : window.step, None] + of_columns[: span : window.step]
    return Packing(
        (len(down) - span) // stride + 1,
        (len(across) - span) // stride + 1,
        pitch,
        (corners[..., None] + plane * np.arange(channels)).ravel(),
        plane,
        plane * channels + pitch + WIDTH,
        (np.column_stack([tops, of_rows]), down),
        (np.column_stack([lefts, of_columns]), across),
    )


@compiled
def _fill_planes(
    cells: Floats,
    down: Taps,
    across: Taps,
    root: bool,
    plane: int,
    planes: Floats,
) -> None:
    """Fill planes from (sources, height, width, channels), and the rest of the array with zeros."""
    (sources, _, width, channels), (rows, row_weights), (columns, column_weights) = cells.shape, down, across
    line, cell = scratch(1, width * channels + WIDTH), scratch(len(columns), WIDTH)
    clear(planes)
    clear(line)
    for source in range(sources):
        for i in range(len(rows)):
            for n in range(0, width * channels, WIDTH):
                blend = splat(0)
                for tap in range(row_weights.shape[1]):
                    values = load_part(cells, (source, rows[i, 0] + tap, 0, n), width * channels - n)
                    blend += broadcast(row_weights, (i, tap)) * values
                store(line, (0, n), blend)
            for first in range(0, channels, WIDTH):
                for j in range(len(columns)):
                    blend = splat(0)
                    for tap in range(column_weights.shape[1]):
                        values = load(line, (0, (columns[j, 0] + tap) * channels + first))
                        blend += broadcast(column_weights, (j, tap)) * values
                    store(cell, (j, 0), blend)
                for k in range(min(WIDTH, channels - first)):
                    start = (source * channels + first + k) * plane + rows[i, 1]
                    for j in range(len(columns)):
                        planes[np.uint64(start + columns[j, 1])] = cell[j, k]
    for n in range(0, root * sources * channels * plane, WIDTH):
        store(planes, (n,), sqrt(load(planes, (n,))))


def gather(cells: Floats, window: Window, channels: int = 0) -> Descriptors:
    """Make descriptors from cells (sources, height, width, channels of a source).

    A cell's channels are those of all sources in turn, followed by zeros if it has more `channels`.
    """
    sources, height, width, own = cells.shape
    layout = packing(window, height, width, channels or sources * own)
    planes = np.empty(layout.length, np.float32)
    _fill_planes(cells, layout.down, layout.across, window.root, layout.plane, planes)
    return Descriptors(planes, layout, window.floor)


def as_descriptors(grid: Floats, floor: float = 0.0) -> Descriptors:
    """Take each cell of (rows, columns, dims) as a block's descriptor."""
    return gather(np.ascontiguousarray(grid, np.float32)[None], Window(1, floor=floor))


def mirrored_window(size: int, channels: list[int]) -> tuple[int, ...]:
    """Tell where each entry of a gathered descriptor comes from after a left-right flip."""
    index = np.arange(size * size * len(channels)).reshape(size, size, -1)
    return tuple(index[:, ::-1, channels].ravel().tolist())
