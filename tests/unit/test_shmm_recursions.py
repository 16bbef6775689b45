import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kscm_dask.shmm.recursions import decode, log_likelihood, smooth
from kscm_dask.shmm.transitions import Transitions, count_transitions, fit_transitions
from tests.naive import shmm

quick = settings(max_examples=30, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)


def problem(seed, shape, states):
    random = np.random.default_rng(seed)
    return shmm.random_transitions(random, states, 0.5), 2 * random.standard_normal((*shape, states))


@quick
@given(seeds, st.integers(1, 6), st.integers(1, 3), st.booleans())
def test_exact_on_one_row_or_column(seed, length, states, upright):
    transitions, emissions = problem(seed, (length, 1) if upright else (1, length), states)
    exact, posteriors, counts = shmm.enumerate_all(transitions, emissions)
    smoothed = smooth(transitions, emissions)
    assert log_likelihood(transitions, emissions) == pytest.approx(exact, abs=1e-9)
    np.testing.assert_allclose(smoothed.posteriors, posteriors, atol=1e-12)
    np.testing.assert_allclose(smoothed.counts, counts, atol=1e-12)
    np.testing.assert_array_equal(decode(transitions, emissions), posteriors.argmax(axis=2))


@quick
@given(seeds, st.integers(1, 5), st.integers(1, 5), st.integers(1, 5))
def test_kernels_match_the_literal_sweeps(seed, rows, columns, states):
    transitions, emissions = problem(seed, (rows, columns), states)
    expected, _, posteriors = shmm.sweep(transitions, emissions)
    smoothed = smooth(transitions, emissions)
    assert smoothed.log_likelihood == pytest.approx(expected, abs=1e-9)
    np.testing.assert_allclose(smoothed.posteriors, posteriors, atol=1e-12)
    np.testing.assert_allclose(smoothed.counts.sum(axis=(0, 1)), posteriors.sum(axis=(0, 1)), atol=1e-10)


@quick
@given(seeds)
def test_transposing_the_grid_swaps_the_two_matrices(seed):
    transitions, emissions = problem(seed, (3, 4), 3)
    swapped = Transitions(transitions.vertical, transitions.horizontal, transitions.initial)
    turned = smooth(swapped, emissions.swapaxes(0, 1)).posteriors.swapaxes(0, 1)
    np.testing.assert_allclose(turned, smooth(transitions, emissions).posteriors, atol=1e-12)


@pytest.mark.parametrize(
    ("stickiness", "nats", "probability"), [(0, 0.1, 0.007), (1, 0.18, 0.015), (4, 0.4, 0.03)]
)
def test_error_against_enumeration_on_3_by_3(stickiness, nats, probability):
    likelihood, _, smoothed, filtered = shmm.errors_on_3_by_3(stickiness, models=40).mean(axis=0)
    assert likelihood < nats
    assert smoothed < probability
    assert smoothed < filtered / 2


def test_extreme_evidence_on_a_large_grid_stays_finite():
    transitions, emissions = problem(0, (60, 60), 4)
    smoothed = smooth(transitions, 1e4 * emissions - 1e6)
    assert np.isfinite(smoothed.log_likelihood)
    np.testing.assert_allclose(smoothed.posteriors.sum(axis=2), 1)
    assert np.mean(smoothed.posteriors.argmax(axis=2) == emissions.argmax(axis=2)) > 0.999


def test_counting_skips_triples_with_an_unlabelled_block():
    counts = count_transitions(np.array([[0, 1, 1], [1, 255, 0]], np.uint8), 2)
    border = 2
    seen = {(border, border, 0), (0, border, 1), (1, border, 1), (border, 0, 1)}
    assert {tuple(triple) for triple in np.argwhere(counts).tolist()} == seen
    assert counts.sum() == 4


def test_conditional_likelihood_removes_the_bias_of_counting():
    random = np.random.default_rng(0)
    truth = shmm.random_transitions(random, 3, 1.0)
    counts = sum(count_transitions(shmm.sample(truth, (6, 6), random), 3) for _ in range(400))
    fitted, counted = fit_transitions(counts), fit_transitions(counts, steps=0)
    np.testing.assert_allclose(fitted.horizontal, truth.horizontal, atol=0.04)
    np.testing.assert_allclose(fitted.vertical, truth.vertical, atol=0.04)
    np.testing.assert_allclose(fitted.initial, truth.initial, atol=0.06)
    assert np.abs(counted.horizontal - truth.horizontal).max() > 0.08


@quick
@given(seeds, st.integers(1, 4))
def test_no_step_lowers_the_conditional_likelihood(seed, states):
    counts = np.random.default_rng(seed).exponential(5, (states + 1, states + 1, states))
    values = [np.sum(counts * np.log(fit_transitions(counts, 0, steps).table())) for steps in range(5)]
    assert np.all(np.diff(values) > -1e-9)
