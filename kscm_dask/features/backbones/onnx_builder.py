"""Writing an ONNX graph node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

RUNTIME = "com.microsoft"  # the domain of the operators that ONNX Runtime adds to the standard


class GraphBuilder:
    """Collects a graph's nodes. A method takes the names of its inputs, and returns that of its result.

    The graph's one input is called `pixels`.
    """

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[str] = []

    def constant(self, values: ArrayLike) -> str:
        """Store an array in the graph."""
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Apply an operator that has one result."""
        name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def part(self, x: str, start: int, stop: int, axis: int) -> str:
        """Slice along one axis."""
        return self.node("Slice", x, *(self.constant([each]) for each in (start, stop, axis)))

    def output(self, x: str, name: str) -> None:
        """Make a float32 result (images, rows, columns, dims) an output of the graph."""
        self._nodes.append(helper.make_node("Identity", [x], [name]))
        self._outputs.append(name)

    def serialise(self, title: str, dtype: DTypeLike, shape: Sequence[int | str]) -> bytes:
        """Finish the graph, for pixels of this type and shape. A name in `shape` stands for a free size."""
        pixels = helper.make_tensor_value_info(
            "pixels", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in self._outputs
        ]
        graph = helper.make_graph(self._nodes, title, [pixels], outputs, self._constants)
        # Fixed versions, as the newest that onnx writes can be too new for ONNX Runtime.
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())
