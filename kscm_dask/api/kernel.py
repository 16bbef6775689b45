"""The divergences between all images of a set, which needs no labels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from kscm_dask.api import inputs
from kscm_dask.api.models import Place
from kscm_dask.api.parameters import in_scope, takes
from kscm_dask.api.request import Request
from kscm_dask.api.train import make_recipe, with_reference
from kscm_dask.compute.arrays import Floats
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.pipeline import pairwise, unlabelled
from kscm_dask.pipeline.check import readable
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.sizes import BASE_MEMORY, vector_bytes
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.kernel_store import KernelStore

if TYPE_CHECKING:
    from dask.array import Array

_OPTIONS = [name for name in in_scope("features") if name != "priors"]
_OF_AN_ARRAY = [name for name in _OPTIONS if name != "skip_unreadable"]  # each image must get its row


@dataclass(frozen=True)
class _Job:
    runtime: Runtime
    recipe: Recipe
    columns: Dataset
    rows: Dataset | None


@contextmanager
def _started(X: Any, Y: Any, request: Request, skip_unreadable: bool = False) -> Iterator[_Job]:
    """Check the images. Without Y, those of X are the columns, and there are no other rows."""
    recipe = make_recipe(request)
    settings = recipe.settings
    sets = [inputs.unlabelled(each, request) for each in (Y, X) if each is not None]
    with request.session(X) as runtime:
        columns = readable(runtime, sets[0], settings, skip_unreadable)
        recipe = with_reference(runtime, recipe, request).fitted_to(columns)
        rows = None if Y is None else readable(runtime, sets[1], settings, False, recipe.framing)
        yield _Job(runtime, recipe, columns, rows)


@takes(_OF_AN_ARRAY)
def pairwise_divergence(X: Any, Y: Any = None, **options: Any) -> Floats:
    """Compute the divergences among images, or those of some images from others.

    The reference model is fitted to the columns' images alone, so `pairwise_divergence(test, train)` is in
    the same space as `pairwise_divergence(train)`. Choices that need labels keep their starting values.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        The rows' images. One path stands for all images at it.
    Y : path, DataFrame or sequence of images, optional
        The columns' images; those of X by default.
    {options}

    Returns
    -------
    float32 array of shape (len(X), len(Y))

    See Also
    --------
    divergence_array : The same matrix as a lazy Dask array, for sets too large for memory.

    Examples
    --------
    >>> from kscm_dask import pairwise_divergence
    >>> pairwise_divergence("demo/test/city", "demo/train/lake").shape
    (12, 24)
    """
    if options.get("method") not in (None, "kernel"):
        raise KSCMError("only the kernel method has a divergence")
    with _started(X, Y, Request(options)) as job:
        cells, images = (
            len(job.columns) * len(job.rows or job.columns),
            len(job.columns) + len(job.rows or ()),
        )
        check_room(
            job.runtime, BASE_MEMORY + 4 * cells, 4 * cells + 2 * images * vector_bytes(job.recipe.settings)
        )

        def compute() -> Floats:
            return pairwise.compute_matrix(
                job.runtime, *unlabelled.signed(job.runtime, job.columns, job.rows, job.recipe)
            )

        return job.runtime.repair_and_retry(compute)


@takes(name for name in _OF_AN_ARRAY if name != "work")
def divergence_array(X: Any, Y: Any = None, *, work: Place, **options: Any) -> "Array":
    """Make the lazy Dask array of the divergences among images, with one block for each tile.

    Each image's model is adapted now, and kept in the workspace. A tile is computed when a block of the
    array is, on any Dask scheduler whose workers reach `work`. Without Y, only the upper triangle's tiles
    are computed, and the others are their transposes.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        The rows' images. One path stands for all images at it.
    Y : path, DataFrame or sequence of images, optional
        The columns' images, to which the reference model is fitted; those of X by default.
    work : path or URL
        The workspace, which must stay for as long as the array is used.
    {options}

    Returns
    -------
    dask.array.Array of float32, of shape (len(X), len(Y))

    Examples
    --------
    >>> from kscm_dask import divergence_array
    >>> divergences = divergence_array("demo/test", work="work")
    >>> divergences.shape
    (60, 60)
    >>> divergences.argmin(axis=1).compute()[:3].tolist()  # each image is nearest to itself
    [0, 1, 2]
    """
    if work is None:
        raise SettingsError("the array's tiles are computed later, so it needs `work`")
    with _started(X, Y, Request(options | {"work": work})) as job:
        check_room(
            job.runtime,
            BASE_MEMORY,
            2 * (len(job.columns) + len(job.rows or ())) * vector_bytes(job.recipe.settings),
        )
        a, b, space = job.runtime.repair_and_retry(
            partial(unlabelled.signed, job.runtime, job.columns, job.rows, job.recipe)
        )
        job.runtime.admit = None  # the marks that it looks for go when this call ends
        return job.runtime.pairwise(a, b, space.unfitted().divergence)


@takes(_OPTIONS)
def write_kernel_store(X: Any, output: Place, *, top_k: int | None = None, **options: Any) -> dict[str, Any]:
    """Write the divergence between every two images to a zarr store, as `kscm kernel` does.

    A store that was left unfinished is resumed.

    Parameters
    ----------
    X : path, DataFrame or sequence of images
        One path stands for all images at it. Labels are not needed.
    output : path or URL
        A new or empty folder, or an earlier store.
    top_k : int, optional
        Keep only this many nearest neighbours of each image.
    {options}

    Returns
    -------
    dict
        The `store` and the number of its `images`.

    Examples
    --------
    >>> import zarr
    >>> from kscm_dask import write_kernel_store
    >>> write_kernel_store("demo/test", "nearest.zarr", top_k=3)
    {'store': 'nearest.zarr', 'images': 60}
    >>> zarr.open_group("nearest.zarr", mode="r")["neighbours"].shape
    (60, 3)
    """
    request, store = Request(options), KernelStore(os.fspath(output))
    if top_k is not None and top_k < 1:
        raise SettingsError(f"`top_k` must be at least 1, not {top_k}")
    store.check_target()
    with _started(X, None, request, request.run.skip_unreadable) as job:
        if top_k and len(job.columns) < 2:
            raise KSCMError("there is only one image, so it has no neighbours for `top_k`")
        k = top_k and min(top_k, len(job.columns) - 1)
        job.runtime.repair_and_retry(
            partial(unlabelled.write_store, job.runtime, job.columns, job.recipe, store, k)
        )
    return {"store": store.typed, "images": len(job.columns)}
