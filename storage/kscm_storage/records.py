"""Frozen dataclasses of arrays and plain values, as bytes and as fingerprints. Nothing is pickled."""

import math
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

_LENGTH_BYTES = 8


def digest(data: Any) -> str:
    """Hash anything that offers a contiguous buffer, to 128 bits."""
    return xxhash.xxh3_128_hexdigest(data)


def as_bytes(array: np.ndarray) -> memoryview:
    """View an array's values as bytes."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def fingerprint(*values: object) -> str:
    """Hash the content of records, arrays and plain values. Any other object must have a `key` to hash."""

    def reduce(value: Any) -> object:
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, digest(as_bytes(value))
        return value.item() if isinstance(value, np.generic) else value.key

    return digest(msgspec.msgpack.encode(values, enc_hook=reduce))


def encode(record: object, spare: int = 0) -> NDArray[np.uint8]:
    """Write a record as bytes, with `spare` ones after them: a length, MessagePack, then each array's values.

    The arrays stand outside the MessagePack because NumPy copies them without the GIL.
    """
    arrays: list[np.ndarray] = []

    def spell(array: Any) -> object:
        if isinstance(array, np.generic):
            return array.item()
        arrays.append(array)
        return array.dtype.str, array.shape

    head = msgspec.msgpack.encode(record, enc_hook=spell)
    parts: list[Any] = [
        len(head).to_bytes(_LENGTH_BYTES, "little") + head,
        *map(as_bytes, arrays),
        bytes(spare),
    ]
    return np.concatenate([np.frombuffer(part, np.uint8) for part in parts])


def decode[T](data: memoryview, kind: type[T]) -> T:
    """Read a record that `encode` wrote."""
    at = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")

    def build(_: type, spelled: Any) -> np.ndarray:
        nonlocal at
        dtype, shape = spelled
        array = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape).copy()
        at += array.nbytes
        return array

    return msgspec.msgpack.decode(data[_LENGTH_BYTES:at], type=kind, dec_hook=build)
