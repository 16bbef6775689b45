"""Spreading scribbles over their pictures, and keywords beyond those that the chain holds."""

import cv2
import numpy as np
import pytest

from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords.fit import fit_teacher, fit_to_samples
from kscm_dask.keywords.mlp import logits
from kscm_dask.keywords.predict import smooth_scores
from kscm_dask.keywords.samples import Plan, block_shares, sample_windows
from kscm_dask.keywords.scales import scale_for_strokes
from kscm_dask.keywords.shares import estimate_shares
from kscm_dask.keywords.spreading import spread_labels
from kscm_dask.keywords.windows import label_image, network_inputs
from tests.map_scenes import COLOURS, picture, regions

TRUTH = regions(3, (320, 320), grain=80)
KNOWN = block_shares(TRUTH, (40, 40))[1]
EVERYWHERE = np.ones((40, 40), bool)


def draw(pixels, mask, valid=EVERYWHERE[:1, :1], teacher=None, blocks=2000):
    random = np.random.default_rng(0)
    return sample_windows(pixels, mask, valid, 1.0, Plan(0, blocks, True, None), 9, random, None, teacher)


def taught(samples):
    return fit_teacher(samples, 1, np.random.default_rng(0), 1.0)


@pytest.fixture(scope="module")
def scribbles():
    mask = np.full_like(TRUTH, UNLABELLED)
    mask[20::70] = TRUTH[20::70]
    return mask


@pytest.fixture(scope="module")
def teacher(scribbles):
    return taught(draw(picture(TRUTH), scribbles))


def test_full_masks_need_no_teacher():
    assert taught(draw(picture(TRUTH), TRUTH)) is None


def test_scribbles_spread_to_the_blocks_that_have_data(teacher, scribbles):
    valid = np.ones(TRUTH.shape, bool)
    valid[:, 240:] = False
    (sample,) = draw(picture(TRUTH), scribbles, valid, teacher)
    assert len(sample.inputs) == 40 * 30
    np.testing.assert_allclose(sample.shares.sum(axis=1), 1, atol=1e-5)
    assert (sample.block_keywords[:, 30:] == UNLABELLED).all()
    assert np.mean((sample.block_keywords == KNOWN.argmax(axis=2))[:, :30]) > 0.93


def test_a_rare_scribble_is_drawn_and_outweighs_the_teacher(teacher):
    mask = np.full_like(TRUTH, UNLABELLED)
    mask[80:88, 80:88] = 2
    (sample,) = draw(picture(np.zeros_like(TRUTH)), mask, teacher=teacher, blocks=20)
    assert sample.block_keywords[10, 10] == 2
    assert np.count_nonzero(sample.shares[:, 2] == 1) == 1


def test_the_emissions_adapt_to_a_picture_in_haze(teacher, scribbles):
    inputs = network_inputs((0.3 * picture(TRUTH) + 0.7 * COLOURS[2]).astype(np.uint8))
    known = block_shares(scribbles, (40, 40))[1]
    plain = smooth_scores(teacher, logits(teacher.network, inputs), np.ones(1))
    spread = spread_labels(teacher, 0, inputs, known, EVERYWHERE)
    before, after = (
        np.mean((each.argmax(axis=2) == KNOWN.argmax(axis=2))[~known.any(axis=2)]) for each in (plain, spread)
    )
    assert after > before + 0.08


def test_a_blank_picture_of_one_block_spreads(teacher):
    inputs = network_inputs(np.zeros((16, 16, 3), np.uint8))[:1, :1]
    spread = spread_labels(teacher, 0, inputs, np.array([[[0, 0.25, 0]]]), EVERYWHERE[:1, :1])
    np.testing.assert_allclose(spread, [[[0, 1, 0]]], atol=1e-6)


@pytest.mark.parametrize("true", [(0.85, 0.1, 0.05), (0.02, 0.49, 0.49)])
def test_shares_are_estimated_whatever_the_labels_shares(true):
    random = np.random.default_rng(0)
    labels, others = np.arange(9000) % 3, random.choice(3, 20_000, p=true)
    scores = [2 * (2 * np.eye(3)[each] + random.standard_normal((len(each), 3))) for each in (labels, others)]
    found = estimate_shares(scores[0], np.eye(3)[labels], scores[1], np.ones(len(others)))
    np.testing.assert_allclose(found, true, atol=0.025)


def test_a_rare_keyword_with_half_of_the_strokes_keeps_its_area():
    random, truth = np.random.default_rng(0), np.zeros((640, 640), np.uint8)
    truth[:, 288:352] = 1
    clouds = cv2.resize(random.normal(0, 16, (160, 160)), truth.shape)
    pixels = np.clip(110 + 12 * truth + clouds + random.normal(0, 5, truth.shape), 0, 255).astype(np.uint8)
    mask = np.full_like(truth, UNLABELLED)
    for column in (*range(292, 352, 16), 44, 164, 444, 580):
        mask[:, column] = truth[:, column]
    found = label_image(taught(draw(pixels, mask, blocks=20_000)), pixels, np.ones(1))[1]
    assert found.sum() / truth.sum() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("width", "scale"), [(1, 8), (4, 2), (24, None)])
def test_the_pixels_under_a_stroke_tell_how_fine_the_blocks_must_be(width, scale):
    truth, mask = np.zeros((96, 96), np.uint8), np.full((96, 96), UNLABELLED, np.uint8)
    truth[:, 40 : 40 + width] = mask[:, 40 + width // 2] = 1
    mask[:, 10] = 0
    assert scale_for_strokes([(picture(2 * truth), mask)], 1.0, [mask.size]) == scale


def test_sixteen_keywords_in_one_window_are_all_found():
    truth = np.kron(np.arange(16, dtype=np.uint8).reshape(4, 4), np.ones((48, 48), np.uint8))
    pixels = np.dstack([truth // 4 * 70, truth % 4 * 70, np.full_like(truth, 99)])
    annotator = fit_to_samples(draw(pixels, truth), 1, np.random.default_rng(0), scale=1.0)
    found = label_image(annotator, pixels, np.ones(1))[1]
    assert min(np.mean(found[truth == keyword] == keyword) for keyword in range(16)) > 0.9
