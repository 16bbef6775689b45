"""Laying a picture with an alpha band on a plain ground."""

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images.memory import join_strips, strips
from kscm_dask.images.raster import Alpha, Samples

_NEARLY_WHITE = 224
_Weighed = tuple[NDArray[np.uint16], NDArray[np.uint16]]  # the opacity, and the colour times it


class NotAlphaError(ImageError):
    """The band that a file calls alpha holds data."""


def opacity(band: Samples, alpha: Alpha) -> Pixels | None:
    """Return the alpha band from 0 to 255, or None if it is even and so draws nothing."""
    top = float(np.fmax.reduce(band, axis=None))
    if not top > 0:
        raise ImageError("every pixel is transparent; `bands` reads the colour underneath")
    if band.min() == top:
        return None
    levels = band
    if band.dtype != np.uint8:
        scale = 255 / next((full for full in (1, 255, 1023, 4095, 16383, 65535) if top <= full), top)
        levels = join_strips(
            lambda rows: (np.fmax(band[rows].astype(np.float32), 0) * scale + 0.5).astype(np.uint8),
            band.shape,
        )
    if alpha is Alpha.CLAIMED:
        opaque = sum(np.count_nonzero(levels[rows] == 255) for rows in strips(*levels.shape))
        if opaque < 0.1 * np.count_nonzero(levels):
            raise NotAlphaError("its last band looks like data, not transparency; choose bands with `bands`")
    return levels


def fill_hidden(colour: Samples, levels: Pixels) -> None:
    """Overwrite hidden samples with a visible one, so that they have no say in the scaling."""
    visible = colour[np.unravel_index(levels.argmax(), levels.shape)].copy()
    for rows in strips(*levels.shape):
        np.copyto(colour[rows], visible, where=levels[rows, :, None] == 0)


def flatten(colour: Pixels, levels: Pixels, alpha: Alpha, overwrite: Samples | None) -> Pixels:
    """Lay the picture on white, as viewers show it, or on black if all that is visible is nearly white."""

    def weigh(rows: slice) -> _Weighed:
        # Broadcasting over 3 bands is slow.
        weight = np.dstack([levels[rows].astype(np.uint16)] * colour.shape[2])
        if alpha is Alpha.PREMULTIPLIED:
            return weight, np.minimum(colour[rows], weight) * np.uint16(255)
        return weight, colour[rows] * weight

    def blend(rows: slice) -> Pixels:
        weight, covered = weigh(rows)
        return np.asarray((covered + (255 - weight) * ground + 127) // 255, np.uint8)

    faint = (255 - _NEARLY_WHITE) * int(levels.max())
    contrasts = ((255 * weight - covered).max() for weight, covered in map(weigh, strips(*levels.shape)))
    ground = np.uint16(255 if any(contrast > faint for contrast in contrasts) else 0)
    return join_strips(blend, colour.shape, overwrite)
