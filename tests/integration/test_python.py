"""Python gives the command line's answers."""

import html
import json
from dataclasses import replace

import cv2
import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from dask.system import CPU_COUNT
from scipy.spatial.distance import cdist

from kscm_dask import (
    KSCMClassifier,
    KSCMError,
    audit,
    divergence_array,
    evaluate,
    load_model,
    pairwise_divergence,
    write_kernel_store,
)
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.images import ImageRef
from tests.integration.test_commands import call
from tests.integration.test_estimators import LABELS, TEST, TRAIN, TRUTH
from tests.integration.test_misreads import patched, save
from tests.runs import OPTIONS, SMALL, draw_set


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A set with unequal classes and one bad file, and the command line's model."""
    root = draw_set(tmp_path_factory.mktemp("python"))
    for number in range(3):
        (root / f"train/lake/{number}.png").unlink()
    (root / "empty.png").touch()
    call("train", root / "train", "-o", root / "model.kscm", "--work", root, *OPTIONS, "--projection", "on")
    return root


@pytest.fixture(scope="module")
def model(root):
    return KSCMClassifier(**SMALL, projection="on").fit(root / "train")


def as_json(value):
    return json.loads(json.dumps(value))


def test_info(root, model):
    assert as_json(model.info()) == call("info", root / "model.kscm", "--json")


def test_evaluate(root):
    found = evaluate(root / "train", test=root / "test", **SMALL).to_dict()
    assert as_json(found) == call("evaluate", root / "train", "--test", root / "test", *OPTIONS, "--json")


def test_audit(root):
    found = audit(root / "train", test=root / "test", **SMALL).to_dict()
    assert as_json(found) == call("audit", root / "train", "--test", root / "test", *OPTIONS, "--json")


def test_explain(root, model):
    asked = root / "test/coast/0.png"
    expected = call("explain", root / "model.kscm", asked, "--label", "city", "--json")
    assert as_json(model.explain(asked, "city").to_dict()) == expected


def test_annotate(root, model, tmp_path):
    call("annotate", root / "model.kscm", asked := root / "test/coast/0.png", "-o", tmp_path)
    (found,) = model.annotate([asked])
    assert found.to_dict() == json.loads((tmp_path / "0.json").read_text())
    np.testing.assert_array_equal(found.mask, cv2.imread(str(tmp_path / "0.png"), cv2.IMREAD_UNCHANGED))


def test_write_kernel_store(root, tmp_path):
    write_kernel_store(root / "test", tmp_path / "python", top_k=2, **SMALL)
    call("kernel", root / "test", "-o", tmp_path / "command", "--top-k", 2, *OPTIONS)
    for name in ("paths", "neighbours", "divergence"):
        ours, theirs = (zarr.open_array(tmp_path / each / name, mode="r") for each in ("python", "command"))
        np.testing.assert_array_equal(ours[:], theirs[:])


def test_predict_table(root, model, tmp_path):
    save(blank := tmp_path / "blank.png", np.zeros((64, 64)))
    paths = [*sorted(root.glob("test/*/*")), blank, root / "empty.png"]
    options = "--reject", 0.3, "--skip-unreadable", "--json"
    expected = pd.DataFrame(call("predict", root / "model.kscm", *paths, *options)["predictions"])
    table = model.predict_table(paths, reject=0.3)
    assert {"unknown", "city"} < set(table["label"])
    pd.testing.assert_frame_equal(
        table.iloc[:, :5].fillna(np.nan), expected.iloc[:, :5].fillna(np.nan), check_dtype=False, atol=1e-4
    )
    np.testing.assert_allclose(
        table[["p_city", "p_coast", "p_lake"]][:-1], model.predict_proba(paths[:-1]), 1e-3
    )
    np.testing.assert_allclose(table["novelty"][:-1], model.novelty(paths[:-1]), atol=1e-4)


def test_decision_function(model):
    np.testing.assert_allclose(np.exp(model.decision_function(TEST)), model.predict_proba(TEST))
    binary = KSCMClassifier(**SMALL).fit(TRAIN, [label == "city" for label in LABELS])
    assert (binary.decision_function(TEST) > 0).tolist() == binary.predict(TEST).tolist()


def test_transforms_squared_distances_are_similars_divergences(root, model):
    results = call("similar", root / "model.kscm", root / "test/coast", "-k", 15, "--json")["results"]
    stored = sorted(map(str, root.glob("train/*/*")))
    by_path = [{each["path"]: each["divergence"] for each in one["neighbours"]} for one in results]
    found = cdist(model.transform(root / "test/coast"), model.transform(stored), "sqeuclidean")
    np.testing.assert_allclose(found, [[one[path] for path in stored] for one in by_path], rtol=2e-3)
    names, divergences = model.similar(root / "test/coast", k=15)
    assert names.tolist() == [list(one) for one in by_path]
    np.testing.assert_allclose(divergences, np.sort(found), rtol=2e-3)


@pytest.mark.parametrize(
    "priors, typed, shares",
    [
        ("training", "training", [6, 6, 3]),
        ({"lake": 8, "city": 1, "coast": 1}, "lake=8,city=1,coast=1", [1, 1, 8]),
        ([0.7, 0.2, 0.1], "city=7,coast=2,lake=1", [7, 2, 1]),
    ],
)
def test_priors_follow_bayes_rule(priors, typed, shares, root, model, tmp_path):
    expected = model.predict_proba(root / "test") * shares
    expected /= expected.sum(axis=1, keepdims=True)
    loaded = load_model(root / "model.kscm").set_params(priors=priors)
    KSCMClassifier(**SMALL, projection="on", priors=priors, work=root).fit(root / "train").save(
        tmp_path / "m"
    )
    for each in (loaded, load_model(tmp_path / "m")):
        np.testing.assert_allclose(each.predict_proba(root / "test"), expected, atol=1e-5)
    rows = call("predict", root / "model.kscm", root / "test", "--priors", typed, "--json")["predictions"]
    np.testing.assert_allclose([row["probability"] for row in rows], expected.max(axis=1), atol=1e-4)


def test_a_list_of_priors_is_in_the_order_of_the_classes():
    numbers = {"city": 10, "coast": 2, "lake": -1}
    model = KSCMClassifier(**SMALL, priors=[1, 2, 3]).fit(TRAIN, [numbers[label] for label in LABELS])
    assert model.info()["settings"]["priors"] == {"-1": 1, "2": 2, "10": 3}


@pytest.mark.parametrize(
    "priors, message",
    [
        ([1, 2], "2 shares for 3 classes"),
        ({"city": 1, "coast": 1}, "'lake' no share"),
        ("trainig", "training"),
    ],
)
def test_wrong_priors_are_named(priors, message, root):
    with pytest.raises(KSCMError, match=message):
        load_model(root / "model.kscm").set_params(priors=priors).predict(TEST[:1])


def test_a_data_frame_serves_as_a_list(root, model):
    def table(split):
        paths = sorted(root.glob(f"{split}/*/*"))
        labels = [len(path.parent.name) + (path.parent.name == "lake") * 2 for path in paths]  # 4, 5 and 6
        return pd.DataFrame({"path": paths, "label": labels}, index=[f"row {i}" for i in range(len(paths))])

    fitted, test = KSCMClassifier(**SMALL, projection="on").fit(table("train")), table("test")
    assert fitted.classes_.tolist() == [4, 5, 6]
    for X in (test, test["path"], test[["path"]]):
        np.testing.assert_allclose(fitted.predict_proba(X), model.predict_proba(root / "test"), atol=1e-5)
    assert fitted.predict_table(test).index.equals(test.index)
    assert fitted.score(test) == evaluate(test, model=fitted).accuracy == model.score(root / "test")


def test_masks_as_arrays_give_the_model_of_their_files(tmp_path):
    images, masks = zip(*map(patched, range(8)), strict=True)
    for number in range(8):
        save(tmp_path / f"images/all/{number}.png", images[number])
        save(tmp_path / f"masks/{number}.png", masks[number])
    (tmp_path / "masks/7.png").unlink()
    (keywords := tmp_path / "keywords.txt").write_text("ground\nhouse\n")
    call(
        "train",
        tmp_path / "images",
        "-o",
        tmp_path / "m",
        "--masks",
        tmp_path / "masks",
        "--keywords",
        keywords,
    )
    fitted = KSCMClassifier().fit(images, ["all"] * 8, masks=[*masks[:7], None], keywords=["ground", "house"])
    pixels, inside = patched(9)
    (ours,), (theirs,) = (each.annotate([pixels]) for each in (fitted, load_model(tmp_path / "m")))
    np.testing.assert_array_equal(ours.mask, theirs.mask)
    assert np.mean(ours.mask == inside) > 0.9


@pytest.mark.parametrize("n_jobs", [1, 3, -1])
def test_n_jobs_bounds_the_tasks_at_once_and_has_no_say_in_the_model(n_jobs, root, model, monkeypatch):
    running, most, frame = [], [], ImageRef.frame

    def counted(*arguments, **more):
        running.append(None)
        most.append(len(running))
        try:
            return frame(*arguments, **more)
        finally:
            running.pop()

    monkeypatch.setattr(ImageRef, "frame", counted)
    fitted = KSCMClassifier(**SMALL, projection="on", n_jobs=n_jobs).fit(root / "train")
    assert max(most) <= (CPU_COUNT if n_jobs < 0 else n_jobs)
    np.testing.assert_array_equal(fitted.predict_proba(TEST), model.predict_proba(TEST))
    with pytest.raises(KSCMError, match="`n_jobs` must not be 0"):
        fitted.set_params(n_jobs=0).predict(TEST)


def test_results_on_arrays_show_in_a_notebook_with_their_pictures(model):
    wrong = ["coast", *TRUTH[1:]]
    for result, words in (
        (evaluate(TEST, wrong, model=model), "taken for city"),
        (audit([*TRAIN, TRAIN[0]], [*LABELS, "lake"], **SMALL), "X[24]"),
        (model.explain(TEST[0]), "Why city?"),
        (model.annotate(TEST[:1])[0], "tinted by keyword"),
    ):
        frame, page = result._repr_html_(), result.to_html()
        assert frame.startswith("<iframe sandbox ") and frame.count("<") == 2
        assert html.unescape(frame.split('srcdoc="')[1].split('"')[0]) == page
        assert words in page and "data:image/" in page and "no picture" not in page
        assert type(result).__name__ in repr(result) and as_json(result.to_dict())


def test_the_divergence_array_is_lazy_and_computes_only_its_upper_triangle(tmp_path, monkeypatch):
    expected, tiles, tile = pairwise_divergence(TRAIN, **SMALL), [], LocalDivergence.tile
    monkeypatch.setattr(pairwise, "LARGEST_TILE", 7)
    monkeypatch.setattr(LocalDivergence, "tile", lambda *arguments: tiles.append(1) or tile(*arguments))
    array = divergence_array(TRAIN, work=tmp_path, **SMALL)
    assert isinstance(array, dask.array.Array) and not tiles
    assert (array.chunks, array.dtype) == (((6,) * 4,) * 2, np.float32)
    np.testing.assert_allclose(array.compute(), expected, rtol=1e-4)
    assert len(tiles) == 10
    np.testing.assert_allclose(array[18:, :6].compute(), expected[18:, :6], rtol=1e-4)
    assert len(tiles) == 11
    between = divergence_array(TEST[:9], TRAIN, work=tmp_path, **SMALL)
    assert between.chunks == ((5, 4), (6,) * 4)
    np.testing.assert_allclose(between.compute(), pairwise_divergence(TEST[:9], TRAIN, **SMALL), rtol=1e-4)


def test_zarr_and_dask_open_the_workspaces_arrays_as_images_by_values(root, model):
    workspace, length = root / "kscm-workspace", model.info()["fitted"]["vector_length"]
    for stage in ("adapt-images", "project-vectors"):
        (folder,) = workspace.glob(f"{stage}/*/values")
        values = zarr.open_array(folder, mode="r")[:]
        assert (values.shape, values.dtype) == ((15, length), np.int8) and values.any(axis=1).all()
        np.testing.assert_array_equal(dask.array.from_zarr(str(folder)).compute(), values)
    (folder,) = workspace.glob("kernel-tiles/*/divergence")
    _, divergences = model.similar(root / "train", k=15)
    stored = dask.array.from_zarr(str(folder)).compute()
    np.testing.assert_allclose(np.sort(stored, axis=None), np.sort(divergences, axis=None), rtol=1e-4)


@pytest.mark.parametrize("more", [{}, {"em_steps": 2}, {"preset": "paper", "em_steps": 1}])
def test_a_mirrored_vector_is_the_same_with_the_unmirrored_one_beside_it(more):
    fitted = KSCMClassifier(side=64, states=2, gaussians=2, symmetry="mirror", projection="off", **more)
    space = fitted.fit(TRAIN[:9], LABELS[:9]).model_.model.classifier.gallery.space
    images = [WorkingImage(image, {}) for image in TEST[:3]]
    both, mirrored, plain = (
        replace(space, symmetry=each).embed(images) for each in ("auto", "mirror", "none")
    )
    np.testing.assert_array_equal(both.vectors.values, mirrored.vectors.values)
    np.testing.assert_array_equal(both.vectors.scales, mirrored.vectors.scales)
    np.testing.assert_array_equal(both.typicality, mirrored.typicality)
    ours, theirs = both.unmirrored.term(0), plain.vectors.term(0)
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)
