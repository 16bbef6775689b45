"""The numerics of the labelling loop: choosing images, classes of one example, and giveaways."""

import numpy as np
import pytest

from kscm_dask.diagnostics.giveaways import by_greyness, by_size
from kscm_dask.learn import selection
from kscm_dask.learn.calibration import calibrate
from kscm_dask.learn.mixing import fit_mixing


def test_the_cover_equals_a_plain_greedy_search():
    rng = np.random.default_rng(0)
    points, weights, chosen = rng.normal(size=(60, 5)), rng.random(60), []
    alike = points @ points.T
    for _ in range(15):
        rest = [row for row in range(60) if row not in chosen]
        chosen.append(max(rest, key=lambda row: weights @ alike[:, [*chosen, row]].max(axis=1)))
    assert selection.cover(alike, weights, 15).tolist() == chosen


def test_every_cluster_gets_a_label_however_small():
    rng, cluster = np.random.default_rng(0), np.repeat(range(4), [100, 50, 20, 8])
    points = 6 * np.eye(4, 10)[cluster] + rng.normal(size=(len(cluster), 10))
    divergences = np.sum((points[:, None] - points) ** 2, axis=2)
    chosen = selection.cover(selection.resemblances(divergences, 0.5, 6), np.ones(len(cluster)), 6)
    assert set(cluster[chosen]) == {0, 1, 2, 3}


def test_equal_images_still_give_different_rows():
    alike = selection.resemblances(np.zeros((5, 5)), 0.5, 3)
    assert len(set(selection.cover(alike, np.zeros(5), 3))) == 3


def test_a_class_that_was_never_held_out_leaves_the_others_as_they_were():
    rng, labels = np.random.default_rng(0), np.tile([0, 2, 3], 100)
    scores, seen, folds = 2 * np.eye(4)[labels] + rng.normal(size=(300, 4)), [0, 2, 3], np.arange(300) % 5
    renumbered = np.maximum(labels - 1, 0)
    whole, part = fit_mixing(scores, labels, folds)[0], fit_mixing(scores[:, seen], renumbered, folds)[0]
    chances = whole.calibration.probabilities(whole(scores))
    among = chances[:, seen] / chances[:, seen].sum(axis=1, keepdims=True)
    assert among == pytest.approx(part.calibration.probabilities(part(scores[:, seen])))
    assert chances[:, 1].mean() == pytest.approx(0.02, abs=0.005)
    assert whole(np.array([0, 5, 0, 0])).argmax() == 1
    assert calibrate(scores, labels).probabilities(scores)[:, 1].mean() == pytest.approx(0.02)


@pytest.mark.parametrize("each", [2, 3, 5, 20])
def test_chance_gives_hardly_any_class_away(each):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], each)
    trials = [(rng.integers(100, 500, (2 * each, 2)), rng.random(2 * each) < 0.5) for _ in range(100)]
    assert sum(bool(by_size(sizes, labels) or by_greyness(grey, labels)) for sizes, grey in trials) <= 2


def test_a_giveaway_survives_a_stray_and_names_the_smaller_side():
    labels = np.repeat([0, 1, 2], 20)
    grey = (labels > 0) & (np.arange(60) != 30)
    assert by_greyness(grey, labels) == [("greyness", [0], "in colour")]
    sizes = np.where(grey[:, None], (64, 64), (48, 64))
    assert by_size(sizes, labels) == [("size", [0], "64 x 48 pixels")]
