"""The store that `kscm kernel` writes: plain zarr arrays, which Dask or NumPy opens."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from kscm_storage import locations, outputs
from kscm_storage.chunked import ChunkedArray
from kscm_storage.disk import files_below
from kscm_storage.errors import KSCMError
from kscm_storage.faults import minding_space, patiently

FORMAT = "kscm-kernel"
VERSION = 1
GALLERY = "gallery.kscm"
_TYPES = {"divergence": "float32", "neighbours": "int64"}


class Attributes(msgspec.Struct):
    """What the group's attributes say, beside its format."""

    version: Annotated[int, msgspec.Meta(ge=1)] = VERSION
    complete: bool = False
    key: str = ""  # the hash of all that the matrix depends on
    width: Annotated[float, msgspec.Meta(ge=0, le=1e30)] | msgspec.UnsetType = msgspec.UNSET


class KernelStore:
    """A zarr group of divergences, with the images' paths and a model file to search them with."""

    def __init__(self, typed: str) -> None:
        self.typed, self.url = typed, locations.locate(typed)

    @property
    def gallery(self) -> str:
        return locations.join(self.url, GALLERY)

    def attributes(self) -> Attributes | None:
        """Read and check the attributes. Returns None unless this is one of our stores."""
        found = self._description("").get("attributes") if locations.is_folder(self.url) else None
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            return None
        try:
            attributes = msgspec.convert(found, Attributes)
        except msgspec.ValidationError as error:
            raise KSCMError(f"{self.typed} is damaged ({error})") from error
        if attributes.version > VERSION:
            raise KSCMError(
                f"{self.typed} has the format {attributes.version}, and we read up to {VERSION}; upgrade kscm"
            )
        return attributes

    def check_target(self) -> None:
        """Refuse a place that holds the user's files, or that we cannot write to."""
        is_folder = locations.is_folder(self.url)
        held = locations.entries(self.url) if is_folder else []
        in_use = any(not entry.name.endswith(outputs.SCRAP) for entry in held)
        if is_folder is False or (in_use and self.attributes() is None):
            raise KSCMError(
                f"{self.typed} exists and is not a kscm kernel store; choose a new or empty folder"
            )
        outputs.check_reach(self.typed, self.url)

    def check_shapes(self, images: int) -> None:
        """Refuse a store whose arrays do not each have a row for each of its gallery's images."""
        shapes = {name: self._description(name).get("shape") for name in ("paths", *_TYPES)}
        allowed = shapes["neighbours"] or [images, images]
        if shapes["paths"] != [images] or shapes["divergence"] != allowed or allowed[:1] != [images]:
            raise KSCMError(f"{self.typed} is damaged (its arrays do not fit its {images} images)")

    def prepare(
        self, key: str, paths: Sequence[str], tile: int, top_k: int | None
    ) -> dict[str, ChunkedArray]:
        """Start the store, and return the arrays to fill. Tiles that were written for the same key stay."""
        self.check_target()
        resuming = (earlier := self.attributes()) is not None and earlier.key == key
        self._mark(Attributes(key=key if resuming else ""))
        with minding_space(self.typed):
            patiently(self.url, lambda: self._start_arrays(paths, resuming))
        self._mark(Attributes(key=key))
        shape, chunks = (len(paths), top_k or len(paths)), (tile, top_k or tile)
        return {
            name: ChunkedArray(
                locations.join(self.url, name), dtype, shape, chunks, cached=False, separator="/"
            )
            for name, dtype in _TYPES.items()
            if top_k or name == "divergence"
        }

    def finish(self, key: str, width: float | None) -> None:
        """Mark the store as complete."""
        self._mark(Attributes(complete=True, key=key, width=msgspec.UNSET if width is None else width))

    def progress(self) -> dict[str, int]:
        """Count the matrix's tiles, and those that are written."""
        try:
            about = self._description("divergence")
            tiles = np.ceil(np.divide(about["shape"], about["chunk_grid"]["configuration"]["chunk_shape"]))
        except KeyError, TypeError, ValueError:
            return {}
        files = files_below(locations.join(self.url, "divergence/c"))
        return {
            "tiles": int(tiles.prod()),
            "tiles_written": sum(not f.endswith(outputs.SCRAP) for f in files),
        }

    def _start_arrays(self, paths: Sequence[str], resuming: bool) -> None:
        import zarr

        if locations.is_url(self.url):  # credentials come from the environment, never from us
            group = zarr.open_group(self.url, storage_options=locations.storage_options(self.url))
        else:
            group = zarr.open_group(zarr.storage.LocalStore(self.url))
        for name in () if resuming else _TYPES:
            del group[name]
        names = group.create_array("paths", shape=(len(paths),), dtype=str, overwrite=True)
        names[:] = np.array(paths, np.dtypes.StringDType())

    def _mark(self, attributes: Attributes) -> None:
        stated = {"format": FORMAT} | msgspec.to_builtins(attributes)
        description = {"zarr_format": 3, "node_type": "group", "attributes": stated}
        outputs.write_bytes(locations.join(self.url, "zarr.json"), json.dumps(description).encode())

    def _description(self, name: str) -> dict[str, Any]:
        """Read the metadata of a member, or of the group. It is empty where it is missing or damaged."""
        try:
            found = json.loads(
                locations.read_bytes(locations.join(self.url, f"{name}/zarr.json".lstrip("/")))
            )
        except KSCMError, ValueError:
            return {}
        return found if isinstance(found, dict) else {}
