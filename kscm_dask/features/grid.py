"""The grid of blocks that all built-in cues share."""

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import brief, inner

CELL = 4


@brief
def scaled(values: Pixels, factor: float) -> Floats:
    floats = np.empty(values.shape, np.float32)
    source, target = values.reshape(-1), floats.reshape(-1)
    for k in range(len(source)):
        target[k] = source[k] * np.float32(factor)
    return floats


def to_grey(pixels: Pixels) -> Floats:
    """Grey values in [0, 1]."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return scaled(np.ascontiguousarray(grey), 1 / 255)


@inner
def gather(cells: Floats, stride: int, size: int, margin: int, step: int) -> Floats:
    """Join each window of size × size cells, `step` apart, into one descriptor.

    Windows are `stride` cells apart and start `margin` cells outside the grid, where indices clamp.
    """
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
            inside[k] = source[k]
        for k in range(margin * channels):
            line[k] = source[k % channels]
            inside[width * channels + k] = source[(width - 1) * channels + k % channels]
        for down in range(size):
            row, remainder = divmod(y + margin - step * down, stride)
            if remainder == 0 and 0 <= row < rows:
                for column in range(columns):
                    for across in range(runs):
                        window = line[(column * stride + across * step) * channels :]
                        target = blocks[row, column, (down * runs + across) * run :]
                        for k in range(run):
                            target[k] = window[k]
    return blocks


def mirrored_window(size: int, channels: list[int]) -> tuple[int, ...]:
    """Where each entry of a gathered descriptor comes from after a left-right flip."""
    index = np.arange(size * size * len(channels)).reshape(size, size, -1)
    return tuple(index[:, ::-1, channels].ravel().tolist())
