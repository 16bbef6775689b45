"""Reading JPEG 2000. The codec applies an embedded colour profile itself."""

import struct

import imagecodecs

from kscm_dask.errors import ImageError
from kscm_dask.images.memory import join_strips
from kscm_dask.images.raster import TRUNCATED, Alpha, Header, Samples, to_8_bits
from kscm_dask.images.readers.whole import WholeRaster

_CODEC_BYTES = 6  # for each sample: OpenJPEG holds 32-bit numbers, and the state of its code blocks
_TILE_BYTES = 4096  # for each band of each tile


def open_jpeg2000(data: bytes) -> WholeRaster:
    """Open a JP2 file or a bare codestream."""
    codestream = data.find(b"\xff\x4f\xff\x51")
    if codestream < 0 or data.rfind(b"\xff\xd9") < codestream:
        raise ImageError(TRUNCATED)
    right, bottom, left, top, tile_width, tile_height, bands, depth = struct.unpack_from(
        ">6I8xHB", data, codestream + 8
    )
    bits, signed = (depth & 0x7F) + 1, depth > 0x7F
    deep = bits > 8 or signed

    def load(_shrink: int) -> Samples:
        samples: Samples = imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1)
        if deep or bits == 8:
            return samples
        return join_strips(lambda rows: to_8_bits(samples[rows], 2**bits - 1), samples.shape, samples)

    height, width = bottom - top, right - left
    has_alpha = bands in (2, 4) and b"cdef" in data[:codestream]
    header = Header(deep, Alpha.CLAIMED if has_alpha else Alpha.NONE, bits=bits if 8 < bits < 16 else 0)
    tiles = -(-width // tile_width) * -(-height // tile_height)
    overhead = bands * (_CODEC_BYTES * height * width + _TILE_BYTES * tiles) + 2 * len(data)
    return WholeRaster((height, width, bands), load, header, 4 if bits > 16 else 1 + (bits > 8), overhead)
