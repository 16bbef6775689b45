"""The model file's container: a zarr zip whose attributes hold a record as JSON, with large arrays beside it.

The zip is read and written with `zipfile`, as importing zarr takes longer than loading a large model.
"""

import json
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import Annotated, Any, Literal, cast

import imagecodecs
import msgspec
import numpy as np

from kscm_storage import locations, outputs, records
from kscm_storage.errors import KSCMError

FORMAT = "kscm-model"
FIRST_VERSION = 2
FIRST_WITH_DIGEST = 3
INLINE = 8192  # values; a smaller array stays in the JSON
ZSTD_LEVEL = 1
MOST_COMPRESSION = 8  # so that no file takes more memory than this many times its size
_ZSTD = {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}
_MEMBER_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field that follow


class _Spelling(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An array in the JSON: its bytes, or the name and digest of a zarr array."""

    dtype: Literal["|u1", "|i1", "<i4", "<i8", "<f4", "<f8"]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0, lt=2**40)], ...]
    base64: bytes | None = None
    array: str | None = None
    digest: str | None = None


def check_target(typed: str) -> None:
    """Refuse a target that cannot be written, or that is another file than a model."""
    # The first member of the zip is the group's zarr.json, uncompressed, and the format leads it.
    outputs.check_writable(typed, "model", lambda head: head.startswith(b"PK") and FORMAT.encode() in head)


def json_digest(content: object) -> str:
    """Hash JSON values, whatever their spacing and the order of their keys."""
    return records.digest(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


def save(record: object, typed: str, version: int) -> None:
    """Write a record of arrays and plain values, whole or not at all."""
    check_target(typed)
    members: dict[str, Any] = {}

    def spell(array: Any) -> object:
        if isinstance(array, np.generic):
            return array.item()
        data = records.as_bytes(array)
        if array.size <= INLINE:
            return _Spelling(array.dtype.str, array.shape, bytes(data))
        name = str(len(members) // 2)
        # Only the vectors' bytes are worth compressing. The codec takes a view, whatever its stub says.
        packed = imagecodecs.zstd_encode(cast(bytes, data), ZSTD_LEVEL) if array.dtype == np.int8 else b""
        is_packed = len(packed) * MOST_COMPRESSION >= len(data)
        members[f"{name}/zarr.json"] = json.dumps(_zarr_metadata(array, is_packed))
        members[_chunk_name(name, 0, array.ndim)] = packed if is_packed else data
        return _Spelling(array.dtype.str, array.shape, array=name, digest=records.digest(data))

    content = msgspec.to_builtins(record, enc_hook=spell)
    attributes = {"format": FORMAT, "version": version, "digest": json_digest(content), "model": content}
    group = json.dumps({"attributes": attributes, "zarr_format": 3, "node_type": "group"})
    with outputs.replacing(typed) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, data in {"zarr.json": group, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # with no date, so equal models give equal files


def _zarr_metadata(array: np.ndarray, is_packed: bool) -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": array.shape}},
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}] + [_ZSTD] * is_packed,
    }


def _chunk_name(name: str, index: int, dimensions: int) -> str:
    """Name a chunk of an array that is cut along its first axis alone."""
    return f"{name}/c/{index}" + "/0" * (dimensions - 1)


class ModelFile:
    """An open model file. `content` is its record as JSON values, in which `array` reads the arrays."""

    def __init__(self, file: BufferedReader, typed: str, newest: int) -> None:
        self._file = file
        self._room = file.seek(0, os.SEEK_END)
        try:
            with zipfile.ZipFile(file) as archive:
                self._members = {member.filename: member for member in archive.infolist()}
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise KSCMError(f"{typed} is not a kscm model, or was cut short") from error
        match self._json("zarr.json") if "zarr.json" in self._members else None:
            case {"attributes": {"format": found, "version": int(version), **attributes}} if found == FORMAT:
                self.version = version
            case _:
                raise KSCMError(f"{typed} is not a kscm model")
        if version > newest:
            raise KSCMError(f"{typed} has the format {version}, and we read up to {newest}; upgrade kscm")
        if version < FIRST_VERSION:
            raise KSCMError(f"{typed} has the format {version}, which no release wrote; train it again")
        self.content: Any = attributes.get("model")
        if attributes.get("digest") != (json_digest(self.content) if version >= FIRST_WITH_DIGEST else None):
            raise ValueError("its JSON has changed since it was written")

    def array(self, spelled: object) -> np.ndarray:
        """Read the array that a value of `content` stands for. It is C-contiguous, and owns its memory."""
        try:
            about = msgspec.convert(spelled, _Spelling)
        except msgspec.ValidationError as error:  # to which a caller's msgspec would not add its own place
            raise ValueError(f"an array is misspelled ({error})") from error
        size = math.prod(about.shape) * np.dtype(about.dtype).itemsize
        if about.base64 is not None:
            if len(about.base64) != size:
                raise ValueError(f"an array of shape {about.shape} has {len(about.base64)} bytes, not {size}")
            return np.frombuffer(about.base64, about.dtype).reshape(about.shape).copy()
        name = str(about.array)
        match self._json(f"{name}/zarr.json"):
            case {"shape": shape, "data_type": kind, "codecs": [{"name": "bytes"}, *packed]} if (
                shape == list(about.shape) and kind == np.dtype(about.dtype).name and packed in ([], [_ZSTD])
            ):
                self._claim(size // MOST_COMPRESSION if packed else size, f"array {name}")
            case _:
                raise ValueError(f"array {name} is not as we write it")
        array = np.empty(about.shape, about.dtype)
        (self._unpack if packed else self._copy)(name, array)
        if records.digest(records.as_bytes(array)) != about.digest:
            raise ValueError(f"array {name} has changed")
        return array

    def _copy(self, name: str, array: np.ndarray) -> None:
        rest, index = records.as_bytes(array), 0
        while rest:  # format 2 has several chunks, and pads the last
            member = self._seek(_chunk_name(name, index, array.ndim))
            rest, index = rest[self._file.readinto(rest[: member.file_size]) :], index + 1

    def _unpack(self, name: str, array: np.ndarray) -> None:
        member = self._seek(_chunk_name(name, 0, array.ndim))
        packed = self._file.read(min(member.file_size, 2 * array.nbytes))
        try:
            imagecodecs.zstd_decode(packed, out=records.as_bytes(array))
        except imagecodecs.ZstdError as error:
            raise ValueError(f"array {name} has changed") from error

    def _claim(self, size: int, what: str) -> None:
        """Count bytes before they are allocated, so that a small file cannot ask for much memory."""
        self._room -= size
        if self._room < 0:
            raise ValueError(f"it is too short to hold {what}, of {size} bytes")

    def _seek(self, name: str) -> zipfile.ZipInfo:
        """Go to a member's bytes. `ZipFile.open` would copy them, and sum what a digest already covers."""
        if (member := self._members.get(name)) is None:
            raise ValueError(f"its member {name} is missing")
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"its member {name} was compressed")
        self._file.seek(member.header_offset)
        self._file.seek(sum(_MEMBER_HEADER.unpack(self._file.read(_MEMBER_HEADER.size))), os.SEEK_CUR)
        return member

    def _json(self, name: str) -> Any:
        member = self._seek(name)
        self._claim(member.file_size, name)
        if zlib.crc32(text := self._file.read(member.file_size)) != member.CRC:
            raise ValueError(f"its member {name} has changed")
        return json.loads(text)


@contextmanager
def opened(typed: str, newest: int) -> Iterator[ModelFile]:
    """Open a model file of a version up to `newest`. A ValueError in the block is reported as its damage."""
    url = locations.locate(typed)
    is_folder = locations.is_folder(url)
    if is_folder is not False:
        raise KSCMError(f"{typed}: {'a folder, not a model file' if is_folder else 'no such file'}")
    with outputs.local_copy(url) as path:
        try:
            with path.open("rb") as file:
                yield ModelFile(file, typed, newest)
        except OSError as error:
            raise KSCMError(f"cannot read {typed}: {error.strerror}") from error
        except (ValueError, msgspec.ValidationError, struct.error, OverflowError, RecursionError) as error:
            raise KSCMError(f"{typed} is damaged: {cause(error)}") from error


def cause(error: Exception) -> str:
    """Word an error about a file's content. msgspec's backticks go, as ours mark what a user can set."""
    return str(error).replace("`$.", "").replace("`", "")
