import io
import pickle
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile

from kscm_dask.errors import ImageError
from kscm_dask.images.decode import Reading, decode, fit_ranges, survey
from kscm_dask.images.scales import MixedDepthsError

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
TWINS = [RANDOM.integers(0, top + 1, (64, 64), dtype=np.uint8) for top in (255, 250, 180, 120, 40, 8)]
BRIGHT = TWINS[0]


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def deepened(pixels, white, dtype=np.uint16):
    scaled = pixels / 255 * white
    return (scaled if np.dtype(dtype).kind == "f" else scaled.round()).astype(dtype)


def fitted(images):
    return Reading(ranges=fit_ranges(survey(image, Reading()) for image in images))


def assert_twins(images, reading, twins=TWINS):
    for image, twin in zip(images, twins, strict=True):
        np.testing.assert_array_equal(decode(image, reading), twin)


@pytest.mark.parametrize("encode", [np.asarray, tiff, lambda samples: tiff(samples, byteorder=">")])
@pytest.mark.parametrize(
    ("white", "dtype"),
    [
        *[(white, "uint16") for white in (255, 1023, 4095, 16383, 65535)],
        *[(1, dtype) for dtype in ("float16", "float32", "float64")],
        (255, "float32"),
        (255, "int64"),
        (4095, "int16"),
    ],
)
def test_a_deep_set_reads_as_its_8_bit_twin(white, dtype, encode):
    images = [encode(deepened(twin, white, dtype)) for twin in TWINS]
    assert_twins(images, fitted(images))
    assert fitted(images) == fitted(images[::-1])
    assert_twins(images[:1], Reading(), [BRIGHT])  # alone, as with a model of 8-bit files


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.jpeg2k_encode])
def test_twelve_bit_colour_keeps_its_low_byte(encode):
    colour = np.dstack(TWINS[:3])
    assert_twins([bytes(encode(deepened(colour, 4095)))], Reading(), [colour])


def test_widened_files_are_exact_and_leave_the_rule_to_the_others():
    widened = [twin * np.uint16(step) for twin, step in zip(TWINS, [257, 256] * 3, strict=True)]
    twelve_bit = [deepened(twin, 4095) for twin in TWINS]
    assert fitted(widened[-2:]).ranges == (("uint16", 0, 65535),)
    assert_twins(widened + twelve_bit, fitted(widened + twelve_bit), TWINS * 2)


def test_floats_of_both_conventions_mix():
    images = [deepened(BRIGHT, white, "float32") for white in (1, 255)]
    for training in (images, images[:1], images[1:]):
        assert_twins(images, fitted(training), [BRIGHT] * 2)


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [
        (-1, 1, "float32"),
        (-1024, 3056, "int16"),
        (290, 300, "float32"),
        (0, 1e-6, "f8"),
        (29000, 29510, "u2"),
    ],
)
def test_other_scales_span_the_set(black, white, dtype):
    ends = np.tile(np.array([0, 255], np.uint8), (64, 32))
    twins = [ends, *TWINS]
    images = [(black + deepened(twin, white - black, "float64") + 1e-12).astype(dtype) for twin in twins]
    assert_twins(images, fitted(images), twins)


def test_hot_pixels_are_clipped():
    images = [deepened(twin, 4095) for twin in TWINS]
    twins = [twin.copy() for twin in TWINS]
    for image, twin in zip(images, twins, strict=True):
        image[3, :10], twin[3, :10] = 60_000 + np.arange(10), 255
    assert_twins(images, fitted(images), twins)


def test_one_odd_file_is_refused_and_spoils_nothing():
    images = [deepened(twin, 4095) for twin in TWINS]
    odd = deepened(BRIGHT, 60_000)
    reading = fitted([odd, *images])
    assert_twins(images, reading)
    with pytest.raises(ImageError, match="white at 4095"):
        decode(odd, reading)


@pytest.mark.parametrize(
    ("marker", "white", "dtype", "tagged"),
    [
        (np.nan, 1, "float32", False),
        (-np.inf, 1, "float32", False),
        (-3.4e38, 1, "float32", False),
        (-9999, 1, "float32", False),
        (-32768, 4095, "int16", False),
        (50_000, 4095, "uint16", True),
    ],
)
def test_missing_values_are_black(marker, white, dtype, tagged):
    images = [deepened(twin, white, dtype) for twin in TWINS]
    for image in images:
        image[:40] = marker
    files = [tiff(image, extratags=[(42113, "s", 0, str(marker))] if tagged else []) for image in images]
    assert_twins(files, fitted(files), [np.vstack([0 * twin[:40], twin[40:]]) for twin in TWINS])


def test_an_image_of_nothing_but_nan_is_refused():
    with pytest.raises(ImageError, match="NaN"):
        survey(np.full((8, 8), np.nan), Reading())


def test_an_image_on_a_smaller_scale_is_refused_unless_the_set_held_such():
    bright, dim = deepened(BRIGHT, 65_000), deepened(BRIGHT, 4095)
    with pytest.raises(ImageError, match="white at 65535"):
        decode(dim, fitted([bright]))
    assert decode(dim, fitted([bright, dim])).max() == 16


@pytest.mark.parametrize(("white", "dtype"), [(1, "float32"), (255, "float32"), (4095, "uint16")])
def test_dark_and_flat_images_keep_their_brightness(white, dtype):
    reading = fitted([deepened(BRIGHT, white, dtype)])
    twins = [TWINS[-1 if dtype == "float32" else -2], *(np.full((8, 8), level) for level in (0, 1, 100, 255))]
    assert_twins([deepened(twin, white, dtype) for twin in twins], reading, twins)


def test_hidden_samples_have_no_say_in_the_scale():
    colour = np.dstack(TWINS[:3])
    image = np.dstack([deepened(colour, 4095), np.full((64, 64), 65535, np.uint16)])
    image[:32] = (60_000, 50_000, 40_000, 0)
    colour[:32] = 255
    assert_twins([image], fitted([image]), [colour])


def test_booleans_and_masked_arrays():
    assert decode(np.array([[True, False]]), Reading()).tolist() == [[255, 0]]
    masked = np.ma.masked_greater(np.array([[0.2, 1.0, 77.0]]), 1)
    assert decode(masked, Reading()).tolist() == [[51, 255, 0]]


def test_8_bit_sets_need_no_rule():
    assert fitted(TWINS).ranges == ()


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("f4", "-9999"),
        ("f4", "1e+20"),
        ("f4", "-3.4028234663852886e+38"),
        ("f4", "3.40282e+38"),
        ("f4", "-999.9"),
        ("f4", "nan"),
        ("f8", "-1.7976931348623157e+308"),
        ("i2", "32767"),
        ("i2", "500.0"),
        ("i4", "2147483647"),
    ],
)
def test_nodata_hides_only_its_own_value(dtype, text):
    def tagged(samples):
        return tiff(samples, extratags=[(42113, "s", 0, text)])

    ramp = np.tile(np.array([-400, 0, 400], dtype), (40, 20))
    ramp[:10] = np.finfo("f4").max if text == "3.40282e+38" else float(text)
    expected = np.tile([0, 128, 255], (40, 20))
    expected[:10] = 0
    files = [tagged(ramp), tagged(np.zeros_like(ramp))]
    assert_twins(files, fitted(files), [expected, np.full_like(expected, 128)])


@pytest.mark.parametrize("text", ["-99999", "0.5", "nan", "none", ""])
def test_nodata_that_no_sample_can_hold_hides_nothing(text):
    data = tiff(np.tile(np.array([-400, 0, 400], "i2"), (40, 20)), extratags=[(42113, "s", 0, text)])
    assert decode(data, Reading())[0, :3].tolist() == [0, 128, 255]


def png_with_bits(samples):
    data, chunk = bytes(imagecodecs.png_encode(samples)), b"sBIT\x0c"
    return data[:33] + struct.pack(">I", 1) + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


@pytest.mark.parametrize(
    "encode",
    [
        png_with_bits,
        lambda samples: tiff(samples, extratags=[(281, "H", 1, 4095)]),
        lambda samples: tiff(samples, ome=True, metadata={"SignificantBits": 12}),
        lambda samples: bytes(imagecodecs.jpeg2k_encode(samples, bitspersample=12)),
        lambda samples: bytes(imagecodecs.jpeg8_encode(samples, lossless=True, bitspersample=12)),
    ],
    ids=["sBIT", "MaxSampleValue", "OME", "JPEG 2000", "lossless JPEG"],
)
def test_files_that_state_12_bits_mix_with_16(encode):
    twelve, sixteen = [encode(deepened(t, 4095)) for t in TWINS], [deepened(t, 65_500) for t in TWINS]
    assert_twins(twelve + sixteen, fitted(twelve + sixteen), TWINS * 2)
    for reading in (fitted(twelve), fitted(sixteen[:1]), Reading()):
        assert_twins(twelve, reading)


def test_a_png_that_was_scaled_up_from_its_stated_bits_is_16_bit():
    images = [png_with_bits(deepened(twin, 65_500)) for twin in TWINS[:-1]]
    assert_twins(images, fitted(images), TWINS[:-1])


def exposures(white, gains):
    """Noise whose brightest values are these shares of white, and clipped there."""
    light = np.random.default_rng(1).random((len(gains), 48, 48)) * np.reshape(gains, (-1, 1, 1))
    return list(np.rint(np.minimum(light, 1) * white).astype(np.uint16))


@pytest.mark.parametrize(
    ("few", "many", "gains"),
    [
        (4095, 65535, np.linspace(0.6, 1, 12)),
        (4095, 65535, np.linspace(0.3, 0.6, 12)),
        (1023, 65535, np.linspace(0.6, 1, 12)),
        (255, 65535, np.linspace(0.6, 1, 12)),
    ],
)
def test_a_mix_of_unstated_depths_names_the_smaller_group(few, many, gains):
    shallow, deep = exposures(few, gains), exposures(many, gains)
    for images, odd in [(deep * 2 + shallow, range(24, 36)), ([BRIGHT, *deep, *shallow * 2], range(1, 13))]:
        with pytest.raises(MixedDepthsError, match="12 of the images") as caught:
            fitted(images)
        assert pickle.loads(pickle.dumps(caught.value)).indices == tuple(odd)


@pytest.mark.parametrize("gains", [[0.95], [0.4], [0.3, 0.7], [0.35, 0.4, 0.45, 0.5]])
@pytest.mark.parametrize("white", [255, 1023, 4095])
def test_a_few_files_of_a_smaller_unstated_depth_are_named(white, gains):
    with pytest.raises(MixedDepthsError) as caught:
        fitted(exposures(white, gains) + exposures(65535, np.linspace(0.4, 0.9, 20)))
    assert caught.value.indices == tuple(range(len(gains)))


@pytest.mark.parametrize("white", [1023, 4095, 16383])
def test_saturation_shows_the_depth(white):
    shallow, deep = exposures(white, [1.1, 1.3]), exposures(65535, [1.1, 1.3, 0.5, 0.9])
    reading = fitted(shallow + deep)
    for image, twin in zip(shallow, deep, strict=False):
        np.testing.assert_allclose(decode(image, reading), decode(twin, reading), atol=1)
    with pytest.raises(MixedDepthsError) as caught:
        fitted(shallow + deep + exposures(white, [0.5]))
    assert caught.value.indices == (6,)


@pytest.mark.parametrize(
    "dark",
    [
        [0.0002],
        [0.06, 0.1, 0.2],
        [0.05] * 20,
        [0.03] * 20,
        [0.25] * 20,
        np.geomspace(0.002, 0.5, 60),
        np.linspace(0.04, 0.08, 30),
    ],
)
def test_dark_16_bit_images_stay_dark(dark):
    images = exposures(65535, [*np.linspace(0.9, 1.2, 20), *dark])
    assert_twins(images, fitted(images), [(image / 257 + 0.5).astype(np.uint8) for image in images])
