"""Typed zarr arrays that tasks fill a whole chunk at a time.

A chunk is written atomically and ends in its CRC-32C, so a whole one marks its task as done. Two tasks
that write one chunk write the same bytes.

The files are written directly. zarr's own API would send every thread's bytes through one event loop, ask
an object store several questions for each chunk, and take a missing chunk for one full of the fill value.
"""

import json
import math
from dataclasses import dataclass
from itertools import product

import google_crc32c
import numpy as np

from kscm_storage import cache, locations, outputs
from kscm_storage.errors import DamagedWorkError, KSCMError

Index = tuple[int, ...]  # of a chunk; trailing zeros may be left out
CRC_BYTES = 4


@dataclass(frozen=True)
class ChunkedArray:
    """An array in zarr's format 3, which zarr and Dask open."""

    url: str
    dtype: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    cached: bool = True  # only where the URL names the content, as in a workspace
    separator: str = "."  # in a chunk's name; "/" makes folders, which are slow to make and to delete

    def create(self) -> bool:
        """Write the array's description. Returns False if it was there, so that chunks may be too."""
        kind = np.dtype(self.dtype)
        description = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": kind.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": self.separator}},
            "fill_value": {"f": "NaN", "i": -1}.get(kind.kind, 0),
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
        }
        url, content = locations.join(self.url, "zarr.json"), json.dumps(description).encode()
        if is_new := _content(url) != content:
            outputs.write_bytes(url, content)
        return is_new

    def indices(self) -> list[Index]:
        """List all chunks."""
        counts = (-(-size // chunk) for size, chunk in zip(self.shape, self.chunks, strict=True))
        return list(product(*map(range, counts)))

    def region(self, index: Index) -> tuple[slice, ...]:
        """Return the part of the array that a chunk holds."""
        each = zip(self._whole(index), self.chunks, self.shape, strict=True)
        return tuple(slice(at * chunk, min((at + 1) * chunk, size)) for at, chunk, size in each)

    def write(self, index: Index, block: np.ndarray) -> None:
        """Store one chunk."""
        content = np.zeros(self._file_bytes(), np.uint8)
        payload = content[:-CRC_BYTES]
        (stored := self._inside(payload, index))[...] = block
        content.data[-CRC_BYTES:] = _crc(payload)
        outputs.write_bytes(url := self._url_of(index), content.data)
        if self.cached:
            cache.keep(url, stored, len(content))

    def has(self, index: Index) -> bool:
        """Tell whether a chunk is stored, and whole."""
        return self._load(index) is not None

    def read(self, index: Index) -> np.ndarray:
        """Return one chunk, which the caller must not change."""
        if (block := cache.recall(self._url_of(index))) is None and (block := self._load(index)) is None:
            raise DamagedWorkError(f"{self._url_of(index)} is missing or damaged")
        return np.asarray(block)

    def _load(self, index: Index) -> np.ndarray | None:
        content = _content(url := self._url_of(index))
        if len(content) != self._file_bytes():
            return None
        payload = np.frombuffer(content, np.uint8)[:-CRC_BYTES]
        if _crc(payload) != content[-CRC_BYTES:]:
            return None
        block = self._inside(payload, index).copy()  # numba would compile again for a read-only array
        if self.cached:
            cache.keep(url, block, block.nbytes)
        return block

    def _file_bytes(self) -> int:
        return math.prod(self.chunks) * np.dtype(self.dtype).itemsize + CRC_BYTES

    def _inside(self, payload: np.ndarray, index: Index) -> np.ndarray:
        """View a chunk's bytes as its values. zarr pads the chunks at an array's edge."""
        chunk = payload.view(np.dtype(self.dtype).newbyteorder("<")).reshape(self.chunks)
        return chunk[tuple(slice(part.stop - part.start) for part in self.region(index))]

    def _whole(self, index: Index) -> Index:
        return index + (0,) * (len(self.shape) - len(index))

    def _url_of(self, index: Index) -> str:
        return locations.join(self.url, self.separator.join(["c", *map(str, self._whole(index))]))


def _crc(payload: np.ndarray) -> bytes:
    return int(google_crc32c.value(payload)).to_bytes(CRC_BYTES, "little")


def _content(url: str) -> bytes:
    try:
        return locations.read_bytes(url)
    except KSCMError:
        return b""
