"""What callers pass as images and labels: places, lists, DataFrames, paths and arrays."""

import copy
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kscm_dask.api.labels import as_texts, is_missing, type_in_table
from kscm_dask.api.request import Request
from kscm_dask.config import Settings
from kscm_dask.config.declaring import checked
from kscm_dask.errors import KSCMError, LabelError, SettingsError
from kscm_dask.model.model import Keywords, LabelType
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.masks import masks_among, match_masks, read_masks
from kscm_dask.text import counted
from kscm_storage import locations
from kscm_storage.errors import NoLabelsError
from kscm_storage.file_names import is_list, printable
from kscm_storage.sources import ListOptions, Source, Table, iter_inputs, list_labelled

log = logging.getLogger("kscm")

ONLY_CLASS = "all"  # of images that have masks and no labels


@dataclass(frozen=True)
class Places:
    """All images at some files, folders and lists. In a plain list, each path is one image."""

    typed: Sequence[str]

    def __str__(self) -> str:
        return ", ".join(self.typed)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_data_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _places(X: Any) -> list[str | Table] | None:
    """List the places that X stands for, or return None if it is a sequence of images."""
    if isinstance(X, Places):
        return list(X.typed)
    if _is_data_frame(X) and X.shape[1] > 1:
        rows = [["" if is_missing(cell) else str(cell) for cell in row] for row in X.itertuples(index=False)]
        return [Table("the DataFrame", [str(name) for name in X.columns], rows)]
    return [os.fspath(X)] if is_path(X) else None


def is_sequence(X: Any) -> bool:
    """Tell a sequence of images from places and lists, in which images must be found."""
    return _places(X) is None


def typed_places(X: Any) -> list[str]:
    """List the files, folders and lists that X stands for, as typed. A sequence of images has none."""
    return list(X.typed) if isinstance(X, Places) else [os.fspath(X)] if is_path(X) else []


def refuse_as_output(output: str, places: Places, what: str) -> None:
    """Refuse to write `what` over one of the inputs."""
    target, *sources = (locations.identity(locations.locate(each)) for each in (output, *places.typed))
    if target in sources:
        raise SettingsError(f"{output} is an input too; choose another name for the {what}")


def _list_options(request: Request) -> ListOptions:
    run = request.run
    only_class = None if request.extra.masks is None else ONLY_CLASS
    return ListOptions(
        run.path_column, run.label_column, run.group_column, run.images, run.label_pattern, only_class
    )


def iter_images(X: Any, request: Request, first: int = 0) -> Iterator[ImageRef]:
    """Yield the images of X in order. Arrays are named X[first], X[first + 1] and so on."""
    if (places := _places(X)) is not None:
        ignored: list[str] = []
        yield from map(ImageRef, iter_inputs(places, ignored, _list_options(request)))
        _count_ignored(ignored)
        return
    if not isinstance(X, Iterable) and not hasattr(X, "__array__"):
        raise KSCMError(f"X is a {type(X).__name__}; pass a list of images, such as [image]")
    items: Any = X if isinstance(X, Iterable) and not hasattr(X, "to_numpy") else np.asarray(X)
    if isinstance(items, np.ndarray) and items.dtype.kind in "UO":
        items = items[:, 0] if items.shape[1:] == (1,) else items
    elif isinstance(items, np.ndarray) and (items.ndim < 3 or (items.ndim == 3 and items.shape[2] <= 4)):
        raise KSCMError(
            f"X has the shape {items.shape}; pass a list of images, such as [image], with no flattening"
        )
    yield from (_as_image(item, row) for row, item in enumerate(items, first))


def _as_image(item: Any, row: int) -> ImageRef:
    if isinstance(item, ImageRef):
        return item
    if is_path(item):
        typed = str(os.fspath(item))
        return ImageRef(
            Source(locations.locate(typed), printable(typed), printable(locations.split(typed)[1]))
        )
    if "PIL.Image" in sys.modules and isinstance(item, sys.modules["PIL.Image"].Image):
        from PIL import ImageOps

        item = ImageOps.exif_transpose(item)
        if item.mode in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):  # whose arrays do not hold RGB
            item = item.convert("RGBA" if item.has_transparency_data else "RGB")
    if (pixels := np.asarray(item)).dtype.kind not in "biufc":
        raise KSCMError(
            f"X[{row}] is a {type(item).__name__}, not a path, a Pillow image or an array of numbers"
        )
    return ImageRef(Source("", f"X[{row}]", f"{row}.png"), pixels)


def unlabelled(X: Any, request: Request) -> Dataset:
    """Gather images, without any labels that a list gives them."""
    return Dataset([image.but(source=replace(image.source, label=None)) for image in iter_images(X, request)])


def labelled(X: Any, y: Any, groups: Any, request: Request, first: int = 0) -> tuple[Dataset, LabelType]:
    """Gather images with their labels as text. Also returns the labels' own type."""
    if y is None and request.extra.masks is not None and _places(X) is None:
        X = list(iter_images(X, request, first))
        y = [ONLY_CLASS] * len(X)
    if y is None:
        data, label_type = _with_own_labels(X, request)
    else:
        texts, label_type = as_texts(y)
        data = _with(Dataset(list(iter_images(X, request, first))), "label", texts)
    return with_groups(data, groups), label_type


def with_groups(data: Dataset, groups: Any) -> Dataset:
    """Give each image its group, if the caller passed any."""
    if groups is None:
        return data
    given = [None if is_missing(group) else str(group) for group in groups]
    return replace(_with(data, "group", given), group_columns=())


def _with_own_labels(X: Any, request: Request) -> tuple[Dataset, LabelType]:
    if (places := _places(X)) is None:
        raise NoLabelsError(
            "this requires y to be passed, but the target y is None; only a folder of class folders, "
            "a CSV list or a DataFrame brings its own labels"
        )
    listing = list_labelled(places, _list_options(request))
    _count_ignored(listing.ignored)
    if listing.unlabelled:
        log.info("left out %s with no label", counted(listing.unlabelled, "row"))
    data = Dataset([ImageRef(source) for source in listing.sources], listing.group_columns)
    data = _without_masks(data, masks_among(listing.sources))
    return data, type_in_table(X, data.classes()) if _is_data_frame(X) else "str"


def _with(data: Dataset, field: str, values: Sequence[Any]) -> Dataset:
    if len(values) != len(data):
        raise LabelError(f"got {counted(len(data), 'image')} but {counted(len(values), field)}")
    pairs = zip(data.images, values, strict=True)
    return replace(data, images=[i.but(source=replace(i.source, **{field: value})) for i, value in pairs])


def relabelled(data: Dataset, names: dict[str, str]) -> Dataset:
    """Rename each image's class."""
    return _with(data, "label", [names[str(image.source.label)] for image in data.images])


def labelled_pair(given: Any, request: Request) -> tuple[Dataset, LabelType]:
    """Gather a set that is one argument: a place or a DataFrame, or a tuple (X, y) or (X, y, groups)."""
    return labelled(*as_triple(given, request))


def as_triple(given: Any, request: Request) -> tuple[Any, Any, Any, Request]:
    """Split a set that is one argument into X, y and groups. Also returns the request by which to read it."""
    if isinstance(given, list | tuple) and all(map(is_path, given)):
        given = Places([os.fspath(each) for each in given])
    X, y, groups = (*given, None)[:3] if isinstance(given, tuple) else (given, None, None)
    if not any(isinstance(place, Table) or is_list(place) for place in _places(X) or ()):
        request = copy.copy(request)  # a folder has no columns, though the set beside it may have
        request.run = replace(request.run, group_column=None)
    return X, y, groups, request


def with_masks(
    sets: Sequence[Dataset], request: Request, known: Keywords | None = None, for_folds: bool = False
) -> list[Dataset]:
    """Find the masks that the request names, for all sets at once. `known` are a model's keywords.

    Large rasters are cut into windows. With `for_folds`, so is a single image of any size.
    """
    extra = request.extra
    if extra.masks is None:
        if extra.keywords is not None or extra.unlabelled is not None:
            raise SettingsError("`keywords` and `unlabelled` describe masks, so they need `masks`")
        return list(sets)
    from kscm_dask.pipeline import cutting

    sources = [image.source for data in sets for image in data.images]
    matched = match_masks(extra.masks, sources, request.run.label_column)
    settings = checked(Settings, request.given)
    # A test image is scored whole if it can be.
    limits = [settings.max_megapixels * 1e6 if known or at else cutting.LARGE for at in range(len(sets))]
    if for_folds and len(sources) == 1:
        limits = [0]
    sets, matched = cutting.cut_rasters(sets, matched, limits, settings.seed)
    names, codes = (known.names, known.mask_codes) if known else ((), ())
    found = read_masks(matched, sum(map(len, sets)), extra.keywords, extra.unlabelled, names, codes)
    if known and found.keywords != names:
        log.warning("the keywords differ from the model's, and are matched with them by name")
    masks = iter(found.of_image)
    masked = (
        replace(
            data, masks=[next(masks) for _ in data.images], keywords=found.keywords, mask_codes=found.codes
        )
        for data in sets
    )
    return [_without_masks(data, found.mask_urls) for data in masked]


def _without_masks(data: Dataset, urls: frozenset[str]) -> Dataset:
    is_mask = np.array([image.source.url in urls for image in data.images], bool)
    if is_mask.any():
        example = data.images[is_mask.argmax()].source.name
        log.info("left out %s among the images, such as %s", counted(is_mask.sum(), "mask"), example)
    return data.take(~is_mask)


def _count_ignored(names: list[str]) -> None:
    if names:
        log.info("ignored %s with no class's images, such as %s", counted(len(names), "entry"), names[0])
