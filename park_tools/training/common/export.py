"""Writes a network as an ONNX model, quantises it, and reads a model's weights and configuration back."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quant_pre_process, quantize_static
from onnxscript import optimizer
from torch import Tensor, nn

from park_core.arrays import Floats
from park_io.output_files import write_output
from park_perception.inference import Network
from park_tools.training.common.config import TrainingConfig

CONFIG_KEY = "training_config"  # in the model's metadata
OPSET_VERSION = 18


def export_model(
    network: nn.Module,
    path: Path,
    example: Tensor,
    names: tuple[str, str],
    dynamic_axes: dict[int, Any],
    config: TrainingConfig,
) -> None:
    """Write `network`, traced on `example`, with `config` in its metadata.

    `names` are those of the input and the output. `dynamic_axes` gives a `torch.export.Dim` for each input axis whose
    size may vary. The initialisers keep the keys of the network's state dictionary, for fine-tuning.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns about each operator of the absent torchvision
    program = torch.onnx.export(
        network.to("cpu", memory_format=torch.contiguous_format).eval(),  # type: ignore[call-overload]
        (example,),
        input_names=names[:1],
        output_names=names[1:],
        dynamic_shapes=(dynamic_axes,),
        opset_version=OPSET_VERSION,
        optimize=False,  # which would fold the batch normalisations; ONNX Runtime does that when it loads the model
        verbose=False,
    )
    assert program is not None
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(program.model)
    ClearMetadataAndDocStringPass()(program.model)  # the stack traces hold absolute source paths
    program.model.metadata_props[CONFIG_KEY] = config.model_dump_json(exclude_none=True)
    write_output(path, program.model_proto.SerializeToString())


class _CalibrationReader(CalibrationDataReader):  # type: ignore[misc, unused-ignore]
    def __init__(self, feeds: Iterator[dict[str, Floats]]) -> None:
        self._feeds = feeds

    def get_next(self) -> Any:
        """Return the next input by name, or None after the last."""
        return next(self._feeds, None)


def quantise_model(path: Path, int8_path: Path, inputs: Iterable[Floats], float_weights: str) -> None:
    """Write the int8 version of the model at `path`, with activation ranges calibrated on `inputs`.

    The convolution whose initialiser is named `float_weights`, and any concatenation, stay in float32. Weights use
    7 bits, because 8 can overflow on CPUs without VNNI.
    """
    with TemporaryDirectory() as directory:
        folded, quantised = Path(directory, "folded.onnx"), Path(directory, "int8.onnx")
        quant_pre_process(path, folded, skip_symbolic_shape=True)
        graph = onnx.load(folded).graph
        float_nodes = [node.name for node in graph.node if float_weights in node.input or node.op_type == "Concat"]
        quantize_static(
            folded,
            quantised,
            _CalibrationReader({graph.input[0].name: batch} for batch in inputs),
            QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            nodes_to_exclude=float_nodes,
        )
        write_output(int8_path, quantised.read_bytes())


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the initialisers of the ONNX model at `path`, by name."""
    Network(path)  # raises an InputError if the file is missing or is not a model
    graph = onnx.load(path).graph
    weights = {tensor.name: torch.tensor(np.array(onnx.numpy_helper.to_array(tensor))) for tensor in graph.initializer}
    for node in graph.node:
        # The exporter of 0.2.0 stored equal tensors once, and derived the others through Identity nodes.
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    return weights


def read_training_config(path: Path) -> TrainingConfig | None:
    """Return the configuration that trained the model at `path`, or None if it stores none."""
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return TrainingConfig.model_validate_json(metadata[CONFIG_KEY]) if CONFIG_KEY in metadata else None
