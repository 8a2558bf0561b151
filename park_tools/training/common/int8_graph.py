"""Rewrites a quantised slot model so that ONNX Runtime runs it faster on a CPU. No weight changes.

ONNX Runtime computes int8 convolutions on channels-last tensors, and removes the pairs of transposes added here.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
SCALE_INPUT, WEIGHTS_INPUT, BIAS_INPUT = 1, 3, 8  # of QLinearConv


def optimise_int8_model(path: Path) -> bytes:
    """Return the model at `path` with the input uint8 (1, height, width, 3), and without Resize nodes.

    Its input values must range from 0 to 255. A model that is already optimised stays the same.
    """
    model = onnx.load(path)
    if model.graph.input[0].type.tensor_type.elem_type != TensorProto.UINT8:
        editor = _GraphEditor(model.graph)
        editor.accept_uint8_images()
        editor.replace_upsampling()
        editor.remove_unused_initialisers()
    return bytes(model.SerializeToString())


class _GraphEditor:
    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self._new_nodes: list[NodeProto] = []
        self._name_count = 0

    def accept_uint8_images(self) -> None:
        """Replace the quantisation of the input with a transpose."""
        graph_input = self._graph.input[0]
        (quantisation,) = self._find_consumers(graph_input.name)
        dimensions = [size.dim_param or size.dim_value for size in graph_input.type.tensor_type.shape.dim]
        shape = [dimensions[axis] for axis in TO_CHANNELS_LAST]
        graph_input.CopyFrom(helper.make_tensor_value_info(graph_input.name, TensorProto.UINT8, shape))
        (stem,) = self._find_consumers(quantisation.output[0])
        # The scale is below 1 if no calibration image had a white pixel. The bias is in units of that scale.
        bias = self._values[stem.input[BIAS_INPUT]] * self._values[stem.input[SCALE_INPUT]].item()
        stem.input[BIAS_INPUT] = self._add_constant(bias.round().astype(np.int32))
        stem.input[SCALE_INPUT] = self._add_constant(np.float32(1))
        self._replace_node(quantisation, self._fold_patch_columns(stem, graph_input.name))

    def replace_upsampling(self) -> None:
        """Replace each doubling by nearest neighbours with two concatenations, which are ten times as fast."""
        for node in list(self._graph.node):
            if node.op_type == "Resize":
                pixels = self._add_node("Transpose", [node.input[0]], perm=TO_CHANNELS_LAST)
                shape = self._add_node("Mul", [self._add_node("Shape", [pixels]), self._add_constant([1, 2, 2, 1])])
                wide = self._add_node("Concat", [pixels, pixels], axis=3)
                rows = self._add_node("Reshape", [wide, self._add_constant([0, 0, -1])])
                doubled = self._add_node("Concat", [rows, rows], axis=2)
                self._replace_node(node, self._add_node("Reshape", [doubled, shape]))

    def remove_unused_initialisers(self) -> None:
        """Remove the constants of replaced nodes, about which ONNX Runtime would warn, and the outdated shapes."""
        used_names = {name for node in self._graph.node for name in node.input}
        for tensor in list(self._graph.initializer):
            if tensor.name not in used_names:
                self._graph.initializer.remove(tensor)
        self._graph.ClearField("value_info")

    def _fold_patch_columns(self, stem: NodeProto, image: str) -> str:
        """Return the channels-last input for `stem`. If its patches do not overlap, their columns become channels.

        The fast int8 kernels need a multiple of four input channels.
        """
        attributes = {attribute.name: attribute for attribute in stem.attribute}
        weights = self._values[stem.input[WEIGHTS_INPUT]]
        filter_count, channel_count, height, width = weights.shape
        if attributes["strides"].ints != [height, width] or any(attributes["pads"].ints):
            return image
        folded = weights.transpose(0, 3, 1, 2).reshape(filter_count, width * channel_count, height, 1)
        stem.input[WEIGHTS_INPUT] = self._add_constant(folded)
        attributes["strides"].ints[1] = attributes["kernel_shape"].ints[1] = 1
        return self._add_node("Reshape", [image, self._add_constant([0, 0, -1, width * channel_count])])

    def _find_consumers(self, name: str) -> list[NodeProto]:
        return [node for node in self._graph.node if name in node.input]

    def _create_name(self) -> str:
        self._name_count += 1
        return f"channels_last_{self._name_count}"

    def _add_constant(self, values: Any) -> str:
        name = self._create_name()
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _add_node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        """Return the output of a new node, which the next `_replace_node` inserts."""
        output = self._create_name()
        self._new_nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _replace_node(self, node: NodeProto, channels_last: str) -> None:
        """Replace `node` with the new nodes, whose result is the tensor `channels_last`."""
        transpose = helper.make_node("Transpose", [channels_last], node.output, perm=TO_CHANNELS_FIRST)
        index = list(self._graph.node).index(node)
        del self._graph.node[index]
        for new_node in reversed([*self._new_nodes, transpose]):
            self._graph.node.insert(index, new_node)
        self._new_nodes.clear()
