from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.compute import byte_products
from kscm_dask.divergence import factors, joint, vectors
from kscm_dask.divergence.bound import BoundDivergence
from kscm_dask.divergence.encoder import AdaptedImage
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.projection import degradation_shifts, quality_directions
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.updates import adapt_by_interpolation, adapt_by_relevance
from kscm_dask.features.pca import Reduction
from kscm_dask.learn.least_squares import fit_least_squares
from kscm_dask.learn.radial import kernel_width, make_definite, radial
from tests.naive import dthmm as naive

rngs = st.builds(np.random.default_rng, st.integers(0, 9999))
BOUND, LOCAL = BoundDivergence(), LocalDivergence()


def shifts(reference, **changes):
    """The rows of the only cue, and those of the layout's two directions, for a changed reference model."""
    (cue, layout), (width, _) = factors.local_shifts(replace(reference, **changes), reference)
    return cue.reshape(-1, width), layout.reshape(2, -1)


def bound_signatures(models, reference, grid):
    f, g = zip(*(factors.bound_factors(model, reference, grid) for model in models), strict=True)
    return BOUND.sign(vectors.pack([np.array(f), np.array(g)], levels=None))


def local_signatures(terms, weights=None, directions=None, levels=127):
    divergence = LocalDivergence(weights or (1,) * len(terms), directions or (None,) * len(terms))
    return divergence.sign(vectors.pack(terms, levels))


@given(rngs, st.sampled_from([(1, 1), (1, 5), (4, 1), (3, 4), (31, 31)]), st.integers(1, 4))
def test_the_bound_tile_equals_the_recursion(rng, grid, states):
    reference, *models = (naive.random_model(rng, states) for _ in range(4))
    expected = [naive.symmetric_bound(models[0], other, grid) for other in models]
    signatures = bound_signatures(models, reference, grid)
    np.testing.assert_allclose(BOUND.tile(signatures, signatures)[0], expected, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(
        BOUND.tile(signatures.take(slice(1)), signatures)[0], expected, rtol=1e-4, atol=1e-6
    )


@pytest.mark.parametrize("states", [1, 2, 3])
def test_the_bound_is_not_below_the_true_divergence(states):
    rng, grid = np.random.default_rng(states), (3, 3)
    a, b = (naive.random_model(rng, states, gaussians=states) for _ in range(2))
    signatures = bound_signatures([a, b], a, grid)
    bound = BOUND.tile(signatures, signatures)[0, 1]
    estimate, error = naive.monte_carlo_kl(a, b, grid, rng, 300, lambda model: EStep(model).log_likelihood)
    assert bound > estimate - 3 * error > 0
    if states == 1:  # one Gaussian leaves the log-sum inequality nothing to lose
        assert bound == pytest.approx(estimate, abs=3 * error)


@pytest.mark.parametrize("step, tolerance", [(0.1, 0.1), (0.01, 0.01)])
def test_each_local_term_approaches_its_kl(step, tolerance):
    rng = np.random.default_rng(0)
    reference = naive.random_model(rng, states=3, dims=(5,))

    def nudged(values):
        return np.float32(values * np.exp(step * rng.uniform(-1, 1, values.shape)))

    def chances(values):
        return (changed := nudged(values)) / changed.sum(axis=-1, keepdims=True)

    origin = reference.mixtures[0]
    a, b = (replace(origin, means=nudged(origin.means), variances=nudged(origin.variances)) for _ in range(2))
    apart = shifts(reference, mixtures=(a,))[0] - shifts(reference, mixtures=(b,))[0]
    np.testing.assert_allclose(
        0.5 * np.sum(apart**2, axis=1), naive.gaussian_kl(a, b).ravel(), rtol=tolerance
    )

    layout = reference.layout
    a, b = (replace(layout, **{name: chances(each) for name, each in vars(layout).items()}) for _ in range(2))
    apart = shifts(reference, layout=a)[1] - shifts(reference, layout=b)[1]
    for row, direction in zip(apart, ("horizontal", "vertical"), strict=True):
        p, q = ((each.usage[:, None] * getattr(each, direction)).ravel() for each in (a, b))
        assert 0.5 * row @ row == pytest.approx(naive.discrete_kl(p, q), rel=tolerance)


@given(rngs)
def test_the_shifts_follow_their_formula(rng):
    reference = naive.random_model(rng, dims=(37,))
    (a,), (b,) = naive.random_model(rng, dims=(37,)).mixtures, reference.mixtures
    a = replace(a, variances=a.variances * np.float32(10 ** rng.uniform(-3, 3, a.variances.shape)))
    z = (a.means - b.means) / np.sqrt(b.variances), np.log(a.variances / b.variances) / np.sqrt(2)
    usage = np.float32([0.5, 2])
    presence = 0.5 * (np.sqrt(usage[:, None] * a.weights / b.weights) - 1)
    layout = replace(reference.layout, usage=usage * reference.layout.usage)
    found, _ = shifts(reference, mixtures=(a,), layout=layout)
    np.testing.assert_allclose(found, np.dstack([*z, presence]).reshape(4, 75), atol=2e-6, rtol=1e-6)


@given(rngs)
def test_damping_follows_its_formula(rng):
    shifts = rng.normal(0, rng.uniform(0, 3, (6, 1)), (6, 41)).astype(np.float32)
    expected = (shifts / np.sqrt(np.linalg.norm(shifts, axis=1, keepdims=True) + 0.01)).ravel()
    factors.damp(shifts.ravel(), 41)
    np.testing.assert_allclose(shifts.ravel(), expected / np.linalg.norm(expected), atol=1e-5)


@given(rngs)
def test_the_joint_term_is_the_cholesky_factor_of_the_second_moments(rng):
    reductions = [Reduction(np.zeros((3, 1)), np.zeros(3), odd, 0.5) for odd in (1, 2)]
    images = [[rng.normal(size=(5, 4, 6)).astype(np.float32) for _ in reductions] for _ in range(4)]
    fitted = joint.fit_joint([joint.second_moments(features, reductions) for features in images])
    first, second = (cue.reshape(5, -1).astype(float) for cue in images[0])
    odd = np.vstack([first[:2], second[1:3]])
    even = np.vstack([np.full(24, 0.3), first[4], first[2:4], second[3]])
    roots = [
        np.linalg.cholesky(x @ x.T / 24 + 0.05 * prior)
        for x, prior in zip((odd, even), fitted.prior, strict=True)
    ]
    expected = (
        np.concatenate([root[np.tril_indices(len(root))] for root in roots]) - fitted.centre
    ) * fitted.scale
    found = joint.joint_term(joint.second_moments(images[0], reductions), fitted)
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-3)


@given(rngs, st.integers(1, 9), st.sampled_from([1, 50, 2 * vectors.PANEL + 3]))
def test_the_local_tile_is_half_the_squared_distance_off_the_ignored_directions(rng, count, length):
    terms = [rng.normal(size=(count, size)).astype(np.float32) for size in (length, 20, 4)]
    basis = np.linalg.qr(rng.normal(size=(20, 3)))[0].T
    signatures = local_signatures(
        terms, (1, 0.3, 0), (None, vectors.pack([basis], levels=None), None), levels=None
    )
    joined = np.hstack([terms[0], np.sqrt(0.3) * (terms[1] - terms[1] @ basis.T @ basis)])
    expected = 0.5 * np.sum((joined[:, None] - joined) ** 2, axis=2)
    whole = LOCAL.tile(signatures, signatures)
    np.testing.assert_allclose(whole, expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(whole, whole.T)
    np.testing.assert_allclose(
        LOCAL.tile(signatures.take(slice(0, 2)), signatures), whole[:2], rtol=1e-4, atol=1e-5
    )


@given(rngs, st.sampled_from([0, 1, 5, 40]), st.sampled_from([1, 50, joint.RUN + 3]))
def test_moments_and_factors_of_any_size_without_coordinates(rng, odd, blocks):
    cues = [rng.normal(size=(dims, 1, blocks)).astype(np.float32) for dims in (40, 2)]
    reductions = [Reduction(np.zeros((dims, 1)), np.zeros(dims), k, 0.0) for dims, k in ((40, odd), (2, 0))]
    rows = cues[0][:odd, 0], np.vstack([np.full(blocks, 0.3), cues[0][odd:, 0], cues[1][:, 0]])
    moments = joint.second_moments(cues, reductions)
    for ours, x in zip(moments, rows, strict=True):
        np.testing.assert_allclose(ours, x @ x.T / blocks, atol=1e-5)
    prior = tuple(np.eye(len(x), dtype=np.float32) for x in rows)
    roots = [np.linalg.cholesky(x @ x.T / blocks + 0.05 * np.eye(len(x))) for x in rows]
    expected = np.concatenate([root[np.tril_indices(len(root))] for root in roots]).astype(np.float32)
    found = joint.joint_term(moments, joint.Joint(prior, 0 * expected, np.ones_like(expected)))
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)


@pytest.mark.parametrize("by_floats, levels", [(False, 31), (False, 127), (True, 31)])
@given(
    rngs,
    st.sampled_from([1, 3, 8, byte_products.GROUP + 5]),
    st.sampled_from([1, 64, 300, 2 * byte_products.DEPTH + 3]),
)
def test_products_of_bytes_equal_those_of_the_values_that_they_stand_for(
    by_floats, levels, rng, count, length
):
    sizes = 5, length, 2
    a, b = (vectors.pack([rng.normal(1, 1, (rows, size)) for size in sizes], levels) for rows in (count, 6))
    a.values[0], b.values[0] = levels, -levels  # the largest sums
    with pytest.MonkeyPatch.context() as patch:
        if by_floats:  # as on a processor without the instruction
            patch.setattr(vectors, "FAST_BYTE", 0)
        for left, right in ((a, b), (b, a), (a, a)):
            cross = np.ones((len(left), len(right)), np.float32)
            vectors.add_products(cross, left, 1, right, 1, levels, same=left is right)
            expected = 1 + left.term(1).astype(float) @ right.term(1).T
            sure = np.tril if left is right else np.asarray
            np.testing.assert_allclose(sure(cross), sure(expected), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(vectors.own_products(a, 1, 1), expected.diagonal() - 1, rtol=1e-5)
    vectors.add_all_products(cross := np.zeros((count, 6), np.float32), a, b, levels, same=False)
    expected = sum(a.term(term).astype(float) @ b.term(term).T for term in range(len(sizes)))
    np.testing.assert_allclose(cross, expected, rtol=1e-4, atol=1e-3)


@given(rngs)
def test_eight_bits_keep_each_value_to_half_a_step(rng):
    term = (rng.standard_t(4, (3, 500)) * [[1e-3], [0], [50]]).astype(np.float32)
    error = np.abs(vectors.pack([term]).term(0) - term)
    assert np.all(error <= 0.501 * np.abs(term).max(axis=1, keepdims=True) / 127)


def test_the_quality_directions_span_what_the_copies_share():
    rng = np.random.default_rng(0)
    harm = np.linalg.qr(rng.normal(size=(200, 3)))[0].T
    directions = quality_directions(rng.normal(size=(20, 3)) @ harm + rng.normal(0, 0.003, (20, 200)))
    np.testing.assert_allclose(directions @ directions.T, np.eye(3), atol=0.02)
    assert np.linalg.norm(harm @ directions.T, axis=1).min() > 0.98
    assert len(quality_directions(np.zeros((10, 200)))) == 0


@pytest.mark.parametrize("count, left", [(600, 0.5), (60, 0.95)])
def test_part_of_the_fading_of_content_is_not_counted_as_harm(count, left):
    rng = np.random.default_rng(0)
    content, shift = rng.normal(size=(count, 50)), rng.normal(size=50)
    content -= content.mean(axis=0)
    found = degradation_shifts(3 + content, 3 + 0.6 * content + shift)
    np.testing.assert_allclose(found, shift - left * 0.4 * content, atol=1e-5)


@pytest.mark.parametrize("form", ["local", "bound"])
def test_classes_that_differ_only_in_their_transitions_are_told_apart(form):
    rng = np.random.default_rng(0)
    base = naive.random_model(rng, gaussians=1, dims=(1,))
    mixture = replace(base.mixtures[0], means=np.float32([[[-2]], [[2]]]))
    half, sticky, even = (
        np.float32([0.5, 0.5]),
        np.float32([[0.7, 0.3], [0.3, 0.7]]),
        np.full((2, 2), 0.5, np.float32),
    )

    def with_transitions(matrix):
        return replace(base, mixtures=(mixture,), layout=type(base.layout)(half, matrix, matrix, half))

    reference, labels = with_transitions(even), np.repeat([0, 1], 15)
    grids = [naive.sample(with_transitions((sticky, 1 - sticky)[label]), (12, 12), rng) for label in labels]

    def accuracy(images):
        seen = [EStep(reference)(features) for features in images]
        if form == "bound":
            signatures = bound_signatures(
                [adapt_by_interpolation(reference, reference, s) for s in seen], reference, (31, 31)
            )
        else:
            terms = [factors.local_terms(adapt_by_relevance(reference, s, 16), reference) for s in seen]
            signatures = local_signatures([np.array(term) for term in zip(*terms, strict=True)])
        divergences = (BOUND if form == "bound" else LOCAL).tile(signatures, signatures)
        kernel = radial(divergences, kernel_width(divergences, 0.5))
        make_definite(kernel)
        return np.mean(fit_least_squares(kernel, labels, np.arange(30), 10)[2].argmax(axis=1) == labels)

    assert accuracy(grids) >= 0.95
    assert accuracy([[rng.permutation(cue.ravel()).reshape(cue.shape)] for (cue,) in grids]) < 0.75


def test_the_diagonal_shift_makes_a_kernel_definite_and_leaves_a_definite_one():
    kernel = np.array([[1, 0.9, 0.1], [0.9, 1, 0.9], [0.1, 0.9, 1]])
    lowest = np.linalg.eigvalsh(kernel)[0]
    assert make_definite(kernel) == pytest.approx(-lowest)
    assert np.linalg.eigvalsh(kernel)[0] == pytest.approx(0, abs=1e-12)
    assert make_definite(np.eye(3)) == 0


def test_both_divergences_scale_a_summary_to_unit_length_and_leave_it_intact():
    summary = np.float32([[3, 4]])
    image = AdaptedImage((), (summary,))
    np.testing.assert_allclose(LOCAL.embed(image), [[0.6, 0.8]], rtol=1e-6)
    np.testing.assert_allclose(np.abs(BOUND.embed(image)), [[0.6, 0.8]] * 2, rtol=1e-6)
    np.testing.assert_array_equal(summary, [[3, 4]])
