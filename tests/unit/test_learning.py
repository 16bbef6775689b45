import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from kscm_dask.diagnostics import metrics
from kscm_dask.learn import splits, tuning
from kscm_dask.learn.calibration import calibrate
from kscm_dask.learn.hinge import fit_svm
from kscm_dask.learn.least_squares import LandmarkSVM, fit_least_squares
from kscm_dask.learn.svm import SVMProblem, fit_exact, fit_on_landmarks

rngs = st.builds(np.random.default_rng, st.integers(0, 9999))


def between(a, b):
    return (0.5 * np.sum((a[:, None] - b) ** 2, axis=2)).astype(np.float32)


def blobs(rng, counts, apart=2.0, dims=30):
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return rng.normal(size=(len(labels), dims)) + apart * np.eye(dims)[labels], labels


def kernel_of(points):
    return np.exp(-between(points, points).astype(float) / 60)


@given(rngs, st.integers(3, 24))
def test_closed_form_held_out_scores_equal_refitting(rng, group_count):
    points, labels = blobs(rng, [8, 8, 8])
    kernel, groups, targets = kernel_of(points), np.arange(24) % group_count, 2 * np.eye(3)[labels] - 1
    coefficients, intercepts, held_out = fit_least_squares(kernel, labels, groups, C=5)
    ridge = KernelRidge(alpha=0.1, kernel="precomputed")
    np.testing.assert_allclose(
        kernel @ coefficients.T + intercepts, ridge.fit(kernel + 1, targets).predict(kernel + 1), atol=1e-8
    )
    for out in np.equal.outer(np.arange(group_count), groups):
        expected = ridge.fit(kernel[~out][:, ~out] + 1, targets[~out]).predict(kernel[out][:, ~out] + 1)
        np.testing.assert_allclose(held_out[out], expected, atol=1e-8)


def test_the_landmark_svm_is_ridge_regression_on_nystrom_features():
    points, labels = blobs(np.random.default_rng(0), [40, 40, 40])
    kernel, out = kernel_of(points)[:, :30], np.arange(120) >= 90
    features = np.c_[np.ones(120), kernel @ np.linalg.inv(np.linalg.cholesky(kernel[:30])).T]
    penalty = np.diag([0] + [0.1] * 30)
    weights = np.linalg.solve(
        features[~out].T @ features[~out] + penalty, features[~out].T @ (2 * np.eye(3)[labels[~out]] - 1)
    )
    svm = LandmarkSVM(kernel.astype(np.float32), np.arange(30), kernel[:30], labels, 5, map)
    np.testing.assert_allclose(svm.held_out(out), features[out] @ weights, atol=5e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_hinge_svm_scores_as_scikit_learn_does(classes):
    points, labels = blobs(np.random.default_rng(0), [12] * classes)
    kernel = kernel_of(points)
    coefficients, intercepts = fit_svm(kernel, labels, classes, 3, map)
    expected = (
        OneVsRestClassifier(SVC(kernel="precomputed", C=3)).fit(kernel, labels).decision_function(kernel)
    )
    scores = kernel @ coefficients.T + intercepts
    np.testing.assert_allclose(scores[:, 1] if classes == 2 else scores, expected, atol=5e-3)


@pytest.mark.parametrize("solver", ["squared", "hinge", "landmarks"])
def test_a_small_class_gets_a_fair_recall(solver):
    rng = np.random.default_rng(1)
    (points, labels), (fresh, truth) = blobs(rng, [250, 10], 2.5), blobs(rng, [200, 200], 2.5)
    problem = SVMProblem(labels, np.arange(260), np.zeros((260, 3)), 0.5, 100, False, hinge=solver == "hinge")
    stored = splits.balanced_prefix(labels, problem.groups, 100 if solver == "landmarks" else 260)
    if solver == "landmarks":
        svm, _ = fit_on_landmarks(between(points, points[stored]), stored, problem, map)
    else:
        svm, _ = fit_exact(between(points, points), problem, map)
    predicted = svm.predict(between(fresh, points[stored]), np.zeros((400, 3)))[0].argmax(axis=1)
    assert min(np.mean(predicted[truth == label] == label) for label in (0, 1)) > 0.7


def test_landmarks_are_held_out_with_their_images():
    """In many dimensions a landmark is far nearer to itself than to any other image."""
    rng = np.random.default_rng(0)
    (points, labels), (fresh, truth) = blobs(rng, [90, 10], 9, dims=900), blobs(rng, [100, 100], 9, dims=900)
    problem = SVMProblem(labels, np.arange(100), np.zeros((100, 3)), 0.5, 100, False)
    stored = splits.balanced_prefix(labels, problem.groups, 32)
    svm, _ = fit_on_landmarks(between(points, points[stored]), stored, problem, map)
    assert (
        np.mean(svm.predict(between(fresh, points[stored]), np.zeros((200, 3)))[0].argmax(axis=1) == truth)
        > 0.9
    )


def test_scores_that_fail_when_held_out_still_decide_the_label():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], 5)
    calibration = calibrate(rng.normal(0, [0.1, 0.5, 1], (15, 3)) - np.eye(3)[labels], labels)
    assert calibration.probabilities(3 * np.eye(3)).argmax(axis=1).tolist() == [0, 1, 2]


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (6000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = logits / 7 + [0.3, -0.2, 0]
    np.testing.assert_allclose(
        calibrate(scores, labels).probabilities(scores), softmax(logits, axis=1), atol=0.04
    )


@pytest.mark.parametrize(
    "scores", [np.zeros((6, 2)), np.eye(2)[[0, 0, 0, 1, 1, 1]], np.eye(2)[[1, 1, 1, 0, 0, 0]]]
)
def test_calibration_stays_finite_and_never_reverses_the_scores(scores):
    calibration = calibrate(scores, np.repeat([0, 1], 3))
    assert calibration.slope > 0
    assert 0.001 < calibration.probabilities(scores).min() <= 0.5


def test_tuning_weighs_the_useful_term_up_and_leaves_equal_ones_alone():
    rng = np.random.default_rng(0)
    signal, labels = blobs(rng, [60] * 3, 2.5, dims=10)
    twin = rng.normal(size=signal.shape) + 2.5 * np.eye(10)[labels]
    validate, free = (
        tuning.CrossValidator(labels, np.arange(180), False),
        tuning.Freedom((0, 1), False, False),
    )

    def chosen(other):
        terms = [between(signal, signal), between(other, other)]
        start = tuning.Choice((1.0, 1.0), gamma=0.5, C=1)
        return tuning.search(lambda choice: validate(terms, choice), start, free, map)[0].weights

    useful, useless = chosen(rng.normal(0, 2, (180, 100)))
    assert useful / useless >= 3
    assert chosen(twin) == (1, 1)


def test_groups_join_through_any_shared_key():
    joined = splits.join_groups(["a", None, "b", "a", None, None], ["x", "y", "z", "z", "y", "w"])
    assert joined.tolist() == [0, 1, 0, 0, 1, 2]


@given(rngs, st.integers(2, 6))
def test_splits_never_cut_a_group(rng, folds):
    labels, groups = rng.integers(0, 3, 90), np.unique(rng.integers(0, 40, 90), return_inverse=True)[1]
    fold_of = splits.assign_folds(labels, groups, folds)
    assert all(len(set(fold_of[groups == group])) == 1 for group in groups)
    train, test = splits.draw_per_class(labels, groups, 5, rng)
    assert np.bincount(labels[train]).tolist() == [5, 5, 5]
    assert test.any()
    assert not set(groups[train]) & set(groups[test])


@given(rngs)
def test_folds_and_samples_are_even_over_classes(rng):
    labels = rng.permutation(np.repeat([0, 1, 2], [53, 20, 3]))
    fold_of = splits.assign_folds(labels, np.arange(76), 5)
    assert all(np.ptp(np.bincount(fold_of[labels == label], minlength=5)) <= 1 for label in range(3))
    assert np.bincount(labels[splits.balanced_prefix(labels, np.arange(76), 23)]).tolist() == [10, 10, 3]


def test_the_metrics_have_their_textbook_values():
    truth, predicted = np.repeat([0, 2], [60, 40]), np.repeat([0, 1, 2, 0], [54, 6, 20, 20])
    assert metrics.balanced_accuracy(truth, truth == predicted) == pytest.approx(0.7)
    assert metrics.confusion_matrix(truth, predicted, 3).tolist() == [[54, 6, 0], [0, 0, 0], [20, 0, 20]]
    assert metrics.calibration_error(np.repeat([0.9, 0.7], [60, 40]), truth == predicted) == pytest.approx(
        0.08
    )
    right, one_class = np.arange(100) < 80, np.zeros(100, int)
    assert metrics.balanced_interval(one_class, right, np.arange(100)) == pytest.approx(
        (0.7112, 0.8666), abs=1e-3
    )
    assert metrics.balanced_interval(one_class, right, np.arange(100) // 10) == pytest.approx(
        (0.4902, 0.9433), abs=1e-3
    )
