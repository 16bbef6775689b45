"""Measuring one image's deep samples, and turning them into 8 bits by the rule of its set."""

import numpy as np

from kscm_dask.compute.arrays import Bools, Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images import profiles, scales
from kscm_dask.images.memory import join_strips, strips
from kscm_dask.images.raster import Header, Samples
from kscm_dask.images.scales import Extent, Ranges, Span

_FLOAT_SCALES = {(0.0, 1.0), (0.0, 255.0)}
_NODATA = (-999, -9999, -99999, -999999, -32767, -32768, -(2**31), 9999, 32767, 65535, 2**31 - 1, 2**32 - 1)
_WIDENED = (0.0, 65536.0)  # the rule that takes the high byte
_HUGE = 1e30
_MEASURED_PIXELS = 2**20  # up to four times as many are taken


def measuring_memory(pixels: int, bands: int) -> int:
    """Estimate the bytes that measuring an image takes: a few copies of a sample, as 64-bit numbers."""
    return 28 * bands * min(pixels, 4 * _MEASURED_PIXELS)


def extent(samples: Samples, header: Header) -> Extent:
    """Find the lowest and highest values, less missing ones and hot pixels, and any sign of the depth."""
    if _is_widened(samples):
        return Extent(scales.WIDENED, 0.0, 65535.0)
    return _extent(_kind(samples), _measured_values(samples, header.nodata), header.bits)


def span(samples: Samples, header: Header) -> Span:
    """Find the lowest and highest values, less missing ones and hot pixels."""
    return _trimmed_span(_measured_values(samples, header.nodata))


def to_pixels(
    samples: Samples, header: Header, rule: Span, overwrite: Samples | None, profile: bytes
) -> tuple[Pixels, bytes]:
    """Scale the samples to 8 bits, and return the profile too unless it had to be applied on the way."""
    if profiles.is_steep(profile):
        return apply_rule(samples, header, rule, overwrite, profile), b""
    return apply_rule(samples, header, rule, overwrite), profile


def choose_rule(samples: Samples, header: Header, ranges: Ranges) -> Span:
    """Choose an image's black and white, or refuse it if it does not fit the scale of the set."""
    if _is_widened(samples):
        return _WIDENED
    values = _measured_values(samples, header.nodata)
    return _rule_for(_extent(_kind(samples), values, header.bits), values, ranges)


def apply_rule(
    samples: Samples, header: Header, rule: Span, overwrite: Samples | None, steep_profile: bytes = b""
) -> Pixels:
    """Scale samples to 8 bits between a black and a white, through any profile. Missing ones become black."""
    black, white = rule

    def convert(rows: slice) -> Pixels:
        part = samples[rows]
        levels: Samples
        if steep_profile:
            shares = np.fmin(np.fmax(np.subtract(part, black, dtype=np.float64) / (white - black), 0), 1)
            levels = profiles.deep_to_srgb(shares, steep_profile)
        elif rule == _WIDENED and part.dtype == np.uint16:
            levels = part >> 8
        else:
            levels = np.subtract(part, black, dtype=np.float32 if part.itemsize <= 2 else np.float64)
            levels *= 255 / (white - black)
            levels += 0.5 + 1e-9  # so that an exact half rounds up in 64 bits, as it does in 32
            np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels)  # unlike clip, fmax drops NaN
        if header.nodata is not None:
            levels[_is_nodata(part, header.nodata)] = 0
        return levels.astype(np.uint8)

    with np.errstate(over="ignore", invalid="ignore"):
        return join_strips(convert, samples.shape, overwrite)


def is_missing(samples: Samples, nodata: float | None) -> Bools:
    """Find the pixels that hold no data: (height, width).

    One missing band is enough, unless nodata is a value that a real band can reach, such as 0.
    """
    missing = np.zeros(samples.shape[:2], bool)
    if samples.dtype.kind == "f":
        missing |= ~np.isfinite(samples).all(axis=2)
    if nodata is not None:
        marked = _is_nodata(samples, nodata)
        missing |= marked.all(axis=2) if 0 <= nodata <= 255 else marked.any(axis=2)
    return missing


def _kind(samples: Samples) -> str:
    return "float" if samples.dtype.kind == "f" else str(samples.dtype.name)


def _is_nodata(samples: Samples, nodata: float) -> Bools:
    # Writers round the largest float in the tag, so that no sample equals it.
    if abs(nodata) >= _HUGE:
        return np.asarray(samples >= np.float64(_HUGE) if nodata > 0 else samples <= np.float64(-_HUGE))
    return np.asarray(samples == np.float64(nodata))


def _is_widened(samples: Samples) -> bool:
    """Tell whether this is an 8-bit picture saved as 16-bit, which holds multiples of 257 or 256."""
    if samples.dtype != np.uint16:
        return False
    parts: list[int | slice] = [len(samples) // 2, *strips(*samples.shape[:2])]  # one row settles it for most
    multiples = any(not any((samples[part] % step).any() for part in parts) for step in (257, 256))
    return bool(multiples and samples.min() < samples.max())


def _measured_values(samples: Samples, nodata: float | None) -> Samples:
    step = int((samples.shape[0] * samples.shape[1] / _MEASURED_PIXELS) ** 0.5) | 1
    values = samples[::step, ::step].ravel()
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        values = values[np.abs(values) < _HUGE]
    if nodata is not None:
        values = values[~_is_nodata(values, nodata)]
    if not values.size:
        raise ImageError("every pixel is NaN or marked as missing")
    # Files often lack the tag. A customary value that lies far from all the others is a marker too.
    for end in (float(values.min()), float(values.max())):
        if end in _NODATA and (rest := values[values != end]).size:
            low, high = _trimmed_span(rest)
            if low < high and max(low - end, end - high) > 2 * (high - low):
                values = rest
    return values


def _trimmed_span(values: Samples) -> Span:
    spared = min(max(values.size // 1000, 32), values.size // 100)
    # NumPy sorts 32-bit numbers with vector instructions, which beats two partitions.
    ordered = np.sort(values.astype(np.int32) if values.itemsize < 4 else values)
    low, high = ordered[spared], ordered[-1 - spared]
    if low == high:  # a few marks on a flat ground are the picture
        low, high = ordered[0], ordered[-1]
    return float(low), float(high)


def _extent(kind: str, values: Samples, bits: int) -> Extent:
    low, high = _trimmed_span(values)
    top = float(values.max())
    # A file that states fewer bits than its values fill has been scaled up, as the PNG standard asks.
    if bits and top < 2**bits and low >= 0:
        return Extent(kind, low, high, stated=2.0**bits - 1)
    if top in scales.SENSOR_WHITES and high == top and _is_saturated(values, top):
        return Extent(kind, low, high, saturated=top)
    return Extent(kind, low, high)


def _is_saturated(values: Samples, top: float) -> bool:
    """Tell whether values pile up at their top, as they do where light exceeds a sensor's range."""
    piled = np.count_nonzero(values == top)
    just_below = np.count_nonzero(values > top * 63 / 64) - piled
    return bool(0 < just_below <= piled and piled >= 16)


def _rule_for(seen: Extent, values: Samples, ranges: Ranges) -> Span:
    rules = {kind: (black, white) for kind, black, white in ranges}
    kind, low, high = seen[:3]
    own = (0.0, seen.stated) if seen.stated else scales.rule_for_span(kind, low, high)
    black, white = rule = rules.get(kind, own)
    if 0 < seen.white < white:
        return 0.0, seen.white
    # No real image is 255 times brighter than its set: it is in the other convention for floats.
    if rule == own or (kind == "float" and low < high and {rule, own} == _FLOAT_SCALES):
        return own
    faint = kind + scales.DIM not in rules and scales.is_faint((low, high), rule)
    if faint or ((low < black or high > white) and _is_mostly_clipped(values, rule)):
        if seen.stated and white in scales.WHITES and not faint:
            return own
        raise ImageError(
            f"its {kind} values run from {low:g} to {high:g}, but the training images set black at "
            f"{black:g} and white at {white:g}; save it on their scale, or as an 8-bit image"
        )
    return rule


def _is_mostly_clipped(values: Samples, rule: Span) -> bool:
    black, white = np.float64(rule[0]), np.float64(rule[1])
    reach = white - black
    above_or_well_below = (values > white) | (values < black - scales.OVERSHOOT * reach)
    far = (values > white + reach) | (values < black - reach)
    return bool(above_or_well_below.mean() > 0.9 or far.mean() > 0.25)
