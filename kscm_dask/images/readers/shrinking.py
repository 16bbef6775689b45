"""Reading a window at a lower resolution, from the image itself or from a level of its pyramid."""

from collections.abc import Callable

import cv2
import numpy as np

from kscm_dask.images.raster import Samples, Window

_AVERAGED = (np.uint8, np.uint16, np.int16, np.float32, np.float64)  # the types that OpenCV resizes


def level_window(window: Window, factor: int, height: int, width: int) -> Window:
    """Find a window in a level of `height` × `width`, which is `factor` times smaller than the image."""
    top, left = min(window.top // factor, height - 1), min(window.left // factor, width - 1)
    # A level whose size was rounded down lacks its last row or column.
    rows, columns = -(-window.height // factor), -(-window.width // factor)
    return Window(top, left, min(rows, height - top), min(columns, width - left))


def read_shrunk(
    read: Callable[[Window], Samples],
    part: Window,
    step: int,
    size: tuple[int, int],
    rows: int,
    average: bool,
) -> Samples:
    """Read a part of a level, `rows` rows at a time, and reduce each step × step block to one pixel.

    The result has `size`, for which the last row and column are repeated where needed. Without
    `average`, a block gives its first pixel, so that nodata values do not mix with real ones.
    """
    if step == 1 and part[2:] == size:
        return read(part)
    height, width = size
    batch = -(-rows // step)
    result = None
    for row in range(0, height, batch):
        count, skipped = min(batch, height - row), min(row * step, part.height - 1)
        samples = read(part._replace(top=part.top + skipped, height=min(count * step, part.height - skipped)))
        if result is None:
            result = np.empty((height, width, samples.shape[2]), samples.dtype)
        missing = (0, count * step - samples.shape[0]), (0, width * step - samples.shape[1])
        for band in range(samples.shape[2]):
            plane = np.pad(samples[..., band], missing, mode="edge")
            result[row : row + count, :, band] = (
                cv2.resize(plane, (width, count), interpolation=cv2.INTER_AREA)
                if average and plane.dtype in _AVERAGED
                else plane[::step, ::step]
            )
    assert result is not None
    return result


def shrunk_size(window: Window, shrink: int) -> tuple[int, int]:
    """Return the height and width of a window that is read with `shrink`."""
    return -(-window.height // shrink), -(-window.width // shrink)
