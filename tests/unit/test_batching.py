import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.compute.batching import batches
from kscm_storage import records


@given(st.integers(0, 40_000), st.integers(1, 32), st.sampled_from([64, 256]))
def test_batches_keep_the_order_and_have_one_size_but_for_the_last(count, least, largest):
    cut = batches(range(count), largest, least)
    assert [item for batch in cut for item in batch] == list(range(count))
    assert len({len(batch) for batch in cut[:-1]}) <= 1
    assert all(0 < len(batch) <= largest for batch in cut)
    if count >= 4 * least:
        assert len(cut[0]) >= least


def test_there_are_batches_for_many_cores():
    assert [len(batches(range(count), least=8)) for count in (12, 120, 1500, 16_000)] == [4, 12, 63, 128]


def test_a_record_comes_back_with_each_array_in_its_place():
    record = {"a": (np.arange(6).reshape(2, 3).T, np.empty((0, 4))), "b": (np.float32([1.5]), np.int8([[7]]))}
    decoded = records.decode(records.encode(record).data, dict[str, tuple[np.ndarray, np.ndarray]])
    np.testing.assert_equal(decoded, record)
    assert decoded["b"][0].dtype == np.float32
