"""What the verbs that apply a model share."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from kscm_dask.api import inputs
from kscm_dask.api.request import Request
from kscm_dask.errors import KSCMError
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import Applied
from kscm_dask.pipeline.check import faults_of
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_dask.runtime.runtime import Runtime

log = logging.getLogger("kscm")

REMEDY = "Mend them, or leave them out"
FEW = 1000  # images; so few are quicker to do again than to store for resuming
_LOOKS = 8  # images whose size is read
_MANY_TIMES = 6  # the side of a training image


@contextmanager
def applying(X: Any, request: Request) -> Iterator[tuple[Runtime, Iterable[ImageRef]]]:
    """Start a runtime, and give the images of X as a stream."""
    images = inputs.iter_images(X, request)
    first = list(islice(images, FEW + 1))
    if not first and (isinstance(X, inputs.Places) or inputs.is_path(X)):
        raise KSCMError(f"there are no images in {X}")
    with request.session(X, stores=request.is_watched and len(first) > FEW) as runtime:
        yield runtime, chain(first, images)


def refuse_unreadable(results: Iterable[object]) -> None:
    """Raise one error for all results that stand for an unreadable image."""
    if faults := faults_of(each for each in results if isinstance(each, Unreadable)):
        raise faults.error("images", REMEDY)


def describe_failures(entries: Iterable[Mapping[str, Any]]) -> str | None:
    """Make one message of the entries, each with a `path`, that have an `error`. None if there is none."""
    faults = faults_of(Unreadable(each["path"], each["error"]) for each in entries if each["error"])
    return str(faults.error("images", REMEDY)) if faults else None


def pointing_to_map[T](results: Iterable[Applied[T]], model: Model) -> Iterator[Applied[T]]:
    """Pass results on, and warn if one of the first images is many times the size of the training images."""
    results, footprint = iter(results), model.footprint
    for each in islice(results, _LOOKS if footprint else 0):
        yield each
        if footprint and not isinstance(each.result, Unreadable):
            height, width = each.image.size(model.framing)
            if height * width >= (_MANY_TIMES * footprint.side) ** 2:
                log.warning(
                    "%s is %d x %d pixels, and the training images were about %d across; it is shrunk and "
                    "gets one label. To label each part of it, use kscm map or map_raster",
                    *(each.image.source.name, width, height, footprint.side),
                )
                break
    yield from results


def all_results[T](applied: Iterable[Applied[T]]) -> list[T]:
    """Collect the results for an array, which has no place for an error: any unreadable image fails."""
    results = [each.result for each in applied]
    refuse_unreadable(results)
    return [result for result in results if not isinstance(result, Unreadable)]
