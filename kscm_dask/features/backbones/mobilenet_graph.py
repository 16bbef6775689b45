"""MobileNetV3-large (Howard et al., 2019) as an ONNX graph, built from weights in timm's naming."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from onnx import TensorProto

from kscm_dask.compute.arrays import Floats
from kscm_dask.features.backbones.normalisation import IMAGENET
from kscm_dask.features.backbones.onnx_builder import GraphBuilder

Activation = Literal["Relu", "HardSwish"]
_EPSILON = 1e-5  # of batch normalisation
DEEPER_WEIGHT = 0.6  # of stage 5 beside stage 4 in `patches`, which leaves it a third of the variance
MEAN_WEIGHT = 0.5  # of the mean beside the covariance's root in `texture`
ROOT_STEPS = 5


class _Stage(NamedTuple):
    blocks: int
    stride: int  # of its first block; the others have a stride of 1 and a skip connection
    activation: Activation


# The stages of inverted residual blocks, by timm's index. Widths and kernel sizes follow from the weights.
_STAGES = {
    1: _Stage(2, 2, "Relu"),
    2: _Stage(3, 2, "Relu"),
    3: _Stage(4, 2, "HardSwish"),
    4: _Stage(2, 1, "HardSwish"),
    5: _Stage(3, 2, "HardSwish"),
}


def build_graph(weights: Mapping[str, Floats]) -> bytes:
    """Build the network without its classifier, and serialise it.

    Its input is RGB bytes, (images, height, width, 3). Its outputs are (images, rows, columns, dims):
    `patches` has 272 values for each 16 pixels, from stages 4 and 5; `texture` has 860 for the whole
    image, from stage 2; and `summary` has the 1,280 that the classifier would get.
    """
    stem = weights["conv_stem.weight"] / _by_channel(IMAGENET.deviation)
    graph = _Builder({**weights, "conv_stem.weight": stem})
    x = graph.node("Cast", graph.node("Transpose", "pixels", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    # The deviation is folded into the stem. The mean cannot be, as the stem pads with zeros.
    x = graph.node("Sub", x, graph.constant(_by_channel(IMAGENET.mean)))
    x = graph.convolve(x, "conv_stem", "bn1", "HardSwish", stride=2)

    y = graph.convolve(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", "Relu")
    x = graph.node("Add", graph.convolve(y, "blocks.0.0.conv_pw", "blocks.0.0.bn2"), x)
    maps = {}
    for index, stage in _STAGES.items():
        x = _inverted_residual(graph, x, f"blocks.{index}.0", stage.activation, stage.stride)
        for block in range(1, stage.blocks):
            x = graph.node(
                "Add", _inverted_residual(graph, x, f"blocks.{index}.{block}", stage.activation), x
            )
        maps[index] = x

    x = graph.convolve(x, "blocks.6.0.conv", "blocks.6.0.bn1", "HardSwish")
    outputs = {
        "patches": _joined(graph, maps[4], maps[5]),
        "texture": _texture(graph, maps[2], len(weights["blocks.2.0.bn3.bias"])),
        "summary": graph.convolve(graph.node("GlobalAveragePool", x), "conv_head", None, "HardSwish"),
    }
    for cue, x in outputs.items():
        graph.output(graph.node("Transpose", x, perm=[0, 2, 3, 1]), cue)
    return graph.serialise("mobilenetv3_large_100", np.uint8, ["images", "height", "width", 3])


def _inverted_residual(graph: "_Builder", x: str, block: str, activation: Activation, stride: int = 1) -> str:
    """Expand, filter each channel, weigh the channels if the block has squeeze-excitation, and project."""
    x = graph.convolve(x, f"{block}.conv_pw", f"{block}.bn1", activation)
    x = graph.convolve(x, f"{block}.conv_dw", f"{block}.bn2", activation, stride)
    if f"{block}.se.conv_reduce.weight" in graph.weights:
        gate = graph.convolve(graph.node("GlobalAveragePool", x), f"{block}.se.conv_reduce", None, "Relu")
        gate = graph.convolve(gate, f"{block}.se.conv_expand")
        x = graph.node("Mul", x, graph.node("HardSigmoid", gate, alpha=1 / 6, beta=0.5))
    return graph.convolve(x, f"{block}.conv_pwl", f"{block}.bn3")


def _joined(graph: "_Builder", fine: str, coarse: str) -> str:
    """Append to each block of a map the block of a coarser map that covers it."""
    size = graph.node(
        "Concat", graph.node("Shape", coarse, end=2), graph.node("Shape", fine, start=2), axis=0
    )
    coarse = graph.node("Mul", coarse, graph.constant(np.float32(DEEPER_WEIGHT)))
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.node("Concat", fine, graph.node("Resize", coarse, "", "", size, **nearest), axis=1)


def _texture(graph: "_Builder", x: str, dims: int) -> str:
    """Pool a map into the upper triangle of its covariance's square root, and its mean.

    An early stage has many blocks of few values, for which this does as well as an HMM at far less cost.
    """
    node, constant = graph.node, graph.constant
    x = node("Reshape", x, constant(np.array([0, dims, -1])))  # (images, dims, blocks)
    mean = node("ReduceMean", x, axes=[2])
    x = node("Sub", x, mean)
    squares, tiny = node("Mul", x, x), constant(np.float32(1e-6))
    trace = node("Add", node("ReduceSum", squares, constant(np.array([1, 2]))), tiny)
    deviation = node(
        "Sqrt", node("ReduceSum", node("ReduceMean", squares, axes=[2]), constant(np.array([1])))
    )

    # Newton-Schulz iteration, which needs only products, on the covariance at a trace of 1
    root = node("Div", node("MatMul", x, node("Transpose", x, perm=[0, 2, 1])), trace)
    identity = np.eye(dims, dtype=np.float32)
    inverse = constant(identity)
    for _ in range(ROOT_STEPS):
        product = node("Mul", node("MatMul", inverse, root), constant(np.float32(0.5)))
        step = node("Sub", constant(1.5 * identity), product)
        root, inverse = node("MatMul", root, step), node("MatMul", step, inverse)

    upper = constant(np.flatnonzero(np.triu(np.ones_like(identity))))
    root = node("Gather", node("Flatten", node("Mul", root, deviation)), upper, axis=1)
    mean = node("Flatten", node("Mul", mean, constant(np.float32(MEAN_WEIGHT))))
    return node("Unsqueeze", node("Concat", root, mean, axis=1), constant(np.array([2, 3])))


def _by_channel(values: tuple[float, ...]) -> Floats:
    return np.array(values, np.float32)[:, None, None]


class _Builder(GraphBuilder):
    """Adds layers by the names of their weights."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        super().__init__()
        self.weights = weights

    def convolve(
        self,
        x: str,
        layer: str,
        norm: str | None = None,
        activation: Activation | None = None,
        stride: int = 1,
    ) -> str:
        """Add a convolution, with the batch normalisation `norm` folded into its kernel and bias."""
        weights = self.weights
        kernel = weights[f"{layer}.weight"]  # (outputs, inputs, size, size)
        if norm is None:
            bias = weights[f"{layer}.bias"]
        else:
            gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
            kernel = kernel * gain[:, None, None, None]
            bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        outputs, inputs, size, _ = kernel.shape
        x = self.node(
            "Conv",
            x,
            self.constant(kernel),
            self.constant(bias),
            kernel_shape=[size, size],
            strides=[stride, stride],
            pads=[size // 2] * 4,
            group=outputs if inputs == 1 else 1,  # depthwise, or full
        )
        return self.node(activation, x) if activation else x
