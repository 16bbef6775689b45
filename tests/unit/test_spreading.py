"""Spreading scribbles over their pictures, and keywords beyond those that the chain holds."""

import numpy as np
import pytest

from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords.fit import fit_teacher, fit_to_samples
from kscm_dask.keywords.mlp import logits
from kscm_dask.keywords.predict import smooth_scores
from kscm_dask.keywords.samples import Plan, block_shares, sample_windows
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


def test_sixteen_keywords_in_one_window_are_all_found():
    truth = np.kron(np.arange(16, dtype=np.uint8).reshape(4, 4), np.ones((48, 48), np.uint8))
    pixels = np.dstack([truth // 4 * 70, truth % 4 * 70, np.full_like(truth, 99)])
    annotator = fit_to_samples(draw(pixels, truth), 1, np.random.default_rng(0), scale=1.0)
    found = label_image(annotator, pixels, np.ones(1))[1]
    assert min(np.mean(found[truth == keyword] == keyword) for keyword in range(16)) > 0.9
