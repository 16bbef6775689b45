import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

from kscm_dask.errors import ImageError
from kscm_dask.images.decode import Reading, decode
from kscm_dask.images.raster import Georeference, Window
from kscm_dask.images.readers import open_raster

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
SCENE = RANDOM.integers(0, 60_000, (100, 150, 5), dtype=np.uint16)
PLANES = np.moveaxis(SCENE, 2, 0)
RGB = cv2.resize(RANDOM.integers(30, 226, (3, 4, 3), dtype=np.uint8), (75, 53))
GREY = {"photometric": "minisblack"}


class CountingFile(io.BytesIO):
    fetched = 0

    def read(self, size=-1):
        data = super().read(size)
        self.fetched += len(data)
        return data


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def opened(data):
    return open_raster(io.BytesIO(data))


LAYOUTS = {
    "plain": tiff(SCENE, **GREY, planarconfig="contig", byteorder=">"),
    "plain planes": tiff(PLANES, **GREY, planarconfig="separate"),
    "strips": tiff(SCENE, **GREY, planarconfig="contig", compression="lzw", predictor=True, rowsperstrip=7),
    "tiles": tiff(SCENE, **GREY, planarconfig="contig", compression="zlib", tile=(32, 16), bigtiff=True),
    "planar tiles": tiff(PLANES, **GREY, planarconfig="separate", tile=(16, 32)),
    "pages": tiff(PLANES, **GREY, compression="zstd", rowsperstrip=16, metadata=None),
    "volume": tiff(PLANES, **GREY, volumetric=True, tile=(2, 16, 16)),
    "ImageJ": tiff(PLANES, imagej=True, truncate=True),
    "rows": tiff(SCENE, compression="zlib"),
}


@pytest.mark.parametrize("data", LAYOUTS.values(), ids=LAYOUTS)
def test_threads_read_any_window_and_bands(data):
    raster, random = opened(data), np.random.default_rng(1)
    assert raster.shape == SCENE.shape and raster.georeference is None
    np.testing.assert_array_equal(raster.read(), SCENE)
    corners = random.integers(0, (100, 150), (24, 2))
    windows = [Window(*corner, *random.integers(1, (101, 151) - corner)) for corner in corners]
    choices = [random.integers(1, 6, random.integers(1, 5)).tolist() for _ in windows]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda window, bands: raster.read(window, bands=bands), windows, choices)
    for (top, left, height, width), bands, samples in zip(windows, choices, found, strict=True):
        assert samples.dtype == np.uint16
        expected = SCENE[top : top + height, left : left + width, np.subtract(bands, 1)]
        np.testing.assert_array_equal(samples, expected)


def test_only_the_tiles_and_bands_of_the_window_are_fetched():
    wide = np.tile(PLANES[0, :8], 100)
    for data, window, bands, size in [
        (LAYOUTS["planar tiles"], Window(10, 40, 10, 10), (2, 5), 2 * 2 * 16 * 32 * 2),
        (LAYOUTS["plain planes"], Window(10, 0, 3, 150), (4,), 3 * 150 * 2),
        (tiff(wide), Window(2, 9000, 5, 20), (), 5 * 20 * 2),
    ]:
        raster = open_raster(file := CountingFile(data))
        file.fetched = 0
        samples = raster.read(window, bands=bands)
        assert file.fetched == size
    np.testing.assert_array_equal(samples[..., 0], wide[2:7, 9000:9020])


@pytest.mark.parametrize("in_subdirectories", [False, True])
def test_shrinking_takes_the_smallest_level_that_serves(in_subdirectories):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for factor in (1, 2, 4):
            layout = {"subfiletype": 1} if factor > 1 else {"subifds": 2} if in_subdirectories else {}
            level = np.full((203 // factor, 301 // factor), factor, np.uint8)
            writer.write(level, tile=(16, 16), metadata=None, **layout)
    raster = open_raster(file)
    for shrink, factor in [(1, 1), (2, 2), (3, 1), (4, 4), (6, 2), (16, 4)]:
        expected = np.full((-(-203 // shrink), -(-301 // shrink), 1), factor)
        np.testing.assert_array_equal(raster.read(shrink=shrink), expected)
    assert raster.read(Window(200, 300, 3, 1), shrink=4).tolist() == [[[4]]]


@pytest.mark.parametrize("shrink", [2, 3, 8, 12])
@pytest.mark.parametrize(
    "encode", [lambda pixels: tiff(pixels, tile=(16, 16)), imagecodecs.png_encode, imagecodecs.jpeg8_encode]
)
def test_shrunk_windows_are_block_means_and_join_without_a_seam(encode, shrink):
    pixels = cv2.resize(RGB, (100, 620))
    raster = opened(bytes(encode(pixels)))
    whole = raster.read(shrink=shrink)
    rows, columns = 620 // shrink, 100 // shrink
    means = pixels[: rows * shrink, : columns * shrink].reshape(rows, shrink, columns, shrink, 3).mean((1, 3))
    assert np.abs(whole[:rows, :columns] - means).mean() < 1.5
    parts = [
        [raster.read(Window(top, left, height, width), shrink=shrink) for left, width in ((0, 48), (48, 52))]
        for top, height in ((0, 24), (24, 596))
    ]
    np.testing.assert_array_equal(np.vstack([np.hstack(row) for row in parts]), whole)


def test_empty_tiles_are_nodata_and_shrinking_keeps_it_apart():
    tiles = iter([np.full((16, 16), 7, np.int16), None])
    nodata = [(42113, "s", 0, "32767")]
    raster = opened(tiff(tiles, shape=(16, 32), dtype="i2", tile=(16, 16), extratags=nodata))
    assert raster.header.nodata == 32767
    assert raster.read(Window(0, 15, 1, 2)).ravel().tolist() == [7, 32767]
    assert set(raster.read(shrink=5).ravel()) == {7, 32767}


@pytest.mark.parametrize("data", [LAYOUTS["tiles"], bytes(imagecodecs.png_encode(RGB))], ids=["TIFF", "PNG"])
def test_impossible_requests_are_refused(data):
    for window in (Window(-1, 0, 5, 5), Window(0, 0, 0, 5), Window(50, 70, 5, 500)):
        with pytest.raises(ImageError, match="outside the image"):
            opened(data).read(window)
    for options in ({"bands": (0,)}, {"bands": (6,)}, {"shrink": 0}):
        with pytest.raises(ImageError, match=f"`{min(options)}`"):
            opened(data).read(**options)


def test_georeferences():
    def read(raster_type, key, code, *tags):
        keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, key, 0, 1, code)
        doubles = [(tag, "d", len(values), values) for tag, values in tags]
        return opened(tiff(RGB, extratags=[(34735, "H", 12, keys), *doubles])).georeference

    grid = (33550, (30, 20, 0)), (33922, (2, 1, 0, 5000, 9000, 0))
    assert read(1, 3072, 32617, *grid) == Georeference((30, 0, 4940, 0, -20, 9020), 32617)
    assert read(2, 2048, 4326, *grid) == Georeference((30, 0, 4925, 0, -20, 9030), 4326)
    turned = 34264, (3, 4, 0, 100, 4, -3, 0, 200, *[0] * 7, 1)
    assert read(1, 3072, 32767, turned) == Georeference((3, 4, 100, 4, -3, 200), None)
    assert read(1, 3072, 32617) is None


def by_hand(strips, **tags):
    """A TIFF of RGB's size, for the layouts that tifffile cannot write. Each tag is a list of shorts."""
    lengths = [len(strip) for strip in strips]
    tags |= {"ImageWidth": [75], "ImageLength": [53], "BitsPerSample": [8] * 3, "SamplesPerPixel": [3]}
    tags |= {"StripOffsets": (8 + np.cumsum([0, *lengths[:-1]])).tolist(), "StripByteCounts": lengths}
    body, entries = b"".join(strips), b""
    for code, values in sorted((tifffile.TIFF.TAGS[name], values) for name, values in tags.items()):
        packed = struct.pack(f"<{len(values)}H", *values)
        if len(packed) > 4:
            packed, body = struct.pack("<I", 8 + len(body)), body + packed
        entries += struct.pack("<HHI4s", code, 3, len(values), packed)
    return (
        b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


@pytest.mark.parametrize(("across", "down"), [(2, 2), (2, 1), (4, 2), (1, 1)])
@pytest.mark.parametrize(("planar", "compression"), [(1, 1), (1, 8), (2, 1), (2, 7)])
def test_subsampled_ycbcr(across, down, planar, compression):
    padded = np.pad(RGB, ((0, -53 % down), (0, -75 % across), (0, 0)), mode="edge")
    luma, red, blue = cv2.split(cv2.cvtColor(padded, cv2.COLOR_RGB2YCrCb))
    size = luma.shape[1] // across, luma.shape[0] // down
    chroma = [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in (blue, red)]
    if planar == 1:
        blocks = luma.reshape(size[1], down, size[0], across).swapaxes(1, 2).reshape(size[1], size[0], -1)
        planes = [(np.dstack([blocks, *chroma]), 16 // down)]
    else:
        planes = [(luma[:53, :75], 16), *((plane, 16 // down) for plane in chroma)]
    encode = {1: bytes, 8: zlib.compress, 7: imagecodecs.jpeg8_encode}[compression]
    strips = [
        bytes(encode(plane[top : top + rows].copy()))
        for plane, rows in planes
        for top in range(0, len(plane), rows)
    ]
    layout = {"Compression": [compression], "PlanarConfiguration": [planar], "RowsPerStrip": [16]}
    data = by_hand(strips, PhotometricInterpretation=[6], YCbCrSubSampling=[across, down], **layout)
    assert np.abs(decode(data, Reading()).astype(int) - RGB).mean() < 3


def test_planar_jpeg_without_jfif_markers():
    streams = [bytes(imagecodecs.jpeg8_encode(plane, 95)) for plane in cv2.split(RGB)]
    strips = [stream[:2] + stream[stream.index(b"\xff\xdb") :] for stream in streams]
    data = by_hand(strips, PhotometricInterpretation=[2], Compression=[7], PlanarConfiguration=[2])
    assert np.abs(decode(data, Reading()).astype(int) - RGB).mean() < 1
