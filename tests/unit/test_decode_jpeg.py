import io
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from kscm_dask.errors import ImageError
from kscm_dask.images.decode import Reading, decode

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
PICTURE = cv2.resize(RANDOM.integers(0, 256, (32, 40, 3), dtype=np.uint8), (160, 128))
VIDEO = b"\0\0\0\x18ftypmp42" + RANDOM.bytes(5000)
END = b"\xff\xd9"


def jpeg(mode="RGB", pixels=PICTURE, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", quality=90, **options)
    return file.getvalue()


def relabelled(data, old, new):
    assert old in data
    return data.replace(old, new, 1)


KINDS = {
    "baseline": jpeg(),
    "grey": jpeg("L", optimize=True),
    "progressive": jpeg(progressive=True),
    "restarts": jpeg(restart_marker_rows=1),
    "CMYK": jpeg("CMYK"),
    "12-bit": bytes(imagecodecs.jpeg8_encode(PICTURE * np.uint16(16), 90, bitspersample=12)),
    "lossless": bytes(imagecodecs.jpeg8_encode(PICTURE, lossless=True)),
    "odd sampling": jpeg("CMYK", subsampling=2),
    "odd with restarts": jpeg("CMYK", subsampling=2, restart_marker_rows=1),
    "odd and progressive": jpeg("CMYK", subsampling=2, progressive=True),
}
each_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)
each_size = pytest.mark.parametrize("least_area", [None, 64])


@each_kind
@each_size
def test_a_picture_that_ends_early_is_refused_whatever_follows(data, least_area, capfd):
    part = data[: len(data) // 2]
    for rest in (b"", END, bytes(len(data)), bytes(len(data)) + END, VIDEO):
        with pytest.raises(ImageError, match=r"truncated|damaged"):
            decode(part + rest, Reading(), least_area)
    assert capfd.readouterr() == ("", "")


@each_kind
@each_size
def test_a_whole_picture_is_read_whatever_follows(data, least_area):
    whole = decode(data, Reading(), least_area)
    for rest in (b"", b"\xff", VIDEO, bytes(300), bytes(30) + END, b"\xff\xff" + END, END + VIDEO):
        np.testing.assert_array_equal(decode(data[:-2] + rest, Reading(), least_area), whole)


@pytest.mark.parametrize(
    "kind", ["baseline", "progressive", "restarts", "CMYK", "12-bit", "odd sampling", "odd with restarts"]
)
def test_damage_in_the_middle_is_refused(kind):
    data = KINDS[kind]
    middle = len(data) // 2
    for damaged in (data[:middle] + data[middle + 900 :], data[:middle] + data[middle - 900 :]):
        with pytest.raises(ImageError, match=r"truncated|damaged"):
            decode(damaged, Reading())


def test_lost_or_added_bytes_are_found_between_the_restart_markers_of_odd_sampling():
    data = KINDS["odd with restarts"]
    marker = data.index(b"\xff\xd3")
    for damaged in (data[: marker - 100] + data[marker:], data[:marker] + b"stray" * 8 + data[marker:]):
        with pytest.raises(ImageError, match="a part of"):
            decode(damaged, Reading())


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 3}])
@pytest.mark.parametrize("pixels", [PICTURE[:1, :1], PICTURE[:33, :17], PICTURE * 0], ids=range(3))
def test_tiny_and_flat_pictures_of_odd_sampling_are_whole(pixels, options):
    data = jpeg("CMYK", pixels, subsampling=2, optimize=True, **options)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    assert (np.atleast_3d(decode(data, Reading())) == expected).all()


def test_a_progressive_picture_that_lacks_scans_is_refused():
    data = KINDS["progressive"]
    with pytest.raises(ImageError, match="truncated"):
        decode(data[: data.rindex(b"\xff\xc4")], Reading())


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"JFIF\0\x01", b"JFIF\0\x03"), (b"\xff\xdb", b"stray\xff\xdb"), (b"\x11\0\x3f\0", b"\x11\0\0\0")],
)
def test_a_quirk_in_the_header_is_harmless_and_hides_no_damage(old, new):
    quirky = relabelled(KINDS["baseline"], old, new)
    np.testing.assert_array_equal(decode(quirky, Reading()), decode(KINDS["baseline"], Reading()))
    with pytest.raises(ImageError, match="premature end"):
        decode(quirky[:3000] + END, Reading())


@pytest.mark.parametrize("shrink", [1, 2, 4, 8])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_pixels_equal_pillows_at_every_scale(mode, shrink):
    data = jpeg(mode, PICTURE[:125, :157])
    image = Image.open(io.BytesIO(data))
    image.draft(None, (157 // shrink, 125 // shrink))
    expected = np.asarray(image.convert("L" if mode == "L" else "RGB"))
    np.testing.assert_array_equal(decode(data, Reading(), (157 // shrink) * (125 // shrink) // 4), expected)


def test_arithmetic_coding_reads_at_every_scale_beyond_the_first_64_kb():
    data = relabelled(jpeg("L", np.zeros((256, 256), np.uint8)), b"\xff\xc0", b"\xff\xc9")
    # No encoder is at hand, but empty data is valid in this coding, and fill bytes may precede a marker.
    header = data[: data.index(b"\xff\xda") + 10]
    whole = decode(header + END, Reading())
    small = decode(header + b"\xff" * 70_000 + END, Reading(), 256)
    assert small.shape == (32, 32)
    assert abs(small.mean() - whole.mean()) < 3
    with pytest.raises(ImageError, match=r"truncated|damaged"):
        decode(header, Reading())


def test_an_arithmetic_picture_that_was_cut_and_closed_is_refused():
    data = (Path(__file__).parent / "jpeg/arithmetic.jpg").read_bytes()  # by `cjpeg -arithmetic`
    assert np.abs(decode(data, Reading()) - PICTURE[:, :48, 0].astype(int)).mean() < 6
    with pytest.raises(ImageError, match="truncated"):
        decode(data[: len(data) // 3] + END, Reading())


def test_damage_inside_a_tiff_is_refused():
    file = io.BytesIO()
    tifffile.imwrite(file, PICTURE, compression="jpeg")
    data = file.getvalue()
    with pytest.raises(ImageError, match="damaged"):
        decode(data[:-3000] + END + data[-2998:], Reading())
