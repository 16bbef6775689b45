"""Laying a picture with an alpha band on a plain ground."""

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Alpha, Samples

_NEARLY_WHITE = 224


def opacity(band: Samples, alpha: Alpha) -> Pixels | None:
    """The alpha band from 0 to 255, or None if it is even and so draws nothing."""
    top = float(np.fmax.reduce(band, axis=None))
    if not top > 0:
        raise ImageError("every pixel is transparent; --bands reads the colour underneath")
    if band.min() == top:
        return None
    if band.dtype == np.uint8:
        levels = band
    else:
        opaque = next((full for full in (1, 255, 1023, 4095, 16383, 65535) if top <= full), top)
        levels = (np.fmax(band.astype(np.float32), 0) * (255 / opaque) + 0.5).astype(np.uint8)
    if alpha is Alpha.CLAIMED and np.count_nonzero(levels == 255) < 0.1 * np.count_nonzero(levels):
        raise ImageError("its last band looks like data, not transparency; choose one or three with --bands")
    return levels


def flatten(colour: Pixels, levels: Pixels, alpha: Alpha) -> Pixels:
    """On white, as viewers show it, or on black if all that is visible is nearly white."""
    weight = np.dstack([levels.astype(np.uint16)] * colour.shape[2])  # broadcasting over 3 bands is slow
    premultiplied = alpha is Alpha.PREMULTIPLIED
    covered = np.minimum(colour, weight) * np.uint16(255) if premultiplied else colour * weight
    contrast = (255 * weight - covered).max()
    ground = 0 if contrast <= (255 - _NEARLY_WHITE) * int(levels.max()) else 255
    blended = covered + (255 - weight) * np.uint16(ground)
    return np.asarray((blended + 127) // 255, np.uint8)
