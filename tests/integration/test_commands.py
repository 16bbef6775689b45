import csv
import io
import json
import re
import shutil

import cv2
import dask.array
import numpy as np
import pytest
import zarr
from typer.testing import CliRunner

from kscm_cli.app import app
from kscm_dask import KSCMError, pairwise_divergence
from tests.runs import OPTIONS, SMALL, draw_set, kscm


def call(*arguments, status=0):
    """In this process, which saves the imports. Errors arrive as exceptions."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def data(tmp_path):
    return draw_set(tmp_path / "data")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = draw_set(tmp_path_factory.mktemp("model"))
    call("train", folder / "train", "-o", folder / "model.kscm", *OPTIONS)
    return folder / "model.kscm"


def test_the_demo_runs_beside_the_users_files(tmp_path):
    (tmp_path / "model.kscm").write_text("mine")
    done = kscm("demo", "-o", tmp_path, "--json")
    assert json.loads(done.stdout)["balanced_accuracy"] > 0.9
    assert "dashboard: http://127.0.0.1:" in done.stderr
    assert re.search(r"^Describing images +120 images in [\d.]+ s$", done.stderr, re.MULTILINE)
    assert "adapt-images" not in done.stderr
    assert (tmp_path / "model.kscm").read_text() == "mine"
    assert call("info", tmp_path / "kscm-demo/model.kscm", "--json")["classes"]["lake"] == 24


def test_exit_statuses_and_one_line_errors(data, tmp_path):
    assert (
        "did you mean colour"
        in kscm("train", data / "train", "-o", tmp_path / "m", "--cues", "color", status=2).stderr
    )
    assert "--test" in kscm("train", data, "-o", tmp_path / "m", status=1).stderr
    kscm("train", "--no-such-option", status=2)
    (data / "train/city/empty.jpg").touch()
    told = kscm("train", data / "train", "-o", tmp_path / "m", "--work", tmp_path / "work", status=1).stderr
    assert "or pass --skip-unreadable" in told


def test_predict_gives_a_bad_file_an_error_row_and_goes_on(model, data):
    (data / "test/city/0.png").write_bytes((data / "test/city/0.png").read_bytes()[:200])
    found = rows(call("predict", model, data / "test", data / "absent.jpg", status=1))
    assert list(found[0]) == ["path", "label", "probability", "novelty", "error"]
    assert [row["path"] for row in found if row["error"]] == [
        str(data / "test/city/0.png"),
        str(data / "absent.jpg"),
    ]
    assert np.mean([row["label"] == row["path"].split("/")[-2] for row in found[1:-1]]) > 0.8
    as_json = call("predict", model, data / "test", "--json", "--skip-unreadable")["predictions"]
    assert [row["probability"] for row in as_json] == [
        None,
        *(float(row["probability"]) for row in found[1:-1]),
    ]


def test_train_lists_every_unreadable_file_or_skips_them(data, model, tmp_path):
    (data / "train/city/empty.jpg").touch()
    (data / "train/lake/cut.png").write_bytes((data / "train/lake/0.png").read_bytes()[:300])
    command = "train", data / "train", "-o", tmp_path / "m", "--work", tmp_path / "work", *OPTIONS
    with pytest.raises(KSCMError, match=r"(?s)2 of the images.*empty.jpg.*cut.png.*`skip_unreadable`"):
        call(*command)
    call(*command, "--skip-unreadable")
    assert call("predict", tmp_path / "m", data / "test") == call("predict", model, data / "test")
    assert call("info", tmp_path / "work", "--json")["stages"]["adapt-images"]["tasks"] == 4


def test_odd_labels_and_names_stay_text_and_come_round_again(data, tmp_path, monkeypatch):
    monkeypatch.chdir(data)
    names = {"city": "=1+1", "coast": "01", "lake": 'é, "<b>" [red]'}
    for old, new in names.items():
        (data / "train" / old).rename(data / "train" / new)
    shutil.copy(data / "train/=1+1/0.png", "=cmd().png")
    call("train", "train", "-o", "m", *OPTIONS)
    call("predict", "m", "=cmd().png", "train/01", f"train/{names['lake']}", "-o", "out.csv")
    found = rows((data / "out.csv").read_text("utf-8"))
    assert (found[0]["path"], {row["label"] for row in found}) == (
        "./=cmd().png",
        {"'=1+1", "01", names["lake"]},
    )
    assert call("evaluate", "out.csv", "--model", "m", "--json")["accuracy"] == 1
    assert names["lake"] in call("evaluate", "train", "--model", "m")


def test_no_output_replaces_a_file_of_the_user(model, data):
    (data / "labels.csv").write_text("path,label\n")
    before = sorted(data.rglob("*"))
    for command in (
        ("predict", model, data / "test"),
        ("train", data / "train"),
        ("kernel", data / "test"),
        ("add", model, data / "test"),
    ):
        for target in data / "labels.csv", data / "test":
            with pytest.raises(KSCMError, match=target.name):
                call(*command, "-o", target)
    assert sorted(data.rglob("*")) == before
    assert (data / "labels.csv").read_text() == "path,label\n"


def test_predictions_that_the_user_has_extended_or_passes_as_input_are_kept(model, data):
    call("predict", model, data / "test", "-o", path := data / "out.csv")
    with pytest.raises(KSCMError, match="is an input too"):
        call("predict", model, data / "test/../out.csv", "-o", path)
    path.write_text(path.read_text().replace("error\n", "error,notes\n"))
    with pytest.raises(KSCMError, match="choose another name"):
        call("predict", model, data / "test", "-o", path)


def test_our_own_outputs_among_the_data_are_no_classes(model, data):
    call("annotate", model, data / "test/lake", "-o", data / "train/parts")
    call("kernel", data / "test", "-o", data / "train/all.zarr", "--work", data / "train/work", *OPTIONS)
    about = call("train", data / "train", "-o", data / "m", "--work", data / "train", *OPTIONS, "--json")
    assert about["classes"] == {"city": 6, "coast": 6, "lake": 6}


def test_test_classes_are_matched_by_name_and_differences_reported(model, data):
    shutil.rmtree(data / "test/city")
    (data / "test/coast").rename(data / "test/zoo")
    shutil.copy(data / "train/lake/0.png", data / "test/lake/copy.png")
    summary = call("evaluate", data / "test", "--model", model, "--json")
    assert (summary["classes_not_in_model"], summary["classes_not_tested"]) == (["zoo"], ["city", "coast"])
    assert summary["per_class"]["zoo"]["recall"] == 0
    assert summary["per_class"]["lake"]["recall"] >= 0.8
    assert summary["balanced_accuracy"] == pytest.approx(summary["per_class"]["lake"]["recall"] / 2)
    assert [leak["path"] for leak in summary["leaks"]] == [str(data / "test/lake/copy.png")]


def test_deep_images_off_the_sets_scale_are_listed_and_their_leaks_found(data, tmp_path):
    for path in data.rglob("*.png"):
        dimmed = cv2.imread(str(path)) * (2 if path.name == "0.png" else 15.0)
        cv2.imwrite(str(path), dimmed.astype(np.uint16))
    shutil.copy(data / "train/lake/0.png", data / "test/lake/copy.png")
    cv2.imwrite(str(data / "train/lake/odd.png"), 15 * cv2.imread(str(data / "test/lake/1.png"), -1))
    command = "evaluate", data / "train", "--test", data / "test", "--work", tmp_path, *OPTIONS, "--json"
    with pytest.raises(KSCMError, match=r"1 of the images:\n.*odd.png"):
        call(*command)
    assert [leak["path"] for leak in call(*command, "--skip-unreadable")["leaks"]] == [
        str(data / "test/lake/copy.png")
    ]


def test_each_protocol_tests_the_right_images(data):
    both = data / "train", data / "test"
    for arguments, predictions, splits in [
        ((data / "train", "--test", data / "test"), 12, 1),
        ((*both, "--folds", 2), 30, 2),
        ((*both, "--train-per-class", 7, "--repeats", 2), 18, 2),
    ]:
        summary = call("evaluate", *arguments, *OPTIONS, "--json")
        assert (summary["predictions"], len(summary["splits"]), summary["leaks"]) == (predictions, splits, [])
        assert summary["balanced_accuracy"] > 0.8
    with pytest.raises(KSCMError, match="'city' has 6 images"):
        call("evaluate", data / "train", "--train-per-class", 6)


def test_groups_keep_crops_of_one_specimen_on_one_side(tmp_path):
    """The labels are arbitrary, so only a leak between crops can beat chance."""
    rng, lines = np.random.default_rng(0), []
    for specimen in range(24):
        whole = cv2.resize(rng.integers(0, 256, (6, 6, 3), np.uint8), (70, 70), interpolation=cv2.INTER_CUBIC)
        for crop in range(3):
            cv2.imwrite(str(tmp_path / f"{specimen}-{crop}.png"), whole[3 * crop :][:64, 3 * crop :][:, :64])
            lines.append(f"{specimen}-{crop}.png,{specimen % 2},{specimen}")
    accuracy = {}
    for column in ("group", "note"):
        (tmp_path / "list.csv").write_text("\n".join([f"path,label,{column}", *lines]))
        accuracy[column] = call("evaluate", tmp_path / "list.csv", "--folds", 3, *OPTIONS, "--json")[
            "accuracy"
        ]
    assert accuracy["group"] < 0.7 < 0.9 < accuracy["note"]


def test_a_picture_with_two_labels_is_listed_and_training_ends(data, tmp_path, caplog):
    shutil.copy(data / "train/city/0.png", data / "train/lake/twin.png")
    call("train", data / "train", "-o", tmp_path / "m", *OPTIONS)
    assert "city/0.png (city)" in caplog.text
    assert "lake/twin.png (lake)" in caplog.text


def test_the_kernel_store_opens_in_numpy_and_dask(data, tmp_path):
    store = tmp_path / "all.zarr"
    call("kernel", data / "train", "-o", store, *OPTIONS)
    group = zarr.open_group(store, mode="r")
    paths = group["paths"][:].tolist()
    assert paths == sorted(map(str, (data / "train").rglob("*.png")))
    expected = pairwise_divergence(paths, **SMALL)
    np.testing.assert_allclose(dask.array.from_zarr(str(store), "divergence").compute(), expected, rtol=1e-4)
    assert group.attrs["width"] == pytest.approx(2 * expected.sum() / (18 * 17), rel=1e-4)
    assert call("info", store, "--json")["complete"]
    call("kernel", data / "train", "-o", store, "--top-k", 3, *OPTIONS)
    group = zarr.open_group(store, mode="r")
    np.testing.assert_array_equal(group["neighbours"][:], expected.argsort(axis=1)[:, 1:4])
    np.testing.assert_allclose(group["divergence"][:], np.sort(expected, axis=1)[:, 1:4], rtol=1e-4)


def test_add_extends_a_model_in_place(model, data, demo, tmp_path):
    shutil.copy(model, tmp_path / "m")
    shutil.copytree(demo / "test/forest", tmp_path / "more/forest")
    assert (
        call("add", tmp_path / "m", tmp_path / "more", "-o", tmp_path / "m", "--json")["classes"]["forest"]
        == 12
    )
    assert (
        np.mean(
            [row["label"] == "forest" for row in rows(call("predict", tmp_path / "m", demo / "train/forest"))]
        )
        > 0.8
    )


def test_the_shmm_method_reports_each_voter_and_its_tables(data, tmp_path):
    about = call(
        "train", data / "train", "-o", tmp_path / "m", "--method", "shmm", "--block-sizes", "32,64", "--json"
    )
    tables = about["fitted"]["accuracy_tables"]
    assert list(tables) == ["blocks of 32", "blocks of 64"]
    assert np.argmax(tables["blocks of 32"]["coast"]) == 1
    assert "accuracy_tables" in call("info", tmp_path / "m")
    assert min(call("evaluate", data / "test", "--model", tmp_path / "m", "--json")["voters"].values()) > 0.7
