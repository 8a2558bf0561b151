import numpy as np
import pytest

onnx = pytest.importorskip("onnx", reason="needs the `bench` extra")

from park_tools.benchmark.baseline import write_dmpr_ps  # noqa: E402


def test_baseline_has_published_parameter_and_operation_counts(tmp_path):
    write_dmpr_ps(tmp_path / "baseline.onnx")
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "baseline.onnx"), strict_mode=True).graph
    sides = {value.name: value.type.tensor_type.shape.dim[2].dim_value for value in [*graph.value_info, *graph.output]}
    sizes = {tensor.name: np.prod(tensor.dims) for tensor in graph.initializer}
    operations = sum(
        2 * sizes[node.input[1]] * sides[node.output[0]] ** 2 for node in graph.node if node.op_type == "Conv"
    )
    assert (sum(sizes.values()) / 1e6, operations / 1e9) == pytest.approx((30.3, 46.1), abs=0.06)
