"""Finding the pool: the unlabelled images from which some labelled ones were chosen."""

import logging
from statistics import fmean
from typing import Any

from kscm_dask.api import inputs
from kscm_dask.api.request import Request
from kscm_dask.config import NO_POOL
from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.pool import Pool
from kscm_storage.pool_files import find_pools
from kscm_storage.summaries import few

log = logging.getLogger("kscm")


def find_pool(X: Any, data: Dataset, request: Request) -> Pool | None:
    """Gather the pool that the request names, or else the one that `suggest` noted beside the lists of X."""
    if (named := request.extra.pool) is None:
        return _beside_lists(X, data)
    if (places := inputs.typed_places(named)) == [NO_POOL]:
        return None
    if not (images := inputs.unlabelled(named, request)):
        raise KSCMError(f"there are no images in {', '.join(places) or '`pool`'}")
    return Pool(images, skip_unreadable=request.run.skip_unreadable)


def _beside_lists(X: Any, data: Dataset) -> Pool | None:
    if not (found := list(find_pools(inputs.typed_places(X), [image.source for image in data.images]))):
        return None
    log.info("using the unlabelled images that are noted in %s", few([each.name for each in found]))
    sources = {source.url: source for each in found for source in each.sources}
    return Pool(Dataset(list(map(ImageRef, sources.values()))), fmean(each.share for each in found))
