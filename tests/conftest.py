import pytest
from hypothesis import settings

from kscm_dask.images import scenes
from tests.quick import train_quickly

# No deadline, as the first example pays for compilation.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder of images. Tests must not change it."""
    folder = tmp_path_factory.mktemp("demo")
    scenes.write_set(folder)
    return folder


@pytest.fixture(scope="module")
def quick_training():
    with pytest.MonkeyPatch.context() as patch:
        train_quickly(patch)
        yield
