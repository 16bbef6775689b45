import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kscm_dask.learn.calibration import Calibration
from kscm_dask.learn.combiner import Combiner, accuracy_table, combine, fit_combiner, votes


def plain(*tables):
    """Equations 6 and 7 as printed."""
    return Combiner((Calibration(1.0, np.zeros(len(tables[0]))),) * len(tables), np.array(tables), 1.0)


def noisy_scores(labels, noises, classes, random):
    noise = random.standard_normal((len(labels), len(noises), classes))
    return np.eye(classes)[labels][:, None] + np.array(noises)[:, None] * noise


def test_worked_example():
    # Two weak voters say class 0 and a strong one says class 1: 0.6·0.7·0.1 against 0.4·0.3·0.9.
    combiner = plain([[0.6, 0.4], [0.3, 0.7]], [[0.7, 0.3], [0.2, 0.8]], [[0.8, 0.2], [0.1, 0.9]])
    scores = 50 * np.eye(2)[[[0, 0, 1]]]
    assert votes(combiner, scores).tolist() == [[0, 0, 1]]
    np.testing.assert_allclose(combine(combiner, scores), [[0.042 / 0.15, 0.108 / 0.15]])


def test_an_unsure_voter_splits_its_vote():
    probabilities = combine(plain([[0.9, 0.1], [0.3, 0.7]]), np.log([[[0.75, 0.25]]]))
    np.testing.assert_allclose(probabilities, [[0.75 * 0.9 + 0.25 * 0.3, 0.75 * 0.1 + 0.25 * 0.7]])


def test_worked_table():
    # 80 of class 0, 70 voted right; 18 of class 1, 9 voted right. So the smoothed accuracy is 80 / 100,
    # and ten more images a class give P(vote | class) = (78, 12) / 90 and (11, 17) / 28.
    labels, ballots = np.repeat([0, 1], [80, 18]), np.repeat([0, 1, 0, 1], [70, 10, 9, 9])
    joint = np.array([[78 / 90, 11 / 28], [12 / 90, 17 / 28]])
    np.testing.assert_allclose(accuracy_table(ballots, labels, 2), joint / joint.sum(axis=1, keepdims=True))


def test_the_more_confident_voter_breaks_a_tie():
    table = [[0.9, 0.1], [0.1, 0.9]]
    scores = np.array([[[3.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [0.0, 3.0]]])
    assert combine(plain(table, table), scores).argmax(axis=1).tolist() == [0, 1]


def test_independent_voters_beat_the_best_of_them():
    random = np.random.default_rng(0)
    labels = np.arange(2000) % 4
    held_out, new = (noisy_scores(labels, [0.5, 0.5, 0.55, 5], 4, random) for _ in range(2))
    combiner = fit_combiner(held_out, labels)
    best_alone = np.mean(votes(combiner, new) == labels[:, None], axis=0).max()
    assert np.mean(combine(combiner, new).argmax(axis=1) == labels) > best_alone + 0.05


def test_a_small_class_that_never_scores_highest_gets_a_fair_recall():
    random = np.random.default_rng(0)
    labels, new_labels = np.repeat([0, 1], [250, 10]), np.repeat([0, 1], 200)
    held_out, new = (noisy_scores(own, [0.6] * 3, 2, random) - [0, 8] for own in (labels, new_labels))
    assert not new.argmax(axis=2).any()
    right = combine(fit_combiner(held_out, labels), new).argmax(axis=1) == new_labels
    assert right.reshape(2, -1).mean(axis=1).min() > 0.85


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 12),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from([0, 1, 1e5]),
)
def test_no_class_is_vetoed_however_little_was_seen(seed, images, voters, classes, spread):
    random = np.random.default_rng(seed)
    held_out, new = spread * random.standard_normal((2, images, voters, classes))
    probabilities = combine(fit_combiner(held_out, random.integers(classes, size=images)), new)
    assert (probabilities > 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
