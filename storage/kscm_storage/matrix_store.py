"""The store that `kscm kernel` writes: plain zarr arrays, which Dask or NumPy opens."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from kscm_storage import locations, outputs
from kscm_storage.errors import KSCMError
from kscm_storage.faults import minding_space, patiently
from kscm_storage.stores import open_store

P = ParamSpec("P")
T = TypeVar("T")

FORMAT = "kscm-kernel"
VERSION = 1
GALLERY = "gallery.kscm"
_ARRAYS = ("divergence", "neighbours", "paths")


def _guarded(
    method: "Callable[Concatenate[MatrixStore, P], T]",
) -> "Callable[Concatenate[MatrixStore, P], T]":
    """Against an outage and a full disk. The method must be safe to run twice."""

    @wraps(method)
    def guarded(store: "MatrixStore", /, *arguments: P.args, **named: P.kwargs) -> T:
        with minding_space(store.typed):
            return patiently(store.url, lambda: method(store, *arguments, **named))

    return guarded


class MatrixStore:
    def __init__(self, typed: str) -> None:
        self.typed, self.url = typed, locations.locate(typed)

    @property
    def gallery(self) -> str:
        return locations.join(self.url, GALLERY)

    @_guarded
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
        held = locations.entries(self.url) if is_folder else []
        in_use = any(not entry.name.endswith(outputs.SCRAP) for entry in held)
        if is_folder is False or (in_use and self.attributes() is None):
            raise KSCMError(
                f"{self.typed} exists and is not a kscm kernel store; choose a new or empty folder"
            )
        outputs.check_reach(self.typed, self.url)

    @_guarded
    def prepare(self, key: str, paths: Sequence[str], tile: int, top_k: int | None) -> None:
        """Keep the tiles that were written for the same key; otherwise replace our own arrays."""
        self.check_target()
        group = zarr.open_group(open_store(self.url), mode="a", attributes={"format": FORMAT}, zarr_format=3)
        resuming = group.attrs.get("key") == key and all(
            self._opens(name) for name in _ARRAYS if top_k or name != "neighbours"
        )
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

    @_guarded
    def finish(self, /, **attributes: Any) -> None:
        zarr.open_group(open_store(self.url), mode="r+").attrs.update({"complete": True, **attributes})

    @_guarded
    def progress(self) -> dict[str, int]:
        if not self._opens("divergence"):
            return {}
        array = self._array("divergence")
        return {"tiles": array.nchunks, "tiles_written": array.nchunks_initialized}

    @_guarded
    def read(self, name: str, rows: slice, columns: slice = slice(None)) -> np.ndarray | None:
        """None if any of the block is unwritten or damaged."""
        try:
            block = np.asarray(self._array(name)[rows, columns])
        except ValueError:
            return None
        return block if (block >= 0).all() else None  # both fill values fail this

    @_guarded
    def write(self, name: str, rows: slice, columns: slice, block: np.ndarray) -> None:
        self._array(name)[rows, columns] = block

    def _opens(self, name: str) -> bool:
        try:
            self._array(name)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False
        return True

    def _array(self, name: str) -> zarr.Array[Any]:
        return zarr.open_array(open_store(self.url), path=name, mode="r+", zarr_format=3)
