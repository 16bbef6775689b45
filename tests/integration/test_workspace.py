"""Reuse and repair: whatever a workspace holds, a run gives the answer of a clean one."""

import shutil
from itertools import cycle

import numpy as np
import pytest
import zarr

from kscm_dask.errors import KSCMError
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.session import resumable_folder, session
from kscm_storage import records
from kscm_storage.matrix_store import MatrixStore
from kscm_storage.workspace import DamagedWorkError, Workspace, forget_cached
from tests.runs import HARMS, chunks, draw_set, run, stamps


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    root = draw_set(tmp_path_factory.mktemp("first"))
    return root, run(root, root / "work")


@pytest.fixture
def clean(first):
    return first[1]


@pytest.fixture
def root(first, tmp_path):
    """The images and the finished workspace, both moved."""
    return shutil.copytree(first[0], tmp_path / "copy")


def test_a_second_run_computes_nothing(root, clean):
    before = stamps(root / "work")
    assert run(root, root / "work") == clean
    assert stamps(root / "work") == before


def test_relabelling_adapts_no_image_again(root, clean):
    before = stamps(root / "work", "adapt-*")
    (root / "train/city/0.png").rename(root / "train/lake/moved.png")
    reused = run(root, root / "work")
    assert before and stamps(root / "work", "adapt-*") == before
    assert reused == run(root) != clean


def test_changing_c_computes_no_tile(root, clean):
    before = stamps(root / "work", "kernel-tiles")
    reused = run(root, root / "work", C=0.01)
    assert before and stamps(root / "work", "kernel-tiles") == before
    assert reused == run(root, C=0.01) != clean


def edit(root):
    """Under the old name and with the old modification time."""
    target = root / "train/city/0.png"
    shutil.copystat(target, other := shutil.copy(root / "test/city/0.png", root))
    shutil.move(other, target)


@pytest.mark.parametrize("change", [edit, lambda root: (root / "train/city/0.png").unlink()])
def test_changed_files_give_a_clean_run(root, clean, change):
    change(root)
    assert run(root, root / "work") == run(root) != clean


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"side": 48}, {"relevance": 4}, {"symmetry": "full"}, {"weights": {"colour": 0}}]
)
def test_a_changed_setting_gives_a_clean_run(root, clean, change):
    assert run(root, root / "work", **change) == run(root, **change) != clean


def test_the_users_files_in_the_workspace_are_left_alone(root, clean):
    before = {path: path.read_bytes() for path in root.rglob("*.png")}
    assert run(root, root) == clean
    assert {path: path.read_bytes() for path in root.rglob("*.png")} == before


def test_a_file_is_no_workspace(root):
    with pytest.raises(KSCMError, match=r"0\.png is a file"):
        run(root, root / "train/city/0.png")


def test_zarr_opens_a_result(tmp_path):
    piece = Workspace(str(tmp_path)).ensure("stage", "key", list[int], lambda: [1, 2, 3])
    assert zarr.open_array(piece.url, mode="r")[:].tobytes() == records.encode([1, 2, 3]) + piece.key.encode()
    assert Workspace(str(tmp_path)).progress() == {"stage": {"tasks": 1, "bytes": 36}}


@pytest.mark.parametrize("harm", [*HARMS, lambda path: path.write_bytes(b"")])
def test_a_damaged_result_is_never_read(tmp_path, harm):
    workspace = Workspace(str(tmp_path))
    piece = workspace.ensure("stage", "key", str, lambda: "right" * 100)
    forget_cached()
    harm(*chunks(tmp_path))
    with pytest.raises(DamagedWorkError, match="stage/key"):
        piece.read()
    assert workspace.ensure("stage", "key", str, lambda: "anew").read() == "anew"


def test_a_kernel_store_gives_no_damaged_tile_and_takes_it_again(tmp_path):
    store, names = MatrixStore(str(tmp_path)), list("abcde")
    store.prepare("key", names, 2, None)
    spans = [slice(0, 2), slice(2, 4), slice(4, 5)]
    right = np.arange(25, dtype=np.float32).reshape(5, 5)
    store.write("divergence", slice(None), slice(None), right)
    harms = cycle([*HARMS, lambda path: path.write_bytes(b"")])
    for i, j in np.ndindex(3, 3):
        next(harms)(tmp_path / f"divergence/c/{i}/{j}")
        assert store.read("divergence", spans[i], spans[j]) is None
        store.write("divergence", spans[i], spans[j], right[spans[i], spans[j]])
    HARMS[2](tmp_path / "paths/c/0")
    store.prepare("key", names, 2, None)
    assert np.array_equal(zarr.open_array(tmp_path / "divergence", mode="r")[:], right)
    assert zarr.open_array(tmp_path / "paths", mode="r")[:].tolist() == names


@pytest.mark.parametrize("harm", HARMS[:2])
def test_a_kernel_store_with_damaged_metadata_starts_again(tmp_path, harm):
    store = MatrixStore(str(tmp_path))
    store.prepare("key", list("abc"), 2, None)
    harm(tmp_path / "divergence/zarr.json")
    store.prepare("key", list("abc"), 2, None)
    assert store.progress() == {"tiles": 4, "tiles_written": 0}


@pytest.mark.parametrize(
    ("memory", "disk", "message"),
    [
        (5e14, 0, r"500000\.0 GB of memory on the driver, which has \d+\.\d GB; lower --exact-limit"),
        (0, 5e17, r"500000000\.00 GB in .*, which has \d+\.\d\d GB free"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_figures(tmp_path, memory, disk, message):
    with session(str(tmp_path)) as runtime, pytest.raises(KSCMError, match=message):
        check_room(runtime, memory, disk)


def test_the_default_workspace_outlives_only_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), resumable_folder("job") as folder:
        Workspace(folder).ensure("stage", "key", int, lambda: 1)
        raise KeyboardInterrupt
    with resumable_folder("job") as again:
        with resumable_folder("job") as at_the_same_time:
            assert at_the_same_time != again
        assert len(chunks(again)) == 1
    assert not chunks(again)
