"""Zip and tar archives, read like folders."""

import io
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

from kscm_storage import archives, locations
from kscm_storage.errors import KSCMError
from kscm_storage.sources import iter_inputs, list_labelled, read_bytes, split_folders
from tests.files import make, named


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_zip(members, name="set.zip"):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_read_like_its_folder_from_many_threads(kind):
    files = [f"set/{label}/{number:03}.jpg" for label in ("a::b", "forêt") for number in range(50)]
    for file in files:
        make(f"d/{file}", content=file * 300)
    make("d/__MACOSX/set/._1.jpg", "d/README")
    name = Path(shutil.make_archive("all", kind, "d")).name
    sources = list_labelled([name]).sources
    assert [(each.name, each.label) for each in sources] == [(f"{name}/{f}", f.split("/")[1]) for f in files]
    assert [each.url for each in iter_inputs([name])] == [each.url for each in sources]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read_bytes, [each.url for each in sources])) == [f.encode() * 300 for f in files]


def test_splits_and_lists_inside_an_archive():
    write_zip({"d/train/a/1.jpg": "", "d/test/2.jpg": "", "d/test.csv": "id,label\n2,b"})
    with pytest.raises(KSCMError, match=r"pass set.zip/d/train.*set.zip/d/test.csv"):
        named("set.zip")
    assert split_folders("set.zip") == ["set.zip/d/test", "set.zip/d/train"]
    assert named("set.zip/d/train") == [("set.zip/d/train/a/1.jpg", "a")]
    make("outside.csv", content="id,label\n2,b")
    expected = [("set.zip/d/test/2.jpg", "b")]
    assert named("set.zip/d/test.csv") == named("outside.csv", images="set.zip") == expected


def test_a_remote_archive_and_a_folder_named_like_one(tmp_path):
    write_zip({"a/1.jpg": "packed"})
    files = fsspec.filesystem("memory")
    files.pipe({f"/{tmp_path.name}/set.zip": Path("set.zip").read_bytes()})
    files.pipe({f"/{tmp_path.name}/not.zip/a/1.jpg": b"remote"})
    make("not.zip/a/1.jpg", content="local")
    data = [f"memory://{tmp_path.name}/set.zip", f"memory://{tmp_path.name}/not.zip", "not.zip"]
    assert [read_bytes(each.url) for each in list_labelled(data).sources] == [b"packed", b"remote", b"local"]


def test_member_names_stay_inside():
    write_zip({"/abs/1.jpg": "1", "a/../../../2.jpg": "2", "win\\3.jpg": "3", "XX/4.jpg": "4"})
    Path("set.zip").write_bytes(Path("set.zip").read_bytes().replace(b"XX/", "é/".encode()))  # as macOS does
    assert {each.relative: read_bytes(each.url) for each in iter_inputs(["set.zip"])} == {
        "abs/1.jpg": b"1",
        "a/__/__/__/2.jpg": b"2",
        "win/3.jpg": b"3",
        "é/4.jpg": b"4",
    }


def test_links_in_a_tar_lead_only_to_its_members(tmp_path):
    make("outside.jpg")
    with tarfile.open("set.tar", "w") as archive:
        file = tarfile.TarInfo("1.jpg")
        file.size = 6
        archive.addfile(file, io.BytesIO(b"inside"))
        for name, target in [("2.jpg", "1.jpg"), ("3.jpg", f"{tmp_path}/outside.jpg")]:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    assert read_bytes(f"{tmp_path}/set.tar/2.jpg") == b"inside"
    with pytest.raises(KSCMError, match="not a regular file"):
        read_bytes(f"{tmp_path}/set.tar/3.jpg")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_half_an_archive_is_refused_by_name(kind):
    make("d/a/1.jpg", content=bytes(range(256)) * 100)
    file = Path(shutil.make_archive("set", kind, "d"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(KSCMError, match=f"{file.name}: the archive is damaged"):
        named(file.name)


def test_a_faulty_member_is_that_files_error(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "LARGEST_MEMBER", 10)
    write_zip({"1.jpg": "whole", "2.jpg": "flipped", "3.jpg": "x" * 11})
    Path("set.zip").write_bytes(Path("set.zip").read_bytes().replace(b"flipped", b"flopped"))
    with locations.open_binary(f"{tmp_path}/set.zip/1.jpg") as file:
        assert file.read() == b"whole"
    for name, cause in [("2.jpg", "damaged"), ("3.jpg", "too large"), ("4.jpg", "no such file")]:
        with pytest.raises(KSCMError, match=cause):
            read_bytes(f"{tmp_path}/set.zip/{name}")


def test_a_replaced_archive_is_read_anew(tmp_path):
    for content in ("old", "newer"):
        write_zip({"1.jpg": content})
        assert read_bytes(f"{tmp_path}/set.zip/1.jpg") == content.encode()
