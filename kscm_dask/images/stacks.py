"""Images of two, four or more bands. Each band is a measurement of its own, and gets its own scale."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images import depth, scales
from kscm_dask.images.raster import Header, Samples
from kscm_dask.images.scales import Span

Spans = tuple[Span, ...]  # the black and white of each band


def measure(samples: Samples, header: Header) -> Spans:
    """Find the span of each band's values, less missing ones and hot pixels."""
    return tuple(depth.span(band, header) for band in _bands(samples))


def fit(images: Sequence[Spans]) -> Spans:
    """Choose each band's black and white for a set. There are none if most of its images are grey or RGB."""
    counts = Counter(map(len, images))
    usual = min(counts, key=lambda count: (-counts[count], count), default=0)
    alike = [spans for spans in images if len(spans) == usual]
    return tuple(scales.joint_span(list(band)) for band in zip(*alike, strict=True))


def check_scale(samples: Samples, header: Header, spans: Spans) -> None:
    """Refuse an image that seems to be in other units than the training images."""
    pairs = list(zip(measure(samples, header), spans, strict=True))
    beyond = sum(high - white > 8 * (white - black) and low > white for (low, high), (black, white) in pairs)
    vanishes = all(
        0 < high - low < (white - black) / 255 and high < white / 64 for (low, high), (black, white) in pairs
    )
    if vanishes or 2 * beyond > len(pairs):
        (low, high), (black, white) = pairs[0]
        raise ImageError(
            f"its first band runs from {low:g} to {high:g}, but the training images set black at "
            f"{black:g} and white at {white:g}; save it on their scale"
        )


def to_pixels(samples: Samples, header: Header, spans: Spans) -> Pixels:
    """Scale each band to 8 bits. The first three are shown as RGB, so two bands get an empty third."""
    height, width, count = samples.shape
    pixels = np.zeros((height, width, max(3, count)), np.uint8)
    for place, (band, span) in enumerate(zip(_bands(samples), spans, strict=True)):
        pixels[..., place] = depth.apply_rule(band, header, span, None)[..., 0]
    return pixels


def _bands(samples: Samples) -> list[Samples]:
    return np.split(samples, samples.shape[2], axis=2)
