"""Frozen dataclasses of arrays and plain values, as bytes and as fingerprints. Nothing is pickled."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import xxhash

T = TypeVar("T")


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


def encode(record: object) -> bytearray:
    """Write a record as MessagePack."""

    def spell(array: Any) -> object:
        if isinstance(array, np.generic):
            return array.item()
        return (
            array.dtype.str,
            array.shape,
            msgspec.msgpack.Ext(0, as_bytes(array)),
        )  # which decodes with no copy

    msgspec.msgpack.Encoder(enc_hook=spell).encode_into(record, encoded := bytearray())
    return encoded


def decode(data: Any, kind: type[T]) -> T:
    """Read a record that `encode` wrote."""

    def build(_: type, spelled: Any) -> np.ndarray:
        dtype, shape, content = spelled
        return np.frombuffer(content, dtype).reshape(shape).copy()

    return msgspec.msgpack.decode(data, type=kind, dec_hook=build, ext_hook=lambda _, content: content)
