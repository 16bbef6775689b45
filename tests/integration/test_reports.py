"""The evaluation page, and the commands similar, explain and audit."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from kscm_dask import KSCMClassifier, KSCMError, evaluate, write_kernel_store
from kscm_dask.api.pages import check_target
from kscm_dask.images import scenes
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.testing import Outcome
from kscm_dask.reports.insight import support_images
from kscm_storage.sources import Source
from tests.integration.test_audit import SMALL
from tests.integration.test_commands import call

CLASSES = ("city", "coast", "forest")


def fit(X, y=None, **more):
    return KSCMClassifier(**SMALL | more).fit(X, y)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("set"), np.random.default_rng(0)
    for split, count in (("train", 12), ("test", 2)):
        for name in CLASSES:
            (folder / split / name).mkdir(parents=True)
            for i in range(count):
                cv2.imwrite(str(folder / split / name / f"{i}.png"), scenes.draw(name, rng)[0][..., ::-1])
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return fit(folder / "train")


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model") / "model.kscm")
    return path


def page_of(evaluation, tmp_path):
    evaluation.save_html(path := tmp_path / "page.html")
    return path.read_text("utf-8")


def rejected(model, arrays, rate):
    return np.mean(model.predict_table(arrays, rate)["label"] == "unknown")


def made_up(evaluation, pairs, leaks=0):
    """Put made-up pairs of a truth and an answer in place of the real predictions, with some `leaks`."""
    (split,), rng = evaluation.splits, np.random.default_rng(0)
    url, leak = split.outcomes[0].image.source.url, "the group 1"
    outcomes = [
        Outcome(
            ImageRef(Source(url, f"{i}.png", "", truth)),
            said,
            rng.random(1),
            leak=leak if i < leaks else None,
        )
        for i, (truth, said) in enumerate(pairs)
    ]
    data = split.data.take(np.zeros(len(outcomes), int))
    images = [each.image.but(pixel_hash=str(row)) for row, each in enumerate(outcomes)]
    data = replace(data, images=images, copy_hashes=np.zeros_like(data.copy_hashes))
    return replace(
        evaluation, splits=[replace(split, data=data, classes=(outcomes[0].truth,), outcomes=outcomes)]
    )


def test_reject_turns_away_its_rate_of_familiar_images_and_far_more_of_others(model):
    rng = np.random.default_rng(1)
    assert 0.08 < rejected(model, [scenes.draw(name, rng)[0] for name in CLASSES * 50], 0.2) < 0.35
    assert rejected(model, [scenes.draw("mountain", rng)[0] for _ in range(20)], 0.2) >= 0.8
    aliens = [rng.integers(0, 256, shape, np.uint8) for shape in ((96, 128), (96, 128, 3))]
    assert rejected(model, aliens + [np.full((96, 128), v, np.uint8) for v in (0, 128, 255)], 0.001) == 1


def test_the_cue_that_tells_the_classes_apart_gets_the_credit():
    rng = np.random.default_rng(2)
    tints = {"red": (149, 110, 120), "green": (90, 140, 120)}  # equally bright, to the last grey level
    labels = ["red"] * 20 + ["green"] * 20
    images = [np.add(rng.integers(-40, 40, (40, 40, 1)), tints[name]).astype(np.uint8) for name in labels]
    model = fit(images, labels, states=1, cues=("lbp", "colour"), weights={"layout": 0, "joint": 0})
    found = evaluate(images, labels, model=model).contributions
    lbp, colour = found.terms
    assert (found.images, found.together, colour.name, colour.alone, lbp.left_out) == (40, 1, "colour", 1, 1)
    assert lbp.alone == colour.left_out < 0.8


def test_a_mislabelled_image_is_its_class_s_first_support(folder):
    paths = sorted((folder / "train").rglob("*.png"))
    model = fit(paths, ["forest", *(path.parent.name for path in paths[1:])]).model_.model
    assert model.catalogue.names[support_images(model)["forest"][0]] == str(paths[0])


RECIPES = {
    "exact": {},
    "landmarks": {"exact_limit": 9, "landmarks": 18},
    "bound": {"preset": "paper", "em_steps": 1},
    "compact": {"compact": True},
    "dthmm": {"method": "dthmm"},
}


@pytest.mark.parametrize("kind", RECIPES)
def test_the_report_shows_what_each_kind_of_model_has(kind, folder, tmp_path):
    evaluation = evaluate(folder / "train", test=folder / "test", **SMALL | RECIPES[kind])
    page = page_of(evaluation, tmp_path)
    assert f"<strong>{evaluation.to_dict()['balanced_accuracy']:.1%}</strong>" in page
    assert ("<td>layout<" in page) == (kind in ("exact", "landmarks"))
    assert ('id="supports"' in page) == (kind not in ("compact", "dthmm"))
    assert re.search(r"<td>dimensions<td[^>]*>12<", page)
    assert 'class="gone"' not in page


def test_the_report_stays_small_with_many_classes_and_predictions(model, folder, tmp_path):
    pairs = np.char.add("class ", np.random.default_rng(3).integers(0, 200, (20_000, 2)).astype(str)).tolist()
    page = page_of(made_up(evaluate(folder / "test", model=model), pairs), tmp_path)
    assert page.count("<img") < 1400
    assert len(page) < 8e6
    assert page.count('<th scope="row"') == 40
    first_row = page.split('<th scope="row" title="')[1].split("</tr>")[0]
    tested = sum(truth == first_row.partition('"')[0] for truth, _ in pairs)
    assert sum(map(int, re.findall(r">(\d+)</button>", first_row))) == tested


def test_only_our_own_pages_are_overwritten(model, folder, tmp_path):
    evaluation = evaluate(shutil.copytree(folder / "test", tmp_path / "gone"), model=model)
    shutil.rmtree(tmp_path / "gone")
    assert "moved or deleted" in page_of(evaluation, tmp_path)
    check_target(str(tmp_path / "page.html"))
    (tmp_path / "page.html").write_text("<!doctype html><p>My own page")
    with pytest.raises(KSCMError, match="is not a kscm page"):
        check_target(str(tmp_path / "page.html"))


@pytest.mark.parametrize("stored", ["model", "store"])
def test_similar_finds_a_stored_image_first(stored, model_path, folder, tmp_path):
    if stored == "store":
        write_kernel_store(folder / "train", model_path := tmp_path / "store", **SMALL)
    asked, page = str(folder / "train/coast/3.png"), tmp_path / "page.html"
    options = "-k", 3, "--report", page, "--skip-unreadable", "--json"
    found, absent = call("similar", model_path, asked, "absent.png", *options)["results"]
    assert found["neighbours"][0] == {
        "path": asked,
        "label": "coast" if stored == "model" else None,
        "divergence": 0,
    }
    assert ["coast" in each["path"] for each in found["neighbours"]] == [True] * 3
    assert absent == {"path": "absent.png", "neighbours": [], "error": "no such file or folder"}
    assert page.read_text("utf-8").count("<img") == 4


def test_explain_gives_json_and_a_page(model_path, folder, tmp_path):
    found = call("explain", model_path, folder / "test/city/0.png", "-o", tmp_path / "page.html", "--json")
    assert found["label"] == found["supports"][0]["label"] == "city"
    assert sum(abs(term["share"]) for term in found["terms"].values()) == pytest.approx(1, abs=1e-3)
    assert np.shape(found["heat"]) == (9, 12)
    assert "<h1>Why city?</h1>" in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(KSCMError, match="holds several"):
        call("explain", model_path, folder / "test")


def test_audit_of_a_root_with_splits_lists_the_leak_and_fails_for_the_bad_file(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "set")
    shutil.copy(root / "train/city/4.png", root / "test/city/leak.png")
    (root / "train/city/empty.png").touch()
    command = "-m kscm_cli audit set --workers 1 --side 64 --states 2 --gaussians 2 --projection off"
    done = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert re.search(r"in 2 splits +set/test/city/leak.png +city\n +set/train/city/4.png", done.stdout)
    assert re.search(r"set/train/city/empty.png +the file is empty", done.stdout)
