"""Reuse and repair: whatever a workspace holds, a run gives the answer of a clean one."""

import shutil
from itertools import cycle

import numpy as np
import pytest
import zarr

from kscm_dask.config import RunOptions
from kscm_dask.errors import KSCMError
from kscm_dask.pipeline import images
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.session import resumable_folder, session
from kscm_storage.cache import forget_cached
from kscm_storage.errors import DamagedWorkError
from kscm_storage.kernel_store import KernelStore
from kscm_storage.row_store import Column
from kscm_storage.workspace import Workspace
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
    array = Workspace(str(tmp_path)).rows("stage", "key", 3, 2, {"values": Column("int8")}).arrays["values"]
    array.create()
    array.write((0,), np.array([1, 2]))
    array.write((1,), np.array([3]))
    assert zarr.open_array(array.url, mode="r")[:].tolist() == [1, 2, 3]
    assert Workspace(str(tmp_path)).progress() == {"stage": {"tasks": 2, "bytes": 12}}


@pytest.mark.parametrize("harm", [*HARMS, lambda path: path.write_bytes(b"")])
def test_a_damaged_chunk_is_never_read(tmp_path, harm):
    array = Workspace(str(tmp_path)).matrix("stage", "key", "values", "int64", (100,), (100,))
    array.write((0,), np.arange(100))
    forget_cached()
    harm(*chunks(tmp_path))
    assert not array.has((0,))
    with pytest.raises(DamagedWorkError, match="stage/key"):
        array.read((0,))


@pytest.mark.parametrize("harm", [*HARMS, lambda path: path.write_bytes(b"")])
def test_a_damaged_record_is_never_read(tmp_path, harm):
    workspace = Workspace(str(tmp_path))
    piece = workspace.record("stage", "key", str, lambda: "right" * 100)
    forget_cached()
    harm(*chunks(tmp_path))
    with pytest.raises(DamagedWorkError, match="stage/key"):
        piece.read()
    assert workspace.record("stage", "key", str, lambda: "anew").read() == "anew"


def test_a_kernel_store_gives_no_damaged_tile_and_takes_it_again(tmp_path):
    store, names = KernelStore(str(tmp_path)), list("abcde")
    matrix, right = store.prepare("key", names, 2, None)["divergence"], np.arange(25).reshape(5, 5)
    matrix.create()
    harms = cycle([*HARMS, lambda path: path.write_bytes(b"")])
    for i, j in matrix.indices():
        matrix.write((i, j), right[matrix.region((i, j))])
        next(harms)(tmp_path / f"divergence/c/{i}/{j}")
        assert not matrix.has((i, j))
        matrix.write((i, j), right[matrix.region((i, j))])
    HARMS[2](tmp_path / "paths/c/0")
    store.prepare("key", names, 2, None)
    assert np.array_equal(zarr.open_array(tmp_path / "divergence", mode="r")[:], right)
    assert zarr.open_array(tmp_path / "paths", mode="r")[:].tolist() == names


@pytest.mark.parametrize("harm", HARMS[:2])
def test_a_kernel_store_with_damaged_metadata_starts_again(tmp_path, harm):
    store = KernelStore(str(tmp_path))
    store.prepare("key", list("abc"), 2, None)["divergence"].create()
    harm(tmp_path / "divergence/zarr.json")
    assert store.prepare("key", list("abc"), 2, None)["divergence"].create()
    assert store.progress() == {"tiles": 4, "tiles_written": 0}


@pytest.mark.parametrize(
    ("memory", "disk", "message"),
    [
        (5e14, 0, r"500000\.0 GB of memory on the driver, which has \d+\.\d GB; lower `exact_limit`"),
        (0, 5e17, r"500000000\.00 GB in .*, which has \d+\.\d\d GB free"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_figures(tmp_path, memory, disk, message):
    with session(RunOptions(work=str(tmp_path))) as runtime, pytest.raises(KSCMError, match=message):
        check_room(runtime, memory, disk)


def test_the_default_workspace_outlives_only_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), resumable_folder("job") as folder:
        Workspace(folder).record("stage", "key", int, lambda: 1)
        raise KeyboardInterrupt
    with resumable_folder("job") as again:
        with resumable_folder("job") as at_the_same_time:
            assert at_the_same_time != again
        assert len(chunks(again)) == 1
    assert not chunks(again)


def test_each_image_is_decoded_once(tmp_path, monkeypatch):
    decoded, open_frame = [], images.open_frame
    monkeypatch.setattr(images, "open_frame", lambda *given: decoded.append(given) or open_frame(*given))
    run(draw_set(tmp_path))
    assert len(decoded) == len(list(tmp_path.glob("*/*/*.png")))
