import io

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from kscm_dask.images.decode import Reading, decode
from kscm_dask.images.framing import Framing, open_frame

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
