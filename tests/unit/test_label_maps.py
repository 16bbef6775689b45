import json

import pytest

from kscm_storage.errors import KSCMError
from kscm_storage.label_maps import read_label_map
from kscm_storage.masks import read_keywords

NAMES = ("sky", "open sea", "sand")
COLOURS = [(0, 0, 0), (18, 52, 86), (250, 200, 9)]


def written(folder, content, encoding="utf-8"):
    path = folder / ("k.txt" if isinstance(content, str) else "k.json")
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
    return str(path)


@pytest.mark.parametrize(
    "content",
    [
        "sky\nopen sea\nsand",
        "\ufeffsky \r\nopen sea\r\nsand\r\n\r\n",
        "2: sand\n\n0 sky\n1,open sea\n255 void",
        "# My 3 classes\n\nsky  # and clouds\n// water\nopen sea\nsand",
        "#above\nsky\n\n# below\nopen sea\nsand",
        "; by hand\nsky #blue\nopen sea\nsand",
        "Coasts\n======\n\nsky\nopen sea\nsand",
        "Classes of the coast set\nsky\nopen sea\nsand",
        "sky, open sea, sand",
        "name,description\nsky,above\nopen sea,wet, salty\nsand",
        "name,colour\nsky,blue\nopen sea,green\nsand,yellow",
        "0 - sky\n1 - open sea\n2 - sand",
        "class_name\nsky\nopen sea\nsand",
        "Keywords:\n\n- sky\n- open sea\n- sand",
        "names:\n  0: sky\n  1: 'open sea'\n  2: sand",
        "__ignore__\nsky\nopen sea\nsand",
        "index,name\n0,sky\n1,open sea\n2,sand",
        "Pixel Value, Class\n2, sand\n0, sky\n1, open sea",
        "name;pixels;id\nsand;900;2\nsky;50;0\nopen sea;7;1\n;;",
        ",name\n0,sky\n1,open sea\n2,sand",
        "label\tname\n0\tsky\n1\topen sea\n2\tsand",
        "Nummer Klasse\n0 sky\n1 open sea\n2 sand",
        "sand = 2\nsky = 0\nopen sea = 1",
        "0. sky\n1. open sea\n2. sand",
        "-1 ignore\n0 sky\n1 open sea\n2 sand",
        "0 sky\n1000 open sea\n2000 sand",
        "255 sand\n0 sky\n128 open sea",
        list(NAMES),
        {"id2label": {"2": "sand", "0": "sky", "1": "open sea"}},
        {"sand": 2, "sky": 0, "open sea": 1},
    ],
)
def test_keywords_read_the_same_however_they_are_typed(tmp_path, content):
    assert read_keywords(written(tmp_path, content)) == NAMES


@pytest.mark.parametrize(
    "content",
    [
        "# label:color_rgb:parts:actions\nsky:0,0,0::\nopen sea:18,52,86::\nsand:250,200,9::",
        "name,r,g,b\nsky,0,0,0\nopen sea, 18, 52, 86\nsand,250,200,9",
        "id,b,g,r,class\n0,0,0,0,sky\n1,86,52,18,open sea\n2,9,200,250,sand",
        'class,color\nsky,"(0, 0, 0)"\nopen sea,123456\nsand,#FAC809',
        "#000000 sky\n#123456 open sea # deep\n#fac809 sand",
        "sky #000000\nopen sea: #123456\nsand,#fac809",
        "0 sky #000000\n1 open sea #123456\n2 sand #fac809",
        "0 0 0\tsky\n18 52 86\topen sea\n250 200 9\tsand",
        "sky (0, 0, 0)\nopen sea (18, 52, 86)\nsand (250, 200, 9)",
        "sky,rgb(0,0,0)\nopen sea,rgb(18,52,86)\nsand,0xfac809",
        "name,color\nsky,0,0,0\nopen sea,18,52,86\nsand,250,200,9",
        "sky 0 0 0 255\nopen sea 18 52 86 255\nsand 250 200 9 255",
        "sky 0 0 0 0\nopen sea 18 52 86 1\nsand 250 200 9 2",
        "sky,0,0,0,0\nopen sea,1,18,52,86\nsand,2,250,200,9",
        "0 sky 0 0 0\n1 open sea 18 52 86\n2 sand 250 200 9",
        '0 0 0 0 0 0 0 "sky"\n1 18 52 86 1 1 1 "open sea"\n2 250 200 9 1 1 1 "sand"',
        dict(zip(NAMES, COLOURS, strict=True)),
        {
            "classes": [
                {"title": n, "color": f"#{bytes(c).hex()}"} for n, c in zip(NAMES, COLOURS, strict=True)
            ]
        },
    ],
)
def test_colours_are_kept_and_shift_no_name(tmp_path, content):
    path = written(tmp_path, content)
    assert read_keywords(path) == NAMES
    assert [keyword.colour for keyword in read_label_map(path)] == COLOURS


@pytest.mark.parametrize(
    "content, names",
    [
        ("grade 1\ngrade 2\ngrade 3", ("grade 1", "grade 2", "grade 3")),
        ("0 region 0\n2 region 2", ("region 0", "", "region 2")),
        ("0 shore\n1 shore", ("shore", "shore")),
        ("road\n2 wheeler\nC#\n3d print", ("road", "2 wheeler", "C#", "3d print")),
        ("grade 1,9,9,9\ngrade 2,0,0,255", ("grade 1", "grade 2")),
        ("0 forest\n255 houses", ("forest", "houses")),
        ("0 10\n1 20", ("10", "20")),
        ("10\n20", ("10", "20")),
        ("sky\nvoid\ncell (dead)", ("sky", "void", "cell (dead)")),
    ],
)
def test_numbers_and_signs_in_names_stay(tmp_path, content, names):
    assert read_keywords(written(tmp_path, content)) == names


@pytest.mark.parametrize("names", ["[sky, open sea, sand]", "\n  2: sand\n  0: sky\n  1: open sea"])
def test_yolos_names_are_read(tmp_path, names):
    (tmp_path / "data.yaml").write_text(f"train: ../images\nnc: 3\nnames: {names}")
    assert read_keywords(str(tmp_path / "data.yaml")) == NAMES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_what_excel_saves_is_read(tmp_path, encoding):
    assert read_keywords(written(tmp_path, "forêt\nrivière", encoding)) == ("forêt", "rivière")


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "no keywords"),
        ("# nothing", "no keywords"),
        ("sky\n\nsea", "empty line"),
        ("0 sky\n1 sea\nsand", "some lines only"),
        ("#000000 sky\nsea\n#fac809 sand", "some lines only"),
        ("0 sky\n0 sea", "two keywords"),
        ("sky 1 2 3\nsea 1 2 3", "two keywords"),
        ("sky 1 2 300\nsea 1 2 3", "from 0 to 255"),
        ("\n".join(f"n{i}x" for i in range(256)), "256 keywords"),
        (7, "not a list of keywords"),
    ],
)
def test_unclear_keywords_are_refused(tmp_path, content, cause):
    with pytest.raises(KSCMError, match=rf"k\.(txt|json).*{cause}"):
        read_keywords(written(tmp_path, content))
