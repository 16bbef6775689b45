"""Planning the degraded copies from which a model learns to ignore image quality."""

from collections.abc import Sequence
from dataclasses import dataclass

from kscm_dask.compute.arrays import Pixels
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


def plan_copies(images: Sequence[ImageRef], most: int) -> list[DegradedRef]:
    """List at most `most` copies. The images take turns, so copy i is of image i modulo their number."""
    places = (divmod(copy, len(images)) for copy in range(min(most, COPIES_AN_IMAGE * len(images))))
    return [DegradedRef(images[row], number) for number, row in places]
