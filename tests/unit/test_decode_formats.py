import io
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from kscm_dask.errors import ImageError, SettingsError
from kscm_dask.features.degrade import compress, degraded_copy
from kscm_dask.images.decode import ImageInfo, Reading, decode, survey
from kscm_dask.images.framing import Framing, open_frame

pytestmark = pytest.mark.filterwarnings("error")

Y, X = np.mgrid[:48, :64]
RGB = np.dstack([4 * X, 5 * Y, 255 - 2 * X - 2 * Y]).astype(np.uint8)
GREY = (2 * X + 2 * Y).astype(np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)
BANDS = np.random.default_rng(1).integers(0, 256, (48, 64, 7), dtype=np.uint8)
HEIC = Path(__file__).parent / "heic"  # RGB and GREY, stored because the usual encoder is under the GPL
FRAMING = Framing(Reading(), 256, 256)
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "JPEG2000", "PPM"]


def saved(pixels, format, **options):
    if format == "HEIF":
        return (HEIC / ("grey.heic" if pixels is GREY else "colour.heic")).read_bytes()
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def tiff(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, imagej=options.pop("imagej", False)) as writer:
        for page in pages:
            writer.write(page, **options)
    return file.getvalue()


def read(data, **settings):
    return decode(data, Reading(**settings))


def assert_close(pixels, expected, levels=0):
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.flags.writeable
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() <= levels


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("pixels", [RGB, GREY], ids=["colour", "grey"])
def test_each_format_reads(format, pixels):
    data = saved(pixels, format, **({"lossless": True} if format == "WEBP" else {}))
    assert_close(read(data), pixels, 5 if format in ("JPEG", "AVIF", "HEIF", "GIF") else 0)
    assert survey(data, Reading()) == ImageInfo(48, 64, "", 0, 255)
    file = io.BytesIO(data)
    for _ in range(2):  # the file stays open, and its position has no say
        assert_close(read(file), read(data))


@pytest.mark.parametrize("format", FORMATS)
def test_truncated_files_are_refused_in_silence(format, capfd):
    data = saved(NOISE, format)
    for length in (0, 5, 30, len(data) // 2, len(data) * 9 // 10):
        with pytest.raises(ImageError):
            read(data[:length])
    assert capfd.readouterr() == ("", "")


def test_a_thumbnail_does_not_hide_a_truncated_jpeg():
    with pytest.raises(ImageError, match="truncated"):
        read(saved(NOISE, "JPEG", exif=b"Exif\0\0" + saved(GREY, "JPEG"))[:-300])


@pytest.mark.parametrize("least_area", [None, 100])
def test_harmless_jpeg_quirks_pass_in_silence(least_area, capfd):
    clean = saved(RGB, "JPEG")
    broken_exif = saved(RGB, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff")
    for data in (clean + b"a phone's video", clean[:-2] + bytes(20) + clean[-2:], broken_exif):
        assert_close(decode(data, Reading(), least_area), decode(clean, Reading(), least_area))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("format", "orientation"),
    [*product(["JPEG", "PNG", "TIFF", "WEBP", "AVIF"], range(1, 9)), ("HEIF", 5), ("HEIF", 6)],
)
def test_pictures_come_upright(format, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    if format == "HEIF":
        data = (HEIC / f"orientation-{orientation}.heic").read_bytes()
    else:
        data = saved(RGB, format, exif=image.getexif().tobytes())
    assert_close(read(data), upright, 5)
    seen = survey(data, Reading())
    assert (seen.height, seen.width) == upright.shape[:2]


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("LAB", "TIFF")]
)
def test_other_colour_spaces_become_rgb(mode, format):
    assert_close(read(saved(Image.fromarray(RGB).convert(mode), format)), RGB, 8 if mode == "LAB" else 2)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "GIF"])
def test_palettes_and_bitmaps(format):
    image = Image.fromarray(RGB).quantize(16)
    assert_close(read(saved(image, format)), np.asarray(image.convert("RGB")))
    assert_close(read(saved(GREY > 99, format)), 255 * (GREY > 99))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P1\n# note\n2 1\n10", [[0, 255]]),
        (b"P4 2 1\n\x80", [[0, 255]]),
        (b"P2 2 1 15\n5 15\n", [[85, 255]]),
        (b"P5 2 1 4095\n\x08\x00\x0f\xff", [[128, 255]]),
        (b"Pf 1 2 -1.0\n" + struct.pack("<2f", 1, 0.2), [[51], [255]]),
    ],
)
def test_pnm_variants(data, expected):
    assert read(data).tolist() == expected


def test_twelve_bit_jpeg():
    assert_close(read(bytes(imagecodecs.jpeg8_encode(RGB * np.uint16(16), 95, bitspersample=12))), RGB, 2)


def test_tiff_layouts():
    assert_close(read(tiff(np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig="separate")), RGB)
    assert_close(read(tiff(RGB, tile=(16, 16), compression="zstd")), RGB)
    assert_close(read(tiff(RGB, compression="jpeg")), RGB, 2)
    assert_close(read(tiff(255 - GREY, photometric="miniswhite")), GREY)


def test_previews_are_not_pages():
    assert_close(read(tiff(RGB, RGB[::2, ::2], RGB[::4, ::4])), RGB)
    assert_close(read(tiff(RGB[::8, ::8], RGB)), RGB)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "MPO"])
def test_animations_give_their_first_frame(format):
    data = saved(GREY, format, save_all=True, append_images=[Image.fromarray(255 - GREY)], lossless=True)
    assert_close(read(data), GREY, 1)


@pytest.mark.parametrize(
    "data",
    [
        BANDS,
        tiff(BANDS),
        tiff(BANDS, photometric="minisblack", planarconfig="contig"),
        tiff(np.moveaxis(BANDS, 2, 0), photometric="minisblack", planarconfig="separate"),
        tiff(*np.moveaxis(BANDS, 2, 0), metadata=None),
        tiff(np.moveaxis(BANDS, 2, 0), imagej=True, truncate=True),
        tiff(BANDS[..., :4]),
        tiff(BANDS[..., :4], photometric="rgb", extrasamples=["unspecified"]),
        BANDS[..., :4].astype(np.uint16),
    ],
    ids=["array", "rows", "samples", "planes", "pages", "imagej", "false alpha", "fourth", "deep fourth"],
)
def test_many_bands_need_a_choice(data):
    with pytest.raises(ImageError, match="`bands`"):
        read(data)
    assert_close(read(data, bands=(4, 3, 1)), BANDS[..., [3, 2, 0]])
    assert_close(read(data, bands=(2,)), BANDS[..., 1])
    with pytest.raises(ImageError, match="band 8"):
        survey(data, Reading(bands=(8,)))


def test_grey_stands_in_for_any_colour_band():
    assert_close(read(GREY, bands=(3, 2, 1)), GREY)


@pytest.mark.parametrize("bands", [(0,), (1, -2)])
def test_impossible_band_choices(bands):
    with pytest.raises(SettingsError, match="`bands`"):
        Reading(bands=bands)


@pytest.mark.parametrize("encode", [np.asarray, tiff, lambda pixels: saved(pixels, "PNG")])
def test_transparency(encode):
    shape = (X > 20) & (Y > 10)
    alpha = 255 * shape.astype(np.uint8)
    on_white = np.where(shape[..., None], RGB, 255)
    assert_close(read(encode(np.dstack([np.where(shape[..., None], RGB, NOISE), alpha]))), on_white)
    assert_close(read(encode(np.dstack([0 * RGB, alpha]))), 255 - alpha)
    assert_close(read(encode(np.dstack([0 * RGB + 255, alpha]))), alpha)
    with pytest.raises(ImageError, match="transparent"):
        read(encode(np.dstack([RGB, 0 * alpha])))


def test_half_transparency():
    straight = np.array([[[200, 100, 0, 51], [0, 0, 0, 255]]], np.uint8)
    assert read(straight).tolist() == [[[244, 224, 204], [0, 0, 0]]]
    premultiplied = tiff(np.array([[[40, 20, 0, 51], [0, 0, 0, 255]]], np.uint8), extrasamples=["assocalpha"])
    assert read(premultiplied).tolist() == [[[244, 224, 204], [0, 0, 0]]]


def test_one_coloured_pixel_makes_a_colour_picture():
    pixels = np.dstack([GREY] * 3)
    assert_close(read(pixels), GREY)
    pixels[1, 1, 2] += 1
    assert_close(read(pixels), pixels)


def test_big_jpegs_shrink_but_keep_twice_the_side():
    data = saved(cv2.resize(RGB, (640, 480)), "JPEG")
    for least_area, width in [(None, 640), (161 * 120, 640), (160 * 120, 320), (80 * 60, 160), (1, 80)]:
        pixels = decode(data, Reading(), least_area)
        assert pixels.shape[1] == width
        assert_close(cv2.resize(pixels, (64, 48), interpolation=cv2.INTER_AREA), RGB, 2)


def test_size_is_refused_from_the_header():
    data = saved(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    with pytest.raises(ImageError, match=r"400 megapixels.*`max_megapixels`"):
        read(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"some notes", "not a JPEG"),
        (b"<!DOCTYPE html>", "web page"),
        (bytes(128) + b"DICM", "DICOM"),
        (b"FUJIFILMCCD-RAW", "camera raw"),
        (tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "camera raw"),
        (tiff(RGB, tile=(16, 16), description="Aperio Image Library", metadata=None), "whole-slide"),
        (np.zeros(5), "shape"),
        (np.zeros((3, 32, 32)), "bands last"),
        (np.zeros((0, 5)), "no pixels"),
        (np.zeros((1, 1_000_001), np.uint8), "a side of over"),
        (np.zeros((5, 5), complex), "complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        read(data)


@pytest.mark.parametrize(
    "shape", [(1, 65_530), (65_530, 1, 3), (1, 1), (2, 3, 3), (1, 1_000_000), (700_000, 2)]
)
def test_extreme_shapes_can_be_framed_and_degraded(shape):
    frame = open_frame(tiff(np.full(shape, 200, np.uint8), photometric="rgb" if shape[2:] else None), FRAMING)
    working = frame.working(FRAMING.side)
    assert min(working.shape[:2]) >= 16 and (working == 200).all()
    for seed in range(12):
        copy = degraded_copy(frame, FRAMING, np.random.default_rng(seed))
        assert copy.shape == working.shape and 90 < copy.mean() < 230


def test_a_strip_too_long_for_jpeg_is_compressed_in_pieces():
    strip = np.linspace(0, 255, 140_000).astype(np.uint8)[None]
    for pixels in (strip, np.dstack([strip.T] * 3)):
        assert_close(compress(pixels, 90), pixels, 1)


def test_threads_agree():
    files = [saved(RGB, format) for format in FORMATS] * 4
    with ThreadPoolExecutor(4) as pool:
        for data, pixels in zip(files, pool.map(read, files), strict=True):
            assert_close(pixels, read(data))


def test_a_jpeg_imports_no_other_reader():
    script = (
        "import sys; from kscm_dask.images.decode import *; decode(sys.stdin.buffer.read(), Reading());"
        "assert not {'tifffile', 'pi_heif'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=saved(RGB, "JPEG"), check=True)
