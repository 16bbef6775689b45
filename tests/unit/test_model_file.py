"""The container: a zip that zarr opens, and that is refused by name when it is damaged."""

import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import zarr

from kscm_storage import model_file, records
from kscm_storage.errors import KSCMError
from tests.model_edits import Parts

VERSION = 3
NAME = 'é "<b>" \udcff'  # the last is a byte of a file name that is not UTF-8
ARRAYS = {
    "small": np.float32([1.5, np.inf]),
    "large": np.arange(90_000).reshape(300, 300),
    "turned": np.arange(9000, dtype=np.int64).astype(np.int8).reshape(10, 30, 30).T,
    "blank": np.zeros((100, 100), np.int8),
    "packed": np.random.default_rng(0).integers(-7, 8, (100, 100), np.int8),
    "empty": np.empty((0, 3)),
}


@pytest.fixture
def path(tmp_path):
    model_file.save({"name": NAME, **ARRAYS}, str(tmp_path / "m.kscm"), VERSION)
    return tmp_path / "m.kscm"


def load(path):
    with model_file.opened(str(path), VERSION) as file:
        return {name: each if name == "name" else file.array(each) for name, each in file.content.items()}


def edited(change, sign=False):
    def harm(path):
        change(parts := Parts(path))
        parts.write(path, sign)

    return harm


def flip_a_bit(place):
    def harm(path):
        content = bytearray(path.read_bytes())
        content[place] ^= 1
        path.write_bytes(content)

    return harm


def compress(path):
    content = json.dumps(Parts(path).group)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zarr.json", content)


def add_a_codec(parts):
    about = json.loads(parts.members["0/zarr.json"])
    parts.members["0/zarr.json"] = json.dumps(about | {"codecs": [*about["codecs"], {"name": "crc32c"}]})


def ask_for_terabytes(parts):
    parts.model["large"]["shape"] = shape = [10**6, 10**6]
    parts.members["0/zarr.json"] = json.dumps(json.loads(parts.members["0/zarr.json"]) | {"shape": shape})


def test_a_record_comes_back_whole(path):
    before = path.read_bytes()
    model_file.save(load(path), str(path), VERSION)  # over our own file
    assert path.read_bytes() == before
    assert [each.name for each in path.parent.iterdir()] == ["m.kscm"]
    loaded = load(path)
    assert loaded.pop("name") == NAME
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.c_contiguous and array.flags.writeable


def test_zarr_opens_the_file(path):
    with zarr.storage.ZipStore(path, mode="r") as store:
        root = zarr.open_group(store, mode="r")
        assert (root.attrs["format"], root.attrs["version"]) == ("kscm-model", VERSION)
        for name in ("large", "turned", "packed"):
            found = root[root.attrs["model"][name]["array"]][...]
            np.testing.assert_array_equal(found, ARRAYS[name], strict=True)


def test_bytes_are_compressed_unless_that_would_let_a_small_file_take_much_memory(path):
    members = Parts(path).members
    assert len(members["2/c/0/0"]) == ARRAYS["blank"].size
    assert len(members["3/c/0/0"]) < 0.6 * ARRAYS["packed"].size


def test_an_array_in_several_chunks_is_read_as_format_2_wrote_it(tmp_path):
    array = ARRAYS["large"]
    about = {"dtype": "<i8", "shape": array.shape, "array": "0", "digest": records.digest(array)}
    attributes = {"format": "kscm-model", "version": 2, "model": {"large": about}}
    with zarr.storage.ZipStore(tmp_path / "m.kscm", mode="w") as store:
        group = zarr.create_group(store, attributes=attributes)
        group.create_array("0", data=array, chunks=(23, 300), compressors=None)
    np.testing.assert_array_equal(load(tmp_path / "m.kscm")["large"], array)


def test_loading_does_not_import_zarr():
    code = "import sys, kscm_dask.model.file; sys.exit('zarr' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "harm, message",
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a kscm model"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a kscm model"),
        (lambda path: path.unlink(), "no such file"),
        (flip_a_bit(200), "zarr.json has changed"),
        (flip_a_bit(400_000), "array 0 has changed"),
        (compress, "was compressed"),
        (edited(lambda parts: parts.members.pop("0/c/0/0")), "too short to hold array 0"),
        (edited(lambda parts: parts.members.pop("0/zarr.json")), "0/zarr.json is missing"),
        (edited(lambda parts: parts.attributes.update(version=99)), "upgrade kscm"),
        (edited(lambda parts: parts.attributes.update(version=1)), "no release wrote"),
        (edited(lambda parts: parts.attributes.update(version=2)), "JSON has changed"),
        (edited(lambda parts: parts.attributes.update(format="other")), "not a kscm model"),
        (edited(lambda parts: parts.attributes.pop("digest")), "JSON has changed"),
        (edited(lambda parts: parts.model.update(name="other")), "JSON has changed"),
        (edited(lambda parts: parts.model["small"].update(dtype="|O"), sign=True), "misspelled"),
        (edited(lambda parts: parts.model["small"].update(shape=[3]), sign=True), "8 bytes, not 12"),
        (
            edited(lambda parts: parts.model.update(again=parts.model["large"]), sign=True),
            "too short to hold",
        ),
        (edited(ask_for_terabytes, sign=True), "too short to hold"),
        (edited(lambda parts: parts.members.update({"3/c/0/0": b"no zstd" * 999})), "array 3 has changed"),
        (edited(add_a_codec), "not as we write it"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused_by_name(path, harm, message):
    harm(path)
    with pytest.raises(KSCMError, match=rf"m\.kscm.*{message}"):
        load(path)


def test_a_changed_byte_of_the_zip_is_refused_or_changes_nothing(path):
    content, random = path.read_bytes(), np.random.default_rng(0)
    for place in (*range(0, 40, 2), *random.integers(-330, 0, 100)):  # the first header, and the directory
        damaged = bytearray(content)
        damaged[place] ^= random.integers(1, 256)
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(load(path), {"name": NAME, **ARRAYS})
        except KSCMError as error:
            assert "m.kscm" in str(error)


def test_a_file_of_the_user_is_never_replaced(tmp_path):
    (tmp_path / "thesis.zip").write_bytes(b"PK my thesis")
    for target in (tmp_path / "thesis.zip", tmp_path):
        with pytest.raises(KSCMError):
            model_file.save(ARRAYS, str(target), VERSION)
    assert (tmp_path / "thesis.zip").read_bytes() == b"PK my thesis"
