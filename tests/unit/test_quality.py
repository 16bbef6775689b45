"""The measures of blur and compression."""

import numpy as np
import pytest

from kscm_dask.diagnostics.drift import Drift, Quality
from kscm_dask.features.degrade import blur, compress, dim, shrink
from kscm_dask.features.quality import MARGINS, FlawLimits, Flaws, measure_flaws
from kscm_dask.images import scenes
from kscm_dask.images.framing import Frame


def flaws(pixels, reduced=1.0):
    return measure_flaws(Frame(shrink(pixels, reduced), *pixels.shape[:2]), 128, 1.0)


@pytest.mark.parametrize(
    ("change", "reduced", "flaw"),
    [
        (lambda p: blur(p, 1.5), 1, "blur"),
        (lambda p: shrink(p, 0.4), 1, "blur"),
        (lambda p: compress(p, 25), 1, "blockiness"),
        (lambda p: compress(p, 25), 0.7, "blockiness"),
    ],
)
def test_a_poorer_image_has_more_of_its_flaw_and_a_darker_one_has_not(change, reduced, flaw):
    pixels = scenes.draw("city", np.random.default_rng(0))[0]
    clean, dark, poor = (getattr(flaws(p, reduced), flaw) for p in (pixels, dim(pixels, 0.6), change(pixels)))
    assert dark < clean + getattr(MARGINS, flaw) < poor


@pytest.mark.parametrize("shape", [(1, 1), (3, 500, 3), (16, 17), (23, 16, 5)])
def test_a_blank_of_any_shape_has_no_flaw(shape):
    assert flaws(np.full(shape, 7, np.uint8)) == pytest.approx((0, 0), abs=1e-3)


@pytest.mark.parametrize(
    ("trained", "label", "blurred", "expected"),
    [(50, 0, 60, True), (50, 0, 30, False), (50, 1, 100, False), (3, 0, 60, False), (3, 0, 100, True)],
)
def test_blur_is_judged_by_the_predicted_class_and_its_size(trained, label, blurred, expected):
    drift = Drift(np.array([trained] * 2), FlawLimits(1.0, np.array([[0.0, 0.0], [2.0, 0.0]])))
    for row in range(100):
        drift.add(label, 0.5, Quality(flaws=Flaws(1.0 if row < blurred else -1.0, 0.0)))
    assert drift.to_dict()["detected"] is expected
