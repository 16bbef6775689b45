"""GeoJSON as masks, in an image's pixels. The system tests place it by a georeference."""

import json

import numpy as np
import pytest

from kscm_dask.errors import KSCMError
from kscm_dask.images.shapes import Drawing, Polygon, Shape
from kscm_storage.sources import Source
from tests.files import find_masks
from tests.map_scenes import feature, rectangle, save_geojson

LEFT, RIGHT = [rectangle(0, 0, 2, 1)], [rectangle(4, 0, 6, 1)]


def painted(path, rows=1, **options):
    """Each pixel's keyword by its first letter, with a dot for unlabelled."""
    found = find_masks([path], [Source("", "X[0]", "")], **options)
    letters = {index: name[:1] for index, name in enumerate(found.keywords)} | {255: "."}
    return " ".join("".join(map(letters.get, row)) for row in found.of_image[0].read((rows, 6)).tolist())


def test_each_geometry_covers_its_pixels(tmp_path):
    features = [
        feature("Point", [1.9, 1.1, 40.0], label="x"),
        feature("Polygon", [rectangle(0, 0, 4, 3), rectangle(1, 1, 3, 2)], label="p"),
        feature("MultiLineString", [[[5.5, 0], [5.5, 2]]], label="l"),
        feature("MultiPolygon", [[rectangle(4, 2, 90, 90)], [rectangle(70, 70, 80, 80)]], label="m"),
        feature("Polygon", [rectangle(4, 0, 5, 1)], label=None),
        {"type": "Feature", "geometry": None, "properties": {"label": "z"}},
    ]
    assert painted(save_geojson(tmp_path / "a.geojson", features), 3) == "pppp.l px.p.l ppppmm"


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (("tumour", "stroma"), {}, "tt..ss"),
        (("tumour", "tumour"), {}, "ttbbtt"),
        (("tumour", "Background"), {}, "tt..BB"),
        (("tumour", "stroma"), {"keywords": ["background", "stroma", "tumour"]}, "ttbbss"),
        (("tumour", "tumour"), {"known": ("stroma", "tumour")}, "tt..tt"),
        ((1, 0.0), {"keywords": ["stroma", "tumour"]}, "tt..ss"),
    ],
)
def test_what_lies_outside_the_shapes(tmp_path, labels, options, expected):
    features = [
        feature("Polygon", rings, cover=label) for rings, label in zip((LEFT, RIGHT), labels, strict=True)
    ]
    assert painted(save_geojson(tmp_path / "a.geojson", features), **options) == expected


def test_qupath_may_write_a_bare_list_and_name_its_annotations(tmp_path):
    features = [
        feature("Polygon", rings, name="first", objectType="annotation", classification={"name": name})
        for rings, name in ((LEFT, "Tumor"), (RIGHT, "Stroma"))
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(features))
    assert painted(path) == "TT..SS"


def test_an_unclear_property_is_asked_for(tmp_path):
    features = [
        feature("Polygon", LEFT, Crop="wheat", owner="a"),
        feature("Polygon", RIGHT, Crop="rye", owner="b"),
    ]
    with pytest.raises(KSCMError, match="name one of crop, owner with `label_column`"):
        painted(path := save_geojson(tmp_path / "a.geojson", features))
    assert painted(path, label_property="Crop") == "ww..rr"


@pytest.mark.parametrize(
    ("shape", "more", "cause"),
    [
        (feature("Polygon", LEFT), {}, "no shape has a label"),
        (feature("Polygon", [[1, "x"]], label="a"), {}, "cannot be read"),
        (feature("Polygon", [rectangle(-9, -9, -5, -5)], label="a"), {}, "no labelled shape lies on"),
        (
            feature("Polygon", LEFT, label="a"),
            {"crs": {"properties": {"name": "EPSG:3857"}}},
            "no georeference",
        ),
    ],
)
def test_a_fault_names_the_file(tmp_path, shape, more, cause):
    with pytest.raises(KSCMError, match=cause) as raised:
        painted(save_geojson(tmp_path / "a.geojson", [shape], **more))
    assert "a.geojson" in str(raised.value)


def test_a_drawing_is_cut_without_seams():
    random = np.random.default_rng(0)
    shapes = (
        Shape(name, Polygon(random.uniform(-9, 40, (7, 2)), (random.uniform(9, 15, (3, 2)),)))
        for name in "ab"
    )
    drawing, index = Drawing(tuple(shapes)), {"a": 1, "b": 2}
    parts = [each.paint(index, 0, (10, 10)) for each in drawing.cut((20, 30), 10)]
    np.testing.assert_array_equal(np.block([parts[:3], parts[3:]]), drawing.paint(index, 0, (20, 30)))
