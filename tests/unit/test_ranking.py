import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.config import RunOptions
from kscm_dask.divergence import vectors
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.space import Space
from kscm_dask.divergence.top_k import merge, shortlist
from kscm_dask.model import gallery
from kscm_dask.pipeline.pairwise import nearest_others, store_signatures
from kscm_dask.runtime.session import session

rngs = st.builds(np.random.default_rng, st.integers(0, 9999))


@given(rngs, st.integers(1, 25), st.integers(1, 25))
def test_merged_shortlists_equal_a_stable_sort(rng, k, width):
    values = np.float32(rng.integers(0, 9, (4, 20)) * 10.0 ** rng.integers(-1, 2, (4, 20)))
    columns, least = merge((shortlist(values[:, at : at + width], at, k) for at in range(0, 20, width)), k)
    np.testing.assert_array_equal(columns, values.argsort(axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(least, np.sort(values)[:, :k])


@given(rngs, st.integers(1, 22), st.sampled_from([1, 4, 11, 23]))
def test_neighbours_from_tiles_are_those_of_the_whole_matrix(rng, k, size):
    space = Space(None, "none", divergence := LocalDivergence((1.0,), (None,)))
    signatures = divergence.sign(vectors.pack([rng.normal(size=(23, 3))]))
    whole = divergence.tile(signatures, signatures)
    with pytest.MonkeyPatch.context() as patch, session(RunOptions()) as runtime:
        patch.setattr(gallery, "STRIP", size)
        strips = gallery.in_strips(signatures)
        rows, divergences = nearest_others(runtime, store_signatures(runtime, strips), space, k)
        nearest = gallery.Gallery(space, strips, np.arange(23), None, None).nearest(signatures, k)
    np.testing.assert_array_equal(rows, whole.argsort(axis=1)[:, 1 : k + 1])
    np.testing.assert_allclose(divergences, np.sort(whole)[:, 1 : k + 1], atol=1e-5)
    np.testing.assert_array_equal([each.rows for each in nearest], whole.argsort(axis=1)[:, :k])
