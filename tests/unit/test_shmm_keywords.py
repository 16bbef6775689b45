from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from kscm_dask.errors import KSCMError
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords import fit as fitting
from kscm_dask.keywords.fit import COMPONENTS, fit_to_samples, sample_pictures
from kscm_dask.keywords.mlp import Network, gradients
from kscm_dask.keywords.predict import annotate, paint
from kscm_dask.keywords.samples import block_shares
from kscm_dask.keywords.sides import have_sides
from tests.naive import shmm

SKY, GRASS, SEA, LAKE = 0, 3, 7, 200
COLOURS = {SKY: (200, 220, 250), GRASS: (40, 160, 40), SEA: (20, 40, 150), LAKE: (20, 40, 150)}


def fit_annotator(load, describe, labels, classes, *, mirror=True, components=COMPONENTS, seed=0):
    """Join the two steps that the pipeline runs as separate tasks."""
    random = np.random.default_rng(seed)
    reductions, samples = sample_pictures(load, describe, labels, mirror, components, random)
    return fit_to_samples(samples, classes, random, reductions)


def describe(pixels):
    """Two grids of different resolutions."""
    return [
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) / np.float32(255)
        for size in ((24, 20), (7, 7))
    ]


def scene(water, seed):
    """Sky above grass and water. Sea and lake look the same."""
    random = np.random.default_rng(seed)
    mask = np.full((60, 80), GRASS, np.uint8)
    left = random.integers(40)
    mask[:, left : left + 40] = water
    mask[: random.integers(10, 35)] = SKY
    pixels = random.integers(-20, 6, (60, 80, 3))
    for keyword, colour in COLOURS.items():
        pixels[mask == keyword] += colour
    return pixels.astype(np.uint8), mask


def fit(examples, labels, classes, **options):
    return fit_annotator(examples.__getitem__, describe, np.array(labels, int), classes, **options)


def accuracy(annotator, example, class_probabilities):
    pixels, mask = example
    return np.mean(annotate(annotator, describe(pixels), np.array(class_probabilities), mask.shape) == mask)


@pytest.fixture(scope="module")
def annotator():
    """Class 0 has sea, class 1 has lakes, and class 2 has no masks."""
    return fit([scene(water, seed) for water in (SEA, LAKE) for seed in range(5)], [0] * 5 + [1] * 5, 3)


def test_the_class_names_what_looks_alike(annotator):
    assert accuracy(annotator, scene(SEA, 99), [0.8, 0.2, 0]) > 0.94
    assert accuracy(annotator, scene(LAKE, 99), [0.2, 0.8, 0]) > 0.94


def test_a_class_without_masks_uses_what_the_others_taught(annotator):
    pixels, mask = scene(SEA, 98)
    found = annotate(annotator, describe(pixels), np.array([0, 0, 1.0]), mask.shape)
    assert np.mean(np.where(found == LAKE, SEA, found) == mask) > 0.94


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (301, 203)])
@pytest.mark.parametrize("value", [0, 255])
def test_flat_images_get_known_keywords_at_any_size(annotator, size, value):
    found = annotate(annotator, describe(np.full((*size, 3), value, np.uint8)), np.full(3, 1 / 3), size)
    assert (found.shape, found.dtype) == (size, np.uint8)
    assert set(np.unique(found)) <= set(COLOURS)


def test_one_class_with_scribbles_and_an_empty_mask():
    examples = [scene(SEA, seed) for seed in range(5)]
    for _, mask in examples:
        mask[np.arange(60) % 7 > 0] = UNLABELLED
    examples[0][1][:] = UNLABELLED
    assert accuracy(fit(examples, [0] * 5, 1), scene(SEA, 99), [1.0]) > 0.9


def test_one_flat_image_with_one_keyword():
    example = np.zeros((5, 5, 3), np.uint8), np.full((5, 5), SEA, np.uint8)
    assert accuracy(fit([example], [0], 1), example, [1.0]) == 1


def test_without_the_mirror_left_and_right_can_be_keywords():
    example = np.zeros((40, 40, 3), np.uint8), np.repeat([[1] * 20 + [2] * 20], 40, axis=0).astype(np.uint8)
    assert accuracy(fit([example], [0], 1, mirror=False), example, [1.0]) > 0.99


def test_keywords_that_have_sides_are_not_mirrored():
    example = np.zeros((40, 40, 3), np.uint8), np.repeat([[1] * 20 + [2] * 20], 40, axis=0).astype(np.uint8)
    assert accuracy(fit([example] * 8, [0] * 8, 1), example, [1.0]) > 0.99
    assert not have_sides([example[1]] * 3)
    assert not have_sides([example[1], example[1], example[1][:, ::-1].copy()] * 50)


@pytest.mark.parametrize("count", [0, 2])
def test_nothing_labelled_is_an_error(count):
    empty = np.zeros((9, 9, 3), np.uint8), np.full((9, 9), UNLABELLED, np.uint8)
    with pytest.raises(KSCMError, match="masks"):
        fit([empty] * count, [0] * count, 1)


def test_many_masks_are_sampled_evenly_and_repeatably(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_IMAGES", 4)
    monkeypatch.setattr(fitting, "_PCA_IMAGES", 2)
    labels = np.repeat([0, 1], [5000, 2])
    loaded = []

    def load(index):
        loaded.append(index)
        return scene(SEA, index)

    first, again = (fit_annotator(load, describe, labels, 2, components=[3, 2]) for _ in range(2))
    assert np.bincount(labels[loaded]).tolist() == [6, 6]
    assert [len(reduction.basis) for reduction in first.reductions] == [3, 2]
    np.testing.assert_equal(astuple(first), astuple(again))


def test_painting_puts_the_border_between_block_centres():
    posteriors = np.array([[[1.0, 0.0], [0.0, 1.0]]])
    assert paint(posteriors, np.array([4, 9]), (1, 6)).tolist() == [[4, 4, 4, 9, 9, 9]]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 4), st.integers(4, 13), st.integers(4, 13)
)
def test_block_shares_match_a_count_of_pixels(seed, rows, columns, height, width):
    mask = np.random.default_rng(seed).choice(np.array([0, 5, 254, UNLABELLED], np.uint8), (height, width))
    keywords, shares = block_shares(mask, (rows, columns))
    assert keywords.tolist() == sorted(set(mask.ravel().tolist()) - {UNLABELLED})
    for column, keyword in enumerate(keywords):
        np.testing.assert_allclose(shares[..., column], shmm.block_shares(mask, (rows, columns), keyword))


def test_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    network = Network(*(random.standard_normal(shape) for shape in ((3, 5), 5, (5, 2), 2)))
    inputs, targets, offsets, kept = (random.random((6, width)) for width in (3, 2, 2, 5))

    def loss(net):
        units = np.maximum(inputs @ net.hidden + net.hidden_bias, 0) * kept
        return (
            -np.sum(targets * log_softmax(units @ net.output + net.output_bias + offsets, axis=1))
            / targets.sum()
        )

    slopes = gradients(network, inputs, targets, offsets, kept)
    for (name, array), slope in zip(vars(network).items(), slopes, strict=True):
        step = 1e-7 * random.standard_normal(array.shape)
        change = loss(replace(network, **{name: array + step})) - loss(network)
        assert change == pytest.approx(np.sum(slope * step), rel=1e-3)


def test_a_faint_and_rare_keyword_keeps_its_area():
    def example(seed):
        random, mask = np.random.default_rng(seed), np.zeros((80, 80), np.uint8)
        cv2.circle(mask, random.integers(15, 65, 2).tolist(), 10, 1, -1)
        pixels = 100 + 12 * mask[..., None] + 40 * random.standard_normal((80, 80, 1))
        return np.clip(pixels, 0, 255).astype(np.uint8).repeat(3, axis=2), mask

    annotator, tests = fit([example(seed) for seed in range(40)], [0] * 40, 1), map(example, range(100, 140))
    areas = [
        (annotate(annotator, describe(x), np.ones(1), mask.shape).sum(), mask.sum()) for x, mask in tests
    ]
    found, true = np.sum(areas, axis=0)
    assert found / true == pytest.approx(1, abs=0.15)
