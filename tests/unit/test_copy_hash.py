"""The perceptual hash joins copies, and leaves apart pictures that only look alike."""

import hashlib

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kscm_dask.diagnostics.copy_hash import HASH_BYTES, copy_hash, find_copies, find_originals
from kscm_dask.diagnostics.fingerprint import CELLS, FINGERPRINT, SIDE, UNIT
from tests.copy_sets import (
    COPIES,
    LOOK_ALIKES,
    drawn_scenes,
    orientations,
    page,
    photographed,
    resized,
    saved,
    texture,
)
from tests.naive import copies as naive


def hashes_of(images):
    return np.array([copy_hash(image) for image in images])


def sets_of(hashes):
    """For each row, the first row of its set of copies."""
    pairs = find_copies(hashes).pairs
    _, labels = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(len(hashes),) * 2))
    return np.unique(labels, return_index=True)[1][labels]


@pytest.fixture(scope="module")
def pictures():
    rng = np.random.default_rng(0)
    return [np.dstack([texture(rng) for _ in range(3)]) for _ in range(6)]


@pytest.mark.parametrize("shape", [(12, 17), (32, 32), (45, 70)])
def test_the_hash_equals_its_slow_twin(shape):
    grey = texture(np.random.default_rng(0), *shape)
    (record,) = copy_hash(grey).view(FINGERPRINT)
    detail, strength = naive.detail(grey)
    np.testing.assert_allclose(record["detail"].reshape(SIDE, SIDE), UNIT * detail, atol=0.51)
    assert record["strength"] == pytest.approx(strength, rel=1e-4)
    signs = np.unpackbits(record["grain_signs"], count=CELLS, bitorder="little")
    np.testing.assert_array_equal(signs, naive.grain_signs(grey).ravel())


def test_the_layout_and_the_digest_stay_as_model_files_hold_them():
    grey = np.frombuffer(hashlib.shake_128(b"picture").digest(40 * 50), np.uint8).reshape(40, 50)
    assert HASH_BYTES == 248
    assert copy_hash(grey)[:12].tobytes().hex() == "6d25a28efea2918728003200"


@pytest.mark.parametrize("kind", COPIES)
def test_each_kind_of_copy_is_traced_to_its_original(pictures, kind):
    copies = hashes_of(map(COPIES[kind], pictures))
    assert find_originals(copies, hashes_of(pictures[:5])).tolist() == [0, 1, 2, 3, 4, -1]


def test_copies_of_every_kind_form_one_set_in_any_order(pictures):
    images = [copy(picture) for picture in pictures[:3] for copy in (np.copy, np.copy, *COPIES.values())]
    hashes, sources = hashes_of(images), np.repeat(range(3), len(images) // 3)
    for order in (np.arange(len(images)), np.random.default_rng(0).permutation(len(images))):
        sets = sets_of(hashes[order])
        np.testing.assert_array_equal(sets[:, None] == sets, sources[order, None] == sources[order])


def test_pages_of_text_are_not_taken_for_simple_shapes():
    rng = np.random.default_rng(0)
    pages = [page(rng) for _ in range(6)]
    copies = hashes_of(map(COPIES["mirrored, JPEG 90"], pages))
    assert find_originals(copies, hashes_of(pages[:5])).tolist() == [0, 1, 2, 3, 4, -1]


def test_a_large_set_takes_one_pair_for_each_copy(pictures):
    sized = (resized(pictures[0], scale, scale) for scale in np.linspace(0.4, 1, 25))
    hashes = hashes_of(saved(turned, quality=70) for each in sized for turned in orientations(each))
    hashes = np.tile(hashes, (10, 1))
    assert len(find_copies(hashes).pairs) == len(hashes) - 1
    assert not sets_of(hashes).any()


def test_the_index_finds_what_comparing_every_pair_finds():
    rng = np.random.default_rng(0)
    originals = [texture(rng, 48, 48) for _ in range(150)]
    copies = [saved(orientations(each)[row % 8], quality=40) for row, each in enumerate(originals[:60])]
    hashes = hashes_of(originals + copies)
    details = hashes.view(FINGERPRINT)["detail"].reshape(-1, SIDE, SIDE) / UNIT
    expected = np.argwhere(np.triu(naive.distances(details) < 0.4, 1))
    assert len(expected) == len(copies)
    assert sorted(find_copies(hashes).pairs.tolist()) == expected.tolist()


def test_rows_beyond_the_first_batch_are_matched():
    noise = np.random.default_rng(0).integers(256, size=(1200, 32, 32), dtype=np.uint8)
    stored, queries = hashes_of(noise), hashes_of(np.rot90(each) // 2 for each in noise)
    np.testing.assert_array_equal(find_originals(queries, stored), np.arange(1200))
    np.testing.assert_array_equal(sets_of(np.vstack([stored, queries])), np.tile(np.arange(1200), 2))


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_stay_apart(name):
    hashes = hashes_of(LOOK_ALIKES[name](48))
    assert find_copies(hashes).pairs.tolist() == []
    assert (find_originals(hashes[40:], hashes[:40]) == -1).all()


@pytest.mark.parametrize("name", ["board", "washer", "board, all flawed, JPEG"])
def test_a_few_shots_are_told_apart_by_their_noise_or_their_flaws(name):
    assert find_copies(hashes_of(LOOK_ALIKES[name](3))).pairs.tolist() == []


@pytest.mark.parametrize("count", [5, 8, 12])
@pytest.mark.parametrize("name", ["board, JPEG", "board, shaken, JPEG", "washer, shaken, JPEG", "casting"])
def test_a_handful_of_shots_show_that_the_camera_is_fixed(name, count):
    assert find_copies(hashes_of(LOOK_ALIKES[name](count))).pairs.tolist() == []


def test_a_second_scan_is_a_copy_though_it_is_slightly_shifted(pictures):
    scans = [saved(pictures[0][:, start : start + 158], quality=75) for start in (0, 1)]
    assert find_copies(hashes_of(scans)).pairs.tolist() == [[0, 1]]


def test_a_resized_shot_does_not_join_the_shots_of_a_fixed_camera():
    shots = LOOK_ALIKES["board, JPEG"](24)
    hashes = hashes_of([*shots, resized(shots[0], 0.5, 0.5)])
    assert find_copies(hashes).pairs.tolist() == []
    assert find_originals(hashes[-1:], hashes[:-1]).tolist() == [-1]


def test_exact_turns_are_found_among_look_alikes_and_in_faint_pictures():
    rng = np.random.default_rng(0)
    faint = [photographed(np.full((200, 150), 60.5), rng, noise=0.3) for _ in range(4)]
    originals = [*LOOK_ALIKES["board"](24), *faint, *drawn_scenes(4)]
    turned = [orientations(each)[row % 8] for row, each in enumerate(originals)]
    rows = np.arange(len(originals))
    np.testing.assert_array_equal(sets_of(hashes_of(originals + turned)), np.tile(rows, 2))
    np.testing.assert_array_equal(find_originals(hashes_of(turned), hashes_of(originals)), rows)


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (2, 9000), (11, 11), (64, 64), (12, 5000, 3)])
def test_a_featureless_picture_has_the_blank_hash(shape):
    np.testing.assert_array_equal(copy_hash(np.full(shape, 200, np.uint8)), np.zeros(HASH_BYTES, np.uint8))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_blank_hashes_match_nothing(pictures, count):
    blank, known = np.zeros((count, HASH_BYTES), np.uint8), hashes_of(pictures[:1])
    mixed = np.vstack([blank, known])
    assert find_copies(blank).pairs.shape == find_copies(mixed).pairs.shape == (0, 2)
    assert find_originals(blank, mixed).tolist() == [-1] * count
    assert find_originals(mixed, blank).tolist() == [-1] * (count + 1)


def test_arbitrary_bytes_from_a_damaged_file_match_nothing(pictures):
    junk = np.random.default_rng(0).integers(256, size=(500, HASH_BYTES), dtype=np.uint8)
    junk.flags.writeable = False
    assert find_copies(junk).pairs.tolist() == []
    assert (find_originals(hashes_of(pictures), junk) == -1).all()
