"""Rasters in zarr: reading OME-Zarr, and writing a map's labels and probabilities."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kscm_storage import locations, outputs
from kscm_storage.errors import KSCMError
from kscm_storage.faults import minding_space

FORMAT = "kscm-map"

_METRES = {"nanometer": 1e-9, "micrometer": 1e-6, "millimeter": 1e-3, "meter": 1.0}


def _open(url: str, mode: Any) -> Any:
    import zarr

    options = locations.storage_options(url) if locations.is_url(url) else None
    return zarr.open_group(url, mode=mode, storage_options=options or None)


class OmeImage:
    """The first image of an OME-Zarr group.

    Attributes
    ----------
    axes : list of str
        Such as c, y and x.
    levels : list of arrays
        The pyramid, from the largest. They are read by slicing.
    pixel_metres : float
        The side of a pixel of the first level, or 0 if it is not stated.
    """

    def __init__(self, url: str) -> None:
        try:
            group = _open(url, "r")
            if "multiscales" not in group.attrs.get("ome", group.attrs):
                group = group["0"]  # as bioformats2raw lays out its series
            about = group.attrs.get("ome", group.attrs)["multiscales"][0]
            axes = [each if isinstance(each, dict) else {"name": each} for each in about.get("axes", "tczyx")]
            self.axes: list[str] = [axis["name"].lower() for axis in axes]
            self.levels: list[Any] = [group[each["path"]] for each in about["datasets"]]
            steps = about["datasets"][0].get("coordinateTransformations", [])
            side = next((step["scale"][-1] for step in steps if step["type"] == "scale"), 0)
            self.pixel_metres: float = side * _METRES.get(axes[-1].get("unit", ""), 0)
        except (LookupError, TypeError, ValueError, FileNotFoundError) as error:
            raise KSCMError("it is a folder, but no OME-Zarr image") from error
        if self.axes[-2:] != ["y", "x"] or any(level.ndim != len(self.axes) for level in self.levels):
            raise KSCMError(f"its axes are {', '.join(self.axes)}; they must fit its arrays and end in y, x")


def check_map_target(typed: str) -> None:
    """Refuse a place that holds anything but an earlier map, or that we cannot write to."""
    is_folder = locations.is_folder(url := locations.locate(typed))
    if is_folder is False or (is_folder and locations.entries(url) and not _is_map(url)):
        raise KSCMError(f"{typed} exists and is not a kscm map; choose a new or empty folder")
    outputs.check_reach(typed, url)


def _is_map(url: str) -> bool:
    try:
        return bool(_open(url, "r").attrs.get("format") == FORMAT)
    except ValueError, FileNotFoundError:
        return False


def write_map(
    typed: str,
    attributes: Mapping[str, Any],
    arrays: Mapping[str, Mapping[str, Any]],
    pieces: Iterable[tuple[str, tuple[slice, ...], np.ndarray]],
) -> None:
    """Write a group, whose attribute `complete` turns true last.

    `arrays` holds the arguments of zarr's `create_array` by name, and `pieces` the parts of each.
    """
    check_map_target(typed)
    with minding_space(typed):
        group = _open(locations.locate(typed), "a")
        group.attrs.put({"format": FORMAT, "complete": False, **attributes})
        made = {name: group.create_array(name, overwrite=True, **about) for name, about in arrays.items()}
        for name, region, values in pieces:
            made[name][region] = values
        group.attrs["complete"] = True
