"""Testing whether a batch as a whole is unlike the training images, in constant memory.

The novelty of familiar images is about uniform, so its mean is about 0.5. A batch has drifted if its mean
is higher than chance and its mix of classes can explain, or if many of its images are noisier than the
training images. Those are denoised first, so their novelty says little. Nor does that of the methods with
a model for each class say much about blur and compression, so for them such images are counted too.
"""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.features.quality import FlawLimits, Flaws
from kscm_dask.images.noise import CLASS_QUANTILE

log = logging.getLogger("kscm")

FAMILIAR_MEAN = 0.5
IMAGE_VARIANCE = 1 / 12  # that of a uniform value
CLASS_DEVIATION = 0.17  # of the classes' mean novelties: familiar images of a hard class are more novel
MARGIN = 0.04  # a smaller rise is not worth a warning, however large the batch
STANDARD_ERRORS = 2.33  # one batch in a hundred would pass that, were there no margin
FAMILIAR_POOR = 1 - CLASS_QUANTILE  # the most of any class that is over the limit for noise or a flaw
POOR = {  # each way in which an image can be poor, as the warning words it
    "noisy": "noisier, and were denoised",
    "blurred": "more blurred",
    "compressed": "more compressed",
}


@dataclass(frozen=True)
class Quality:
    """What was measured of one image's noise, blur and compression."""

    is_noisy: bool = False  # noisier than the training images, and so denoised
    flaws: Flaws | None = None  # only if the model has limits for them


class Drift:
    """Sums up the novelty of a batch of predictions.

    Parameters
    ----------
    class_counts : ndarray of shape (classes,)
        The number of training images of each class.
    flaw_limits : FlawLimits, optional
        Without them, blurred and compressed images are not counted.
    """

    def __init__(self, class_counts: Ints, flaw_limits: FlawLimits | None = None) -> None:
        self._trained, self._flaw_limits = class_counts, flaw_limits
        self._predicted = np.zeros_like(class_counts)
        self._total = 0.0
        self._poor = dict.fromkeys(POOR if flaw_limits else ["noisy"], 0)

    def add(self, label: int, novelty: float | None, quality: Quality) -> None:
        """Count an image that was put in the class `label`. A model of one class has no novelty to count."""
        if novelty is not None:
            self._predicted[label] += 1
            self._total += novelty
            self._poor["noisy"] += quality.is_noisy
            if (flaws := quality.flaws) and self._flaw_limits:
                most = Flaws(*self._flaw_limits.levels[label].tolist())
                self._poor["blurred"] += flaws.blur > most.blur
                self._poor["compressed"] += flaws.blockiness > most.blockiness

    def to_dict(self) -> dict[str, Any] | None:
        """Give the measures, the limit of the mean novelty, and the verdict; None without images."""
        if not (images := int(self._predicted.sum())):
            return None
        mean, limit = self._total / images, self._novelty_limit(images)
        return {
            "mean_novelty": mean,
            "limit": limit,
            **{f"{way}_share": count / images for way, count in self._poor.items()},
            "detected": mean > limit or bool(self._too_often(images)),
        }

    def warn(self) -> None:
        """Log a warning if the batch has drifted."""
        if not (found := self.to_dict()) or not found["detected"]:
            return
        images, reasons = int(self._predicted.sum()), []
        if (mean := found["mean_novelty"]) > found["limit"]:
            reasons.append(
                f"their mean novelty is {mean:.2f}, where familiar images have about {FAMILIAR_MEAN}"
            )
        reasons += [f"{self._poor[way]} of them are {POOR[way]}" for way in self._too_often(images)]
        log.warning(
            "these %d images as a whole are unlike the training images: %s. Expect more errors than the "
            "probabilities suggest; training on some images like them would help",
            images,
            "; ".join(reasons),
        )

    def _novelty_limit(self, images: int) -> float:
        trained = int(self._trained.sum())  # novelty is a rank among these, so they add to its error
        other_mix = np.sum((self._predicted / images - self._trained / trained) ** 2)
        variance = IMAGE_VARIANCE * (1 / images + 1 / trained) + CLASS_DEVIATION**2 * other_mix
        return min(FAMILIAR_MEAN + MARGIN + STANDARD_ERRORS * math.sqrt(variance), 1.0)

    def _too_often(self, images: int) -> list[str]:
        """List the ways in which more of the images are poor than chance explains."""
        # A flaw's limit rests on the training images of one class. That for noise lies above all classes'.
        of_limits = float(np.sum((self._predicted / images) ** 2 / self._trained))
        found = []
        for way, count in self._poor.items():
            variance = FAMILIAR_POOR * (1 - FAMILIAR_POOR) * (1 / images + (way != "noisy") * of_limits)
            if count / images > FAMILIAR_POOR + MARGIN + STANDARD_ERRORS * math.sqrt(variance):
                found.append(way)
        return found
