import base64
import io
import json
import pickle

import numpy as np
import pytest
from matplotlib.path import Path
from PIL import Image

from kscm_dask.errors import KSCMError
from kscm_dask.images.shapes import Drawing, Shape, polygon
from kscm_storage.sources import Source
from tests.files import find_masks

SIZE = (20, 30)
CAT, DOG = (2, 3, 22, 15), (5, 6, 10, 9)  # left, top, right, bottom; the dog lies on the cat


def images(*names):
    return [Source(f"/photos/{name}", name, name) for name in names]


def expected(outside="background", cat="cat", dog="dog"):
    names = np.full(SIZE, outside, object)
    for name, (left, top, right, bottom) in (cat, CAT), (dog, DOG):
        names[top:bottom, left:right] = name
    return names.tolist()


def named(found, place=0):
    names = np.array([*found.keywords, *["-"] * (256 - len(found.keywords))])
    return names[pickle.loads(pickle.dumps(found.of_image[place])).read(SIZE)].tolist()


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def voc():
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}.0</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1) in (("dog", DOG), ("cat", CAT))
    )
    return f"<annotation><size><width>30</width><height>20</height></size>{objects}</annotation>"


def labelme(*shapes):
    shapes = shapes or [
        {"label": "cat", "points": corners(*CAT)},
        {"label": "dog", "points": [DOG[2:], DOG[:2]], "shape_type": "rectangle"},
    ]
    return json.dumps({"shapes": shapes, "imageHeight": 20, "imageWidth": 30, "imageData": None})


def coco(path="a.jpg", **cat):
    cat = cat or {"segmentation": [np.ravel(corners(*CAT)).tolist()]}
    dog = {"image_id": 5, "category_id": 90, "segmentation": [], "bbox": [5, 6, 5, 3]}
    return json.dumps(
        {
            "images": [
                {"id": 5, "file_name": path, "height": 20, "width": 30},
                {"id": 6, "file_name": "e.jpg"},
            ],
            "categories": [{"id": 0, "name": "pets"}, {"id": 90, "name": "dog"}, {"id": 7, "name": "cat"}],
            "annotations": [dog, {"image_id": 5, "category_id": 7, **cat}],
        }
    )


def find(folder, files, names=("a.jpg", "b.jpg"), at="", **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return find_masks(str(folder / at), images(*names), **options)


@pytest.mark.parametrize(
    "name, text",
    [
        ("Annotations/a.xml", voc()),
        ("a.json", labelme()),
        ("_annotations.coco.json", coco()),
        ("all.json", coco("C:\\export\\a.jpg", bbox=[2, 3, 20, 12])),
        ("all.json", coco(segmentation={"size": SIZE, "counts": [43, *[12, 8] * 19, 12, 165]})),
        ("all.json", coco(segmentation={"size": SIZE, "counts": "[1<8" + "0" * 37 + "m4"})),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("as_file", [False, True])
def test_annotations_are_drawn_and_bring_their_keywords(tmp_path, name, text, as_file):
    found = find(tmp_path, {name: text, "notes.json": "[1]"}, at=name if as_file else "")
    assert found.keywords == ("background", "cat", "dog")
    assert named(found) == expected()
    assert found.of_image[1] is None


def test_a_listed_image_without_objects_is_all_background(tmp_path):
    assert np.unique(named(find(tmp_path, {"c.json": coco()}, ["a.jpg", "e.jpg"]), 1)) == ["background"]


def test_each_splits_coco_file_describes_its_own_images(tmp_path):
    files = {"train/c.json": coco(), "valid/c.json": coco().replace('cat"', 'cow"')}
    found = find(tmp_path, files, ["train/a.jpg", "valid/a.jpg"])
    assert [named(found, 0), named(found, 1)] == [expected(), expected(cat="cow")]


def test_copies_of_the_images_beside_their_annotations_are_not_masks(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)).save(tmp_path / "a.png")
    assert named(find(tmp_path, {"a.json": labelme()})) == expected()


def test_from_python_each_image_may_have_its_annotation_file(tmp_path):
    (tmp_path / "any.xml").write_text(voc())
    assert named(find_masks([None, tmp_path / "any.xml"], [Source("", "", "")] * 2), 1) == expected()


@pytest.mark.parametrize(
    "options, keywords, names",
    [
        ({"keywords": ["dog", "cat"]}, ("dog", "cat", "background"), {}),
        (
            {"keywords": ["_background_", "dog", "cat"]},
            ("_background_", "dog", "cat"),
            {"outside": "_background_"},
        ),
        ({"unlabelled": "background"}, ("cat", "dog"), {"outside": "-"}),
        ({"unlabelled": "dog"}, ("background", "cat"), {"dog": "-"}),
        ({"known": ("dog", "background")}, ("dog", "background", "cat"), {}),
        ({"known": ("dog", "cat")}, ("dog", "cat"), {"outside": "-"}),
    ],
)
def test_keywords_and_the_rest_of_the_image_may_be_chosen(tmp_path, options, keywords, names):
    found = find(tmp_path, {"a.xml": voc()}, **options)
    assert (found.keywords, named(found)) == (keywords, expected(**names))


def patch():
    Image.fromarray(np.eye(4, dtype=np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    "shape, area, centre",
    [
        ({"shape_type": "circle", "points": [[15, 10], [15, 18]]}, 201, (9.5, 14.5)),
        ({"shape_type": "linestrip", "points": [[5, 10], [9, 10], [25, 10]]}, 200, (9.5, 14.5)),
        ({"shape_type": "point", "points": [[8, 9]]}, 79, (8.5, 7.5)),
        ({"shape_type": "mask", "points": [[27, -1], [30, 2]], "mask": patch()}, 2, (0.5, 28.5)),
    ],
)
def test_labelmes_other_shapes_cover_their_area(tmp_path, shape, area, centre):
    mask = find(tmp_path, {"a.json": labelme({"label": "cat", **shape})}).of_image[0].read(SIZE)
    assert int(mask.sum()) == pytest.approx(area, rel=0.05)
    assert np.argwhere(mask).mean(axis=0) == pytest.approx(centre)


def test_a_polygon_covers_the_pixels_whose_centres_it_encloses():
    random = np.random.default_rng(0)
    centres = np.argwhere(np.ones(SIZE))[:, ::-1] + 0.5
    for _ in range(200):
        points = random.uniform(-15, 45, (random.integers(3, 9), 2))
        mask = Drawing((Shape("a", polygon(points)),)).paint({"a": 1}, 0, SIZE)
        np.testing.assert_array_equal(mask.ravel(), Path(points).contains_points(centres))


@pytest.mark.parametrize(
    "files, options, message",
    [
        ({"a.xml": voc()[:60]}, {}, r"a\.xml: the annotations cannot be read"),
        ({"a.xml": voc().replace("xmax", "x")}, {}, "lacks its name or its box"),
        ({"a.xml": voc().replace(">22<", ">nan<")}, {}, "out of range"),
        ({"a.json": labelme({"label": "cat", "points": [], "shape_type": "cuboid"})}, {}, "'cuboid'"),
        ({"c.json": coco().replace('"id": 7', '"id": 8')}, {}, "category 7"),
        ({"c.json": "{}"}, {"at": "c.json"}, "not a Pascal VOC, COCO, LabelMe or GeoJSON file"),
        ({"c.json": coco("z.jpg")}, {"at": "c.json"}, "describes none of the images"),
        ({"a.xml": voc()}, {"keywords": ["cat", "cow"]}, r"`keywords` lacks dog \(in .*a\.xml\)"),
        ({"a.xml": voc()}, {"unlabelled": "dog;background"}, "only the keyword cat"),
        ({"a.xml": voc()}, {"unlabelled": "cow"}, "cow, which is not the label"),
        (
            {"a.xml": voc().replace(">30<", ">60<")},
            {},
            r"a\.xml: .* 60 x 20, and the upright image is 30 x 20",
        ),
        ({"c.json": coco(segmentation={"size": SIZE, "counts": [5, 5]})}, {}, r"\(a\.jpg\): .*do not add up"),
    ],
)
def test_bad_annotations_are_named_with_the_cause(tmp_path, files, options, message):
    with pytest.raises(KSCMError, match=message):
        named(find(tmp_path, files, **options))


def test_one_fault_in_many_files_is_one_short_message(tmp_path):
    files = {f"{number}.xml": "<annotation>" for number in range(40)}
    with pytest.raises(KSCMError, match=r"^cannot use 40 annotation files:\n.* and 37 more: [^\n]*$"):
        find(tmp_path, files, [f"{number}.jpg" for number in range(40)])
