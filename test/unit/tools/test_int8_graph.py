import numpy as np
import pytest

onnx = pytest.importorskip("onnx", reason="needs the `train` extra")

from onnx import TensorProto, helper, numpy_helper  # noqa: E402

from park_perception.inference import Network  # noqa: E402
from park_tools.training.common.int8_graph import optimise_int8_model  # noqa: E402


def write_int8_model(path, stride, padding, input_scale):
    """Write a 4 x 4 convolution followed by upsampling, as ONNX Runtime's quantiser would."""
    random = np.random.default_rng(0)
    values = {
        "input_scale": np.float32(input_scale),
        "zero": np.uint8(0),
        "weights": random.integers(-20, 21, (16, 3, 4, 4), np.int8),
        "weight_scale": np.float32(0.01),
        "weight_zero": np.int8(0),
        "scale": np.float32(1),
        "bias": random.integers(0, 10_000, 16, np.int32),
        "factors": np.float32([1, 1, 2, 2]),
    }
    inputs = ["pixels", "input_scale", "zero", "weights", "weight_scale", "weight_zero", "scale", "zero", "bias"]
    geometry = {"kernel_shape": [4, 4], "strides": [stride] * 2, "pads": [padding] * 4}
    nodes = [
        helper.make_node("QuantizeLinear", ["view", "input_scale", "zero"], ["pixels"]),
        helper.make_node("QLinearConv", inputs, ["coarse"], **geometry),
        helper.make_node("Resize", ["coarse", "", "factors"], ["fine"], mode="nearest"),
        helper.make_node("DequantizeLinear", ["fine", "scale", "zero"], ["fields"]),
    ]
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("view", TensorProto.FLOAT, [1, 3, "height", "width"])],
        [helper.make_tensor_value_info("fields", TensorProto.FLOAT, [1, 16, "rows", "columns"])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()],
    )
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


@pytest.mark.parametrize(("stride", "padding"), [(4, 0), (2, 1)])
@pytest.mark.parametrize(("input_scale", "tolerance"), [(1, 0), (0.5, 1)])
def test_optimised_model_has_the_same_output(tmp_path, capfd, stride, padding, input_scale, tolerance):
    original, optimised = tmp_path / "original.onnx", tmp_path / "optimised.onnx"
    write_int8_model(original, stride, padding, input_scale)
    optimised.write_bytes(optimise_int8_model(original))
    onnx.checker.check_model(optimised, full_check=True)
    assert optimise_int8_model(optimised) == optimised.read_bytes()
    images = np.random.default_rng(1).integers(0, 255 * input_scale, (1, 32, 64, 3), np.uint8)
    expected = Network(original)(images.transpose(0, 3, 1, 2).astype(np.float32))
    assert expected.std() > 10
    assert np.abs(Network(optimised)(images) - expected).max() <= tolerance
    assert not capfd.readouterr().err
