"""From deep samples to 8 bits, by one linear rule for a whole set, so that brightness stays comparable."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Samples

Span = tuple[float, float]
Ranges = tuple[tuple[str, float, float], ...]

_WHITES = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_FLOAT_SCALES = {(0.0, 1.0), (0.0, 255.0)}
_OVERSHOOT = 0.1  # of white; resampling leaves floats a little outside their nominal range
_FAINT = 1 / 16  # of white; what 12-bit data reaches on a 16-bit scale
_NODATA = (-999, -9999, -99999, -999999, -32767, -32768, -(2**31), 9999, 32767, 65535, 2**31 - 1, 2**32 - 1)
_HUGE = 1e30
_MEASURED_PIXELS = 2**20
# Marks a further entry in the ranges: the set holds very dim images, so another is no cause for alarm.
_DIM = " dim"
_WIDENED = "8-in-16"


def extent(samples: Samples, nodata: float | None) -> tuple[str, float, float]:
    """The kind of sample and its lowest and highest values, less missing ones and a few hot pixels."""
    if _is_widened(samples):
        return _WIDENED, 0.0, 65535.0
    return _kind(samples), *_trimmed_span(_measured_values(samples, nodata))


def fit(extents: Iterable[tuple[str, float, float]]) -> Ranges:
    by_kind = defaultdict(list)
    for kind, low, high in extents:
        by_kind[kind].append((low, high))
    # Widened files need no rule, so they set the one for 16 bits only where no other picture does.
    widened = by_kind.pop(_WIDENED, [])
    if widened and all(low == high for low, high in by_kind["uint16"]):
        by_kind["uint16"] = widened
    ranges = []
    for kind, spans in sorted(by_kind.items()):
        usual = _without_odd_files(spans)
        black, white = _rule(kind, min(low for low, _ in usual), max(high for _, high in usual))
        ranges.append((kind, black, white))
        if dim := [span for span in spans if _is_faint(span, (black, white), margin=2)]:
            ranges.append((kind + _DIM, *min(dim)))
    return tuple(ranges)


def to_pixels(samples: Samples, nodata: float | None, ranges: Ranges) -> Pixels:
    """Missing values become black."""
    if _is_widened(samples):
        return (samples >> 8).astype(np.uint8)
    rules = {kind: (black, white) for kind, black, white in ranges}
    black, white = _rule_for(_kind(samples), _measured_values(samples, nodata), rules)
    with np.errstate(over="ignore", invalid="ignore"):
        levels = np.subtract(samples, black, dtype=np.float32 if samples.itemsize <= 2 else np.float64)
        levels *= 255 / (white - black)
        levels += 0.5
        np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels)  # unlike clip, fmax drops NaN
        if nodata is not None:
            levels[samples == nodata] = 0
    return levels.astype(np.uint8)


def _kind(samples: Samples) -> str:
    return "float" if samples.dtype.kind == "f" else str(samples.dtype.name)


def _is_widened(samples: Samples) -> bool:
    """An 8-bit picture saved as 16-bit holds multiples of 257 or 256: its scale shows, however dark it is."""
    if samples.dtype != np.uint16:
        return False
    parts = samples[len(samples) // 2], samples  # one row settles it for most
    multiples = any(not any((part % step).any() for part in parts) for step in (257, 256))
    return bool(multiples and samples.min() < samples.max())


def _measured_values(samples: Samples, nodata: float | None) -> Samples:
    step = int((samples.shape[0] * samples.shape[1] / _MEASURED_PIXELS) ** 0.5) | 1
    values = samples[::step, ::step].ravel()
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        values = values[np.abs(values) < _HUGE]
    if nodata is not None:
        values = values[values != np.float64(nodata)]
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


def _without_odd_files(spans: list[Span]) -> list[Span]:
    """Leave out the one file, or one in fifty, that would squeeze the rest into a few grey levels."""
    if len(spans) < 3:
        return spans
    spared = max(len(spans) // 50, 1)
    low = sorted(low for low, _ in spans)[spared]
    high = sorted(high for _, high in spans)[-1 - spared]
    if low >= high:
        return spans
    reach = 3 * (high - low)
    return [span for span in spans if span[0] >= low - reach and span[1] <= high + reach]


def _rule(kind: str, low: float, high: float) -> Span:
    """Black and white: the smallest customary scale that holds the values and shows them, or their span."""
    for white in _WHITES:
        slack = _OVERSHOOT * white if kind == "float" and white <= 255 else 0
        if high <= white + slack:
            if low >= -_OVERSHOOT * min(white, 2 * high) and (low == high or high - low >= _FAINT * white):
                return 0.0, white
            break
    return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(high), 1))


def _is_faint(span: Span, rule: Span, margin: float = 1) -> bool:
    """Whether an image that is not flat looks made for a much smaller scale than the rule's."""
    (low, high), (black, white) = span, rule
    vanishes = high - low < margin * (white - black) / 255
    if low == high or black != 0:
        return low < high and vanishes
    # Below 16, no smaller customary scale fits: such an image is simply dark.
    return high <= margin * _FAINT * white and (vanishes or high >= 16)


def _rule_for(kind: str, values: Samples, rules: dict[str, Span]) -> Span:
    low, high = _trimmed_span(values)
    own = _rule(kind, low, high)
    rule = rules.get(kind, own)
    # No real image is 255 times brighter than its set: it is in the other convention for floats.
    if rule == own or (kind == "float" and low < high and {rule, own} == _FLOAT_SCALES):
        return own
    black, white = rule
    faint = kind + _DIM not in rules and _is_faint((low, high), rule)
    if faint or ((low < black or high > white) and _is_mostly_clipped(values, rule)):
        raise ImageError(
            f"its {kind} values run from {low:g} to {high:g}, but the training images set black at "
            f"{black:g} and white at {white:g}; save it on their scale, or as an 8-bit image"
        )
    return rule


def _is_mostly_clipped(values: Samples, rule: Span) -> bool:
    black, white = rule
    beyond = np.maximum(black - values.astype(np.float64), values - np.float64(white)) / (white - black)
    above_or_well_below = (beyond > 0) & ((values > white) | (beyond > _OVERSHOOT))
    return bool(above_or_well_below.mean() > 0.9 or (beyond > 1).mean() > 0.25)
