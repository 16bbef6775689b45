import operator
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.dthmm import updates
from kscm_dask.dthmm.inference import NEGLIGIBLE, EStep
from kscm_dask.dthmm.initialisation import initial_model
from kscm_dask.dthmm.parameters import Mixture
from kscm_dask.dthmm.trees import expected_visits
from tests.naive import dthmm as naive

rngs = st.builds(np.random.default_rng, st.integers(0, 9999))


def assert_same_statistics(a, b):
    for name in ("initial", "horizontal", "vertical", "log_likelihood", "blocks"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-4, atol=1e-4)
    for ours, theirs in zip(a.moments, b.moments, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@given(
    rngs,
    st.sampled_from([(1, 1, 3), (1, 4, 3), (4, 1, 2), (2, 2, 3), (2, 3, 2), (3, 3, 2)]),
    st.sampled_from(naive.TREES),
    st.sampled_from([1.0, 0.1]),
)
def test_inference_equals_enumeration(rng, size, tree, temper):
    model = naive.random_model(rng, states=size[2])
    features = naive.sample(model, size[:2], rng)
    log_likelihood, posterior, edges = naive.enumerate_states(model, features, tree, temper)
    step = EStep(model, temper, (tree,), least=0)
    seen = step(features)
    assert seen.log_likelihood == pytest.approx(log_likelihood, abs=1e-4)
    np.testing.assert_allclose(step.views(features)[0].states, posterior, atol=1e-4)
    for direction, counts in edges.items():
        np.testing.assert_allclose(getattr(seen, direction), counts, atol=1e-4)
    for mixture, cue, moments in zip(model.mixtures, features, seen.moments, strict=True):
        np.testing.assert_allclose(moments, naive.moments(mixture, cue, posterior), atol=3e-4)


@given(rngs)
def test_the_likelihood_is_the_mean_over_a_tree_and_its_dual(rng):
    model = naive.random_model(rng)
    features = naive.sample(model, (2, 3), rng)
    each = [naive.enumerate_states(model, features, tree) for tree in naive.TREES]
    assert EStep(model).log_likelihood(features) == pytest.approx(
        np.log(np.mean([np.exp(e[0]) for e in each])), abs=1e-4
    )
    np.testing.assert_allclose(
        EStep(model).views(features)[0].states, (each[0][1] + each[1][1]) / 2, atol=1e-4
    )


@given(rngs, st.integers(0, 3), st.integers(0, 2))
def test_the_mirror_shortcut_equals_a_second_e_step(rng, first_odd, second_odd):
    model, odd = naive.random_model(rng, states=3, dims=(3, 2)), (first_odd, second_odd)
    features = naive.sample(model, (4, 5), rng)
    mirrored = [
        np.concatenate([-cue[:k], cue[k:]])[..., ::-1].copy() for cue, k in zip(features, odd, strict=True)
    ]
    step = EStep(model, 0.3, least=0)
    both, alone = step.with_mirror(features, odd, also_alone=True)
    assert_same_statistics(alone, step(features))
    assert_same_statistics(both, step(features) + step(mirrored))


@given(rngs, st.integers(0, 3), st.integers(0, 2))
def test_a_folded_model_equals_the_first_half_of_its_twins_written_out(rng, first_odd, second_odd):
    odd = first_odd, second_odd
    folded = replace(naive.random_model(rng, states=3, gaussians=3, dims=(3, 2)), folds=odd)
    features, whole = naive.sample(folded, (4, 5), rng), EStep(folded.unfolded(), 0.3, least=0)
    both, _ = whole.with_mirror(features, odd, also_alone=False)
    halves = replace(both, moments=tuple(cue[:, :3] for cue in both.moments))
    assert_same_statistics(EStep(folded, 0.3, least=0)(features), halves)
    # Only the direction of the trees tells the two views apart, and a single column has none.
    column = [cue[..., :1].copy() for cue in features]
    _, alone = EStep(folded, 0.3, least=0).with_mirror(column, odd, also_alone=True)
    assert_same_statistics(alone, whole(column))


def test_a_folded_start_finds_a_pattern_and_its_mirror_image_as_one():
    rng = np.random.default_rng(0)
    points = (rng.normal(0, 0.1, (400, 2)) + [[3, 1], [-3, 1]] * 200).astype(np.float32)
    (mixture,) = initial_model([points], 1, [1], rng, folds=(1,)).unfolded().mixtures
    np.testing.assert_allclose(np.sort(mixture.means[0], axis=0), [[-3, 1], [3, 1]], atol=0.05)


@given(
    rngs,
    st.sampled_from([(16, 16), (17, 17), (3, 700)]),
    st.sampled_from([2, 20]),
    st.sampled_from([1, 8, 14, 24, 34, 44, 50, 130]),  # every number of lanes, and several passes
)
def test_a_block_counts_only_for_the_gaussians_that_explain_it(rng, shape, gaussians, dims):
    model = naive.random_model(rng, states=3, gaussians=gaussians, dims=(dims,))
    features, step = [rng.normal(size=(dims, *shape)).astype(np.float32)], EStep(model, 0.3)
    (view,), (_, alone) = step.views(features), step.with_mirror(features, [1], also_alone=True)
    expected = naive.moments(model.mixtures[0], features[0], view.states, NEGLIGIBLE)
    for seen in (step(features), alone):  # rounding may decide on a block at the limit
        np.testing.assert_allclose(seen.moments[0], expected, rtol=1e-3, atol=0.05)
    np.testing.assert_allclose(view.responsibilities[0].sum(axis=1), expected[..., -1].ravel(), atol=0.01)


def test_blocks_count_when_very_many_gaussians_explain_them_equally():
    model = naive.random_model(np.random.default_rng(0), states=1, gaussians=1, dims=(2,))
    (one,) = model.mixtures
    many = Mixture(*(np.repeat(each, 500, axis=1) for each in (one.weights / 500, one.means, one.variances)))
    seen = EStep(replace(model, mixtures=(many,)))([np.zeros((2, 3, 3), np.float32)])
    assert seen.moments[0][..., -1].sum() == pytest.approx(9, rel=1e-4)


@pytest.mark.parametrize("tree", naive.TREES)
def test_teeth_beyond_one_register_are_independent_chains(tree):
    rng = np.random.default_rng(0)
    model = naive.random_model(rng, states=3)
    # Under a chain that forgets its state, each block's posterior is that of a grid of one block.
    forgetful = np.tile(model.layout.initial, (3, 1))
    model = replace(model, layout=replace(model.layout, horizontal=forgetful, vertical=forgetful))
    features, step = naive.sample(model, (35, 37), rng), EStep(model, 1.0, (tree,))
    blocks = {at: [cue[:, *at, None, None] for cue in features] for at in np.ndindex(35, 37)}
    alone = {at: step(block) for at, block in blocks.items()}
    expected = np.array([each.initial for each in alone.values()]).T.reshape(3, 35, 37)
    np.testing.assert_allclose(step.views(features)[0].states, expected, atol=1e-4)
    total = sum(each.log_likelihood for each in alone.values())
    assert step(features).log_likelihood == pytest.approx(total, rel=1e-5)


def test_blocks_far_from_every_gaussian_give_finite_statistics():
    rng = np.random.default_rng(0)
    model = naive.random_model(rng, states=4)
    seen = EStep(model, least=0)([cue * 300 for cue in naive.sample(model, (40, 40), rng)])
    assert np.isfinite(seen.log_likelihood)
    assert seen.moments[0][..., -1].sum() == pytest.approx(1600, rel=1e-4)
    assert seen.horizontal.sum() + seen.vertical.sum() == pytest.approx(1599, rel=1e-4)


@pytest.mark.parametrize("tree", naive.TREES)
@pytest.mark.parametrize("seed", range(3))
def test_untempered_em_on_a_fixed_tree_never_lowers_the_likelihood(tree, seed):
    rng = np.random.default_rng(seed)
    truth = naive.random_model(rng, states=3)
    images = [naive.sample(truth, (6, 7), rng, tree) for _ in range(12)]
    blocks = [
        np.concatenate([cue.reshape(len(cue), -1).T for cue in cues]) for cues in zip(*images, strict=True)
    ]
    model, history = initial_model(blocks, 3, (2, 2), rng), []
    for _ in range(12):
        seen = reduce(operator.add, map(EStep(model, 1.0, (tree,), least=0), images))
        history.append(seen.log_likelihood)
        model = updates.maximise(model, seen)
    assert np.diff(history).min() > 0
    assert history[-1] > history[0] + 10


@given(rngs, st.floats(0.5, 64))
def test_relevance_adaptation_follows_its_formula(rng, relevance):
    reference = naive.random_model(rng)
    seen = EStep(reference)(naive.sample(naive.random_model(rng), (5, 5), rng))
    adapted = updates.adapt_by_relevance(reference, seen, relevance)
    for ours, prior, moments in zip(adapted.mixtures, reference.mixtures, seen.moments, strict=True):
        means, variances = naive.adapt_by_relevance(prior, moments.astype(float), relevance)
        np.testing.assert_allclose(ours.means, means, atol=1e-5)
        np.testing.assert_allclose(ours.variances, variances, atol=1e-4)
        weights = naive.smoothed_shares(moments[..., -1], prior.weights, relevance)
        np.testing.assert_allclose(ours.weights, weights, atol=1e-5)


@given(rngs, st.floats(0.5, 64))
def test_every_m_step_of_the_layout_equals_its_slow_twin(rng, relevance):
    reference, previous = naive.random_model(rng), naive.random_model(rng)
    features = naive.sample(previous, (2, 3), rng)
    seen = EStep(previous, least=0)(features)
    for ours, prior, strength in (
        (updates.maximise(previous, seen), previous, updates.UNSEEN),
        (updates.adapt_by_relevance(reference, seen, relevance), reference, relevance),
        (updates.adapt_by_interpolation(reference, previous, seen), reference, 1),
    ):
        for name, expected in vars(naive.adapt_layout(prior.layout, previous, features, strength)).items():
            np.testing.assert_allclose(getattr(ours.layout, name), expected, atol=5e-4)


def test_a_transition_that_was_never_seen_stays_possible():
    rng = np.random.default_rng(0)
    model = naive.random_model(rng)
    seen = replace(
        EStep(model)(naive.sample(model, (2, 2), rng)), horizontal=1e6 * np.eye(2, dtype=np.float32)
    )
    expected = naive.smoothed_shares(seen.horizontal, model.layout.horizontal, updates.UNSEEN)
    np.testing.assert_allclose(updates.maximise(model, seen).layout.horizontal, expected, rtol=1e-5)


def test_expected_visits_are_the_posteriors_of_blocks_that_say_nothing():
    model = naive.random_model(np.random.default_rng(0))
    features = naive.sample(model, (2, 3), np.random.default_rng(1))
    each = [naive.enumerate_states(model, features, tree, temper=0) for tree in naive.TREES]
    counts = [
        [posterior.sum(axis=(1, 2)), edges["horizontal"].sum(axis=1), edges["vertical"].sum(axis=1)]
        for _, posterior, edges in each
    ]
    np.testing.assert_allclose(expected_visits(model.layout, 2, 3), np.mean(counts, axis=0), atol=1e-5)


def test_equation_24_moves_the_means_three_tenths_of_the_way():
    rng = np.random.default_rng(0)
    reference = naive.random_model(rng, states=1, gaussians=1)
    features = [cue + 2 for cue in naive.sample(reference, (60, 60), rng)]
    (adapted, _) = updates.adapt_by_interpolation(reference, reference, EStep(reference)(features)).mixtures
    expected = 0.7 * reference.mixtures[0].means[0, 0] + 0.3 * features[0].mean(axis=(1, 2))
    np.testing.assert_allclose(adapted.means[0, 0], expected, atol=1e-3)
    np.testing.assert_allclose(adapted.variances[0, 0], features[0].var(axis=(1, 2)), atol=5e-3)


def test_a_gaussian_that_saw_nothing_stays_at_the_reference():
    rng = np.random.default_rng(0)
    reference = naive.random_model(rng)
    seen = EStep(reference)(naive.sample(reference, (2, 2), rng))
    nothing = replace(seen, moments=tuple(0 * each for each in seen.moments))
    for adapted in (
        updates.adapt_by_relevance(reference, nothing, 16),
        updates.adapt_by_interpolation(reference, reference, nothing),
    ):
        for name in ("weights", "means", "variances"):
            np.testing.assert_allclose(
                getattr(adapted.mixtures[0], name), getattr(reference.mixtures[0], name), atol=1e-5
            )
