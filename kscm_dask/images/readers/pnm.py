"""PBM, PGM, PPM and PFM. Pillow cuts 16-bit colour to 8 bits, and has no colour PFM."""

import re

import numpy as np

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Raster, Samples, to_8_bits

_FIELD = rb"(?:\s|#[^\r\n]*+)++([-+.\deE]++)"
_BITMAP_HEADER = re.compile(rb"P." + _FIELD * 2 + rb"\s")
_HEADER = re.compile(rb"P." + _FIELD * 3 + rb"\s")


def open_pnm(data: bytes) -> Raster:
    variant = chr(data[1])
    header = (_BITMAP_HEADER if variant in "14" else _HEADER).match(data)
    if header is None:
        raise ImageError("the PNM header is damaged")
    width, height = int(header[1]), int(header[2])
    bands = 3 if variant in "36F" else 1
    scale = 1.0 if variant in "14" else float(header[3])  # white, or in a PFM the byte order
    deep = variant in "fF" or scale == 65535

    def load(_shrink: int) -> Samples:
        body = data[header.end() :]
        if variant == "4":
            bits = np.unpackbits(_rows(np.frombuffer(body, np.uint8), height, (width + 7) // 8), axis=1)
            return to_8_bits(bits[:, :width] == 0, 1)
        if variant == "1":
            digits = np.frombuffer(b"".join(body.split()), np.uint8)
            return to_8_bits(_rows(digits, height, width) == ord("0"), 1)
        if variant in "23":
            values = np.array(body.split(), np.uint16)
        else:
            floats = "<f4" if scale < 0 else ">f4"
            dtype = np.dtype(floats if variant in "fF" else ">u2" if scale > 255 else "u1")
            values = np.frombuffer(body, dtype, len(body) // dtype.itemsize)
        samples = _rows(values, height, width * bands).reshape(height, width, bands)
        if variant in "fF":
            return samples[::-1]  # stored bottom up
        if scale == 255:
            return samples.astype(np.uint8)
        return samples if deep else to_8_bits(samples, int(scale))

    return Raster(height, width, bands, load, deep)


def _rows(values: Samples, count: int, length: int) -> Samples:
    if values.size < count * length:
        raise ImageError(TRUNCATED)
    return values[: count * length].reshape(count, length)
