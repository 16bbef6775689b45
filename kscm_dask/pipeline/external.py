"""Adding the external cues to images. A network is slow, so images that are used twice get them ahead."""

from collections.abc import Iterable, Iterator

from kscm_dask.compute.batching import batched
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.features.external import ExternalCues
from kscm_dask.features.extractor import Grids
from kscm_dask.images.framing import Frame, Framing
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.runtime import Runtime

STORED_TOGETHER = 16  # images


def opened(images: Iterable[ImageRef], framing: Framing, external: ExternalCues) -> Iterator[WorkingImage]:
    """Decode checked images and add their external cues, a few at a time."""
    return with_external(((image, image.checked_frame(framing)) for image in images), framing.side, external)


def with_external(
    decoded: Iterable[tuple[ImageRef, Frame]], side: int, external: ExternalCues
) -> Iterator[WorkingImage]:
    """Add the external cues: from the workspace where they were computed ahead, and afresh otherwise."""
    for group in batched(decoded, external.batch):
        working = [frame.working(side) for _, frame in group]
        new = [row for row, (image, _) in enumerate(group) if image.external is None]
        fresh = iter(external([working[row] for row in new], [group[row][1].pixels for row in new]))
        for (image, _), pixels in zip(group, working, strict=True):
            if image.external is None:
                yield WorkingImage(pixels, next(fresh))
            else:
                stored, row = image.external
                yield WorkingImage(pixels, stored.read()[row] if external.names else {})


def _describe(batch: list[ImageRef], framing: Framing, external: ExternalCues) -> tuple[Grids, ...]:
    return tuple(image.external for image in opened(batch, framing, external))


def describe_ahead(
    runtime: Runtime, images: list[ImageRef], framing: Framing, external: ExternalCues, first: int
) -> list[ImageRef]:
    """Store the external cues of the `first` images, and return all images with references to them."""
    wanted = [row for row, image in enumerate(images[:first]) if image.external is None]
    if not external.names or not wanted:
        return images
    groups = list(batched(wanted, STORED_TOGETHER))
    jobs = [[images[row] for row in group] for group in groups]
    results = runtime.records("describe-images", tuple[Grids, ...], _describe, jobs, framing, external)
    images = list(images)
    for group, stored in zip(groups, results, strict=True):
        for place, row in enumerate(group):
            images[row] = images[row].but(external=(stored, place))
    return images
