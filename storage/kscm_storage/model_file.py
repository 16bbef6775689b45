"""The model file: a zarr zip whose attributes hold the record as JSON, with large arrays beside it."""

import zipfile
from typing import Any, TypeVar

import msgspec
import numpy as np
import zarr
from zarr.storage import ZipStore

from kscm_storage import locations, outputs, records
from kscm_storage.errors import KSCMError

T = TypeVar("T")

FORMAT = "kscm-model"
VERSION = 2
INLINE = (
    8192  # values; a smaller array stays in the JSON, as opening a zarr array takes longer than parsing it
)
CHUNK_BYTES = 2**21  # reading reuses the memory of so small a chunk, where a larger one faults in its own


def check_target(typed: str) -> None:
    # The first member of the zip is the group's zarr.json, uncompressed, and the format leads it.
    outputs.check_writable(typed, "model", lambda head: head.startswith(b"PK") and FORMAT.encode() in head)


def save(record: object, typed: str) -> None:
    check_target(typed)
    large: dict[str, np.ndarray] = {}

    def spell(array: Any) -> object:
        if isinstance(array, np.generic):
            return array.item()
        about = {"dtype": array.dtype.str, "shape": array.shape}
        if array.size <= INLINE:
            return about | {"base64": bytes(records.as_bytes(array))}
        large[name := str(len(large))] = array
        return about | {"array": name, "digest": records.digest(records.as_bytes(array))}

    content = msgspec.to_builtins(record, enc_hook=spell)
    with outputs.replacing(typed) as draft, ZipStore(draft, mode="w") as store:
        group = zarr.create_group(store, attributes={"format": FORMAT, "version": VERSION, "model": content})
        for name, array in large.items():
            rows = min(len(array), max(1, CHUNK_BYTES * len(array) // array.nbytes))
            rows = -(-len(array) // -(-len(array) // rows))  # even, because zarr pads the last chunk
            chunks = (rows, *array.shape[1:])
            config: Any = {"write_empty_chunks": True}
            stored = group.create_array(
                name, shape=array.shape, dtype=array.dtype, chunks=chunks, compressors=None, config=config
            )
            stored[...] = array


def load(typed: str, kind: type[T]) -> T:
    url = locations.locate(typed)
    is_folder = locations.is_folder(url)
    if is_folder is not False:
        raise KSCMError(f"{typed}: {'a folder, not a model file' if is_folder else 'no such file'}")
    with outputs.local_copy(url) as path:
        if not zipfile.is_zipfile(path):
            raise KSCMError(f"{typed} is not a kscm model, or was cut short")
        try:
            with ZipStore(path, mode="r") as store:
                return _read(zarr.open_group(store, mode="r", zarr_format=3), typed, kind)
        except (KSCMError, MemoryError):
            raise
        except Exception as error:
            raise KSCMError(f"{typed} is damaged, or not a kscm model ({error})") from error


def _read(group: zarr.Group, typed: str, kind: type[T]) -> T:
    attributes: dict[str, Any] = dict(group.attrs)
    if attributes.get("format") != FORMAT:
        raise KSCMError(f"{typed} is not a kscm model")
    if attributes["version"] > VERSION:
        raise KSCMError(
            f"{typed} has the format {attributes['version']}, and we read up to {VERSION}; upgrade kscm"
        )

    def build(_: type, about: Any) -> np.ndarray:
        if "base64" in about:
            return np.frombuffer(msgspec.convert(about["base64"], bytearray), about["dtype"]).reshape(
                about["shape"]
            )
        stored: Any = group[about["array"]]
        if stored.filters or stored.compressors or list(stored.shape) != about["shape"]:
            raise ValueError(
                f"array {about['array']} is not as we write it"
            )  # and no codec of its choice runs
        array = np.asarray(stored[...])
        if records.digest(records.as_bytes(array)) != about["digest"]:
            raise ValueError(f"array {about['array']} has changed")
        return array

    return msgspec.convert(attributes["model"], kind, dec_hook=build)
