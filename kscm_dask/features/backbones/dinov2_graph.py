"""DINOv2-small (Oquab et al., 2023) as an ONNX graph, built from weights in transformers' naming.

Its linear layers multiply 8-bit integers, which a CPU does about twice as fast as floats.
"""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.features.backbones.onnx_builder import RUNTIME, GraphBuilder

PATCH, WIDTH, LAYERS, HEADS = 14, 384, 12, 6
_EPSILON = 1e-6  # of layer normalisation
_LARGEST_WEIGHT = 64  # AVX2 adds two products in 16 bits, which larger weights could overflow


def build_graph(weights: Mapping[str, Floats], grid: int) -> bytes:
    """Build the network for one image of `grid` × `grid` patches, and serialise it.

    Its input is normalised RGB, (1, height, width, 3). Its outputs are (1, rows, columns, dims):
    `patches` has the patch tokens, and `summary` the class token beside their mean.
    """
    graph = _Builder(weights)
    node, constant = graph.node, graph.constant
    x = _embedded(graph, grid)
    for layer in range(LAYERS):
        x = _transformer_layer(graph, x, f"encoder.layer.{layer}")
    x = graph.normalise(x, "layernorm")

    patches = graph.part(x, 1, 1 + grid * grid, axis=1)
    summary = node("Concat", graph.part(x, 0, 1, axis=1), node("ReduceMean", patches, axes=[1]), axis=2)
    graph.output(node("Reshape", patches, constant([1, grid, grid, WIDTH])), "patches")
    graph.output(node("Reshape", summary, constant([1, 1, 1, 2 * WIDTH])), "summary")
    return graph.serialise("dinov2_small", np.float32, [1, grid * PATCH, grid * PATCH, 3])


def _embedded(graph: "_Builder", grid: int) -> str:
    """Turn the pixels into tokens, (1, 1 + grid², WIDTH), with the class token first."""
    node, constant, weights = graph.node, graph.constant, graph.weights
    kernel, bias = graph.layer("embeddings.patch_embeddings.projection")
    positions = weights["embeddings.position_embeddings"][0]
    x = node("Reshape", "pixels", constant([1, grid, PATCH, grid, PATCH, 3]))
    x = node("Reshape", node("Transpose", x, perm=[0, 1, 3, 5, 2, 4]), constant([1, grid * grid, -1]))
    x = node("MatMul", x, constant(kernel.reshape(WIDTH, -1).T))
    x = node("Add", x, constant(bias + _resized(positions[1:], grid)))
    return node("Concat", constant(weights["embeddings.cls_token"] + positions[0]), x, axis=1)


def _resized(positions: Floats, grid: int) -> Floats:
    """Interpolate the position embeddings of a square of patches, (patches, WIDTH), to another grid."""
    trained = math.isqrt(len(positions))
    planes = np.ascontiguousarray(positions.T).reshape(WIDTH, trained, trained)
    return np.stack(
        [cv2.resize(plane, (grid, grid), interpolation=cv2.INTER_CUBIC).ravel() for plane in planes], axis=1
    )


def _transformer_layer(graph: "_Builder", x: str, layer: str) -> str:
    """Add self-attention to the tokens, and then a perceptron."""
    y = graph.normalise(x, f"{layer}.norm1")
    inputs = (graph.linear(y, f"{layer}.attention.attention.{each}") for each in ("query", "key", "value"))
    y = graph.node("MultiHeadAttention", *inputs, num_heads=HEADS, domain=RUNTIME)
    x = graph.node("Add", x, graph.linear(y, f"{layer}.attention.output.dense", f"{layer}.layer_scale1"))
    y = graph.linear(graph.normalise(x, f"{layer}.norm2"), f"{layer}.mlp.fc1")
    y = graph.node("Gelu", y, domain=RUNTIME)
    return graph.node("Add", x, graph.linear(y, f"{layer}.mlp.fc2", f"{layer}.layer_scale2"))


class _Builder(GraphBuilder):
    """Adds layers by the names of their weights."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        super().__init__()
        self.weights = weights

    def layer(self, name: str) -> tuple[Floats, Floats]:
        """Look up a layer's weight and bias."""
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def normalise(self, x: str, layer: str) -> str:
        """Add a layer normalisation."""
        return self.node("LayerNormalization", x, *map(self.constant, self.layer(layer)), epsilon=_EPSILON)

    def linear(self, x: str, layer: str, scaling: str | None = None) -> str:
        """Add a linear layer in 8 bits, with the layer scale `scaling` folded into it.

        Each output has its own step for the weights. The input is rounded anew for each image.
        """
        matrix, bias = self.layer(layer)  # (outputs, inputs), (outputs,)
        if scaling is not None:
            gain = self.weights[f"{scaling}.lambda1"]
            matrix, bias = matrix * gain[:, None], bias * gain
        steps = np.abs(matrix).max(axis=1) / np.float32(_LARGEST_WEIGHT)
        integers = self.constant(np.rint(matrix.T / steps).astype(np.int8))
        arguments = x, integers, self.constant(steps), "", self.constant(bias)  # "" is no zero point
        return self.node("DynamicQuantizeMatMul", *arguments, domain=RUNTIME)
