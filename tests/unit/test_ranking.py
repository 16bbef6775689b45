import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.divergence import tile, vectors
from kscm_dask.divergence.top_k import merge, shortlist
from kscm_dask.pipeline.divergence import Strips
from kscm_dask.pipeline.neighbours import nearest, nearest_others
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.workspace import Held

rngs = st.builds(np.random.default_rng, st.integers(0, 9999))


@given(rngs, st.integers(1, 25), st.integers(1, 25))
def test_merged_shortlists_equal_a_stable_sort(rng, k, width):
    values = np.float32(rng.integers(0, 9, (4, 20)) * 10.0 ** rng.integers(-1, 2, (4, 20)))
    columns, least = merge((shortlist(values[:, at : at + width], at, k) for at in range(0, 20, width)), k)
    np.testing.assert_array_equal(columns, values.argsort(axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(least, np.sort(values)[:, :k])


@given(rngs, st.integers(1, 22), st.sampled_from([1, 4, 11, 23]))
def test_neighbours_from_tiles_are_those_of_the_whole_matrix(rng, k, size):
    signatures = tile.sign(vectors.pack([rng.normal(size=(23, 3))]), tile.Metric(False, (1,), (None,)))
    strips = Strips([Held(signatures.take(slice(at, at + size))) for at in range(0, 23, size)], size, 23)
    whole = tile.divergences(signatures, signatures)
    rows, divergences = nearest_others(Runtime(None), strips, k)
    np.testing.assert_array_equal(rows, whole.argsort(axis=1)[:, 1 : k + 1])
    np.testing.assert_allclose(divergences, np.sort(whole)[:, 1 : k + 1], atol=1e-5)
    np.testing.assert_array_equal(nearest(signatures, strips, k)[0], whole.argsort(axis=1)[:, :k])
