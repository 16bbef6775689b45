"""The store that `kscm kernel` writes: plain zarr arrays, which Dask or NumPy opens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.stores import open_store

FORMAT = "kscm-kernel"
VERSION = 1
GALLERY = "gallery.kscm"
_ARRAYS = ("divergence", "neighbours", "paths")


class MatrixStore:
    def __init__(self, typed: str) -> None:
        self.typed, self.url = typed, locations.locate(typed)

    @property
    def gallery(self) -> str:
        return locations.join(self.url, GALLERY)

    def attributes(self) -> dict[str, Any] | None:
        """None unless this is one of our stores."""
        if not locations.is_folder(self.url):
            return None
        try:
            found = dict(zarr.open_group(open_store(self.url, read_only=True), mode="r", zarr_format=3).attrs)
        except (FileNotFoundError, ValueError):
            return None
        return found if found.get("format") == FORMAT else None

    def check_target(self) -> None:
        is_folder = locations.is_folder(self.url)
        if is_folder is False or (is_folder and locations.entries(self.url) and self.attributes() is None):
            raise KSCMError(
                f"{self.typed} exists and is not a kscm kernel store; choose a new or empty folder"
            )

    def prepare(self, key: str, paths: Sequence[str], tile: int, top_k: int | None) -> None:
        """Keep the tiles that were written for the same key; otherwise replace our own arrays."""
        self.check_target()
        group = zarr.open_group(open_store(self.url), mode="a", attributes={"format": FORMAT}, zarr_format=3)
        resuming = group.attrs.get("key") == key
        group.attrs.put(
            {"format": FORMAT, "version": VERSION, "complete": False, "key": key if resuming else ""}
        )
        if not resuming:
            for name in _ARRAYS:
                del group[name]
            count = len(paths)
            shape, chunks = (count, top_k or count), (tile, top_k or tile)
            options: dict[str, Any] = {"shape": shape, "chunks": chunks, "compressors": Crc32cCodec()}
            group.create_array("divergence", dtype=np.float32, fill_value=np.nan, **options)
            if top_k:
                group.create_array("neighbours", dtype=np.int64, fill_value=-1, **options)
            group.create_array("paths", shape=(count,), dtype=str)
            group.attrs["key"] = key
        self._array("paths")[:] = np.array(paths, np.dtypes.StringDType())

    def finish(self, **attributes: Any) -> None:
        zarr.open_group(open_store(self.url), mode="r+").attrs.update({"complete": True, **attributes})

    def progress(self) -> dict[str, int]:
        try:
            array = self._array("divergence")
        except FileNotFoundError:
            return {}
        return {"tiles": array.nchunks, "tiles_written": array.nchunks_initialized}

    def read(self, name: str, rows: slice, columns: slice = slice(None)) -> np.ndarray | None:
        """None if any of the block is unwritten or damaged."""
        try:
            block = np.asarray(self._array(name)[rows, columns])
        except ValueError:
            return None
        return block if (block >= 0).all() else None  # both fill values fail this

    def write(self, name: str, rows: slice, columns: slice, block: np.ndarray) -> None:
        self._array(name)[rows, columns] = block

    def _array(self, name: str) -> zarr.Array[Any]:
        return zarr.open_array(open_store(self.url), path=name, mode="r+", zarr_format=3)
