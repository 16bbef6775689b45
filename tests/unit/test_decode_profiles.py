import io
import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from kscm_dask.images.decode import Reading, decode
from kscm_dask.images.framing import Framing, open_frame
from kscm_dask.images.raster import Window
from kscm_dask.images.readers import open_raster
from kscm_dask.images.stated_colour import profile_of_codes
from kscm_dask.images.windows import WindowReader

pytestmark = pytest.mark.filterwarnings("error")

SRGB = cv2.resize(np.random.default_rng(0).integers(30, 226, (3, 4, 3), dtype=np.uint8), (128, 96))
PRIMARIES = [0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1]
PROPHOTO = imagecodecs.cms_profile("rgb", whitepoint=[0.3457, 0.3585, 1], primaries=PRIMARIES, gamma=1.8)
WIDE = np.asarray(
    ImageCms.profileToProfile(Image.fromarray(SRGB), ImageCms.createProfile("sRGB"), io.BytesIO(PROPHOTO))
)


def saved(pixels, format, profile, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, icc_profile=profile, **options)
    return file.getvalue()


def distance(pixels, expected):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_wide_colours_become_srgb(format):
    data = saved(WIDE, format, PROPHOTO, **({} if format == "TIFF" else {"quality": 98}))
    assert distance(WIDE, SRGB) > 12
    assert distance(decode(data, Reading()), SRGB) < 2.5
    framing = Framing(Reading(), 32, 32)
    assert distance(open_frame(data, framing).pixels, open_frame(SRGB, framing).pixels) < 2.5


def test_a_profile_applies_to_deep_and_transparent_pictures():
    file = io.BytesIO()
    tifffile.imwrite(file, WIDE * np.uint16(257) + 1, iccprofile=PROPHOTO)
    assert distance(decode(file, Reading()), SRGB) < 1
    alpha = np.tile(np.array([0, 255], np.uint8), (96, 64))
    flattened = decode(saved(np.dstack([WIDE, alpha]), "PNG", PROPHOTO), Reading())
    assert distance(flattened, np.where(alpha[..., None], SRGB, 255)) < 1


def test_a_profile_in_several_jpeg_segments_is_joined():
    assert distance(decode(saved(WIDE, "JPEG", PROPHOTO + bytes(150_000), quality=98), Reading()), SRGB) < 2.5


def test_grey_follows_the_profiles_curve_and_stays_grey():
    ramp = np.arange(256, dtype=np.uint8)[None]
    light = (ramp / 255) ** 1.8
    expected = 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    for pixels, profile in [
        (ramp, imagecodecs.cms_profile("gray", gamma=1.8)),
        (np.dstack([ramp] * 3), PROPHOTO),
    ]:
        assert distance(decode(saved(pixels, "PNG", profile), Reading()), expected) < 0.5


@pytest.mark.parametrize(
    "profile",
    [
        imagecodecs.cms_profile("srgb"),
        imagecodecs.cms_profile("gray", gamma=1.0),
        PROPHOTO[:200],
        b"no profile",
    ],
    ids=["sRGB", "for other bands", "cut", "nonsense"],
)
def test_needless_and_unusable_profiles_change_nothing(profile):
    assert distance(decode(saved(SRGB, "TIFF", profile), Reading()), SRGB) == 0


def test_a_gamma_close_to_srgb_and_chosen_bands_are_left_alone():
    grey = SRGB[..., 0]
    assert (
        distance(decode(saved(grey, "PNG", imagecodecs.cms_profile("gray", gamma=2.2)), Reading()), grey) == 0
    )
    assert distance(decode(saved(WIDE, "PNG", PROPHOTO), Reading(bands=(1, 2, 3))), WIDE) == 0


def png(samples, **chunks):
    data = bytes(imagecodecs.png_encode(samples))
    bodies = [name.encode() + content for name, content in chunks.items()]
    framed = [
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies
    ]
    return data[:33] + b"".join(framed) + data[33:]


def numbers(*values):
    return struct.pack(f">{len(values)}I", *(round(1e5 * value) for value in values))


def quantised(signal, bits):
    return np.rint(signal * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    shown = light * 203 / 1000
    scene = shown * (shown @ [0.2627, 0.678, 0.0593])[..., None] ** (1 / 1.2 - 1)
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


LIGHT = ((SRGB / 255 + 0.055) / 1.055) ** 2.4
P3_LIGHT = LIGHT @ np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]).T
P3 = 1.055 * P3_LIGHT ** (1 / 2.4) - 0.055
BT2020 = LIGHT @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
SRGB_XY = numbers(0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
P3_XY = numbers(0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)


@pytest.mark.parametrize(
    ("signal", "bits", "chunks", "tolerance"),
    [
        (LIGHT, 8, {"gAMA": numbers(1)}, 1),
        (LIGHT, 16, {"gAMA": numbers(1)}, 0.01),
        (LIGHT ** (1 / 1.8), 8, {"gAMA": numbers(1 / 1.8), "cHRM": SRGB_XY}, 0.5),
        (P3, 8, {"gAMA": numbers(1 / 2.2), "cHRM": P3_XY}, 0.5),
        (P3, 8, {"cICP": bytes([12, 13, 0, 1]), "gAMA": numbers(1)}, 0.5),
        ((16 + SRGB / 255 * 219) / 255, 8, {"cICP": bytes([1, 1, 0, 0])}, 0.5),
        (pq(BT2020), 16, {"cICP": bytes([9, 16, 0, 1])}, 0.1),
    ],
    ids=["linear", "deep linear", "gamma 1.8", "P3 by cHRM", "P3 by cICP", "narrow range", "PQ"],
)
def test_a_png_that_states_its_colours_equals_its_srgb_twin(signal, bits, chunks, tolerance):
    data = png(quantised(signal, bits), **chunks)
    assert distance(decode(data, Reading()), SRGB) < tolerance
    window, _ = WindowReader(open_raster(io.BytesIO(data)), Reading()).read(Window(0, 0, *SRGB.shape[:2]))
    assert distance(window, SRGB) < tolerance


def test_hlg_gives_the_greys_of_its_twin_and_nearly_its_colours():
    def read(light):
        return decode(png(quantised(hlg(light), 16).copy(), cICP=bytes([9, 18, 0, 1])), Reading())

    assert distance(read(LIGHT[..., [1, 1, 1]]), SRGB[..., 1]) < 0.5
    assert distance(read(BT2020), SRGB) < 9


@pytest.mark.parametrize(("signal", "bits", "codes"), [(P3, 8, (12, 13)), (pq(BT2020), 10, (9, 16))])
def test_an_avif_that_states_its_colours_equals_its_srgb_twin(signal, bits, codes):
    options = {"bitspersample": bits, "primaries": codes[0], "transfer": codes[1], "speed": 10}
    data = bytes(imagecodecs.avif_encode(quantised(signal, bits), **options))
    assert distance(decode(data, Reading()), SRGB) < 2


def test_a_translucent_linear_png_equals_its_twin():
    alpha = SRGB[..., 0]
    linear = png(np.dstack([quantised(LIGHT, 8), alpha]), gAMA=numbers(1))
    assert distance(decode(linear, Reading()), decode(png(np.dstack([SRGB, alpha])), Reading())) < 1


def test_a_heic_follows_its_colour_codes():
    plain = (Path(__file__).parent / "heic/colour.heic").read_bytes()
    as_p3 = decode(plain.replace(b"nclx\0\x01", b"nclx\0\x0c"), Reading())
    stored = decode(plain, Reading())
    assert distance(as_p3, decode(png(stored, cICP=bytes([12, 13, 0, 1])), Reading())) == 0
    assert distance(as_p3, stored) > 1


@pytest.mark.parametrize(
    ("samples", "chunks"),
    [
        (SRGB, {"gAMA": numbers(1 / 2.2), "cHRM": SRGB_XY}),
        (SRGB, {"gAMA": numbers(1), "sRGB": b"\0"}),
        (SRGB, {"cICP": bytes([1, 13, 0, 1])}),
        (SRGB, {"gAMA": numbers(0), "cHRM": bytes(32)}),
        (SRGB, {"gAMA": b"\1", "cHRM": b"", "cICP": b"\x09"}),
        (quantised(LIGHT[..., 0], 16), {"gAMA": numbers(1)}),
    ],
    ids=["gamma 2.2", "sRGB", "sRGB by cICP", "zeros", "cut", "measurements"],
)
def test_ordinary_pngs_and_measurements_are_not_converted(samples, chunks):
    np.testing.assert_array_equal(decode(png(samples, **chunks), Reading()), decode(samples, Reading()))


@pytest.mark.parametrize("bands", [1, 3])
def test_deep_linear_samples_keep_their_shadows(bands):
    levels = np.dstack([np.arange(256).reshape(16, 16)] * bands)
    light = np.where(levels < 11, levels / 255 / 12.92, ((levels / 255 + 0.055) / 1.055) ** 2.4)
    profile = imagecodecs.cms_profile("gray", gamma=1.0) if bands == 1 else profile_of_codes(1, 8)
    tifffile.imwrite(file := io.BytesIO(), quantised(light, 16).squeeze(), iccprofile=profile)
    np.testing.assert_array_equal(decode(file, Reading()), levels[..., 0])
