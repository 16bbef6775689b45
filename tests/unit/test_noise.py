import numpy as np
import pytest

from kscm_dask.features.degrade import COPIES_AN_IMAGE, add_noise, degraded_copy
from kscm_dask.images.decode import Reading
from kscm_dask.images.framing import Frame, Framing
from kscm_dask.images.noise import Noise, denoise, excess_noise, fit_noise_limit, measure_noise
from tests.naive import features as naive

LIMIT = Noise(1.0, 1.0)


def waves(*shape):
    rows, columns = np.indices(shape[:2])
    grey = np.uint8(np.rint(128 + 30 * np.sin(rows / 3) * np.cos(columns / 4)))
    return grey if len(shape) == 2 else np.dstack([grey] * shape[2])


def error(pixels, clean):
    return np.sqrt(np.mean((pixels - clean.astype(float)) ** 2))


@pytest.mark.parametrize("shape", [(61, 83), (64, 64, 3), (250, 301, 3), (64, 64, 6)])
@pytest.mark.parametrize("sigma", [2, 5, 20])
def test_noise_is_measured_and_mostly_removed(shape, sigma):
    clean = waves(*shape)
    noisy = add_noise(clean, sigma, np.random.default_rng(0))
    noise = excess_noise(noisy, LIMIT)
    assert noise.brightness == pytest.approx(sigma, rel=0.3)
    assert noise.colour == pytest.approx(sigma * (len(shape) == 3), rel=0.3)
    assert error(denoise(noisy, noise), clean) < 0.65 * error(noisy, clean)
    assert excess_noise(clean, LIMIT) is None


@pytest.mark.parametrize("shape", [(8, 8), (9, 200), (61, 83)])
def test_the_measure_equals_that_of_plain_transforms(shape):
    grey = add_noise(waves(*shape), 7, np.random.default_rng(0))
    low, middle, high = naive.noise_powers(grey, 12)
    flattest = np.argsort(low, kind="stable")[:29]
    middle, high = middle[flattest].mean(), high[flattest].mean()
    expected = np.sqrt(np.clip((high - 0.45 * middle) / 0.55, 0, high))
    assert measure_noise(grey) == Noise(pytest.approx(expected, rel=1e-3), 0)


def test_grey_noise_in_a_colour_image_is_found():
    noisy = np.dstack([add_noise(waves(64, 64), 6, np.random.default_rng(0))] * 3)
    assert excess_noise(noisy, LIMIT) == Noise(pytest.approx(6 * 3**0.5, rel=0.3), 0)


@pytest.mark.parametrize("shape", [(8, 8), (9, 200, 3), (31, 10, 3), (16, 16, 7)])
def test_patches_add_up_to_the_image_at_any_size(shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.array_equal(denoise(pixels, Noise(1e-3, 1e-3)), pixels)


def test_tiny_and_flat_images_have_no_noise():
    assert measure_noise(np.random.default_rng(0).integers(256, size=(7, 50), dtype=np.uint8)) == Noise(0, 0)
    assert excess_noise(np.full((20, 20, 3), 255, np.uint8), Noise(0.01, 0.01)) is None


def test_the_limit_spares_the_grain_of_a_rare_class_but_not_one_odd_image():
    measured = [Noise(40, 40), *[Noise(0, 0)] * 200, *[Noise(8, 0)] * 3]
    assert fit_noise_limit(measured, np.array([0] * 201 + [1] * 3)) == Noise(10.75, 0.75)


def test_the_copies_of_one_image_differ_and_follow_the_seed():
    frame, framing = Frame(waves(64, 64, 3), 64, 64), Framing(Reading((), 250), 128, 256, LIMIT)
    first, again = (
        [degraded_copy(frame, framing, np.random.default_rng(0), n).tobytes() for n in range(COPIES_AN_IMAGE)]
        for _ in range(2)
    )
    assert first == again
    assert len(set(first)) == COPIES_AN_IMAGE
