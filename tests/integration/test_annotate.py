import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from kscm_dask import KSCMError
from kscm_dask.model.file import load_model
from tests.integration.test_commands import call
from tests.runs import OPTIONS


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


@pytest.fixture(scope="module")
def labelled(demo, tmp_path_factory):
    """Half of the masks are missing, and the others lack their top rows."""
    masks = tmp_path_factory.mktemp("masks")
    for path in sorted((demo / "masks").glob("*-test-*"))[::2]:
        mask = read(path)
        mask[:10] = 255
        cv2.imwrite(str(masks / path.name), mask)
    return "--masks", masks, "--keywords", demo / "keywords.txt"


@pytest.fixture(scope="module")
def model(demo, labelled, tmp_path_factory):
    path = tmp_path_factory.mktemp("keywords") / "model.kscm"
    call("train", demo / "test", "-o", path, *labelled, "--side", 128)
    return path


def test_the_files_name_the_pixels_and_evaluate_counts_the_same(model, demo, tmp_path):
    shutil.copytree(demo / "train/lake", tmp_path / "in/lake")
    assert call("annotate", model, tmp_path / "in", "-o", tmp_path / "out", "--json")["images"] == 24
    names = [path.name for path in (tmp_path / "in/lake").iterdir()]
    right = np.mean([read(tmp_path / "out/lake" / name) == read(demo / "masks" / name) for name in names])
    assert right > 0.85
    summary = call("evaluate", tmp_path / "in", "--model", model, "--masks", demo / "masks", "--json")
    assert summary["pixel_accuracy"] == pytest.approx(right)
    about = json.loads((tmp_path / "out/lake/lake-train-00.json").read_text())
    assert about["label"] == "lake"
    assert {"sky", "water", "rock"} <= {entry["keyword"] for entry in about["keywords"]}
    assert read(tmp_path / "out/lake/lake-train-00.overlay.png").shape[2] == 3


def test_a_turned_photo_is_annotated_upright_and_equal_names_stay_apart(model, demo, tmp_path):
    upright = Image.open(demo / "train/coast/coast-train-00.png")
    (exif := Image.Exif())[274] = 6
    upright.save(tmp_path / "a.png")
    upright.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=98)
    for _ in range(2):  # the second run neither reads nor refuses the first one's files
        assert call("annotate", model, tmp_path, "-o", tmp_path / "out", "--json")["images"] == 2
    assert np.mean(read(tmp_path / "out/a.png") == read(tmp_path / "out/a~2.png")) > 0.95


def test_annotations_replace_neither_images_nor_those_of_other_images(model, demo, tmp_path):
    for folder in ("city", "lake"):
        (tmp_path / folder).mkdir()
        original = shutil.copy(demo / f"train/{folder}/{folder}-train-00.png", tmp_path / folder / "a.png")
        call("annotate", model, original, "-o", tmp_path / "out")
    assert [json.loads((tmp_path / f"out/{name}.json").read_text())["label"] for name in ("a", "a~2")] == [
        "city",
        "lake",
    ]
    before = original.read_bytes()
    (error,) = call("annotate", model, original, "-o", original.parent, "--json", status=1)["errors"]
    assert "not a kscm annotation" in error["error"]
    with pytest.raises(KSCMError, match="would mix with the images"):
        call("annotate", model, original.parent, "-o", original.parent)
    assert original.read_bytes() == before


def test_one_class_with_masks_is_enough(demo, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(
            demo / "test/coast" if split == "train" else demo / "train/coast", tmp_path / split / "all"
        )
    masks = "--masks", demo / "masks", "--keywords", demo / "keywords.txt"
    assert (
        call("evaluate", tmp_path / "train", "--test", tmp_path / "test", *masks, "--side", 96, "--json")[
            "pixel_accuracy"
        ]
        > 0.85
    )


def test_a_model_reads_test_masks_by_the_values_of_its_training_masks(demo, tmp_path):
    (tmp_path / "k.txt").write_text("sky\nwater\nsand\ntree")
    value_of = np.array([1, 0, 2, 3, 0, 4], np.uint8)  # counted from 1
    for folder, last in [("all", 4), ("fewer", 3)]:
        (tmp_path / folder).mkdir()
        for path in (demo / "masks").glob("coast-test-*"):
            mask = value_of[cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)]
            mask[0, 0] = 4
            cv2.imwrite(str(tmp_path / folder / path.name), np.where(mask > last, np.uint8(255), mask))
    images, model = demo / "test/coast", tmp_path / "m.kscm"
    masks = "--masks", tmp_path / "all", "--keywords", tmp_path / "k.txt"
    call("train", images, "-o", model, *masks, "--scale", 1, "--side", 64)
    result = call("evaluate", images, "--model", model, "--masks", tmp_path / "fewer", "--json")
    assert result["pixel_accuracy"] > 0.85


def test_every_bad_mask_is_named(demo, tmp_path):
    cv2.imwrite(str(tmp_path / "city-test-00.png"), np.zeros((5, 5), np.uint8))
    cv2.imwrite(str(tmp_path / "lake-test-00.png"), np.full((96, 128), 9, np.uint8))
    with pytest.raises(KSCMError) as error:
        call(
            "train",
            demo / "test",
            "-o",
            tmp_path / "m",
            "--masks",
            tmp_path,
            "--keywords",
            demo / "keywords.txt",
            "--work",
            tmp_path / "w",
        )
    assert "city-test-00.png: the mask is 5 x 5" in str(error.value)
    assert "lake-test-00.png: the mask holds the index 9" in str(error.value)


@pytest.mark.parametrize(
    "options", [OPTIONS, ["--method", "shmm", "--block-sizes", "32"], ["--method", "dthmm", *OPTIONS]]
)
def test_without_masks_regions_are_numbered_and_can_be_named(demo, tmp_path, options):
    call("train", demo / "test", "-o", tmp_path / "m", *options)
    command = "annotate", tmp_path / "m", demo / "test/coast", "-o", tmp_path / "out"
    call(*command)
    used = np.unique([read(path) for path in (tmp_path / "out").glob("*-??.png")]).tolist()
    assert len(used) > 1
    assert sorted(path.name for path in (tmp_path / "out/kscm-regions").glob("*.png")) == [
        f"region-{i}.png" for i in used
    ]
    names = tmp_path / "out/kscm-regions/names.txt"
    names.write_text("".join(f"{index} shore\n" for index in used))
    call(*command, "--keywords", names)
    about = json.loads((tmp_path / "out/coast-test-00.json").read_text())
    assert about["keywords"] == [{"index": used[0], "keyword": "shore", "share": 1}]
    assert names.read_text().count("shore") == len(used)


@pytest.mark.parametrize(("options", "regions"), [([], 8), (["--states", "3"], 3)])
def test_a_default_model_has_eight_regions_however_few_its_states(demo, tmp_path, options, regions):
    call("train", demo / "test", "-o", tmp_path / "m", "--side", "48", "--projection", "off", *options)
    assert load_model(str(tmp_path / "m")).classifier.region_count() == regions
