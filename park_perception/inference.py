"""Runs a network in ONNX Runtime, which is imported only when a model is opened."""

import os
from pathlib import Path

import numpy as np

from park_core.arrays import Floats, Image
from park_core.errors import InputError

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
    "openvino": "OpenVINOExecutionProvider",
}

# ONNX Runtime stores a device id and queues an event during its import, before its telemetry API can be called.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Network:
    """An ONNX model with one input and one output. `provider` is a key of `PROVIDERS`, and has no fallback."""

    def __init__(self, path: Path, provider: str = "cpu", threads: int = 1) -> None:
        import onnxruntime

        provider_name = PROVIDERS[provider]
        if provider_name not in onnxruntime.get_available_providers():
            raise InputError(f"detector.provider is '{provider}', but the installed ONNX Runtime has no such provider")
        if not path.is_file():
            raise InputError(f"{path}: no such model")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        provider_error = InputError(
            f"detector.provider is '{provider}', but {provider_name} could not run {path}; check its libraries, "
            "the driver and the device"
        )
        try:
            self._session = onnxruntime.InferenceSession(path, options, [provider_name], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base class
            if provider != "cpu":
                raise provider_error from error
            raise InputError(f"{path} is not an ONNX model that this runtime can load") from error
        # A provider whose shared libraries are missing is dropped with only a log message.
        if provider_name not in self._session.get_providers():
            raise provider_error
        self._session.disable_fallback()  # older releases ignore `enable_fallback`
        self._input_name = self._session.get_inputs()[0].name
        self.has_uint8_input: bool = self._session.get_inputs()[0].type == "tensor(uint8)"
        self.output_shape: list[int | str] = self._session.get_outputs()[0].shape
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, batch: Floats | Image) -> Floats:
        """Return the model's output for the input tensor `batch`."""
        return np.asarray(self._session.run(None, {self._input_name: batch})[0])
