"""Planning the degraded copies from which a model learns to ignore image quality."""

from collections.abc import Sequence
from dataclasses import dataclass

from kscm_dask.compute.arrays import Pixels
from kscm_dask.config import Settings
from kscm_dask.features.degrade import COPIES_AN_IMAGE, degraded_copy
from kscm_dask.images.framing import Framing
from kscm_dask.pipeline.images import ImageRef


@dataclass(frozen=True)
class DegradedRef:
    """A degraded copy of an image, which a task makes when it needs it."""

    image: ImageRef
    number: int  # among the copies of that image

    def working(self, framing: Framing, seed: int) -> Pixels:
        """Make the copy, at its working size."""
        return degraded_copy(self.image.frame(framing), framing, self.image.rng(seed, 3), self.number)


def count_copies(images: int, settings: Settings) -> int:
    """Count the degraded copies to make of so many images."""
    return 0 if settings.projection == "off" else min(settings.copies, COPIES_AN_IMAGE * images)


def plan_copies(images: Sequence[ImageRef], settings: Settings) -> list[DegradedRef]:
    """List the copies. The images take turns, so copy i is of image i modulo their number."""
    places = (divmod(copy, len(images)) for copy in range(count_copies(len(images), settings)))
    return [DegradedRef(images[row], number) for number, row in places]
