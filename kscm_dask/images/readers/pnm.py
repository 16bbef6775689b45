"""Reading PBM, PGM, PPM and PFM. Pillow cuts 16-bit colour to 8 bits, and has no colour PFM."""

import re

import numpy as np

from kscm_dask.errors import ImageError
from kscm_dask.images.memory import join_strips
from kscm_dask.images.raster import TRUNCATED, Header, Samples, to_8_bits
from kscm_dask.images.readers.whole import WholeRaster

_BLACK, _WHITE = np.uint8(0), np.uint8(255)
_FIELD = rb"(?:\s|#[^\r\n]*+)++([-+.\deE]++)"
_BITMAP_HEADER = re.compile(rb"P." + _FIELD * 2 + rb"\s")
_HEADER = re.compile(rb"P." + _FIELD * 3 + rb"\s")


def open_pnm(data: bytes) -> WholeRaster:
    """Open a file of the Netpbm family, binary or plain."""
    variant = chr(data[1])
    header = (_BITMAP_HEADER if variant in "14" else _HEADER).match(data)
    if header is None:
        raise ImageError("the PNM header is damaged")
    width, height = int(header[1]), int(header[2])
    bands = 3 if variant in "36F" else 1
    scale = 1.0 if variant in "14" else float(header[3])  # white, or in a PFM the byte order
    deep = variant in "fF" or scale == 65535

    def load(_shrink: int) -> Samples:
        body = memoryview(data)[header.end() :]
        if variant == "4":
            bits = np.unpackbits(_rows(np.frombuffer(body, np.uint8), height, (width + 7) // 8), axis=1)
            return np.where(bits[:, :width], _BLACK, _WHITE)
        if variant == "1":
            digits = np.frombuffer(bytes(body).translate(None, b" \t\r\n\v\f"), np.uint8)
            return np.where(_rows(digits, height, width) == ord("0"), _WHITE, _BLACK)
        if variant in "23":
            values = np.fromiter((int(word[0]) for word in re.finditer(rb"\S+", body)), np.uint16)
        else:
            floats = "<f4" if scale < 0 else ">f4"
            dtype = np.dtype(floats if variant in "fF" else ">u2" if scale > 255 else "u1")
            values = np.frombuffer(body, dtype, len(body) // dtype.itemsize)
        samples = _rows(values, height, width * bands).reshape(height, width, bands)
        if variant in "fF":
            return samples[::-1].astype(np.float32)  # stored bottom up
        if deep or scale == 255:
            return samples.astype(np.uint16 if deep else np.uint8)
        return join_strips(lambda rows: to_8_bits(samples[rows], int(scale)), samples.shape)

    sample_bytes = 4 if variant in "fF" else 2 if deep else 1
    overhead = {"4": 2, "1": 1, "2": 4, "3": 4}.get(variant, 0) * height * width * bands
    overhead += 2 * len(data) if variant == "1" else 0
    return WholeRaster((height, width, bands), load, Header(deep), sample_bytes, overhead)


def _rows(values: Samples, count: int, length: int) -> Samples:
    if values.size < count * length:
        raise ImageError(TRUNCATED)
    return values[: count * length].reshape(count, length)
