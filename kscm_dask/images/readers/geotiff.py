"""Reading the tags that GeoTIFF and GDAL add to a TIFF."""

import numpy as np
from tifffile import TiffPage

from kscm_dask.images.raster import Georeference

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEYS, _NODATA = 33550, 33922, 34264, 34735, 42113
_MODEL_KEY, _RASTER_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY = 1024, 1025, 2048, 3072
_PROJECTED, _PIXEL_IS_POINT, _USER_DEFINED = 1, 2, 32767


def nodata(page: TiffPage) -> float | None:
    """Return the value that marks missing samples, rounded as they hold it, or None if none can.

    tifffile's own `nodata` falls back to 0 for many values, which would hide real zeros.
    """
    try:
        value = float(str(page.tags.valueof(_NODATA)).replace(",", "."))
    except ValueError:
        return None
    if page.dtype is None or page.dtype.kind not in "uif":
        return None
    if page.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(page.dtype.type(value))
    limits = np.iinfo(page.dtype)
    return value if value.is_integer() and limits.min <= value <= limits.max else None


def georeference(page: TiffPage) -> Georeference | None:
    """Return where the page lies on the ground, or None if no affine transform says so."""
    matrix, scale, tie, directory = (
        np.ravel(page.tags.valueof(tag, ())).tolist()
        for tag in (_TRANSFORMATION, _PIXEL_SCALE, _TIE_POINTS, _KEYS)
    )
    if len(scale) >= 2 and len(tie) >= 6:
        column, row, _, x, y = tie[:5]
        a, b, c, d, e, f = scale[0], 0.0, x - column * scale[0], 0.0, -scale[1], y + row * scale[1]
    elif len(matrix) == 16:
        a, b, _, c, d, e, _, f = matrix[:8]
    else:
        return None
    # An entry is a key, the tag that holds its value or 0, a count, and the value.
    entries = (directory[at : at + 4] for at in range(4, len(directory) - 3, 4))
    keys = {key: value for key, tag, _, value in entries if tag == 0}
    if keys.get(_RASTER_KEY) == _PIXEL_IS_POINT:
        c, f = c - (a + b) / 2, f - (d + e) / 2
    projected = keys.get(_MODEL_KEY) == _PROJECTED or _PROJECTED_KEY in keys
    code = int(keys.get(_PROJECTED_KEY if projected else _GEOGRAPHIC_KEY, 0))
    return Georeference((a, b, c, d, e, f), code if 0 < code < _USER_DEFINED else None)
