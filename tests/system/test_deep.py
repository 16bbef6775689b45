"""The deep preset, on real networks from the hub."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file
from sklearn.datasets import load_sample_image

from kscm_dask import KSCMClassifier, KSCMError, load_model
from kscm_dask.features.backbones import identify, load_network
from tests.integration.test_commands import call
from tests.networks.freeze_deep_model import FROZEN, seeded_images
from tests.runs import KSCM, draw_set, kscm

DINO = "facebook/dinov2-small"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return draw_set(tmp_path_factory.mktemp("deep"))


@pytest.fixture(scope="module")
def model(data):
    call("train", data / "train", "-o", data / "deep.kscm", "--preset", "deep", "--side", 96)
    return data / "deep.kscm"


@pytest.fixture
def folder(tmp_path):
    identify(DINO)
    return shutil.copytree(
        snapshot_download(DINO, allow_patterns=["*.json", "*.safetensors"]), tmp_path / "net"
    )


@pytest.mark.parametrize("side", [168, 224])
def test_the_tokens_in_8_bits_are_close_to_those_of_transformers_in_float32(side):
    import torch
    from transformers import AutoModel

    image = cv2.resize(load_sample_image("china.jpg"), (side, side), interpolation=cv2.INTER_AREA)
    pixels = torch.tensor((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], dtype=torch.float32)
    expected = (
        AutoModel.from_pretrained(DINO)(pixels.permute(2, 0, 1)[None]).last_hidden_state[0].detach().numpy()
    )
    patches, summary = load_network(identify(DINO, side), "cpu")([image]).values()
    assert np.corrcoef(patches.ravel(), expected[1:].ravel())[0, 1] > 0.98
    assert np.corrcoef(summary.ravel(), np.r_[expected[0], expected[1:].mean(axis=0)])[0, 1] > 0.99


def test_an_image_does_not_depend_on_its_batch():
    network, images = load_network(identify(DINO, 56), "cpu"), [np.zeros((9, 9), np.uint8), *seeded_images()]
    for cue, together in network(images).items():
        np.testing.assert_array_equal(together, np.concatenate([network([each])[cue] for each in images]))


def test_every_command_works_with_the_preset(model, data, tmp_path):
    one = data / "train/lake/0.png"
    assert {"patches", "summary", "lbp"} <= set(call("info", model, "--json")["fitted"]["weights"])
    assert (
        call("evaluate", data / "test", "--model", model, "--report", tmp_path / "r.html", "--json")[
            "accuracy"
        ]
        > 0.9
    )
    assert call("similar", model, one, "--json")["results"][0]["neighbours"][0]["divergence"] == 0
    assert (
        call("explain", model, one, "-o", tmp_path / "why.html", "--json")["terms"]["patches"]["effect"] > 0
    )
    assert call("annotate", model, one, "-o", tmp_path / "out", "--json")["images"] == 1
    assert call("add", model, data / "test", "-o", tmp_path / "more", "--json")["images"] == 30
    assert (
        call("kernel", data / "test", "-o", tmp_path / "store", "--preset", "deep", "--json")["images"] == 12
    )
    assert call("audit", data / "test", "--preset", "deep", "--json")["images"] == 12


@pytest.mark.parametrize(("side", "patches"), [(None, 16), (96, 7), (16, 1)])
def test_the_side_sets_the_grid_of_patches(side, patches):
    grid = load_network(identify(DINO, side), "cpu")(seeded_images()[:1])["patches"]
    assert grid.shape == (1, patches, patches, 384)


def test_a_model_of_format_2_still_sees_its_images_as_it_did(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), seeded_images()[0][..., ::-1])
    (result,) = call("similar", FROZEN, tmp_path / "0.png", "--json")["results"]
    itself, other, *_ = (each["divergence"] for each in result["neighbours"])
    assert itself < 0.02 * other  # not 0 where the network runs in bfloat16


def test_keywords_use_the_patches(demo, tmp_path):
    for split, source in (("train", "test"), ("test", "train")):
        (tmp_path / split / "all").mkdir(parents=True)
        for path in sorted((demo / source / "coast").iterdir())[:8]:
            shutil.copy(path, tmp_path / split / "all")
    masks = "--masks", demo / "masks", "--keywords", demo / "keywords.txt"
    call("train", tmp_path / "train", "-o", tmp_path / "m", "--preset", "deep", "--scale", "fit", *masks)
    assert "patches" in load_model(tmp_path / "m").model_.model.keywords.cues
    assert (
        call("evaluate", tmp_path / "test", "--model", tmp_path / "m", *masks, "--json")["pixel_accuracy"]
        > 0.85
    )


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_other_backbones_learn_alone(name, data):
    estimator = KSCMClassifier(cues=["patches", "summary"], backbone=name).fit(data / "test")
    paths = sorted(data.glob("train/*/[012].png"))
    assert estimator.score(paths, [path.parent.name for path in paths]) > 0.75


def test_a_model_takes_its_weights_from_anywhere_and_refuses_others(model, data, folder):
    assert call("predict", model, data / "test/lake", "--backbone", folder) == call(
        "predict", model, data / "test/lake"
    )
    weights = load_file(folder / "model.safetensors")
    weights["layernorm.bias"] = weights["layernorm.bias"] + 1
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(KSCMError, match="was trained with the weights"):
        load_model(model, backbone=str(folder))


def test_neither_pickles_nor_a_backbones_code_are_loaded(data, folder, tmp_path):
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    estimator = KSCMClassifier(preset="deep", backbone=folder)
    with pytest.raises(KSCMError, match="cannot load the backbone"):
        estimator.fit(data / "test")
    assert not (tmp_path / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(KSCMError, match=r"no model\.safetensors"):
        estimator.fit(data / "test")


def test_a_missing_extra_or_hub_gets_one_line(data, tmp_path):
    arguments = "train", data / "train", "-o", tmp_path / "m", "--preset", "deep"
    offline = kscm(*arguments, status=1, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}).stderr
    assert offline.count("\n") == 1
    assert "pass the folder as" in offline
    for package, backbone in (("onnxruntime", DINO), ("torch", "microsoft/resnet-50")):
        code = f"import sys; sys.modules[{package!r}] = None; from kscm_cli.__main__ import main; main()"
        command = KSCM[0], "-c", code, *arguments, "--backbone", backbone
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert f"pip install {package}" in done.stderr


def test_on_a_cpu_the_preset_never_imports_torch(data):
    code = "import sys, kscm_dask as k; k.KSCMClassifier(preset='deep', side=32).fit(sys.argv[1]); "
    code += "print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, data / "test"], text=True) == "False\n"
