"""Inputs that could be misread in silence, from the files to the answers."""

import json
import shutil

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from kscm_dask import KSCMClassifier, KSCMError, load_model, pairwise_divergence, write_kernel_store
from tests.integration.test_commands import call, rows
from tests.integration.test_estimators import LABELS, TEST, TRAIN
from tests.runs import OPTIONS, SMALL, draw_set


def patched(number):
    """A green ground with a square of red checks, and where that square is."""
    rng, inside = np.random.default_rng(number), np.zeros((64, 64), bool)
    inside[8 + number : 40 + number, 24 - number : 56 - number] = True
    checks = np.where((np.indices((64, 64)) // 3).sum(axis=0)[..., None] % 2, (200, 50, 50), (230, 220, 210))
    pixels = np.where(inside[..., None], checks, (70, 130, 60)) + rng.normal(0, 6, (64, 64, 3))
    return np.clip(pixels, 0, 255).astype(np.uint8), inside.astype(np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).save(path)


CVAT = "# label:color_rgb:parts:actions\nground:0,0,0::\nhouse:250,50,83::\n"


@pytest.mark.parametrize(
    "paint, keywords, mask_name",
    [
        (255, "ground\nhouse\n", "masks/{}.png"),
        (255, "0 ground\n255 house\n", "masks/{}.png"),
        ((250, 50, 83), CVAT, "masks/{}.png"),
        (1, CVAT, "masks/{}_mask.png"),
        (255, "# my keywords\nground\nhouse\n", "images/all/{}_mask.png"),
    ],
    ids=["0 and 255", "numbered", "colours", "header", "beside the images"],
)
def test_masks_give_each_region_its_own_name(paint, keywords, mask_name, tmp_path):
    for number in range(8):
        pixels, inside = patched(number)
        save(tmp_path / f"images/all/{number}.png", pixels)
        save(tmp_path / mask_name.format(number), np.multiply.outer(inside, paint))
    (tmp_path / "keywords.txt").write_text(keywords)
    masks = "--masks", tmp_path / mask_name.split("/")[0], "--keywords", tmp_path / "keywords.txt"
    about = call("train", tmp_path / "images", "-o", tmp_path / "m", *masks, "--json")
    assert (about["images"], [name for name in about["fitted"]["keywords"] if name]) == (
        8,
        ["ground", "house"],
    )
    pixels, inside = patched(9)
    (found,) = load_model(tmp_path / "m").annotate([pixels])
    assert np.mean((np.array(found.names)[found.mask] == "house") == inside) > 0.9


@pytest.fixture
def data(tmp_path):
    return draw_set(tmp_path / "data")


def test_masks_beside_their_images_are_no_training_images(data, tmp_path):
    for path in list(data.glob("train/*/*")):
        save(path.with_stem(f"{path.stem}_mask"), 255 * patched(0)[1].repeat(2, axis=1)[[*range(48)] * 2])
    about = call("train", data / "train", "-o", tmp_path / "m", *OPTIONS, "--json")
    assert about["classes"] == {"city": 6, "coast": 6, "lake": 6}


def test_a_set_of_two_depths_stops_and_names_the_files(data, tmp_path):
    paths = sorted(data.glob("train/*/*"))
    for path in paths:
        pixels = cv2.imread(str(path)).astype(float)
        white = 4000 if path.stem == "0" else 64_000  # a saturated image would show its depth
        cv2.imwrite(str(path), np.rint(pixels * white / pixels.max()).astype(np.uint16))
    with pytest.raises(KSCMError, match="12-bit") as error:
        call("train", data / "train", "-o", tmp_path / "m", "--work", tmp_path / "work", *OPTIONS)
    assert [path for path in paths if str(path) in str(error.value)] == paths[::6]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    KSCMClassifier(**SMALL).fit(TRAIN, LABELS).save(path := tmp_path_factory.mktemp("model") / "m")
    return path


def test_a_file_too_large_to_decode_costs_predict_only_its_own_row(model, tmp_path):
    save(tmp_path / "a.png", TEST[0])
    bands = np.zeros((200, 96, 128), np.uint8)
    bands[:3] = TEST[0].transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "bands.tif", bands, planarconfig="separate", photometric="minisblack")
    # A header that announces 13 GB of samples in one strip.
    tifffile.imwrite(
        tmp_path / "huge.tif", bands.transpose(1, 2, 0), planarconfig="contig", compression="zlib"
    )
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(8000)
    plain, many, huge = rows(call("predict", model, tmp_path, "--bands", "1,2,3", status=1))
    assert plain | {"path": ""} == many | {"path": ""} and plain["label"] == "city"
    assert "GB of memory" in huge["error"] and "--max-megapixels" in huge["error"]


def test_bands_that_are_set_on_a_loaded_model_take_effect(model):
    loaded = load_model(model)
    expected = loaded.predict_proba(TEST[:3])
    reversed_bands = [image[..., ::-1] for image in TEST[:3]]
    assert not np.allclose(loaded.predict_proba(reversed_bands), expected, atol=0.01)
    np.testing.assert_allclose(loaded.set_params(bands=[3, 2, 1]).predict_proba(reversed_bands), expected)


@pytest.mark.parametrize("first, then", [(float, int), (int, float), (bool, int)])
def test_labels_that_are_equal_stay_one_class_and_arrays_keep_distinct_names(first, then):
    model = KSCMClassifier(**SMALL).fit(TRAIN[:9], [first(label == "city") for label in LABELS[:9]])
    model.add(TEST[:2], [then(1), then(0)]).add(TEST[2:3], [then(0)])
    assert model.classes_.tolist() == [0, 1] and type(model.classes_[0].item()) is first
    assert list(model.info()["classes"].values()) == [8, 4]
    names, _ = model.similar([TRAIN[0], TEST[0], TEST[2]], k=12)
    assert names[:, 0].tolist() == ["X[0]", "X[9]", "X[11]"]
    assert len(set(names[0])) == 12


def test_a_stores_width_is_that_of_its_divergences_kernel(tmp_path):
    write_kernel_store(TRAIN[:8], tmp_path / "store", preset="paper", side=48)
    mean = pairwise_divergence(TRAIN[:8], preset="paper", side=48).sum() / (8 * 7)
    assert zarr.open_group(tmp_path / "store", mode="r").attrs["width"] == pytest.approx(mean / 2, rel=1e-4)


def test_no_image_is_its_own_neighbour(tmp_path):
    with pytest.raises(KSCMError, match="only one image"):
        write_kernel_store(TRAIN[:1], tmp_path / "store", top_k=1, **SMALL)
    write_kernel_store([TRAIN[0], TRAIN[0], TRAIN[1]], tmp_path / "store", top_k=5, **SMALL)
    assert zarr.open_group(tmp_path / "store", mode="r")["neighbours"][:].tolist() == [[1, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize("method", ["kernel", "shmm", "dthmm"])
@pytest.mark.parametrize("shape", [(1, 65_530), (65_530, 1)])
def test_images_one_pixel_thin_can_be_learned(method, shape):
    rng, labels = np.random.default_rng(0), [0, 1] * 4
    images = [rng.integers(0, 40 + 200 * label, shape, np.uint8) for label in labels]
    model = KSCMClassifier(method=method, side=64).fit(images[:6], labels[:6])
    assert model.predict(images[6:]).tolist() == [0, 1]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for name, top_k in (("whole", None), ("nearest", 2)):
        write_kernel_store(TRAIN[:6], folder / name, top_k=top_k, **SMALL)
    save(folder / "asked.png", TEST[0])
    return folder


@pytest.mark.parametrize(
    "kind, member, name, value, message",
    [
        ("whole", ".", "width", -1.0, "width"),
        ("whole", ".", "width", float("nan"), "width"),
        ("whole", ".", "width", float("inf"), "width"),
        ("whole", ".", "width", "wide", "width"),
        ("whole", ".", "version", 0, "version"),
        ("whole", ".", "version", 99, "upgrade kscm"),
        ("whole", ".", "complete", "yes", "complete"),
        ("whole", ".", "complete", False, "unfinished"),
        ("whole", "divergence", "shape", [5, 6], "do not fit"),
        ("whole", "divergence", "shape", [6, 5], "do not fit"),
        ("whole", "divergence", "shape", None, "do not fit"),
        ("whole", "paths", "shape", [7], "do not fit"),
        ("nearest", "neighbours", "shape", [6, 3], "do not fit"),
        ("nearest", "neighbours", "shape", [5, 2], "do not fit"),
        ("nearest", "neighbours", "shape", 6, "do not fit"),
        ("nearest", "divergence", "shape", [6, 6], "do not fit"),
    ],
)
def test_an_edited_kernel_store_is_refused_by_name(kind, member, name, value, message, stores, tmp_path):
    store = shutil.copytree(stores / kind, tmp_path / "edited")
    description = json.loads((file := store / member / "zarr.json").read_text())
    (description["attributes"] if member == "." else description)[name] = value
    file.write_text(json.dumps(description))
    with pytest.raises(KSCMError, match=rf"{store} .*{message}"):
        call("similar", store, stores / "asked.png")


def test_a_kernel_store_with_another_sets_gallery_is_refused(stores, model, tmp_path):
    shutil.copy(model, shutil.copytree(stores / "whole", tmp_path / "mixed") / "gallery.kscm")
    with pytest.raises(KSCMError, match="mixed is damaged"):
        load_model(tmp_path / "mixed")
