"""MobileNetV3 in ONNX Runtime, on its real weights from the hub."""

import dataclasses
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import MOBILENET, identify, load_network, mobilenet, require
from tests.networks.freeze_mobilenet import FROZEN, seeded_image

# Prints the error, or a sum of features and the slow packages that it took.
PROGRAM = """
import sys
import numpy as np
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import MOBILENET, identify, load_network
try:
    print(load_network(identify(MOBILENET), "cpu")([np.ones((8, 8, 3), np.uint8)])["summary"].sum())
except KSCMError as error:
    sys.exit(str(error))
print(*sorted({"huggingface_hub", "onnx", "timm", "torch"} & set(sys.modules)))
"""


def run(before="", **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    command = [sys.executable, "-c", before + PROGRAM]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def weights():
    return hf_hub_download(MOBILENET, mobilenet.FILE, revision=mobilenet.REVISION)


@pytest.fixture
def folder(weights, tmp_path):
    (tmp_path / "net").mkdir()
    shutil.copyfile(weights, tmp_path / "net" / mobilenet.FILE)
    return tmp_path / "net"


@pytest.fixture
def dead_hub(tmp_path):
    """An empty cache of the hub, and an address of our own that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        yield {"HF_ENDPOINT": address, "HF_HUB_CACHE": tmp_path / "hub", "no_proxy": "127.0.0.1"}


def texture_of(blocks):
    """Five steps of Newton and Schulz toward the covariance's root, taken on its eigenvalues."""
    variances, axes = np.linalg.eigh(np.cov(blocks.T, bias=True))
    roots, inverses = variances / variances.sum(), 1
    for _ in range(5):
        step = 1.5 - 0.5 * inverses * roots
        roots, inverses = roots * step, inverses * step
    root = axes * roots @ axes.T * np.sqrt(variances.sum())
    return np.concatenate([root[np.triu_indices(40)], 0.5 * blocks.mean(axis=0)], dtype=np.float32)


def test_the_outputs_are_timms():
    backbone = identify(MOBILENET, 160)
    network = load_network(backbone, "cpu")
    outputs = network([seeded_image()])
    assert network.cues == backbone.cues == tuple(outputs) == ("patches", "texture", "summary")
    with np.load(FROZEN) as timm:
        expected = {
            "patches": np.concatenate([timm["stage4"], 0.6 * timm["stage5"].repeat(2, 1).repeat(2, 2)], 3),
            "texture": texture_of(timm["stage2"].reshape(-1, 40))[None, None, None],
            "summary": timm["summary"],
        }
    for cue, ours in outputs.items():
        np.testing.assert_allclose(ours, expected[cue], atol=1e-4 * np.abs(ours).max(), strict=True)


@pytest.mark.parametrize(("side", "patches"), [(16, 1), (100, 7), (224, 14)])
def test_the_side_sets_the_grids(side, patches):
    outputs = load_network(identify(MOBILENET, side), "cpu")([seeded_image()[:1, :1], seeded_image()[:50]])
    shapes = [(2, patches, patches, 272), (2, 1, 1, 860), (2, 1, 1, 1280)]
    assert [grid.shape for grid in outputs.values()] == shapes


def test_an_image_depends_neither_on_its_batch_nor_on_other_threads():
    images = list(np.random.default_rng(0).integers(0, 256, (12, 40, 56, 3), np.uint8))
    network = load_network(identify(MOBILENET, 96), "cpu")
    with ThreadPoolExecutor(6) as pool:
        alone = list(pool.map(lambda image: network([image]), images))
    for cue, together in network(images).items():
        np.testing.assert_array_equal(together, np.concatenate([each[cue] for each in alone]))


def test_a_folder_serves_in_place_of_the_hub(folder, tmp_path, monkeypatch):
    backbone = identify(MOBILENET)
    expected = load_network(backbone, "cpu")([seeded_image()])["summary"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / mobilenet.FILE))  # no folder can be made there
    moved = require(backbone, str(folder))
    assert moved == identify(str(folder)) == dataclasses.replace(backbone, name=str(folder))
    np.testing.assert_array_equal(load_network(moved, "cpu")([seeded_image()])["summary"], expected)


def test_other_weights_are_refused(folder):
    backbone = identify(str(folder))
    with (folder / mobilenet.FILE).open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    with pytest.raises(KSCMError, match="not the f425af34cc1c of timm/"):
        identify(str(folder))
    with pytest.raises(KSCMError, match="was trained with the weights f425af34cc1c"):
        require(backbone)


def test_other_timm_names_are_refused():
    with pytest.raises(KSCMError, match=r"is a timm network.*torch\.onnx\.export"):
        identify("timm/resnet18.a1_in1k")


def test_a_warm_run_needs_no_hub_and_a_damaged_cache_is_built_again(weights, dead_hub, tmp_path):
    cache = {"XDG_CACHE_HOME": tmp_path / "cache"}
    total, imported = run(**cache).stdout.splitlines()
    assert imported == "huggingface_hub onnx"
    assert run(**cache, **dead_hub).stdout.splitlines() == [total, ""]
    (graph,) = tmp_path.glob("cache/kscm/mobilenet-*")
    whole = graph.read_bytes()
    graph.write_bytes(whole[:1_000_000] + bytes(4) + whole[1_000_004:])
    assert run(**cache).stdout.splitlines() == [total, imported]
    assert graph.read_bytes() == whole


def test_an_unreachable_hub_gets_one_line(dead_hub, tmp_path):
    (line,) = run(XDG_CACHE_HOME=tmp_path, **dead_hub).stderr.splitlines()
    assert "download model.safetensors elsewhere and pass the folder as `backbone`" in line


def test_a_missing_extra_gets_one_line():
    (line,) = run("import sys; sys.modules.update(onnx=None, onnxruntime=None)").stderr.splitlines()
    assert line.endswith("pip install onnx onnxruntime")


def test_cuda_is_refused_without_its_provider():
    with pytest.raises(KSCMError, match="onnxruntime-gpu"):
        load_network(identify(MOBILENET), "cuda")


@pytest.mark.parametrize(
    "change",
    [{"side": 0}, {"mean": (0.0,)}, {"mean": None}, {"deviation": (1.0, 0.0, 1.0)}, {"cues": ("a",)}],
)
def test_a_record_with_impossible_values_is_refused(change):
    with pytest.raises(KSCMError, match=next(iter(change))):
        load_network(dataclasses.replace(identify(MOBILENET), **change), "cpu")
