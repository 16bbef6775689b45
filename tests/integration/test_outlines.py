"""The terminal and the pages say the same, in plain words."""

import html
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from kscm_cli.app import app
from kscm_dask import KSCMClassifier, KSCMError, audit, evaluate, load_model
from kscm_dask.config import GRID_CUES, GROUP_TERMS, NETWORK_CUES
from kscm_dask.learn.radial import radial
from kscm_dask.reports.cues import MEANINGS
from tests.integration.test_commands import call
from tests.integration.test_reports import made_up
from tests.runs import OPTIONS, SMALL, draw_set

RELEASED = Path(__file__).parents[1] / "models/format-2"
BLANK = np.zeros((96, 128, 3), np.uint8)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = draw_set(tmp_path_factory.mktemp("set"))
    KSCMClassifier(**SMALL).fit(root / "train").save(root / "model.kscm")
    return root


def words(page):
    """The text of a page, with single spaces."""
    text = re.sub(r"<[^>]*>", " ", page.partition("<body>")[2].replace("<wbr>", ""))
    return " ".join(html.unescape(text).split()).lower()


def test_the_page_has_every_line_of_the_terminal_and_the_warnings(root, tmp_path):
    test, page = shutil.copytree(root / "test", tmp_path / "test"), tmp_path / "page.html"
    for number in range(6):
        shutil.copy(root / f"train/city/{number}.png", test / f"lake/leak{number}.png")
    (test / "lake/empty.png").touch()
    options = "--method", "shmm", "--kernel-votes", "--projection", "off", "--block-sizes", 128, *OPTIONS
    said = call("evaluate", root / "train", "--test", test, "--report", page, "--skip-unreadable", *options)
    shown = re.sub(r"[():]", "", words(page.read_text("utf-8")))
    lines = [re.sub(r"[():]", "", " ".join(line.lower().split())) for line in said.splitlines()]
    assert [line for line in lines if line not in shown] == ["and 1 more, which --json and the page list"]
    assert {"each voter alone", "what each cue contributes", f"tested on {test}".lower()} < set(lines)
    assert all(f"leak{number}.png" in shown for number in range(6))
    assert "skipping 1 unreadable image " in shown and "with 6 test images" in shown


def test_all_classes_of_a_tie_are_named(root):
    evaluation = evaluate(root / "test", model=root / "model.kscm")
    tied = made_up(evaluation, [("lake", "city"), ("lake", "coast"), ("city", "city")])
    assert tied.outline()["classes"].table.rows[0] == ("lake", "2", "0.0%", "", "city, coast (1 each)")


def test_an_explanation_shows_the_training_images_with_the_largest_parts_in_the_score(root):
    model, asked = load_model(root / "model.kscm"), root / "test/lake/1.png"
    trained, found = model.model_.model, model.explain(asked, "city").to_dict()
    svm, names = trained.classifier.svm, np.array(trained.catalogue.names)
    nearest = call("similar", root / "model.kscm", asked, "-k", len(names), "--json")["results"][0]
    divergence = {each["path"]: each["divergence"] for each in nearest["neighbours"]}
    parts = svm.coefficients[0] * radial(np.float32([[divergence[name] for name in names]]), svm.width)[0]
    assert parts.sum() + svm.intercepts[0] == pytest.approx(found["score"], abs=0.01)
    for key, sign in (("supports", 1), ("opponents", -1)):
        largest = np.argsort(-sign * parts)[:3]
        assert [each["path"] for each in found[key][:3]] == names[largest].tolist()
        assert [each["effect"] for each in found[key][:3]] == pytest.approx(parts[largest], abs=0.01)
    said = call("explain", root / "model.kscm", asked, "--label", "city")
    assert re.search(r"The model's answer +lake, ", said)
    assert "0 is the same picture" in " ".join(said.split()) and "colour and brightness" in said


def test_every_cue_has_plain_words():
    assert {*GRID_CUES, *NETWORK_CUES, *GROUP_TERMS} <= set(MEANINGS)


def test_a_blank_image_gets_a_warning_in_place_of_a_probability(root):
    page = load_model(root / "model.kscm").explain(BLANK).to_html()
    assert "do not trust its probability" in page and "<span>Probability" not in page
    assert re.search(r"<details>.*The heat map over the image.*</details>", page, re.DOTALL)


def test_a_heat_map_can_be_a_png_which_replaces_no_other_picture(root, tmp_path):
    command = "explain", root / "model.kscm", root / "test/lake/1.png", "-o"
    for _ in range(2):
        call(*command, tmp_path / "heat.png")
    assert cv2.imread(str(tmp_path / "heat.png")).shape[1:] == (512, 3)
    with pytest.raises(KSCMError, match="is not a kscm heat map"):
        call(*command, shutil.copy(root / "test/lake/0.png", tmp_path))
    with pytest.raises(KSCMError, match="would hold a web page"):
        call(*command, tmp_path / "heat.tif")


def test_an_audit_names_each_file_of_a_finding_once(root, tmp_path):
    data = shutil.copytree(root, tmp_path / "data", ignore=shutil.ignore_patterns("*.kscm"))
    copies = [shutil.copy(data / "train/lake/0.png", data / f"train/lake/copy{n}.png") for n in range(11)]
    torn = shutil.copy(data / "train/city/0.png", data / "test/coast/torn.png")  # also a leak, and suspect
    cv2.imwrite(blank := str(data / "train/city/blank.png"), BLANK)
    found = audit(data, **SMALL)
    outline, page = found.outline(), words(found.to_html())
    cells = [cell for each in outline.sections if each.table for row in each.table.rows for cell in row]
    for path in (*copies, torn, blank):
        assert (cells.count(str(path)), page.count(str(path).lower())) == (1, 1)
    assert [figure.value for figure in outline.figures[1:4]] == ["1", "1", "2"]
    assert "1 is listed under Conflicting labels" in outline["leaks"].text
    assert (
        "Remove it if it is blank" in outline["outliers"].text and blank in outline["outliers"].table.rows[0]
    )


def test_a_check_that_cannot_run_does_not_claim_that_it_found_nothing(root):
    found = audit(root / "test/lake", **SMALL)
    texts = {section.key: section.text for section in found.outline().sections}
    assert {key for key in texts if texts[key] == "None found."} == {"unreadable", "duplicates"}
    assert texts["outliers"] == "Not checked: that takes 8 different pictures."
    assert set(found.to_dict()["not_checked"]) == set(texts) - {"unreadable", "duplicates"}


def test_a_leaking_group_is_counted_in_each_split(root):
    def rows(split):
        return pd.DataFrame({"path": [str(root / split / "lake/0.png")], "label": "lake", "group": "p1"})

    table = audit(rows("train"), test=rows("test"), **SMALL).outline()["leaks"].table
    assert [row[0] for row in table.rows] == ["the group p1 (1 in X, 1 in test)", ""]


@pytest.mark.parametrize("name", ["default.kscm", "shmm.kscm", "one-class.kscm", "store.zarr"])
def test_info_shows_only_what_a_model_uses_and_no_python(name):
    said = call("info", RELEASED / name)
    assert not re.search(r"dinov2|backbone|[{}\[\]]|None|True|False|\b1 classes", said)
    assert ("block_sizes" in said) == (name == "shmm.kscm")


@pytest.mark.parametrize("command", [each.name for each in app.registered_commands])
def test_help_has_whole_descriptions_and_no_python_types(command):
    said = call(command, "--help")
    assert not re.search(r"<\w|[{}…]|None|TEXT", said)
    assert "--verbose Show every stage of the work, and tracebacks." in " ".join(said.split())
