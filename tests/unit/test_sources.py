import os
import zipfile
from pathlib import Path

import fsspec
import pytest

from kscm_storage import locations, outputs
from kscm_storage.errors import KSCMError
from kscm_storage.sources import ListOptions, Source, iter_inputs, list_labelled, read_bytes
from tests.files import make, named

JPEG_START = b"\xff\xd8\xff"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labelled(*data):
    return [(source.relative, source.label) for source in list_labelled(data).sources]


def test_class_folders_are_searched_in_depth_and_in_order(tmp_path):
    make("d/NA/b.JPG", "d/NA/a/z.heic", "d/01/a.png", "d/1/a.png")
    assert labelled("d") == [("01/a.png", "01"), ("1/a.png", "1"), ("NA/a/z.heic", "NA"), ("NA/b.JPG", "NA")]
    first = Source(str(tmp_path / "d/01/a.png"), "d/01/a.png", "01/a.png", "01")
    assert list_labelled(["d/"]).sources[0] == first


def test_litter_is_counted_as_ignored():
    litter = ["d/.DS_Store", "d/README", "d/a/._1.jpg", "d/a/Thumbs.db", "d/a/1.txt", "d/preview.png"]
    make("d/a/1.jpg", "d/__MACOSX/a/1.jpg", "d/a/.ipynb_checkpoints/1.jpg", *litter)
    assert labelled("d") == [("a/1.jpg", "a")]
    assert set(list_labelled(["d"]).ignored) == {*litter, "d/__MACOSX", "d/a/.ipynb_checkpoints"}


def test_unsupported_formats_and_images_without_a_suffix_are_listed():
    make("d/a/1.CR2", "d/a/2.dcm", "d/a/3.svs", "d/a/4.nii.gz")
    make("d/a/5", "d/a/6.jpg_large", content=JPEG_START)
    assert len(labelled("d")) == 6


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["d/Train/a/1.jpg", "d/TEST/a/1.jpg"], "pass d/Train, and to evaluate add `test` d/TEST"),
        (["d/training_set/1.jpg", "d/val/1.jpg", "d/extra/1.jpg"], "pass d/training_set"),
        (["d/train/a/1.jpg"], "pass d/train"),
        (["d/train/a/1.jpg", "d/train/b/1.jpg", "d/unlabelled/1.jpg"], "pass d/train"),
        (["d/a/1.jpg", "d/b/notes.txt"], "no images in the class folder d/b"),
        (["d/1.jpg", "d/2.jpg"], "2 images but no class folders"),
        (["d/a/1.jpg", *(f"d/{i}.jpg" for i in range(4))], "4 images outside any class folder"),
        (["d"], "not a folder"),
        ([], "d: no such file"),
    ],
)
def test_wrong_layouts_say_what_to_do(files, message):
    make(*files)
    with pytest.raises(KSCMError, match=message):
        list_labelled(["d"])


@pytest.mark.parametrize("classes", [("bus", "train"), ("invalid", "valid"), ("control", "test")])
@pytest.mark.parametrize("below", [["1.jpg"], ["x/1.jpg", "y/1.jpg"]])
def test_one_class_may_be_named_like_a_split(classes, below):
    make(*(f"d/{name}/{file}" for name in classes for file in below))
    assert {label for _, label in labelled("d")} == set(classes)


def test_links_are_followed_but_not_in_loops(tmp_path):
    make("elsewhere/1.jpg", "d/a/1.jpg")
    for link, target in [
        ("d/b", "elsewhere"),
        ("d/a/2.jpg", "elsewhere/1.jpg"),
        ("d/a/up", "d"),
        ("d/c", "d"),
    ]:
        Path(link).symlink_to(tmp_path / target)
    assert labelled("d") == [("a/1.jpg", "a"), ("a/2.jpg", "a"), ("b/1.jpg", "b")]
    assert len(list(iter_inputs(["d"]))) == 3


def test_odd_names():
    make("d[1]::x/e\u0301/*, <b>?.jpg", os.fsdecode(b"d[1]::x/\xe9/\xff.jpg"))
    sources = list_labelled(["d[1]::x"]).sources
    assert [source.label for source in sources] == ["\u00e9", r"\xe9"]
    assert sources[1].name == r"d[1]::x/\xe9/\xff.jpg"
    assert [read_bytes(source.url) for source in sources] == [b"x", b"x"]


def test_a_file_counts_once_for_each_label():
    make("d/a/1.jpg")
    Path("link").symlink_to("d")
    make("list.csv", content=b"path,label,group\nd/a/1.jpg,a,g\nd/a/../a/1.jpg,b,\n")
    sources = list_labelled(["d", "./d", "link", "list.csv"]).sources
    assert [(source.label, source.group) for source in sources] == [("a", "g"), ("b", None)]


def test_inputs_stream_and_named_files_always_appear():
    make("d/b.jpg", "d/a/c.png", "d/notes.txt")
    ignored = []
    found = iter_inputs(["d", "gone/x.jpg", "d/notes.txt", "gone.csv"], ignored)
    assert [next(found).relative for _ in range(4)] == ["a/c.png", "b.jpg", "x.jpg", "notes.txt"]
    assert ignored == ["d/notes.txt"]
    with pytest.raises(KSCMError, match=r"gone\.csv: no such file"):
        next(found)


@pytest.mark.parametrize(
    "text",
    [
        'path,label,group\na/1.jpg,01,g\n"b/é, 2.jpg",NA,\n',
        "\ufeffPath ; LABEL ;Group;\r\n\r\na\\1.jpg;01;g;\r\n;;;\r\nb\\é, 2.jpg;NA\r\n",
        "sep=;\nMy images, 2024\n\nlabel;path;note;group\n01;a/1.jpg;x;g\nNA;b/é, 2.jpg;;\n",
        "path\tlabel\tgroup\ra/1.jpg\t01\tg\rpath\tlabel\tgroup\rb/é, 2.jpg\tNA\t",
        'path, label, group\na/1.jpg , "01", g\n"b/é, 2.jpg", NA, \n',
    ],
)
def test_csv_as_people_save_it(text, tmp_path):
    make("d/list.csv", content=text.encode())
    assert list_labelled(["d/list.csv"]).sources == [
        Source(str(tmp_path / "d/a/1.jpg"), "d/a/1.jpg", "a/1.jpg", "01", "g"),
        Source(str(tmp_path / "d/b/é, 2.jpg"), "d/b/é, 2.jpg", "b/é, 2.jpg", "NA"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "column named 'path'.*a,b.*`path_column`"),
        (b"title\npath,note\n1.jpg,a\n", "line 2: no column is named 'label'.*`label_column`"),
        (b"path,label,Label\n", "two columns"),
        (b"path,label\n", "lists no images"),
        (b"path,label\n\n1.jpg,\n", "no row has a label"),
        (b"path,label\n,a\n", "line 2: the path is empty"),
        (b"path,label\n1,2.jpg,a\n", "line 2: more cells"),
        (b'path,label\n1.jpg,"a\n2.jpg,b\n', "line 2: .*quote"),
        ("path,label\n".encode("utf-16-le"), "not plain text"),
        (b"path,label,group\n1.jpg,a,g\n1.jpg,a,h\n", "two groups"),
    ],
)
def test_csv_faults_are_named(content, message):
    make("list.csv", content=content)
    with pytest.raises(KSCMError, match=message):
        list_labelled(["list.csv"])


def test_csv_paths_outside_its_folder_can_be_mirrored(tmp_path):
    make("d/list.csv", content=f"path\n../1.jpg\n./1.jpg\n{tmp_path}/d/a/1.jpg\n/x/1.jpg\n".encode())
    sources = list(iter_inputs(["d/list.csv"]))
    assert [source.relative for source in sources] == ["__/1.jpg", "1.jpg", "a/1.jpg", "x/1.jpg"]
    assert sources[0].url == str(tmp_path / "1.jpg")


def test_urls(tmp_path):
    root = f"memory://{tmp_path.name}"
    files = {"d/a/[1]::x.jpg": b"1", "d/b/2.jpg": b"2", "l/list.csv": b"path,label\n../d/b/2.jpg,c"}
    for name, content in files.items():
        fsspec.filesystem("memory").pipe_file(f"/{tmp_path.name}/{name}", content)
    sources = list_labelled([f"{root}/d", f"{root}/l/list.csv"]).sources
    assert [(read_bytes(source.url), source.label) for source in sources] == [
        (b"1", "a"),
        (b"2", "b"),
        (b"2", "c"),
    ]
    with pytest.raises(KSCMError, match="no such file"):
        read_bytes(f"{root}/gone.jpg")


def test_a_zip_through_a_chained_url(tmp_path):
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("d/a/1.jpg", "1")
    (source,) = list_labelled([f"zip://d::{tmp_path}/all.zip"]).sources
    assert (read_bytes(source.url), source.label) == (b"1", "a")


@pytest.mark.parametrize("url", ["memory://me:hunter2@host/d", "memory://d/1.jpg?X-Amz-Signature=hunter2"])
def test_urls_with_secrets_are_refused_without_repeating_them(url):
    with pytest.raises(KSCMError, match="password or token") as raised:
        list(iter_inputs([url]))
    assert "hunter2" not in str(raised.value)


def test_unreadable_files_give_the_cause(tmp_path):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    for name, cause in [
        ("gone", "no such file"),
        ("", "a folder"),
        ("pipe", "not a regular"),
        ("loop", "loop"),
    ]:
        with pytest.raises(KSCMError, match=cause):
            read_bytes(str(tmp_path / name))
        with pytest.raises(KSCMError, match=cause), locations.open_binary(str(tmp_path / name)):
            pass


def test_folders_nest_deeper_than_pythons_calls():
    file = Path("d/a", "x/" * 1100, "1.jpg")
    outputs.write_bytes(str(file), b"x")
    try:
        assert named("d") == [(str(file), "a")]
        assert [source.name for source in iter_inputs(["d"])] == [str(file)]
    finally:  # pytest's own clean-up recurses
        file.unlink()
        os.removedirs(file.parent)


def test_a_wrapping_folder_is_entered_but_a_single_class_is_not():
    make("d/README", "d/x/y/a/1.jpg", "d/x/y/b/1.jpg", "one/good/2024/1.jpg")
    assert labelled("d") == [("a/1.jpg", "a"), ("b/1.jpg", "b")]
    assert list_labelled(["d"]).ignored == ["d/README"]
    assert labelled("one") == [("good/2024/1.jpg", "good")]


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [
        (r"_(\D+)_", [None, None]),
        (r"_(\D+)_\d+$", [None, None]),
        (r"(?P<group>p\d)_(\D+)_\d\.jpg", ["p1", "p2"]),
        (r"(p)(?P<group>\d)_(?P<label>\D+)_", ["1", "2"]),
    ],
)
def test_labels_and_groups_from_file_names(pattern, groups):
    make("d/p1_sea_lion_1.jpg", "d/sub/p2_e\u0301lan_2.jpg")
    make("list.csv", content=b"path\nd/p1_sea_lion_1.jpg\nd/sub/p2_e\xcc\x81lan_2.jpg")
    for data in ("d", "list.csv"):
        found = list_labelled([data], ListOptions(label_pattern=pattern))
        assert [source.label for source in found.sources] == ["sea_lion", "\u00e9lan"]
        assert [source.group for source in found.sources] == groups
        assert found.group_columns == (("file name",) if groups[0] else ())


def test_a_pattern_may_give_only_the_groups():
    make("d/a/p1_1.jpg")
    (source,) = list_labelled(["d"], ListOptions(label_pattern=r"(?P<group>p\d)")).sources
    assert (source.label, source.group) == ("a", "p1")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(cat", "not a regular expression"),
        ("cat", "in parentheses"),
        ("(cat)", r"does not fit 5 of 6 file names \(d/0.jpg, d/1.jpg, d/2.jpg and 2 more\)"),
    ],
)
def test_a_pattern_that_does_not_fit_is_refused(pattern, message):
    make("d/cat.jpg", *(f"d/{number}.jpg" for number in range(5)))
    with pytest.raises(KSCMError, match=message):
        named("d", label_pattern=pattern)
