"""Finding classes that greyness or image size alone tells apart.

Such a class usually came from another camera or source, and a model may learn that in place of its content.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Bools, Ints, Pixels

GREY_WITHIN = 3  # levels by which the channels of a grey picture may differ after compression
STRAYS = 0.1  # the share of a class that may break a rule
CHANCE = 0.02  # that a rule holds by luck, at most


class Giveaway(NamedTuple):
    """A rule that holds for the images of some classes, and not for the others'."""

    by: str  # "greyness" or "size"
    labels: list[int]
    rule: str  # what their images are


def is_grey(pixels: Pixels) -> bool:
    """Tell whether a picture has no colour, even if its file has three channels."""
    if pixels.ndim == 2:
        return True
    step = max(1, min(pixels.shape[:2]) // 32)
    return bool(np.ptp(pixels[::step, ::step], axis=2).max() <= GREY_WITHIN)


def _classes_of(holds: Bools, labels: Ints, tries: int = 1) -> list[int]:
    """List the classes for which a rule holds, if it divides the classes, and luck in `tries` would not."""
    inside = np.bincount(labels, holds) >= (1 - STRAYS) * np.bincount(labels)
    outside = np.bincount(labels, holds) <= STRAYS * np.bincount(labels)
    if not (inside | outside).all() or inside.all() or outside.all():
        return []

    def log_ways(rows: Bools) -> float:
        count, hits = int(rows.sum()), int(holds[rows].sum())
        return math.lgamma(count + 1) - math.lgamma(hits + 1) - math.lgamma(count - hits + 1)

    own = inside[labels]
    luck = math.exp(log_ways(own) + log_ways(~own) - log_ways(own | ~own))  # hypergeometric
    return np.flatnonzero(inside).tolist() if luck * tries <= CHANCE else []


def by_greyness(grey: Bools, labels: Ints) -> list[Giveaway]:
    """Find the classes that are grey among coloured ones, or the reverse if those are fewer."""
    found = [
        Giveaway("greyness", _classes_of(holds, labels), rule)
        for holds, rule in ((grey, "grey"), (~grey, "in colour"))
    ]
    return sorted((each for each in found if each.labels), key=lambda each: len(each.labels))[:1]


def by_size(sizes: Ints, labels: Ints) -> list[Giveaway]:
    """Find each class whose images have sizes of their own. `sizes` has their heights and widths."""
    found = []
    for label in np.unique(labels).tolist():
        for holds, rule, tries in _size_rules(sizes, labels == label):
            if _classes_of(holds, labels, tries) == [label]:
                found.append(Giveaway("size", [label], rule))
                break
    return found


def _size_rules(sizes: Ints, own: Bools) -> Iterator[tuple[Bools, str, int]]:
    """Describe one class's sizes in several ways, each with the number of like rules that could be tried."""
    distinct, counts = np.unique(sizes[own], axis=0, return_counts=True)
    height, width = usual = distinct[counts.argmax()]
    yield (sizes == usual).all(axis=1), f"{width} x {height} pixels", 1
    measures = {
        "pixels high": sizes[:, 0],
        "pixels wide": sizes[:, 1],
        "pixels in area": sizes[:, 0] * sizes[:, 1],
        "times as wide as high": (sizes[:, 1] / sizes[:, 0]).round(2),
    }
    for unit, values in measures.items():
        ordered, spared = np.sort(values[own]), int(STRAYS / 2 * own.sum())
        low, high = ordered[spared], ordered[-1 - spared]
        span = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        yield (low <= values) & (values <= high), f"{span} {unit}", len(measures) * len(sizes)
