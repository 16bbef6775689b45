"""Reading the tags that GeoTIFF and GDAL add to a TIFF."""

import math
from typing import Any

import numpy as np
from tifffile import TiffPage

from kscm_dask.compute.arrays import Floats
from kscm_dask.images.raster import Georeference

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEYS, _NODATA = 33550, 33922, 34264, 34735, 42113
_MODEL_KEY, _RASTER_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY = 1024, 1025, 2048, 3072
_KEY_NUMBERS, _KEY_TEXTS, _UNIT_KEY = 34736, 34737, 3076
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # in each unit
_METRES_A_DEGREE, _EARTH_RADIUS, _WEB_MERCATOR = 111_195.0, 6_378_137.0, 3857
_GEOGRAPHIC, _PIXEL_IS_AREA = 2, 1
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
    keys = _short_keys(directory)
    if keys.get(_RASTER_KEY) == _PIXEL_IS_POINT:
        c, f = c - (a + b) / 2, f - (d + e) / 2
    projected = keys.get(_MODEL_KEY) == _PROJECTED or _PROJECTED_KEY in keys
    code = int(keys.get(_PROJECTED_KEY if projected else _GEOGRAPHIC_KEY, 0))
    tags = tuple(
        (tag, page.tags.valueof(tag)) for tag in (_KEYS, _KEY_NUMBERS, _KEY_TEXTS) if tag in page.tags
    )
    return Georeference((a, b, c, d, e, f), code if 0 < code < _USER_DEFINED else None, tags)


def pixel_metres(page: TiffPage) -> float:
    """Return the side of the middle pixel on the ground, or 0 if it is not known."""
    place = georeference(page)
    return float(ground_metres(place, page.imagewidth / 2, np.array([page.imagelength / 2]))[0])


def ground_metres(place: Georeference | None, column: float, rows: Floats) -> Floats:
    """Return the side of a square that covers as much ground as the pixel in each row, or 0 if unknown.

    It shrinks towards the poles in longitude and latitude, and in Web Mercator.
    """
    if place is None:
        return np.zeros(len(rows))
    a, b, _, d, e, f = place.transform
    keys = _short_keys(np.ravel(dict(place.keys).get(_KEYS, ())).tolist())
    side, y = math.sqrt(abs(a * e - b * d)), f + d * column + e * rows
    if not np.isfinite(side + y).all():
        return np.zeros(len(rows))
    if keys.get(_MODEL_KEY) == _GEOGRAPHIC:
        return np.asarray(side * _METRES_A_DEGREE * np.sqrt(np.abs(np.cos(np.radians(y)))))
    if place.epsg == _WEB_MERCATOR:
        return np.asarray(side / np.cosh(np.minimum(np.abs(y) / _EARTH_RADIUS, math.pi)))
    unit = _METRES.get(keys.get(_UNIT_KEY, 9001), 0.0) if keys.get(_MODEL_KEY) == _PROJECTED else 0.0
    return np.full(len(rows), side * unit)


def tags_for(place: Georeference) -> list[tuple[int, str, int, Any, bool]]:
    """Spell a georeference as tifffile's extra tags."""
    a, b, c, d, e, f = place.transform
    values: dict[int, Any] = {_TRANSFORMATION: (a, b, 0, c, d, e, 0, f, 0, 0, 0, 0, 0, 0, 0, 1)}
    if b == d == 0 and a > 0 > e:  # the form that every program reads
        values = {_PIXEL_SCALE: (a, -e, 0), _TIE_POINTS: (0, 0, 0, c, f, 0)}
    values |= {tag: value if tag == _KEY_TEXTS else np.ravel(value).tolist() for tag, value in place.keys}
    directory = values.get(_KEYS, [])
    for at in range(4, len(directory) - 3, 4):
        if directory[at] == _RASTER_KEY:  # our transform always starts at a pixel's corner
            directory[at + 3] = _PIXEL_IS_AREA
    if isinstance(text := values.get(_KEY_TEXTS), str):
        values[_KEY_TEXTS] = text.encode()
    kinds = {_KEYS: "H", _KEY_TEXTS: "s"}
    return [(tag, kinds.get(tag, "d"), len(value), value, True) for tag, value in values.items()]


def _short_keys(directory: list[int]) -> dict[int, int]:
    # An entry is a key, the tag that holds its value or 0, a count, and the value.
    entries = (directory[at : at + 4] for at in range(4, len(directory) - 3, 4))
    return {key: value for key, tag, _, value in entries if tag == 0}
