import io
import struct
import subprocess
import sys
import threading
import tracemalloc
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

from kscm_dask.errors import ImageError
from kscm_dask.images import memory
from kscm_dask.images.decode import Reading, decode, survey
from kscm_dask.images.framing import Framing, open_frame
from kscm_dask.images.readers import open_raster

SMALL = np.random.default_rng(0).integers(0, 256, (30, 30, 4), dtype=np.uint8)
SMALL[:5, :, 3], SMALL[10:, :, 3] = 0, 255


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def with_peak(function, *arguments, **options):
    """The result, and the most bytes of arrays that were held at once."""
    tracemalloc.start()
    try:
        return function(*arguments, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def png_header(side, bits):
    data = bytes(imagecodecs.png_encode(SMALL))
    header = b"IHDR" + struct.pack(">IIB", side, side, bits) + data[25:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    "small",
    [SMALL, SMALL | np.array([0, 0, 0, 255], np.uint8), SMALL[..., [0, 0, 0]], SMALL * np.uint16(257)],
    ids=["transparent", "opaque", "grey as RGB", "16-bit"],
)
def test_a_large_picture_takes_little_more_than_its_samples(small):
    large = np.tile(small, (70, 70, 1))
    pixels, peak = with_peak(decode, bytes(imagecodecs.png_encode(large, 0)), Reading())
    assert peak < (1.2 if large.itemsize == 1 else 1.3) * large.nbytes
    expected = decode(small, Reading())
    np.testing.assert_array_equal(pixels, np.tile(expected, (70, 70, 1)[: expected.ndim]))


def test_a_large_array_of_the_callers_is_left_as_it_was():
    large = np.tile(SMALL, (70, 70, 1))
    decode(large, Reading())
    np.testing.assert_array_equal(large, np.tile(SMALL, (70, 70, 1)))


@pytest.mark.parametrize(
    "layout",
    [{"planarconfig": "contig", "tile": (32, 32)}, {"planarconfig": "contig", "rowsperstrip": 4}, {}],
    ids=["tiles", "strips", "rows"],
)
def test_three_of_200_bands_take_the_memory_of_three(layout):
    cube = np.broadcast_to(np.arange(200, dtype=np.uint8), (256, 256, 200))
    raster = open_raster(io.BytesIO(tiff(cube, photometric="minisblack", compression="zstd", **layout)))
    samples, peak = with_peak(raster.read, bands=(1, 200, 8))
    assert (samples == (0, 199, 7)).all()
    assert peak < 1.5 * raster.memory(bands=(1, 200, 8)) < cube.nbytes / 5


def huge_strip():
    strip = iter([zlib.compress(bytes(100))])
    layout = {"planarconfig": "contig", "photometric": "minisblack", "rowsperstrip": 8000}
    return tiff(strip, shape=(8000, 8000, 200), dtype="u1", compression="zlib", bigtiff=True, **layout)


def huge_progressive_jpeg():
    options = [cv2.IMWRITE_JPEG_PROGRESSIVE, 1]
    data = bytes(cv2.imencode(".jpg", SMALL[..., :3], options)[1])
    return data.replace(struct.pack(">BHH", 8, 30, 30), struct.pack(">BHH", 8, 30_000, 30_000), 1)


@pytest.mark.parametrize(
    ("data", "limit"),
    [(huge_strip(), 250), (png_header(15_800, 16), 250), (huge_progressive_jpeg(), 900)],
    ids=["one strip", "16-bit RGBA", "progressive"],
)
def test_what_exceeds_the_budget_is_refused_from_the_header(data, limit):
    reading = Reading((1, 2, 3), limit)
    with pytest.raises(ImageError, match=r"GB of memory, over the budget.*`max_megapixels`"):
        decode(data, reading)


def test_what_exceeds_the_machine_is_refused_from_the_header():
    with pytest.raises(memory.OutOfMemoryError, match="the machine has"):
        survey(png_header(1_000_000, 16), Reading(max_megapixels=1e9))


def test_running_out_of_memory_fails_one_image_only():
    script = """
import resource, sys, numpy, psutil
from kscm_dask.images.decode import Reading, decode
from kscm_dask.images.memory import OutOfMemoryError
import kscm_dask.images.readers.png
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28, -1))
try:
    decode(sys.stdin.buffer.read(), Reading())
except OutOfMemoryError as error:
    print(error, decode(numpy.ones((2, 2), "u1"), Reading()).sum())
"""
    done = subprocess.run([sys.executable, "-c", script], input=png_header(15_000, 8), capture_output=True)
    assert done.stdout == b"there is not enough free memory to decode it 4\n", done.stderr


def test_threads_share_one_budget():
    order = []

    def second():
        with memory.reserve(300_000_000, max_megapixels=1):
            order.append("second")

    with memory.reserve(300_000_000, max_megapixels=1):
        waiting = threading.Thread(target=second)
        waiting.start()
        open_frame(SMALL, Framing(Reading(), 16, 16))  # a small image does not wait
        waiting.join(0.05)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]
