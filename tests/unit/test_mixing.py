import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.learn import mixing as module

rngs = st.builds(np.random.default_rng, st.integers(0, 9999))


def kindred_scores(rng, each, classes=12):
    """Classes come in families of four, and an image scores a little for its whole family."""
    labels = np.repeat(np.arange(classes), each)
    family = np.equal.outer(labels // 4, np.arange(classes) // 4)
    return 0.8 * np.eye(classes)[labels] + 0.6 * family + rng.normal(0, 0.6, family.shape) - 1, labels


def fit_mixing(scores, labels):
    return module.fit_mixing(scores, labels, np.arange(len(labels)) % 5)[0]


def fit_offsets(scores, labels):
    return module.fit_offsets(scores, labels)[0]


def probabilities(mixing, scores):
    return mixing.calibration.probabilities(mixing(scores))


def test_scores_of_kindred_classes_help_and_the_confidence_stays_true():
    rng = np.random.default_rng(0)
    held_out, (fresh, truth) = kindred_scores(rng, 40), kindred_scores(rng, 1000)
    mixed, plain = (probabilities(fit(*held_out), fresh) for fit in (fit_mixing, fit_offsets))
    accuracy = np.mean(mixed.argmax(axis=1) == truth)
    assert accuracy > np.mean(plain.argmax(axis=1) == truth) + 0.01
    assert mixed.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


@pytest.mark.parametrize("classes", [100, module.MANY_CLASSES + 4])
def test_mixed_scores_stay_held_out_with_many_classes(classes):
    rng = np.random.default_rng(0)
    (scores, labels), (fresh, truth) = kindred_scores(rng, 20, classes), kindred_scores(rng, 40, classes)
    mixing, mixed = module.fit_mixing(scores, labels, np.arange(len(labels)) % 5)
    assert np.mean(mixed.argmax(axis=1) == labels) == pytest.approx(
        np.mean(mixing(fresh).argmax(axis=1) == truth), abs=0.04
    )
    assert mixed.max(axis=1).mean() == pytest.approx(mixing(fresh).max(axis=1).mean(), rel=0.05)


@given(rngs)
def test_the_order_offset_and_scale_of_the_classes_have_no_say(rng):
    (scores, labels), order = kindred_scores(rng, 8), rng.permutation(12)
    moved = 5 * scores[:, order] + rng.normal(size=12)
    np.testing.assert_allclose(
        probabilities(fit_mixing(moved, np.argsort(order)[labels]), moved),
        probabilities(fit_mixing(scores, labels), scores)[:, order],
        atol=0.01,
    )


def test_a_small_class_keeps_a_fair_recall():
    rng = np.random.default_rng(1)
    scores, labels = kindred_scores(rng, np.r_[8, [200] * 11])
    fresh, truth = kindred_scores(rng, 300)
    right = fit_mixing(scores, labels)(fresh).argmax(axis=1) == truth
    assert right[truth == 0].mean() > 0.7 * right.mean()


@pytest.mark.parametrize("each, classes", [(3, 12), (50, 2)])
def test_few_images_or_two_classes_borrow_nothing(each, classes):
    mixing = fit_mixing(*kindred_scores(np.random.default_rng(0), each, classes))
    np.testing.assert_array_equal(mixing.matrix, np.eye(classes))


@pytest.mark.parametrize("factor", [0, -1])
def test_scores_that_fail_when_held_out_are_never_reversed(factor):
    scores, labels = kindred_scores(np.random.default_rng(0), 30)
    assert fit_mixing(factor * scores, labels)(30 * np.eye(12)).argmax(axis=1).tolist() == list(range(12))
