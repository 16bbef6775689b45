"""What Python callers pass, as images and labels."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image
from PIL import ImageOps

from kscm_dask.config import CHAIN_TERMS, GRID_CUES, NETWORK_CUES, Settings, make_settings
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.features.cues import Cue
from kscm_dask.pipeline.images import Image
from kscm_storage import locations
from kscm_storage.file_names import printable
from kscm_storage.sources import Source, iter_inputs, list_labelled

LABEL_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": lambda text: text == "True"}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_images(X: Any) -> list[Image]:
    """One path stands for all images at it. Otherwise each item is one image: a path or an array."""
    if is_path(X):
        return [Image(source) for source in iter_inputs([os.fspath(X)])]
    if not isinstance(X, Iterable):
        raise KSCMError(f"X is a {type(X).__name__}; pass a list of images, such as [image]")
    items = X.to_numpy() if hasattr(X, "to_numpy") else X
    if isinstance(items, np.ndarray) and items.dtype.kind in "UO" and items.shape[1:] == (1,):
        items = items[:, 0]
    if (
        isinstance(items, np.ndarray)
        and items.dtype.kind not in "UO"
        and (items.ndim < 3 or (items.ndim == 3 and items.shape[2] <= 4))
    ):
        raise KSCMError(
            f"X has the shape {items.shape}; pass a list of images, such as [image], with no flattening"
        )
    return [_as_image(item, row) for row, item in enumerate(items)]


def _as_image(item: Any, row: int) -> Image:
    if is_path(item):
        typed = str(os.fspath(item))
        return Image(Source(locations.locate(typed), printable(typed), printable(locations.split(typed)[1])))
    if isinstance(item, PIL.Image.Image):
        item = ImageOps.exif_transpose(item)
        if item.mode in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):  # whose arrays do not hold RGB
            item = item.convert("RGBA" if item.has_transparency_data else "RGB")
    if (pixels := np.asarray(item)).dtype.kind not in "biufc":
        raise KSCMError(
            f"X[{row}] is a {type(item).__name__}, not a path, a Pillow image or an array of numbers"
        )
    return Image(Source("", f"X[{row}]", f"{row}.png"), pixels)


def as_labelled(X: Any, y: Any, groups: Iterable[Any] | None) -> tuple[list[Image], str]:
    """The images with their labels as text, and the labels' own type."""
    if y is None:
        if not is_path(X):
            raise KSCMError(
                "y is missing; only a folder of class folders, or a CSV list, brings its own labels"
            )
        images, label_type = [Image(source) for source in list_labelled([os.fspath(X)]).sources], "str"
    else:
        values = np.asarray(list(y))
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.ndim != 1 or any(
            _is_missing(value) for value in (y if values.dtype.kind == "U" else values)
        ):
            raise KSCMError("y must hold one label for each image, with none missing")
        label_type = {"i": "int", "u": "int", "f": "float", "b": "bool"}.get(values.dtype.kind, "str")
        images = _with(as_images(X), "label", [str(value) for value in values.tolist()])
    if groups is not None:
        images = _with(images, "group", [None if _is_missing(group) else str(group) for group in groups])
    return images, label_type


def _is_missing(value: object) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA gives no truth value at all."""
    same = value == value
    return value is None or not isinstance(same, bool | np.bool_ | np.ndarray) or not np.all(same)


def _with(images: list[Image], field: str, values: Sequence[Any]) -> list[Image]:
    if len(values) != len(images):
        raise KSCMError(f"there are {len(images)} images but {len(values)} {field}s")
    return [
        image.but(source=replace(image.source, **{field: value}))
        for image, value in zip(images, values, strict=True)
    ]


def as_settings(given: dict[str, Any]) -> tuple[Settings, list[Cue]]:
    """`cues` may mix names with the user's own cues, which are returned apart."""
    plain = {name: _plain(value) for name, value in given.items()}
    cues = (
        plain["cues"].replace(",", " ").split() if isinstance(plain.get("cues"), str) else plain.get("cues")
    )
    own = [cue for cue in cues or () if not isinstance(cue, str)]
    for cue in own:
        if not callable(cue) or not isinstance(getattr(cue, "name", None), str):
            raise SettingsError(f"the cue {cue!r} must be callable, and have a name")
        if cue.name in (*GRID_CUES, *NETWORK_CUES, *CHAIN_TERMS):
            raise SettingsError(f"the name {cue.name!r} belongs to a built-in cue")
    plain["cues"] = cues and [cue if isinstance(cue, str) else cue.name for cue in cues]
    return make_settings(plain, [cue.name for cue in own]), own


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):  # as a parameter grid supplies them
        return value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
