import json
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest

from kscm_storage import model_file
from kscm_storage.errors import KSCMError


@dataclass(frozen=True)
class Record:
    name: str
    small: np.ndarray
    large: np.ndarray
    nothing: tuple[np.ndarray | None, ...]


RECORD = Record(
    'é "<b>"', np.float32([1.5, np.inf]), np.arange(90_000).reshape(300, 300), (None, np.empty((0, 3)))
)


@pytest.fixture
def path(tmp_path):
    model_file.save(RECORD, str(tmp_path / "m.kscm"))
    return tmp_path / "m.kscm"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def edit_json(member, change):
    def apply(members):
        change(content := json.loads(members[member]))
        members[member] = json.dumps(content)

    return lambda path: rewrite(path, apply)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_record_comes_back_whole(path):
    model_file.save(RECORD, str(path))  # over our own file
    loaded = model_file.load(str(path), Record)
    np.testing.assert_equal(vars(loaded), vars(RECORD))
    assert loaded.small.dtype == np.float32
    assert [each.name for each in path.parent.iterdir()] == ["m.kscm"]


@pytest.mark.parametrize(
    "harm, message",
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a kscm model"),
        (lambda path: path.unlink(), "no such file"),
        (flip_a_bit, "damaged"),
        (lambda path: rewrite(path, lambda members: members.pop("0/c/0/0")), "damaged"),
        (lambda path: rewrite(path, lambda members: members.pop("zarr.json")), "not a kscm model"),
        (edit_json("zarr.json", lambda group: group["attributes"].update(version=99)), "upgrade kscm"),
        (
            edit_json("zarr.json", lambda group: group["attributes"].update(format="other")),
            "not a kscm model",
        ),
        (edit_json("zarr.json", lambda group: group["attributes"]["model"].pop("name")), "damaged"),
        (
            edit_json("0/zarr.json", lambda array: array["codecs"].append({"name": "crc32c"})),
            "not as we write it",
        ),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused_by_name(path, harm, message):
    harm(path)
    with pytest.raises(KSCMError, match=rf"m\.kscm.*{message}"):
        model_file.load(str(path), Record)


def test_a_file_of_the_user_is_never_replaced(tmp_path):
    (tmp_path / "thesis.zip").write_bytes(b"PK my thesis")
    for target in (tmp_path / "thesis.zip", tmp_path):
        with pytest.raises(KSCMError):
            model_file.save(RECORD, str(target))
    assert (tmp_path / "thesis.zip").read_bytes() == b"PK my thesis"
