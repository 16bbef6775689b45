"""Measuring how blurred and how compressed an image is, and learning how much of that each class has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.images.framing import Frame
from kscm_dask.images.noise import CLASS_QUANTILE
from kscm_dask.images.resize import shown

JPEG_BLOCK = 8  # pixels
LEAST_PERIOD = 3  # pixels between the blocks' borders; an image that was reduced further has lost them
MOST_ENLARGEMENT = 8.0
FLOOR = 0.1  # grey levels, added before a logarithm


class Flaws(NamedTuple):
    """Two logarithmic measures, each of which is higher for a poorer image."""

    blur: float
    blockiness: float


MARGINS = Flaws(0.1, 0.05)  # by which an image must exceed what is usual in its class


@dataclass(frozen=True)
class FlawLimits:
    """The flaws that few training images of each class exceed."""

    enlargement: float  # of a typical training image to the working size; at least 1
    levels: Floats  # (classes, flaws)


def measure_flaws(frame: Frame, side: int, enlargement: float) -> Flaws:
    """Measure an image. Blur is judged at the working `side`, so an image that is too small has more."""
    grey = _grey(frame.pixels)
    blockiness = (_blockiness(grey, frame.width) + _blockiness(grey.T, frame.height)) / 2
    return Flaws(_blur(_grey(frame.working(side)), enlargement), blockiness)


def fit_flaw_limits(measured: Sequence[Flaws], labels: Ints, enlargement: float) -> FlawLimits:
    """Set each class's limits a margin above the flaws of most of its images."""
    levels = np.array(measured)
    usual = [np.quantile(levels[labels == label], CLASS_QUANTILE, axis=0) for label in np.unique(labels)]
    return FlawLimits(enlargement, np.add(usual, MARGINS))


def _grey(pixels: Pixels) -> Floats:
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(shown(pixels), cv2.COLOR_RGB2GRAY)
    return grey.astype(np.float32)


def _blur(grey: Floats, finest: float) -> float:
    """Compare, place by place, the strength of coarser detail with that of about `finest` pixels."""
    smooth, smoother = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (finest, 2 * finest))
    coarse, fine = (cv2.blur(np.abs(each), (8, 8)) + FLOOR for each in (smooth - smoother, grey - smooth))
    return float(np.log(coarse / fine).mean())


def _blockiness(grey: Floats, decoded_width: int) -> float:
    """Compare the steps between columns at the borders of JPEG's blocks with those at their middles."""
    period = JPEG_BLOCK * grey.shape[1] / decoded_width
    borders = period * np.arange(1, decoded_width // JPEG_BLOCK)
    if period < LEAST_PERIOD or not len(borders):
        return 0.0
    steps = np.log1p(np.abs(np.diff(grey))).mean(axis=0)
    at, between = (steps[np.rint(each).astype(int) - 1].mean() for each in (borders, borders - period / 2))
    return float(np.log((at + FLOOR) / (between + FLOOR)))
