"""Self-training, and what it says of a pool, on points that were labelled for being hard."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kscm_dask.learn.selection import uncertainty
from kscm_dask.learn.self_training import self_train
from kscm_dask.learn.svm import SVMProblem, fit_exact

POOL, NEW = np.arange(600), np.arange(600, 1600)


def draw(seed, shares=(0.2,) * 5):
    """Give the divergences from the pool and the classes of points of which some are far clearer."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), len(POOL) + len(NEW), p=shares)
    points = rng.normal(size=(len(labels), 120))
    points[np.arange(len(labels)), labels] += rng.uniform(1.5, 6.5, len(labels))
    return cdist(points, points[POOL], "sqeuclidean").astype(np.float32), labels


def plain(count):
    return np.tile([0.0, 1.0, 0.0], (count, 1))


def fit(divergences, labels, rows):
    problem = SVMProblem(labels[rows], np.arange(len(rows)), plain(len(rows)), 0.5, 100.0, False)
    return fit_exact(divergences[np.ix_(rows, rows)], problem, map)[0]


def label_in_rounds(divergences, labels):
    rows = POOL[:40]
    for _ in range(3):
        rest, svm = np.setdiff1d(POOL, rows), fit(divergences, labels, rows)
        doubts = map(uncertainty, svm.predict(divergences[np.ix_(rest, rows)], plain(len(rest)))[0])
        rows = np.r_[rows, rest[np.argsort(list(doubts))[-25:]]]
    return np.sort(rows)


def with_pool(divergences, labels, rows, share=1.0):
    rest = np.setdiff1d(POOL, rows)
    stored = np.r_[rows, rest[: round(share * len(rest))]]
    first, matrix = fit(divergences, labels, rows), divergences[np.ix_(stored, stored)]
    return self_train(first, matrix, labels[rows], np.arange(len(stored)), share, map), stored


def judge(svm, divergences, labels, stored, rows=NEW):
    """Give the accuracy, the mean top probability and the share that a rate of 0.1 rejects."""
    probabilities, novelty = svm.predict(divergences[np.ix_(rows, stored)], plain(len(rows)))
    right = probabilities.argmax(axis=1) == labels[rows]
    return right.mean(), probabilities.max(axis=1).mean(), np.mean(novelty > 0.9)


@pytest.mark.parametrize(("shares", "share"), [((0.2,) * 5, 1.0), ((0.5, 0.25, 0.15, 0.1), 0.6)])
def test_the_pool_corrects_all_that_hard_labels_misjudge(shares, share):
    found = []
    for divergences, labels in (draw(seed, shares) for seed in range(3)):
        rows = label_in_rounds(divergences, labels)
        pooled, stored = with_pool(divergences, labels, rows, share)
        alone = judge(fit(divergences, labels, rows), divergences, labels, rows)[0]
        expected = pooled.right.sum() / pooled.tested.sum()
        found.append([alone, expected, *judge(pooled.svm, divergences, labels, stored)])
    alone, expected, accuracy, confidence, rejected = np.mean(found, axis=0)
    assert accuracy > alone + 0.01
    assert expected == pytest.approx(accuracy, abs=0.05)
    if len(set(shares)) == 1:  # as the probabilities assume
        assert confidence == pytest.approx(accuracy, abs=0.03)
    assert rejected == pytest.approx(0.1, abs=0.02)


def test_an_image_of_the_pool_is_not_judged_by_its_own_guess():
    divergences, labels = draw(0)
    rows = POOL[:60]
    pooled, stored = with_pool(divergences, labels, rows)
    seen, new = (judge(pooled.svm, divergences, labels, stored, each) for each in (POOL[60:], NEW))
    assert seen == pytest.approx(new, abs=0.03)
    doubts = -pooled.svm.scores(divergences[POOL[60:]]).max(axis=1)
    assert np.abs(doubts[:, None] - pooled.svm.novelty.doubts).min(axis=1).max() < 1e-6


def test_labels_that_mean_nothing_do_not_come_back_through_the_guesses():
    divergences, labels = draw(0)
    pooled, _ = with_pool(divergences, np.random.default_rng(0).permutation(labels), POOL[:100])
    assert pooled.right.sum() / pooled.tested.sum() < 0.3


def test_a_class_of_one_group_takes_no_images_from_the_others():
    divergences, labels = draw(0)
    groups = np.unique(np.where(labels[POOL] == 0, -1, POOL % 20), return_inverse=True)[1]
    rows = POOL[:100]
    pooled = self_train(fit(divergences, labels, rows), divergences[POOL], labels[rows], groups, 1.0, map)
    answers = pooled.svm.scores(divergences[NEW]).argmax(axis=1)
    others = labels[NEW] > 0
    assert np.mean(answers[others] == 0) < 0.05
    assert np.mean(answers[~others] == 0) > 0.6
    assert pooled.tested[0] == 0
