"""The evaluation page, and the commands similar, explain and audit."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from kscm_dask.images import scenes
from kscm_cli.commands.explain import explain
from kscm_cli.commands.similar import similar
from kscm_cli.options import Run
from kscm_cli.report.evaluation import write_report
from kscm_cli.report.pages import check_target
from kscm_cli.running import labelled_images
from kscm_dask.config import make_settings
from kscm_dask.errors import KSCMError
from kscm_dask.features.outside import Outside
from kscm_dask.pipeline.all_pairs import write_store
from kscm_dask.pipeline.evaluate import Evaluation, Outcome, score
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.insight import contributions, support_images
from kscm_dask.pipeline.predict import is_rejected, predict
from kscm_dask.pipeline.survey import readable
from kscm_dask.pipeline.train import Plan, train
from kscm_dask.runtime.runtime import Runtime
from kscm_storage import model_file
from kscm_storage.matrix_store import MatrixStore
from kscm_storage.sources import Source
from tests.integration.test_audit import SMALL

RUNNER = Runtime(None, threads=1)
CLASSES = ("city", "coast", "forest")


def fit(images, **more):
    plan = Plan(make_settings(SMALL | more), Outside())
    return train(RUNNER, readable(RUNNER, images, plan.settings, False), plan)


def as_images(arrays, label=None):
    return [Image(Source("", f"{label}{i}", "", label), array) for i, array in enumerate(arrays)]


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
    return fit(labelled_images([str(folder / "train")]))


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    model_file.save(model, path := str(tmp_path_factory.mktemp("model") / "model.kscm"))
    return path


def page_of(evaluation, tmp_path):
    write_report(str(path := tmp_path / "page.html"), RUNNER, evaluation)
    return path.read_text("utf-8")


def rejected(model, arrays, rate):
    verdicts = predict(RUNNER, model, Outside(), as_images(arrays))
    return np.mean([is_rejected(verdict.novelty, rate) for _, verdict in verdicts])


def test_reject_turns_away_its_rate_of_familiar_images_and_far_more_of_others(model):
    rng = np.random.default_rng(1)
    assert 0.08 < rejected(model, [scenes.draw(name, rng)[0] for name in CLASSES * 50], 0.2) < 0.35
    assert rejected(model, [scenes.draw("mountain", rng)[0] for _ in range(20)], 0.2) >= 0.8
    aliens = [rng.integers(0, 256, shape, np.uint8) for shape in ((96, 128), (96, 128, 3))]
    assert rejected(model, aliens + [np.full((96, 128), v, np.uint8) for v in (0, 128, 255)], 0.001) == 1


def test_the_cue_that_tells_the_classes_apart_gets_the_credit():
    rng = np.random.default_rng(2)
    tints = {"red": (149, 110, 120), "green": (90, 140, 120)}  # equally bright, to the last grey level
    images = [
        each
        for name, tint in tints.items()
        for each in as_images(np.add(rng.integers(-40, 40, (20, 40, 40, 1)), tint).astype(np.uint8), name)
    ]
    found = contributions(
        RUNNER, fit(images, states=1, cues=("lbp", "colour"), weights={"layout": 0, "joint": 0})
    )
    lbp, colour = found.terms
    assert (found.images, found.together, colour.name, colour.alone, lbp.left_out) == (40, 1, "colour", 1, 1)
    assert lbp.alone == colour.left_out < 0.8


def test_a_mislabelled_image_is_its_class_s_first_support(folder):
    images = labelled_images([str(folder / "train")])
    images[0] = Image(replace(images[0].source, label="forest"))
    model = fit(images)
    assert model.catalogue.names[support_images(model)["forest"][0]] == images[0].source.name


@pytest.mark.parametrize("kind", ["exact", "landmarks", "bound", "no machine", "no gallery"])
def test_the_report_shows_what_each_kind_of_model_has(kind, model, folder, tmp_path):
    recipes = {"landmarks": {"exact_limit": 9, "landmarks": 18}, "bound": {"preset": "paper", "em_steps": 1}}
    if kind in recipes:
        model = fit(labelled_images([str(folder / "train")]), **recipes[kind])
    evaluation = Evaluation("a test")
    score(RUNNER, evaluation, model, Outside(), labelled_images([str(folder / "test")]), False)
    lacking = {"no machine": {"machine": None}, "no gallery": {"machine": None, "gallery": None}}
    evaluation.model = replace(model, **lacking.get(kind, {}))
    page = page_of(evaluation, tmp_path)
    assert f"<strong>{evaluation.summary()['balanced_accuracy']:.1%}</strong>" in page
    assert ("<td>layout<" in page) == (kind not in ("bound", "no gallery"))
    assert ('id="supports"' in page) == (kind not in lacking)
    assert re.search(r"<dt>dimensions<dd>\s*12", page)
    assert "no picture" not in page


def test_the_report_stays_small_with_many_classes_and_predictions(model, folder, tmp_path):
    rng, url = np.random.default_rng(3), str(folder / "test/city/0.png")
    outcomes = [
        Outcome(Source(url, f"{i}.png", "", f"class {truth}"), str(i), f"class {said}", rng.random(), 0, 0)
        for i, (truth, said) in enumerate(rng.integers(0, 200, (20_000, 2)))
    ]
    page = page_of(Evaluation("a test", outcomes, model), tmp_path)
    assert page.count("<img") < 1400
    assert len(page) < 8e6
    assert page.count('<th scope="row"') == 30
    first_row = page.split('<th scope="row" title="')[1].split("</tr>")[0]
    tested = sum(each.source.label == first_row.partition('"')[0] for each in outcomes)
    assert sum(map(int, re.findall(r">(\d+)</button>", first_row))) == tested


def test_only_our_own_pages_are_overwritten(model, tmp_path):
    gone = Outcome(Source(str(tmp_path / "gone.png"), "gone.png", "", "city"), "", "coast", 0.5, 0, 0)
    assert "no picture" in page_of(Evaluation("a test", [gone], model), tmp_path)
    check_target(str(tmp_path / "page.html"))
    (tmp_path / "page.html").write_text("<!doctype html><p>My own page")
    with pytest.raises(KSCMError, match="is not a kscm page"):
        check_target(str(tmp_path / "page.html"))


@pytest.mark.parametrize("stored", ["model", "store"])
def test_similar_finds_a_stored_image_first(stored, model_path, folder, tmp_path, capsys):
    if stored == "store":
        plan, model_path = Plan(make_settings(SMALL), Outside()), str(tmp_path / "store")
        pool = readable(RUNNER, labelled_images([str(folder / "train")]), plan.settings, False)
        write_store(RUNNER, pool, plan, MatrixStore(model_path), None)
    asked, page = str(folder / "train/coast/3.png"), tmp_path / "page.html"
    similar(model_path, [asked, "absent.png"], Run(json=True, skip_unreadable=True), 3, str(page))
    found, absent = json.loads(capsys.readouterr().out)["results"]
    assert found["neighbours"][0] == {
        "path": asked,
        "label": "coast" if stored == "model" else None,
        "divergence": 0,
    }
    assert ["coast" in each["path"] for each in found["neighbours"]] == [True] * 3
    assert absent == {"path": "absent.png", "neighbours": [], "error": "no such file or folder"}
    assert page.read_text("utf-8").count("<img") == 4


def test_explain_gives_json_and_a_page(model_path, folder, tmp_path, capsys):
    explain(model_path, str(folder / "test/city/0.png"), Run(json=True), str(tmp_path / "page.html"))
    found = json.loads(capsys.readouterr().out)
    assert found["label"] == found["supports"][0]["label"] == "city"
    assert sum(abs(term["share"]) for term in found["terms"].values()) == pytest.approx(1, abs=1e-3)
    assert np.shape(found["heat"]) == (9, 12)
    assert "<h1>Why city?</h1>" in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(KSCMError, match="holds several"):
        explain(model_path, str(folder / "test"), Run())


def test_audit_of_a_root_with_splits_lists_the_leak_and_fails_for_the_bad_file(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "set")
    shutil.copy(root / "train/city/4.png", root / "test/city/leak.png")
    (root / "train/city/empty.png").touch()
    command = "-m kscm_cli audit set --workers 1 --side 64 --states 2 --gaussians 2 --projection off"
    done = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert re.search(r"a picture +set/test/city/leak.png \(city\), set/train/city/4.png", done.stdout)
    assert re.search(r"set/train/city/empty.png +the file is empty", done.stdout)
