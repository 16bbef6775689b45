"""Lists, archives and ranges on S3."""

import io
import random
import zipfile

import fsspec
import pytest

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.sources import list_labelled


def test_a_file_is_read_as_it_is_now_whatever_a_listing_said(minio, bucket):
    minio.files.pipe_file(f"{bucket}/d/old", b"old")
    assert locations.entries(f"{bucket}/d") == [("old", False)]
    other_writer = fsspec.filesystem("s3", skip_instance_cache=True)
    large = random.Random(0).randbytes(6_000_000)
    for name, content in {"new": b"new", "old": large, "empty": b""}.items():
        other_writer.pipe_file(url := f"{bucket}/d/{name}", content)
        assert locations.read_bytes(url) == content
        with locations.open_binary(url) as file:
            file.seek(start := len(content) * 9 // 10)
            assert file.read() == content[start:]
    with pytest.raises(KSCMError, match="no such file"), locations.open_binary(f"{bucket}/d/gone"):
        pass


def test_ids_and_archives(minio, bucket):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("b/2.jpg", "2")
    files = {"train.csv": b"id,label\n1,a", "train/1.jpg": b"1", "set.zip": packed.getvalue()}
    minio.files.pipe({f"{bucket}/d/{name}": content for name, content in files.items()})
    sources = list_labelled([f"{bucket}/d/train.csv", f"{bucket}/d/set.zip"]).sources
    assert [(each.label, locations.read_bytes(each.url)) for each in sources] == [("a", b"1"), ("b", b"2")]
