"""The grid of blocks that all built-in cues share."""

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import brief, compiled

CELL = 4


@brief
def scaled(values: Pixels, factor: float) -> Floats:
    """Multiply bytes by a factor, giving float32."""
    floats = np.empty(values.shape, np.float32)
    source, target = values.reshape(-1), floats.reshape(-1)
    for k in range(len(source)):
        target[k] = source[k] * np.float32(factor)
    return floats


def to_grey(pixels: Pixels) -> Floats:
    """Convert an image to float32 grey values in [0, 1]."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return scaled(np.ascontiguousarray(grey), 1 / 255)


def gather(
    cells: Floats,
    stride: int,
    size: int,
    margin: int = 0,
    step: int = 1,
    root: bool = False,
    floor: float = 0.0,
) -> Floats:
    """Join each window of size × size cells, `step` apart, into one descriptor.

    Windows are `stride` cells apart and start `margin` cells outside the grid, where indices clamp.
    If `root`, each value is replaced by its square root. Given a `floor` above 0, each descriptor d is then
    divided by √(‖d‖² + floor).
    """
    return _gather(cells, stride, size, margin, step, root, floor)  # numba would compile again for a default


@compiled
def _gather(
    cells: Floats, stride: int, size: int, margin: int, step: int, root: bool, floor: float
) -> Floats:
    height, width, channels = cells.shape
    span = step * (size - 1) + 1
    rows = (height + 2 * margin - span) // stride + 1
    columns = (width + 2 * margin - span) // stride + 1
    runs = 1 if step == 1 else size  # adjacent cells are copied as one run
    run = size * channels // runs
    blocks = np.empty((rows, columns, size * size * channels), np.float32)
    line = np.empty((width + 2 * margin) * channels, np.float32)
    flat = cells.reshape(height, width * channels)
    for y in range(-margin, height + margin):
        source = flat[min(max(y, 0), height - 1)]
        inside = line[margin * channels :]
        for k in range(width * channels):
            inside[k] = np.sqrt(source[k]) if root else source[k]
        for k in range(margin * channels):
            line[k] = inside[k % channels]
            inside[width * channels + k] = inside[(width - 1) * channels + k % channels]
        for down in range(size):
            row, remainder = divmod(y + margin - step * down, stride)
            if remainder == 0 and 0 <= row < rows:
                for column in range(columns):
                    for across in range(runs):
                        window = line[(column * stride + across * step) * channels :]
                        target = blocks[row, column, (down * runs + across) * run :]
                        for k in range(run):
                            target[k] = window[k]
    descriptors = blocks.reshape(rows * columns, size * size * channels)
    for block in range(rows * columns if floor > 0 else 0):
        descriptor, energy = descriptors[block], np.float32(floor)
        for k in range(len(descriptor)):
            energy += descriptor[k] * descriptor[k]
        scale = np.float32(1) / np.sqrt(energy)
        for k in range(len(descriptor)):
            descriptor[k] *= scale
    return blocks


def mirrored_window(size: int, channels: list[int]) -> tuple[int, ...]:
    """Tell where each entry of a gathered descriptor comes from after a left-right flip."""
    index = np.arange(size * size * len(channels)).reshape(size, size, -1)
    return tuple(index[:, ::-1, channels].ravel().tolist())
