"""A user's own ONNX file as the backbone, on tiny graphs whose outputs are known."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import identify, load_network, require

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
SCALED = (IMAGES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
PLANES = "float[N, 3, H, W] x"


def model_of(inputs, outputs, body):
    header = '<ir_version: 8, opset_import: ["" : 17, "custom" : 1]>'
    return parser.parse_model(f"{header} net ({inputs}) => ({outputs}) {{ {body} }}")


@pytest.fixture
def write(tmp_path):
    def write(*parts):
        onnx.save(model_of(*parts), tmp_path / "net.onnx")
        return str(tmp_path / "net.onnx")

    return write


def describe(path, side=16):
    return load_network(identify(path, side), "cpu")(list(IMAGES))


@pytest.mark.parametrize("shape", ["N, 3, H, W", "1, 3, 16, 16", "N, C, H, W", "N, H, W, 3", "1, 16, 16, 3"])
@pytest.mark.parametrize("dtype", ["float", "float16", "uint8"])
def test_each_layout_and_type_gets_the_stated_pixels(write, shape, dtype):
    path = write(f"{dtype}[{shape}] x", "float[?, ?, ?, ?] y", "y = Cast<to = 1>(x)")
    grid = describe(path)["y"]
    assert grid.dtype == np.float32
    np.testing.assert_allclose(grid, IMAGES if dtype == "uint8" else SCALED, atol=2e-3)
    backbone = identify(path)
    np.testing.assert_allclose(grid, (IMAGES - np.array(backbone.mean)) / backbone.deviation, atol=2e-3)


def test_a_preprocessor_file_beside_it_is_honoured_and_stored(write, tmp_path):
    path = write(PLANES, "float[N, 3, H, W] y", "y = Identity(x)")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": 0.5, "image_std": 0.5}))
    backbone = identify(path, 16)
    (tmp_path / "preprocessor_config.json").unlink()
    np.testing.assert_allclose(load_network(backbone, "cpu")(IMAGES)["y"], IMAGES / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "side", "grid"),
    [("N, 3, H, W", None, (224, 224)), ("N, 3, H, W", 40, (40, 40)), ("N, 3, 3, 20", 40, (3, 20))],
)
def test_the_side_applies_where_the_size_is_free(write, shape, side, grid):
    path = write(f"float[{shape}] x", f"float[{shape}] y", "y = Identity(x)")
    assert describe(path, side)["y"].shape == (2, *grid, 3)


def test_maps_tokens_and_vectors_become_grids(write):
    body = """
        last = Transpose<perm = [0, 2, 3, 1]>(x)
        vector = ReduceMean<axes = [2, 3], keepdims = 0>(x)
        shape = Constant<value = int64[3] {0, -1, 3}>()
        patches = Reshape(last, shape)
        class = ReduceMean<axes = [1]>(patches)
        tokens = Concat<axis = 1>(class, patches)
    """
    path = write(PLANES, "float[N, H, W, 3] last, float[N, 3] vector, float[N, T, 3] tokens", body)
    outputs = describe(path)
    assert identify(path).cues == tuple(outputs) == ("last", "vector", "tokens")
    np.testing.assert_allclose(outputs["last"], SCALED, atol=1e-5)
    np.testing.assert_allclose(outputs["tokens"], SCALED, atol=1e-5)
    np.testing.assert_allclose(outputs["vector"], SCALED.mean(axis=(1, 2), keepdims=True), atol=1e-5)


def test_cue_names_can_be_typed_and_are_not_taken(tmp_path):
    names = ["/layer4/Relu,0", "layer4.Relu.0", "191", "lbp", "layout"]
    outputs = ", ".join(f"float[N, 3, H, W] {name}" for name in "abcde")
    model = model_of(PLANES, outputs, " ".join(f"{name} = Relu(x)" for name in "abcde"))
    for node, output, name in zip(model.graph.node, model.graph.output, names, strict=True):
        node.output[0] = output.name = name
    onnx.save(model, tmp_path / "net.onnx")
    expected = ("layer4_Relu_0", "output_layer4_Relu_0", "output_191", "output_lbp", "output_layout")
    assert identify(str(tmp_path / "net.onnx")).cues == expected


@pytest.mark.parametrize(
    ("inputs", "outputs", "body", "message"),
    [
        (f"{PLANES}, float[1] z", "float[N, 3, H, W] y", "y = Add(x, z)", "must take one RGB image"),
        ("float[N, 1, H, W] x", "float[N, 1, H, W] y", "y = Relu(x)", "must take one RGB image"),
        ("float[4, 3, H, W] x", "float[4, 3, H, W] y", "y = Relu(x)", "must take one RGB image"),
        ("int64[N, 3, H, W] x", "int64[N, 3, H, W] y", "y = Neg(x)", "must take one RGB image"),
        (PLANES, "float y", "y = ReduceMean<keepdims = 0>(x)", r"output 'y' .* has the shape \(\)"),
        (PLANES, "bool[N, 3, H, W] y", "y = IsNaN(x)", "not an array of numbers"),
        (PLANES, "float[N, 3, H, W] y", "y = Log(x)", "not finite"),
        (PLANES, "float[N, 3, H, W] y", "y = RandomNormalLike(x)", "other features each time"),
        (PLANES, "float[N, 3, H, W] y", "y = custom.Operator(x)", "cannot load the backbone"),
        (PLANES, "float[1, 5] y", "s = Constant<value = int64[2] {1, 5}>() y = Reshape(x, s)", "fails on"),
    ],
)
def test_an_unusable_network_is_refused_in_one_line(write, capfd, inputs, outputs, body, message):
    with pytest.raises(KSCMError, match=message) as caught:
        identify(write(inputs, outputs, body))
    assert "net.onnx" in str(caught.value)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("content", [None, b"", b"not a network"])
def test_a_missing_or_damaged_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(KSCMError, match=r"net\.onnx"):
        identify(str(tmp_path / "net.onnx"))


def test_a_moved_file_serves_and_a_changed_one_is_refused(write, tmp_path, monkeypatch):
    path = write(PLANES, "float[N, 3, H, W] y", "y = Relu(x)")
    monkeypatch.chdir(tmp_path)
    backbone = identify("net.onnx")
    assert backbone.name == path
    assert require(backbone, shutil.copy(path, "moved.onnx")).key == backbone.key
    write(PLANES, "float[N, 3, H, W] y", "y = Neg(x)")
    with pytest.raises(KSCMError, match="was trained with the weights"):
        require(backbone)


def write_with_external_gain(folder, location, in_node=False):
    """A network that multiplies by three numbers, which it keeps in another file."""
    gain = numpy_helper.from_array(np.zeros((3, 1, 1), np.float32), "gain")
    gain.ClearField("raw_data")
    gain.data_location = onnx.TensorProto.EXTERNAL
    gain.external_data.add(key="location", value=location)
    model = model_of(PLANES, "float[N, 3, H, W] y", "y = Mul(x, gain)")
    if in_node:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["gain"], value=gain))
    else:
        model.graph.initializer.append(gain)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return str(folder / "net.onnx")


def test_external_data_in_the_folder_is_used_and_hashed(tmp_path):
    np.float32([1, 2, 3]).tofile(tmp_path / "net.data")
    path = write_with_external_gain(tmp_path, "net.data")
    np.testing.assert_allclose(describe(path)["y"], SCALED * [1, 2, 3], atol=1e-5)
    backbone = identify(path)
    np.float32([1, 2, 4]).tofile(tmp_path / "net.data")
    with pytest.raises(KSCMError, match="was trained with the weights"):
        require(backbone)


@pytest.mark.parametrize("in_node", [False, True])
@pytest.mark.parametrize("location", ["../other.data", "{above}/other.data", "link.data", "missing.data"])
def test_external_data_from_elsewhere_is_refused(tmp_path, location, in_node):
    np.float32([1, 2, 3]).tofile(tmp_path / "other.data")
    (tmp_path / "net").mkdir()
    (tmp_path / "net/link.data").symlink_to(tmp_path / "other.data")
    with pytest.raises(KSCMError, match="not a file within its own folder"):
        identify(write_with_external_gain(tmp_path / "net", location.format(above=tmp_path), in_node))
