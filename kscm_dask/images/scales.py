"""Fitting one rule from deep samples to 8 bits for a whole set, so that brightness stays comparable."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kscm_dask.errors import KSCMError

Span = tuple[float, float]
Ranges = tuple[tuple[str, float, float], ...]  # (sample kind, black, white)

SENSOR_WHITES = (1023.0, 4095.0, 16383.0)
WHITES = (1.0, 255.0, *SENSOR_WHITES, 65535.0)
OVERSHOOT = 0.1  # of white; resampling leaves floats a little outside their nominal range
# Marks a further entry in the ranges: the set holds very dim images, so another is no cause for alarm.
DIM = " dim"
WIDENED = "8-in-16"
_FAINT = 1 / 16  # of white; what 12-bit data reaches on a 16-bit scale
_NEAR = 0.85  # of white; a well exposed image reaches it


class Extent(NamedTuple):
    """The span of one image's values, and what is known of its scale."""

    kind: str  # of sample; "" for 8-bit
    low: float
    high: float
    stated: float = 0.0  # white, if the file states its depth
    saturated: float = 0.0  # white, if the values pile up at the end of a sensor's range

    @property
    def white(self) -> float:
        """The value of white where it is beyond doubt, else 0."""
        return self.stated or self.saturated


class MixedDepthsError(KSCMError):
    """A set mixes images of two depths, and the files do not say which has which.

    Attributes
    ----------
    indices : tuple of int
        The places of the odd ones out among the images given. The caller adds their names.
    """

    def __init__(self, message: str, indices: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.indices = tuple(indices)


def fit(extents: Iterable[Extent]) -> Ranges:
    """Choose black and white for each kind of sample, or raise MixedDepthsError."""
    by_kind: dict[str, dict[int, Extent]] = defaultdict(dict)
    for index, seen in enumerate(extents):
        if seen.kind:
            by_kind[seen.kind][index] = seen
    # Widened files need no rule, so they set the one for 16 bits only where no other picture does.
    widened = by_kind.pop(WIDENED, {})
    if widened and all(seen.low == seen.high for seen in by_kind["uint16"].values()):
        by_kind["uint16"] = widened
    ranges = []
    for kind, images in sorted(by_kind.items()):
        usual = _without_odd_files([(seen.low, seen.high) for seen in images.values()])
        black, white = rule_for_span(kind, min(low for low, _ in usual), max(high for _, high in usual))
        ranges.append((kind, black, white))
        if black == 0 and white in WHITES:
            _refuse_mixed_depths(images, white)
        spans = [(seen.low, seen.high) for seen in images.values() if not 0 < seen.white < white]
        if dim := [span for span in spans if is_faint(span, (black, white), margin=2)]:
            ranges.append((kind + DIM, *min(dim)))
    return tuple(ranges)


def rule_for_span(kind: str, low: float, high: float) -> Span:
    """Choose the smallest customary scale that holds the values and shows them, or else their own span."""
    for white in WHITES:
        slack = OVERSHOOT * white if kind == "float" and white <= 255 else 0
        if high <= white + slack:
            if low >= -OVERSHOOT * min(white, 2 * high) and (low == high or high - low >= _FAINT * white):
                return 0.0, white
            break
    return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(high), 1))


def joint_span(spans: list[Span]) -> Span:
    """Find the span that holds those of some images, but for an odd one. It is never empty."""
    usual = _without_odd_files(spans)
    low, high = min(low for low, _ in usual), max(high for _, high in usual)
    return low, high if low < high else low + max(abs(low), 1)


def is_faint(span: Span, rule: Span, margin: float = 1) -> bool:
    """Tell whether an image that is not flat looks made for a much smaller scale than the rule's."""
    (low, high), (black, white) = span, rule
    vanishes = high - low < margin * (white - black) / 255
    if low == high or black != 0:
        return low < high and vanishes
    # Below 16, no smaller customary scale fits: such an image is simply dark.
    return high <= margin * _FAINT * white and (vanishes or high >= 16)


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


def _refuse_mixed_depths(images: dict[int, Extent], white: float) -> None:
    """Stop if some images seem to be on a smaller scale than `white` and cannot be told from dark ones."""
    unstated = {i: seen for i, seen in images.items() if seen.low < seen.high and not 0 < seen.stated < white}
    for smaller in reversed(WHITES[1 : WHITES.index(white)]):
        doubtful = [i for i, seen in unstated.items() if seen.high <= smaller and not seen.white]
        deeper = [i for i, seen in unstated.items() if seen.high > smaller]
        if doubtful and deeper and _shows_scale(list(unstated.values()), smaller, white):
            few, many = (round(math.log2(each)) for each in (smaller, white))
            if len(doubtful) <= len(deeper):
                odd, cause, others = doubtful, f"stay below {smaller + 1:g}, as {few}-bit data does", many
            else:
                odd, cause, others = deeper, f"go beyond {smaller:g}, as {many}-bit data does", few
            raise MixedDepthsError(
                f"the values of {len(odd)} of the images {cause}, while others are {others}-bit, and the "
                "files do not state their depth; save all of them on one scale, or as 8-bit images",
                odd,
            )


def _shows_scale(images: list[Extent], smaller: float, white: float) -> bool:
    """Tell whether the images' highest values reveal a second scale, which ends at `smaller`.

    Dark images of one depth pay no heed to that value: they lie on both sides of it, or well below.
    """

    def highs(above: float, up_to: float) -> list[float]:
        return [seen.high for seen in images if above < seen.high <= up_to]

    below = highs(smaller / 4, smaller)
    saturated = sum(seen.saturated == smaller for seen in images)
    if saturated >= 2 and saturated > len(highs(smaller, smaller * 65 / 64)):
        return True
    # A quarter of the light is an ordinary exposure, and a 12-bit camera's dark frames stay below 256.
    if white < 16 * max(smaller, SENSOR_WHITES[0]):
        return False
    near, just_over = highs(_NEAR * smaller, smaller), highs(smaller, smaller / _NEAR)
    gap, rest = highs(smaller, 2 * smaller), highs(2 * smaller, math.inf)
    if len(near) >= 2 + 10 * len(just_over) and len(near) > len(highs(smaller, 4 * smaller)):
        return True
    if not gap and _are_a_few_strays(images, smaller, white):
        return True
    # Data that never nears its white shows by lying as far below it as the others do below theirs.
    if len(below) < 3 + 10 * len(gap) or not rest:
        return False
    return math.isclose(statistics.median(below) / smaller, statistics.median(rest) / white, rel_tol=0.1)


def _are_a_few_strays(images: list[Extent], smaller: float, white: float) -> bool:
    """Tell whether a few images are far dimmer than the rest, yet would be like them on the smaller scale."""
    dim = [seen for seen in images if seen.high <= smaller]
    rest = [seen for seen in images if seen.high > smaller]
    if 4 * len(dim) > len(rest):  # that many may be a dark class
        return False
    highs, spans = sorted(seen.high for seen in rest), sorted(seen.high - seen.low for seen in rest)
    spared = len(rest) // 20
    dimmest, brightest = highs[spared], highs[-1 - spared]
    stand_apart = dimmest > max(seen.high for seen in dim) * max(4, brightest / dimmest)
    return stand_apart and max(seen.high - seen.low for seen in dim) / smaller > 0.5 * spans[spared] / white
