"""Lists as data hubs, labelling tools and spreadsheets write them."""

from pathlib import Path

import pytest

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.sources import ListOptions, Table, iter_inputs, list_labelled
from tests.files import make, named

PETS = [("d/a.jpg", "cat"), ("d/b.jpg", "dog")]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listing(text, **options):
    make("list.csv", content=text)
    return list_labelled(["list.csv"], ListOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label\na.jpg,cat\nb.jpg,dog",
        "id,breed\na,cat\nb,dog",
        "id,image_id,dx\n1,a,cat\n2,b,dog",
        "Images\nName,Study 1\n\nFile Name,Class\na.jpg,cat\nb.jpg,dog",
        "class id,filepaths,labels,data set\n0,a.jpg,cat,train\n1,b.jpg,dog,train",
        "annotation_id,annotator,choice,id,image\n1,1,cat,7,a.jpg\n2,1,dog,8,b.jpg",
        "mask_file,scan,name,category\nb.jpg,a.jpg,Tom,cat\na.jpg,b.jpg,Rex,dog",
        "filename, cat, dog, Unlabeled\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\nc.jpg, 0, 0, 1",
        "image,cat,dog,bird,width\na,1.0,0.0,0.0,64\nb,0.0,1.0,0.0,64\nc,0.0,0.0,0.0,64",
        "a.jpg,cat\nb.jpg,dog",
        "cat\ta.jpg\ndog\tb.jpg",
    ],
)
def test_columns_are_told_by_their_customary_names(text):
    make("d/a.jpg", "d/b.jpg")
    make("d/list.csv", content=text)
    assert named("d/list.csv") == named("d") == PETS


def test_options_name_other_columns():
    make("d/a.jpg", "d/b.jpg")
    make("d/list.csv", content="Titel\nBild;Art;label\na;cat;1\nb;dog;1")
    assert named("d/list.csv", path_column="bild", label_column="Art") == PETS
    with pytest.raises(KSCMError, match=r"no column is named 'kind' \(found Bild, Art, label\)"):
        named("d/list.csv", path_column="Bild", label_column="kind")


def test_cells_that_look_like_column_names_are_data():
    assert [each.label for each in listing("id,class\n1,path\nimage,label").sources] == ["path", "label"]
    one_hot = listing("filename,slide,target\na.jpg,1,0\nb.jpg,0,1").sources
    assert [(each.label, each.group) for each in one_hot] == [("slide", None), ("target", None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,diagnosis,target\na.jpg,x,0\nb.jpg,y,0", r"\(diagnosis, target\).*`label_column`"),
        ("path,truth,label,probability\na.jpg,x,y,0.5", r"\(label, truth\).*`label_column`"),
        ("path,cat,dog\na.jpg,1,0\nb.jpg,1,1", r"line 3: b.jpg is in several classes \(cat, dog\)"),
        ("path,cat,dog\na.jpg,n/a,0\nb.jpg,1,0\nc.jpg,0,1\nd.jpg,1,0", "line 2: the column cat holds 'n/a'"),
        ('image,choice\na.jpg,"{""choices"": [""x"", ""y""]}"', "a.jpg has several labels"),
        ("path,label,patient,slide_id\na.jpg,x,1,2", r"\(patient, slide_id\).*`group_column`"),
    ],
)
def test_what_is_unclear_is_refused_as_data_but_not_as_input(text, message):
    with pytest.raises(KSCMError, match=message):
        listing(text)
    first, *_ = iter_inputs(["list.csv"], options=ListOptions(group_column="site"))
    assert first.name == "a.jpg"


@pytest.mark.parametrize(
    "column", ["group", "patient_id", "Patient ID", "subject", "SlideNo", "specimen-id", "case", "video_name"]
)
def test_a_customary_column_is_the_group(column):
    found = listing(f"path,label,{column},patient_age,lesion\na.jpg,x,p1,40,\nb.jpg,y,,41,")
    assert [each.group for each in found.sources] == ["p1", None]
    assert found.group_columns == (column,)


@pytest.mark.parametrize(
    ("option", "group", "columns"),
    [(None, "g", ("group",)), ("slide", "s", ("Slide",)), ("site", "t", ("site",)), ("none", None, ())],
)
def test_the_group_column_can_be_named(option, group, columns):
    found = listing("path,label,Slide,group,site\na.jpg,x,s,g,t", group_column=option)
    assert (found.sources[0].group, found.group_columns) == (group, columns)


def test_the_label_column_is_not_also_the_group():
    assert listing("path,subject\na.jpg,x", label_column="subject").group_columns == ()


def test_a_group_column_must_be_in_some_input():
    make("d/x/1.jpg")
    with pytest.raises(KSCMError, match=r"no column is named 'site'.*`group_column`"):
        listing("path,label\na.jpg,x", group_column="site")
    with pytest.raises(KSCMError, match="no input is a list"):
        named("d", group_column="site")
    table = Table("X", ["path", "label", "site"], [["b.jpg", "y", "t"]])
    assert list_labelled(["d", "list.csv", table], ListOptions(group_column="site")).group_columns == (
        "site",
    )


def test_a_table_reads_as_a_csv_in_the_current_folder():
    make("d/a.jpg")
    columns, rows = ["id", "Class", "case"], [["d/a", " 01", "7"], ["", "", ""], ["d/b.jpg", "", "8"]]
    found = list_labelled([Table("X", columns, iter(rows))])
    assert found == listing("\n".join(map(",".join, [columns, *rows])))
    assert (found.sources[0].name, found.sources[0].label, found.unlabelled) == ("d/a.jpg", "01", 1)
    assert [each.name for each in iter_inputs([Table("X", columns, iter(rows))])] == ["d/a.jpg", "d/b.jpg"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings(encoding):
    make("é.jpg")
    assert listing("path;label\r\né.jpg;forêt".encode(encoding)) == listing("path,label\né.jpg,forêt")


def test_a_hubs_list_labels_its_folder():
    make("d/part1/a.jpg", "d/part2/b.jpg")
    rows = '{"file_name": "part1/a.jpg", "label": 0}\n\n{"file_name": "part2/b.jpg", "label": ["dog"]}\n'
    make("d/metadata.jsonl", content=rows)
    assert named("d") == [("d/part1/a.jpg", "0"), ("d/part2/b.jpg", "dog")]
    make("d/metadata.jsonl", content='{"file_name": "part1/a.jpg", "text": "a caption"}')
    assert named("d") == [("d/part1/a.jpg", "part1"), ("d/part2/b.jpg", "part2")]


def test_a_folder_with_several_lists_asks_which_but_passes_over_predictions():
    make("d/images/a.jpg")
    make("d/one.csv", content="id,label\na,cat")
    make("d/out.csv", content="path,label,probability,novelty,error\nimages/a.jpg,dog,1,0,")
    assert named("d") == [("d/images/a.jpg", "cat")]
    make("d/two.csv", content="id,label\na,dog")
    with pytest.raises(KSCMError, match=r"several lists of labels \(d/one.csv, d/two.csv\)"):
        named("d")


def test_ids_are_found_in_the_folder_named_like_the_list():
    make("d/train_images/1.jpg", "d/train_images/2.png", "d/test_images/1.jpg", "d/test_images/3.jpg")
    make("d/train.csv", "d/labels.csv", content="id,label\n1,a\n2,b\n3,c")
    assert named("d/train.csv") == [
        ("d/train_images/1.jpg", "a"),
        ("d/train_images/2.png", "b"),
        ("d/3", "c"),
    ]
    with pytest.raises(KSCMError, match=r"line 2: 1 could be any of d/test_images/1.jpg, d/train_.*`images`"):
        named("d/labels.csv")
    assert named("d/labels.csv", images="d/test_images")[0] == ("d/test_images/1.jpg", "a")


@pytest.mark.parametrize(
    "path",
    [
        "my é.jpg",
        "x/MY É",
        r"C:\Users\Ann\pets\x\my é.jpg",
        "/home/ann/photos/my é.jpg",
        "/data/upload/3/0a1b2c3d-my_%C3%A9.jpg",
        "/data/local-files/?d=pets/x/my%20%C3%A9.jpg",
        "http://127.0.0.1:1/x/my%20%C3%A9.jpg?X-Amz-Signature=secret",
        "memory://bucket/x/my é.jpg",
    ],
)
def test_foreign_paths_are_found_under_images(path, tmp_path):
    make("here/x/my e\u0301.jpg", "here/y/other.jpg")
    (source,) = listing(f"image,choice\n{path},cat", images="here").sources
    assert (source.url, source.relative) == (f"{tmp_path}/here/x/my e\u0301.jpg", "x/my e\u0301.jpg")


@pytest.mark.parametrize(
    ("prefix", "images"), [("", None), ("", "."), ("/far/away/", "."), ("memory://far/", ".")]
)
def test_a_missing_file_is_not_replaced_by_its_namesake(prefix, images):
    make("1.jpg", "cats/2.jpg", "dogs/1.jpg")
    rows = "".join(f"{prefix}{path},x\n" for path in ("cats/1.jpg", "cats/2.jpg", "dogs/1.jpg"))
    found = listing(f"path,label\n{rows}", images=images).sources
    assert [Path(each.url).exists() for each in found] == [False, True, True]


def test_two_paths_cannot_lead_to_one_file():
    make("flat/1.jpg")
    with pytest.raises(KSCMError, match=r"cats/1\.jpg and dogs/1\.jpg both lead to flat/1\.jpg"):
        listing("path,label\n/cats/1.jpg,cat\n/dogs/1.jpg,dog", images="flat")


def test_a_list_whose_files_are_elsewhere_says_what_to_do(caplog):
    make("other/1.jpg", "empty/notes.txt")
    text = "path,label\n/far/1.jpg,a\n/far/2.jpg,b"
    assert [each.url for each in listing(text).sources] == ["/far/1.jpg", "/far/2.jpg"]
    assert "name their folder with `images`" in caplog.text
    for images, message in [("empty", "none of the 2 files of list.csv"), ("gone", "gone is neither")]:
        with pytest.raises(KSCMError, match=message):
            listing(text, images=images)


@pytest.mark.parametrize(("on_disk", "listed"), [("e\u0301", "\u00e9"), ("\u00e9", "e\u0301")])
def test_accents_may_be_composed_differently_on_disk(on_disk, listed, tmp_path):
    make(file := f"{on_disk}/x/{on_disk}/{on_disk}.jpg")
    path = file.replace(on_disk, listed)
    found = listing(f"path,label\n{path},a\n{tmp_path}/{path},b").sources
    assert [Path(each.url).read_bytes() for each in found] == [b"x", b"x"]


@pytest.mark.parametrize("prefix", ["../", "{}/", ""])
def test_predictions_read_back_from_any_folder(prefix, tmp_path, monkeypatch):
    make("d/a.jpg", "d/b.jpg", "d/c.jpg", "far/away/notes.txt")
    folder = f"{prefix.format(tmp_path)}d"
    rows = [
        "path,label,probability,novelty,error,best_guess",
        f"{folder}/a.jpg,'=cat,0.9,0.1,,",
        f"{folder}/b.jpg,,,,the file is empty,",
        f"{folder}/c.jpg,unknown,0.4,0.99,,dog",
    ]
    make("out/p.csv", content="\n".join(rows))
    monkeypatch.chdir("far/away")
    found = list_labelled(["../../out/p.csv"])
    assert [(each.url, each.label) for each in found.sources] == [(f"{tmp_path}/d/a.jpg", "=cat")]
    assert found.unlabelled == 2


def test_one_fault_on_many_rows_gives_one_message():
    with pytest.raises(KSCMError) as raised:
        listing("path,label\n" + ",a\n1,2.jpg,b\n" * 1000)
    assert str(raised.value).splitlines() == [
        "list.csv, line 2: the path is empty (1,000 lines in all: 2, 4, 6 and 997 more); "
        "fill it in, or delete the row",
        "list.csv, line 3: more cells than columns (1,000 lines in all: 3, 5, 7 and 997 more); "
        "quote any text that holds the separator",
    ]


def test_labels_that_differ_only_in_case_or_spaces_are_named(caplog):
    labels = ["Forest", "Forest", "forest", "sea lake", "sea  lake", "river"]
    make(*(f"{number}.jpg" for number in range(6)))
    found = listing("path,label\n" + "".join(f"{number}.jpg,{each}\n" for number, each in enumerate(labels)))
    assert [each.label for each in found.sources] == labels
    (message,) = caplog.messages
    assert "'Forest' (2) / 'forest' (1), 'sea lake' (1) / 'sea  lake' (1);" in message


def test_a_name_that_the_locale_cannot_encode_is_a_fault_of_that_file():
    name = "\ud800.jpg"  # no locale has it, as an ASCII one has no é
    assert locations.is_folder(name) is None
    with pytest.raises(KSCMError, match="locale lacks; set PYTHONUTF8=1"):
        locations.read_bytes(name)
