"""Figures must not flatter. Labels are arbitrary here, so only a leak can beat chance."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from kscm_dask import KSCMClassifier, audit, evaluate
from tests.copy_sets import COPIES, resized, texture
from tests.integration.test_commands import call

PICTURES = 30
SMALL = {"side": 64, "states": 2, "gaussians": 4, "cues": "sift16,lbp", "projection": "off"}
OPTIONS = [f"--{name}={value}" for name, value in SMALL.items()]
ORIGINALS = [texture(np.random.default_rng(seed), 96, 96) for seed in range(PICTURES + 6)]
KINDS = {
    "re-saved": COPIES["JPEG 95"],
    "resized": lambda pixels: resized(pixels, 0.8, 0.8),
    "mirrored": COPIES["mirrored, JPEG 90"],
    "turned": np.rot90,
}


def labels(count):
    return np.arange(count) % 3


def with_copies(kind):
    originals = ORIGINALS[:PICTURES]
    return originals + [np.ascontiguousarray(KINDS[kind](each)) for each in originals], labels(2 * PICTURES)


@pytest.mark.parametrize(
    "kind, options",
    [
        ("re-saved", {"folds": 3}),
        ("resized", {"train_per_class": 12, "repeats": 3}),
        ("mirrored", {"folds": 3, "symmetry": "mirror"}),
        ("turned", {"folds": 3, "symmetry": "full"}),
    ],
)
def test_copies_stay_on_one_side_of_every_split(kind, options):
    found = evaluate(*with_copies(kind), **options, **SMALL).to_dict()
    assert found["balanced_accuracy"] < 0.55
    assert found["leaks"] == []
    assert (found["grouping"]["groups"], found["grouping"]["images_with_copies"]) == (PICTURES, 2 * PICTURES)


@pytest.mark.parametrize("kind", ["re-saved", "mirrored"])
def test_copies_do_not_flatter_the_inner_splits(kind):
    """Probabilities are calibrated on them, so a leak would make the model sure of what it cannot know."""
    images, y = with_copies(kind)
    model = KSCMClassifier(**SMALL, symmetry="mirror").fit(images, y)
    assert model.predict_proba(ORIGINALS[PICTURES:]).max(axis=1).mean() < 0.55
    assert evaluate(images, y, model=model).contributions.together < 0.55


def test_audit_finds_each_kind_of_copy_as_a_leak():
    copies = [np.ascontiguousarray(copy(each)) for copy, each in zip(KINDS.values(), ORIGINALS, strict=False)]
    test = copies + ORIGINALS[PICTURES:]
    found = audit(ORIGINALS[:12], labels(12), test=(test, labels(len(test))), **SMALL).to_dict()
    leaks = [[each["path"] for each in leak["images"]] for leak in found["leaks"]]
    assert leaks == [[f"X[{row}]", f"test X[{row}]"] for row in range(len(KINDS))]
    assert found["grouping"]["images_with_copies"] == 2 * len(KINDS)


def save(folder, images, suffix):
    for row, (pixels, label) in enumerate(zip(images, labels(len(images)), strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / str(label) / f"{row}.{suffix}", quality=95)
    return folder


def test_a_given_split_gets_its_figure_without_the_leaks_too(tmp_path):
    train = save(tmp_path / "train", ORIGINALS[:12], "png")
    test = save(tmp_path / "test", ORIGINALS[:6] + [each[:, ::-1] for each in ORIGINALS[6:21]], "jpg")
    command = "evaluate", train, "--test", test, *OPTIONS
    found = call(*command, "--json")
    assert {leak["path"]: leak["shares"] for leak in found["leaks"]} == {
        f"{test}/{row % 3}/{row}.jpg": f"the picture {train}/{row % 3}/{row}.png" for row in range(12)
    }
    for leak in found["leaks"]:
        (tmp_path / leak["path"]).unlink()
    honest = call(*command, "--json")
    names = "predictions", "balanced_accuracy", "accuracy"
    assert found["without_leaks"] == {name: honest[name] for name in names}
    assert "without_leaks" not in honest
    assert found["accuracy"] > honest["accuracy"]


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """A table of three crops of each patient's picture, which are too far apart to count as copies."""
    folder, rows = tmp_path_factory.mktemp("crops"), []
    for patient, whole in enumerate(ORIGINALS[:12]):
        for at in (0, 14, 28):
            Image.fromarray(whole[at : at + 64, at : at + 64]).save(path := folder / f"{patient}-{at}.png")
            rows.append((str(path), "ab"[patient % 2], f"p{patient}"))
    return pd.DataFrame(rows, columns=["path", "label", "patient_id"])


@pytest.mark.parametrize(
    "column, option, columns, groups",
    [
        ("patient_id", [], ["patient_id"], 12),
        ("batch_of_dough", ["--group-column", "batch_of_dough"], ["batch_of_dough"], 12),
        ("patient_id", ["--group-column", "none"], [], 36),
    ],
)
def test_every_result_says_how_images_were_grouped(column, option, columns, groups, crops, tmp_path):
    crops.rename(columns={"patient_id": column}).to_csv(listed := tmp_path / "list.csv", index=False)
    options = *option, *OPTIONS, "--json"
    evaluated = call("evaluate", listed, "--folds", 2, *options)
    grouping = evaluated["grouping"]
    assert (grouping["columns"], grouping["groups"]) == (columns, groups)
    assert (f"12 groups by the column {column}" if columns else "no groups") in grouping["description"]
    assert evaluated["leaks"] == []
    assert call("train", listed, "-o", tmp_path / "m", *options)["grouping"] == grouping
    assert call("info", tmp_path / "m", "--json")["grouping"] == grouping
    assert call("audit", listed, *options)["grouping"] == grouping
    for command in ("info", tmp_path / "m"), ("evaluate", listed, "--model", tmp_path / "m", *option):
        assert grouping["description"] in call(*command)


def test_no_patient_is_tested_in_two_folds(crops):
    result = evaluate(crops, folds=3, **SMALL)
    patients = [{each.image.source.group for each in split.outcomes} for split in result.splits]
    assert sorted(name for fold in patients for name in fold) == sorted(set(crops["patient_id"]))
    assert "12 groups by the column patient_id" in result.to_html()
