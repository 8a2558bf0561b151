"""DMPR-PS's network (Huang et al. 2019) and mAlexNet (Amato et al. 2017), built from their layer sizes, untrained."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUT_SHAPE = (1, 3, 512, 512)
HALVING_KERNEL = 4


def _list_dmpr_ps_layers() -> list[tuple[int, int]]:
    """Return each convolution's kernel size and channel count."""
    layers = [(3, 32)]
    for channels, bottlenecks in ((64, 1), (128, 1), (256, 2), (512, 2), (1024, 3)):
        layers += [(HALVING_KERNEL, channels), *[(1, channels // 2), (3, channels)] * bottlenecks]
    return [*layers, (1, 6)]


class _SequentialModel:
    """Builds an ONNX model whose layers each read the previous layer's output."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._channels = shape[1]
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []

    def add_layer(self, operator: str, *weights: str, **attributes: Any) -> None:
        """Append an ONNX `operator` that also reads the initialisers named in `weights`."""
        index = len(self._nodes)
        self._nodes.append(helper.make_node(operator, [f"layer{index}", *weights], [f"layer{index + 1}"], **attributes))

    def add_convolution(self, kernel: int, channels: int, stride: int = 1, padding: int = 0) -> None:
        """Append a convolution with random weights and `channels` outputs."""
        filters = self._random.standard_normal((channels, self._channels, kernel, kernel), np.float32)
        names = [f"{part}{len(self._nodes)}" for part in ("filters", "bias")]
        values = filters / np.float32(kernel * self._channels**0.5), np.zeros(channels, np.float32)
        self._weights += map(numpy_helper.from_array, values, names)
        self.add_layer("Conv", *names, strides=[stride] * 2, pads=[padding] * 4)
        self._channels = channels

    def write_model(self, path: Path, side: int) -> None:
        """Write the model to `path`. Its output is `side` by `side` cells."""
        image = helper.make_tensor_value_info("layer0", TensorProto.FLOAT, self._shape)
        shape = self._shape[0], self._channels, side, side
        output = helper.make_tensor_value_info(f"layer{len(self._nodes)}", TensorProto.FLOAT, shape)
        graph = helper.make_graph(self._nodes, path.stem, [image], [output], self._weights)
        onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_dmpr_ps(path: Path) -> None:
    """Write DMPR-PS's network to `path`, with batch norm folded into the convolutions as a runtime would."""
    model = _SequentialModel(INPUT_SHAPE)
    for index, (kernel, channels) in enumerate(_list_dmpr_ps_layers()):
        if index:
            model.add_layer("LeakyRelu", alpha=0.1)
        model.add_convolution(kernel, channels, 2 if kernel == HALVING_KERNEL else 1, (kernel - 1) // 2)
    model.write_model(path, 16)


def write_malexnet(path: Path, slot_count: int) -> None:
    """Write mAlexNet for a batch of `slot_count` crops to `path`, with its linear layers as equivalent convolutions."""
    model = _SequentialModel((slot_count, 3, 224, 224))
    for kernel, channels, stride in ((11, 16, 4), (5, 20, 1), (3, 30, 1)):
        model.add_convolution(kernel, channels, stride)
        model.add_layer("Relu")
        model.add_layer("MaxPool", kernel_shape=[3, 3], strides=[2, 2])
    model.add_convolution(3, 48)
    model.add_layer("Relu")
    model.add_convolution(1, 2)
    model.write_model(path, 1)
