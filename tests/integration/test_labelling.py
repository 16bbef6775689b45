"""The labelling loop, and what `train`, `evaluate` and `audit` say about labels."""

import csv
import json
import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from kscm_dask import KSCMClassifier, KSCMError, MultiScaleSHMM, audit, evaluate, load_model, suggest
from kscm_dask.pipeline import suggest as stages
from kscm_storage.sources import list_labelled
from tests.integration.test_predict_outputs import run, table
from tests.runs import CLASSES, OPTIONS, SMALL, draw_set


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return draw_set(tmp_path_factory.mktemp("set"))


@pytest.fixture
def here(drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(drawn, tmp_path / "set"))


def images(pattern):
    paths = sorted(Path().glob(f"{pattern}.png"))
    return paths, [path.parent.name for path in paths]


def fill_in(name, skipped=0):
    """Label a list's rows after their folders, but for the last few."""
    paths = [row["path"] for row in table(Path(name).read_text())]
    labels = [Path(path).parent.name for path in paths[: len(paths) - skipped]] + [""] * skipped
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *zip(paths, labels, strict=True)])


def test_two_rounds_of_labelling(here):
    run("suggest", "train", "-n", 7, "-o", "lists/1.csv", *OPTIONS)
    run("suggest", "train", "-n", 7, "-o", "lists/1.csv", *OPTIONS)  # nothing is filled in yet
    first = table(Path("lists/1.csv").read_text())
    assert [list(row.items())[1:] for row in first] == [[("label", "")]] * 7
    assert {Path(row["path"]).parent.name for row in first[:3]} == set(CLASSES)
    assert Path("lists/1.html").read_text().count("<img") == 7
    fill_in("lists/1.csv", skipped=1)
    with pytest.raises(KSCMError, match="has been filled in"):
        run("suggest", "train", "-o", "lists/1.csv")
    said = run("train", "lists/1.csv", "-o", "m.kscm", *OPTIONS).stdout
    assert "Cross-validated accuracy" in said
    assert "learned from and measured on 12 unlabelled images" in said

    found = json.loads(run("suggest", "train", "-n", 4, "--model", "m.kscm", "-o", "2.csv", "--json").stdout)
    assert found["already_in_model"] == 6
    fill_in("2.csv")
    grown = json.loads(run("add", "m.kscm", "2.csv", "-o", "m.kscm", "--json").stdout)
    assert (grown["images"], grown["pool"]["images"]) == (10, 8)
    assert load_model("m.kscm").info()["cross_validation"] == grown["cross_validation"]


def test_a_list_with_one_label_is_never_replaced(here):
    chosen = suggest("test/city", 4)
    Path("list.csv").write_text(content := "path,label\na.png,\nb.png,cat\n")
    with pytest.raises(KSCMError, match="has been filled in"):
        chosen.save_csv("list.csv")
    assert Path("list.csv").read_text() == content


@pytest.mark.parametrize("settings", [{}, {"compact": True}])
def test_no_copy_and_no_known_picture_is_suggested(here, settings):
    model = KSCMClassifier(**SMALL | settings | {"side": 128}).fit("train")
    known, new = (
        [cv2.imread(str(path))[..., ::-1] for path in images(f"{s}/*/*")[0]] for s in ("train", "test")
    )
    pool = [*new, *(each[:, ::-1] for each in known + new)]
    for count in (5, 40):
        chosen = suggest(pool, count, model=model)
        assert (
            len({row % 30 for row in chosen.indices} & set(range(12)))
            == len(chosen.indices)
            == min(count, 12)
        )
    assert (chosen.to_dict()["copies"], chosen.to_dict()["already_in_model"]) == (12, 18)
    expected = chosen.to_dict()["expected_accuracy"]
    assert expected == pytest.approx(model.predict_proba(new).max(axis=1).mean(), abs=0.01)
    assert f"right on about {expected:.0%}" in chosen.to_html()
    with pytest.raises(KSCMError, match="already holds all 18"):
        suggest("train", model=model)


def test_a_long_shortlist_is_compared_in_parts_whatever_its_order(here, monkeypatch):
    monkeypatch.setattr(stages, "PART", 8)
    paths = images("*/*/*")[0]
    chosen = suggest(paths, 7, **SMALL).paths
    assert len(set(chosen)) == 7
    assert suggest(paths[::-1], 7, **SMALL).paths == chosen


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "hinge"},
        {"compact": True},
        {"exact_limit": 8, "landmarks": 10},
        {"method": "dthmm"},
        {"block_sizes": [32, 64], "kernel_votes": True},
        {"block_sizes": [32], "table_share": 0.5},
    ],
    ids=str,
)
def test_a_class_of_one_image_is_learned_without_harm(here, settings):
    paths, labels = images("train/*/*")
    make = partial(MultiScaleSHMM, side=96) if "block_sizes" in settings else partial(KSCMClassifier, **SMALL)
    model, without = (make(**settings).fit(paths[:count], labels[:count]) for count in (13, 12))
    others = images("test/c*/*")
    assert model.predict([paths[12]]).tolist() == ["lake"]
    assert model.score(*others) >= without.score(*others)
    assert model.predict_proba(others[0])[:, 2].mean() < 0.2
    assert model.info()["cross_validation"]["classes_not_tested"] == ["lake"]


def test_one_class_with_two_images_is_enough_and_add_takes_one_more(here):
    paths = ["train/city/0.png", "train/city/1.png", "train/coast/0.png", "train/lake/0.png"]
    labels = ["city", "city", "coast", "lake"]
    model = KSCMClassifier(**SMALL).fit(paths[:3], labels[:3])
    assert model.add(paths[3:], labels[3:]).predict(paths).tolist() == labels
    with pytest.raises(KSCMError, match="some class needs at least 2"):
        KSCMClassifier(**SMALL).fit(paths[1:], labels[1:])


def test_training_names_its_weakest_classes(here):
    Path("train/twin").mkdir()
    for number in range(3):
        shutil.move(f"train/city/{number}.png", "train/twin")
    said = run("train", "train", "-o", "m.kscm", *OPTIONS).stdout.splitlines()
    found = json.loads(run("info", "m.kscm", "--json").stdout)["cross_validation"]
    assert found["images"] == 18
    assert found["weakest_classes"][0] in ("city", "twin")
    assert found["balanced_accuracy"] == pytest.approx(np.mean(list(found["recall"].values())), abs=1e-4)
    assert f"{found['balanced_accuracy']:.1%} balanced" in said[-2]
    assert said[-1].startswith(f"Weakest classes: {found['weakest_classes'][0]} ")


def test_an_evaluation_scores_groups_and_two_classes(here):
    model = KSCMClassifier(**SMALL).fit(*images("train/c*/*"))
    paths = images("test/*/*")[0]
    truth = np.array(["city"] * 3 + ["coast"] * 6 + ["city"] * 3)  # wrong in part, so that no figure is 1
    groups = np.repeat(list("abcd"), 3)
    result = evaluate(paths, truth, groups, model=model)
    found, chances = result.to_dict(), model.predict_proba(paths)[:, 1]
    by_group = found["by_group"], truth[::3], chances.reshape(4, 3).mean(axis=1)
    for scores, wanted, chance in ((found, truth, chances), by_group):
        positive, said = wanted == "coast", chance > 0.5
        assert scores["roc_auc"] == pytest.approx(roc_auc_score(positive, chance))
        assert scores["sensitivity"] == pytest.approx(recall_score(positive, said))
        assert scores["specificity"] == pytest.approx(recall_score(~positive, ~said))
        assert scores["accuracy"] == pytest.approx(np.mean(positive == said))
    assert "ROC AUC" in result.to_html()
    assert evaluate(paths, truth, ["a"] * 12, model=model).to_dict()["by_group"]["mixed_groups"] == 1


def test_an_evaluation_writes_every_prediction(here):
    paths, labels = images("train/c*/*")
    lines = [f"{path},{label},{label}{int(path.stem) % 4}" for path, label in zip(paths, labels, strict=True)]
    Path("all.csv").write_text("\n".join(["path,label,patient", *lines]))
    said = run("evaluate", "all.csv", "--folds", 2, "-o", "out/rows.csv", *OPTIONS).stdout
    rows = table(Path("out/rows.csv").read_text())
    assert list(rows[0]) == ["path", "truth", "label", "probability", "group", "split"]
    assert sorted(f"{row['path'][3:]},{row['truth']},{row['group']}" for row in rows) == lines
    assert len({(row["group"], row["split"]) for row in rows}) == 8
    assert "on 8 groups" in said
    with pytest.raises(KSCMError, match="label_column"):  # the answers must not pass for the truth
        list_labelled(["out/rows.csv"])
    with pytest.raises(KSCMError, match="is not a kscm"):
        run("evaluate", "all.csv", "-o", "all.csv")


def test_audit_takes_images_without_labels(here):
    Path("new").mkdir()
    for number, path in enumerate([*images("test/*/*")[0], "test/city/0.png", "train/lake/0.png"]):
        shutil.copy(path, f"new/{number}.png")
    alone = audit("new", **SMALL).to_dict()
    assert [[each["path"] for each in found["images"]] for found in alone["duplicates"]] == [
        ["new/0.png", "new/12.png"]
    ]
    beside = audit("train", test="new", **SMALL)
    found = beside.to_dict()
    assert (len(found["leaks"]), found["conflicts"], len(found["label_ranking"])) == (1, [], 18)
    assert "14 images with no label" in beside.to_html()
    assert audit(images("test/lake/*")[0], **SMALL).to_dict()["images"] == 4


def test_audit_names_classes_that_greyness_or_size_gives_away(here, caplog):
    for path in images("train/city/*")[0]:
        cv2.imwrite(str(path), np.dstack([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)] * 3))
    for path in images("train/lake/*")[0]:
        cv2.imwrite(str(path), cv2.imread(str(path))[:, : 100 + int(path.stem)])
    result = audit("train", **SMALL)
    found = [(each["by"], each["classes"]) for each in result.to_dict()["giveaways"]]
    assert found == [("greyness", ["city"]), ("size", ["lake"])]
    assert "100 to 105 pixels wide" in result.to_html()
    KSCMClassifier(**SMALL).fit("train")
    assert "greyness alone tells 'city' apart" in caplog.text
