"""The estimates of memory and disk are not below what training takes, nor several times above."""

import tracemalloc

import numpy as np
import pytest

from kscm_dask import KSCMClassifier
from kscm_dask.config import make_settings
from kscm_dask.pipeline import sizes
from kscm_storage import cache
from tests.copy_sets import drawn_scenes

CLASSES = 5
# Next to no work for each image, so that the matrices are all that counts.
BARE = {"side": 16, "cues": ["moments"], "states": 1, "gaussians": 1, "symmetry": "none", "projection": "off"}
BARE |= {"gamma": 0.5, "C": 10, "weights": {"moments": 1, "layout": 0, "joint": 0}}


def assert_near(estimate, real):
    assert real <= estimate <= 3 * real, f"{estimate / 1e6:.1f} MB estimated, {real / 1e6:.1f} MB used"


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def fit(images, work, **settings):
    return KSCMClassifier(work=work, n_jobs=2, **settings).fit(images, np.arange(len(images)) % CLASSES)


@pytest.mark.parametrize("more", [{}, {"exact_limit": 10, "landmarks": 800}], ids=["exact", "landmarks"])
def test_what_grows_with_the_number_of_images(more, tmp_path, monkeypatch):
    rng, settings = np.random.default_rng(0), BARE | more
    images = [rng.integers(0, 40 + 40 * (row % CLASSES), (16, 16, 3), np.uint8) for row in range(1600)]
    fit(images[:15], None, **settings)  # the base of the estimate has the libraries, and the cache
    monkeypatch.setattr(cache, "CACHE_BYTES", 0)
    tracemalloc.start()
    try:
        fit(images, tmp_path, **settings)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    estimate = sizes.training_bytes(make_settings(settings), len(images), CLASSES)
    assert_near(estimate.memory - sizes.BASE_MEMORY, peak)
    assert_near(estimate.disk, on_disk(tmp_path))


@pytest.mark.parametrize("settings", [{"side": 256}, {"side": 64, "states": 2, "gaussians": 64}], ids=repr)
def test_what_grows_with_the_model(settings, tmp_path):
    length = fit(drawn_scenes(15), tmp_path, **settings).info()["fitted"]["vector_length"]
    assert_near(sizes.vector_bytes(make_settings(settings), CLASSES), length)
    assert_near(sizes.training_bytes(make_settings(settings), 15, CLASSES).disk, on_disk(tmp_path))
