"""The mobilenet preset on its real weights, and a user's ONNX file, through every command."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest
from onnx import parser

from kscm_dask import KSCMClassifier, KSCMError, evaluate, load_model
from kscm_dask.api.train import train
from kscm_dask.features.backbones import MOBILENET, fit_side, identify, load_network, sides
from kscm_dask.features.backbones.onnx_network import OnnxNetwork
from kscm_dask.features.backbones.pooling import PooledNetwork
from kscm_dask.pipeline.external import opened
from kscm_dask.pipeline.images import ImageRef
from kscm_storage.sources import Source
from tests.integration.test_commands import call, rows
from tests.runs import predictions, wait_for

PRESET = "--preset", "mobilenet"


@pytest.fixture(scope="module")
def model(tiny_set, tmp_path_factory):
    call("train", tiny_set / "train", "-o", path := tmp_path_factory.mktemp("mobilenet") / "m.kscm", *PRESET)
    return path


@pytest.fixture(scope="module")
def own_network(tmp_path_factory):
    """A network whose outputs are the mean colour of each block, and of the whole image."""
    text = """<ir_version: 8, opset_import: ["" : 17]>
    net (float[N, 3, H, W] x) => (float[N, 3, h, w] blocks, float[N, 3, 1, 1] whole) {
        blocks = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x)
        whole = GlobalAveragePool(x)
    }"""
    onnx.save(parser.parse_model(text), path := tmp_path_factory.mktemp("own") / "net.onnx")
    return path


def test_every_command_works_with_the_preset(model, tiny_set, tmp_path):
    one, test = tiny_set / "train/lake/0.png", tiny_set / "test"
    fitted = call("info", model, "--json")["fitted"]
    assert fitted["backbone"] == MOBILENET
    assert {"patches", "summary"} <= set(fitted["weights"])
    assert "lbp" not in fitted["weights"]
    assert (
        call("evaluate", test, "--model", model, "--report", tmp_path / "r.html", "--json")["accuracy"] > 0.9
    )
    assert call("similar", model, one, "--json")["results"][0]["neighbours"][0]["divergence"] == 0
    assert (
        call("explain", model, one, "-o", tmp_path / "why.html", "--json")["terms"]["patches"]["effect"] > 0
    )
    assert call("annotate", model, one, "-o", tmp_path / "out", "--json")["images"] == 1
    assert call("add", model, test, "-o", tmp_path / "more", "--json")["images"] == 30
    assert call("kernel", test, "-o", tmp_path / "store", *PRESET, "--json")["images"] == 12
    assert call("audit", test, *PRESET, "--json")["images"] == 12


def test_a_compact_model_gives_the_same_labels(model, tiny_set, tmp_path):
    call("train", tiny_set / "train", "-o", tmp_path / "compact", *PRESET, "--compact")
    full, compact = (rows(call("predict", each, tiny_set / "test")) for each in (model, tmp_path / "compact"))
    assert [row["label"] for row in compact] == [row["label"] for row in full]
    assert (tmp_path / "compact").stat().st_size < 1e6  # the network alone has 22 MB


def test_keywords_use_the_networks_maps(demo, tmp_path):
    for split, source in (("train", "test"), ("test", "train")):
        (tmp_path / split / "all").mkdir(parents=True)
        for path in sorted((demo / source / "coast").iterdir())[:8]:
            shutil.copy(path, tmp_path / split / "all")
    masks = "--masks", demo / "masks", "--keywords", demo / "keywords.txt"
    call("train", tmp_path / "train", "-o", tmp_path / "m", *PRESET, "--scale", "fit", *masks)
    assert {"patches", "colour"} <= set(load_model(tmp_path / "m").model_.model.keywords.cues)
    tested = call("evaluate", tmp_path / "test", "--model", tmp_path / "m", *masks, "--json")
    assert tested["pixel_accuracy"] > 0.85
    assert (
        call("annotate", tmp_path / "m", tmp_path / "test", "-o", tmp_path / "out", "--json")["images"] == 8
    )


def test_a_cluster_gives_the_same_predictions(model, tiny_set, cluster, tmp_path):
    running = {"scheduler": cluster.address, "work": tmp_path}
    trained = train(tiny_set / "train", preset="mobilenet", **running)
    assert predictions(trained, tiny_set, **running) == predictions(model, tiny_set)


@pytest.mark.parametrize(("shape", "side"), [((40, 40), None), ((240, 330), None), ((240, 330), 96)])
def test_the_network_sees_an_image_scaled_once_to_its_side(shape, side):
    images = list(np.random.default_rng(0).integers(0, 256, (6, *shape, 3), np.uint8))
    loaded = train(images, [0, 1] * 3, preset="mobilenet", side=side)
    (seen,) = opened([ImageRef(Source("", "", ""), images[0])], loaded.model.framing, loaded.external)
    side = side or 224  # as the set is small
    assert loaded.model.describe()["fitted"]["backbone_side"] == side
    once = cv2.resize(
        images[0], (side, side), interpolation=cv2.INTER_AREA if shape[0] > side else cv2.INTER_CUBIC
    )
    expected = load_network(identify(MOBILENET, side), "cpu")([once])["patches"][0]
    assert expected.shape == (side // 16, side // 16, 272)
    np.testing.assert_array_equal(seen.external["patches"], expected)
    (reference,) = loaded.model.gallery("the test").space.encoder.references
    assert len(reference.group.reductions[0].basis) == (128 if side > 160 else 96)


@pytest.mark.parametrize(
    ("images", "classes", "side"),
    [(999, 2, 224), (1000, 20, 160), (1000, 0, 160), (5000, 21, 192), (300, 30, 224)],
)
def test_the_side_follows_the_training_set(own_network, images, classes, side):
    assert fit_side(identify(MOBILENET), images, classes).side == side
    assert fit_side(own := identify(str(own_network)), images, classes) == own


def test_cross_validation_tests_at_the_side_of_its_training_part(tiny_set, monkeypatch):
    def held_out(**options):
        found = evaluate(tiny_set / "train", folds=3, preset="mobilenet", **options)
        return found.to_dict()["calibration_error"]

    monkeypatch.setattr(sides, "FEW_IMAGES", 15)  # between a part's 12 images and the set's 18
    monkeypatch.setitem(sides.SIDES, identify(MOBILENET).weights, (32, 32, 64))
    assert held_out() == held_out(side=64) != held_out(side=32)


@pytest.mark.parametrize(
    ("options", "cues"),
    [
        ({}, ("opponent", "sift64", "lbp", "lbp3", "colour", "blocks", "whole")),
        ({"preset": "mobilenet"}, ("blocks", "whole")),
        ({"cues": "lbp,blocks"}, ("lbp", "blocks")),
    ],
)
def test_the_outputs_of_an_onnx_file_become_cues(own_network, tiny_set, tmp_path, options, cues):
    estimator = KSCMClassifier(backbone=own_network, side=64, **options).fit(tiny_set / "train")
    assert estimator.info()["settings"]["cues"] == cues
    assert estimator.score(tiny_set / "test") > 0.9
    estimator.save(tmp_path / "m")
    moved = load_model(tmp_path / "m", backbone=shutil.copy(own_network, tmp_path))
    np.testing.assert_array_equal(*(each.predict_proba(tiny_set / "test") for each in (moved, estimator)))


@pytest.mark.parametrize(
    ("cues", "message"),
    [("lbp", "none of the backbone's, which are blocks, whole"), ("block", "mean blocks")],
)
def test_cues_that_a_backbone_lacks_are_refused(own_network, tiny_set, cues, message):
    with pytest.raises(KSCMError, match=message):
        KSCMClassifier(backbone=own_network, cues=cues).fit(tiny_set / "train")


def test_a_setting_of_the_built_in_cues_alone_gets_a_warning(own_network, tiny_set, caplog):
    KSCMClassifier(preset="mobilenet", backbone=own_network, side=32, states=2).fit(tiny_set / "test")
    assert "`states` will not change the classifier" in caplog.text


def test_it_needs_no_torch_and_a_missing_extra_gets_one_line(tiny_set, tmp_path):
    def train_without(package):
        code = f"import sys; sys.modules[{package!r}] = None; from kscm_cli.__main__ import main; main()"
        arguments = "train", tiny_set / "test", "-o", tmp_path / "m", *PRESET
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert train_without("torch").returncode == 0
    failed = train_without("onnxruntime")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "pip install onnxruntime" in failed.stderr


class Held(OnnxNetwork):
    """Notes the size of each batch, and waits to be let go."""

    def __init__(self, path):
        super().__init__(str(path), identify(str(path), 16), "cpu")
        self.batches, self.go = [], threading.Event()

    def run(self, inputs):
        self.batches.append(len(inputs))
        self.go.wait()
        return super().run(inputs)


def pooled_calls(network, calls):
    """Make the first call, and the others while the network is busy with it."""
    pooled = PooledNetwork(network)
    with ThreadPoolExecutor(len(calls)) as threads:
        futures = [threads.submit(pooled.run, calls[0])]
        wait_for(lambda: network.batches, "the first batch")
        futures += [threads.submit(pooled.run, each) for each in calls[1:]]
        wait_for(lambda: len(pooled.waiting) == len(calls) - 1, "the other calls")
        network.go.set()
    return futures


def test_calls_that_wait_for_a_gpu_are_joined_and_each_gets_its_own_outputs(own_network):
    network, rng = Held(own_network), np.random.default_rng(0)
    calls = [network.prepare(rng.integers(0, 256, (n, 20, 20, 3), np.uint8)) for n in (2, 1, 50, 99)]
    futures = pooled_calls(network, calls)
    assert network.batches == [2, 75, 75]
    for inputs, future in zip(calls, futures, strict=True):
        np.testing.assert_equal(future.result(), network.run(inputs))


def test_every_call_of_a_failed_batch_gets_the_error(own_network):
    good, bad = np.zeros((1, 3, 16, 16), np.float32), np.full((1, 3, 16, 16), np.nan, np.float32)
    first, *joined = pooled_calls(Held(own_network), [good, bad, good])
    assert first.exception() is None
    assert all("not finite" in str(each.exception()) for each in joined)
