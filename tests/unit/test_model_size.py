"""The size of the reference HMM follows the number of classes, unless it is set or tuned."""

import pytest

from kscm_dask.config import make_settings
from kscm_dask.config.model_size import is_folded, open_sizes
from kscm_dask.pipeline.sizes import vector_bytes


@pytest.mark.parametrize(
    ("given", "classes", "sizes"),
    [
        ({}, 0, [(2, 30)]),
        ({}, 20, [(2, 30)]),
        ({}, 21, [(4, 24)]),
        ({}, 41, [(8, 16)]),
        ({"states": 3}, 101, [(3, 16)]),
        ({"gaussians": 5}, 2, [(2, 5)]),
        ({"preset": "accurate"}, 2, [(2, 64)]),
        ({"method": "dthmm"}, 2, [(8, 4)]),
        ({"preset": "paper"}, 50, [(4, 2), (2, 2), (4, 4)]),
        ({"preset": "paper", "states": 3}, 50, [(3, 2), (3, 4)]),
    ],
)
def test_the_open_sizes(given, classes, sizes):
    assert open_sizes(make_settings(given), classes) == sizes


@pytest.mark.parametrize(
    ("given", "classes", "blocks", "folded"),
    [
        ({}, 20, 1e6, True),
        ({"symmetry": "full"}, 0, 5e6, True),
        ({}, 20, 9e5, False),
        ({}, 21, 5e6, False),
        ({"symmetry": "none"}, 2, 5e6, False),
        ({"gaussians": 36}, 2, 5e6, False),
        ({"preset": "accurate"}, 2, 5e6, False),
    ],
)
def test_only_large_sets_of_few_classes_get_a_folded_model(given, classes, blocks, folded):
    assert is_folded(make_settings(given), classes, blocks) == folded


def test_an_estimate_without_the_classes_allows_for_the_largest_model():
    settings = make_settings({})
    assert vector_bytes(settings, 15) < vector_bytes(settings, 101) == vector_bytes(settings)
