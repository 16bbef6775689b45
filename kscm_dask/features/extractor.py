"""The one interface of all cues: built in, a pretrained network's, and the user's own."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from kscm_dask.compute.arrays import Floats, Pixels

Grids = dict[str, Floats]  # for one image and by cue, float32 (rows, columns, dimensions)


class ImageBatch:
    """Some images at their working size, and the intermediate results that several cues share."""

    def __init__(self, images: Sequence[Pixels], decoded: Sequence[Pixels] | None = None) -> None:
        self.images = images
        self.decoded = images if decoded is None else decoded  # the same before they were scaled
        self._shared: dict[Hashable, Any] = {}

    def shared[T](self, compute: Callable[["ImageBatch"], T]) -> T:
        """Return `compute(self)`, which runs only for the first cue that asks."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        result: T = self._shared[compute]
        return result


class Extractor(Protocol):
    """Turns each image into a grid of descriptors, one for each block."""

    @property
    def name(self) -> str: ...

    @property
    def grid(self) -> str:
        """The name of its grid. Extractors on one grid share an HMM."""

    @property
    def mirror(self) -> tuple[int, ...] | None:
        """How a left-right flip permutes a descriptor; None if that is not known."""

    @property
    def dimensions(self) -> int:
        """The principal components to keep, at most."""

    def __call__(self, batch: ImageBatch) -> list[Floats]:
        """Return float32 (rows, columns, dimensions) for each image."""


def extract(
    extractors: Sequence[Extractor], images: Sequence[Pixels], decoded: Sequence[Pixels] | None = None
) -> list[Grids]:
    """Run all extractors on all images. A network takes them as `decoded`, where those are given."""
    batch = ImageBatch(images, decoded)
    by_cue = {extractor.name: extractor(batch) for extractor in extractors}
    return [{name: grids[row] for name, grids in by_cue.items()} for row in range(len(images))]
