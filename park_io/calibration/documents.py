"""Parsing of YAML, JSON and XML calibrations into one form, and validation of the values in it."""

import json
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.pose import Pose
from park_io.calibration.model import is_rotation
from park_io.text_files import parse_yaml
from park_perception.camera import Lens

MAX_MAGNITUDE = 1e12
MODEL_SYNONYMS = {
    "fisheye": "equidistant",
    "equi": "equidistant",
    "kannala_brandt": "equidistant",
    "kb4": "equidistant",
    "radtan": "plumb_bob",
    "brown_conrady": "plumb_bob",
    "none": "plumb_bob",
    "omnidir": "omni",
    "mei": "omni",
}

type Document = dict[str, Any]  # its keys are normalised by `normalise_key`


def parse_document(text: str) -> Document:
    """Parse YAML, JSON or XML, including the dialects that OpenCV's FileStorage writes."""
    text = text.lstrip("\n")
    if text.lstrip().startswith("<"):
        document = _convert_element(ElementTree.fromstring(text.strip()))
    elif text.lstrip().startswith("{") and '"' in text:
        document = json.loads(text)
    else:
        if text.lstrip().startswith("%YAML"):  # FileStorage needs no space after a key's colon
            text = re.sub(r"(?m)^(\s*[\w.]+):(?=\S)", r"\1: ", text)
        # Neither `%YAML:1.0` nor the tag is valid YAML. `ros2 topic echo` ends a message with `---`.
        document = parse_yaml(re.sub(r"(?m)^ *%YAML.*|^---\s*$|!!opencv-\S+", "", text))
    if not isinstance(document, dict):
        raise ValueError("expected keys and values")
    return dict(_normalise_keys(document))


def normalise_key(key: object) -> str:
    """Return `key` in lower case without separators, so that `CameraMatrix` equals `camera_matrix`."""
    return re.sub(r"[\s_-]", "", str(key).lower())


def find_value(document: Document, *keys: str) -> Any:
    """Return the value of the first of `keys` that `document` has, or None."""
    values = (document.get(normalise_key(key)) for key in keys)
    return next((value for value in values if value is not None), None)


def get_value(document: Document, *keys: str) -> Any:
    """Return the value of the first of `keys` that `document` has. Raise `KeyError` if it has none."""
    value = find_value(document, *keys)
    if value is None:
        raise KeyError(keys[0])
    return value


def to_numbers(values: Any, count: int | None = None) -> Floats:
    """Flatten a number, nested lists or a matrix with `data` into an array, which must have `count` entries."""
    numbers = np.array(values["data"] if isinstance(values, dict) else values, float).ravel()
    if not (np.abs(numbers) < MAX_MAGNITUDE).all() or count not in (None, len(numbers)):
        raise ValueError(f"expected {count or 'only'} finite numbers in {numbers[:16].tolist()}")
    return numbers


def get_numbers(document: Document, *keys: str) -> list[float]:
    """Return the scalar value of each of `keys`."""
    return [float(to_numbers(get_value(document, key), 1)[0]) for key in keys]


def to_pose(values: Any) -> Pose:
    """Convert a 4 x 4 rigid transform, or its upper three rows."""
    numbers = to_numbers(values)
    if len(numbers) not in (12, 16):
        raise ValueError(f"a transform has {len(numbers)} numbers; expected 4 x 4")
    matrix = numbers.reshape(-1, 4)
    if not is_rotation(matrix[:3, :3]) or not np.allclose(matrix[3:], [0, 0, 0, 1]):
        raise ValueError("a transform's upper left 3 x 3 is not a rotation, or its last row is not 0 0 0 1")
    return Pose(matrix[:3, :3], matrix[:3, 3])


def build_lens(size: Any, camera_matrix: Any, model: str | None, distortion: Any) -> Lens:
    """Build a lens from `size` (width, height) and a 3 x 3 camera matrix in either order.

    Without a `model`, four coefficients are those of OpenCV's fisheye, and any other number a pinhole's.
    """
    matrix = to_numbers(camera_matrix, 9).reshape(3, 3)
    if matrix[2, :2].any() and not matrix[:2, 2].any():  # MATLAB's order, or column-major storage
        matrix = matrix.T
    if matrix[0, 0] and not np.allclose(matrix[2], [0, 0, 1]):
        raise InputError(f"the last row of the camera matrix is {matrix[2].tolist()}; expected [0, 0, 1]")
    (fx, skew_u, cx), (skew_v, fy, cy), _ = matrix.tolist()
    width, height = to_numbers(size, 2)
    coefficients = tuple(to_numbers(distortion).tolist())
    model = (model or {4: "equidistant", 5: "plumb_bob"}.get(len(coefficients), "rational_polynomial")).strip().lower()
    model = MODEL_SYNONYMS.get(model, model)
    return Lens((int(width), int(height)), (fx, fy), (cx, cy), model, coefficients, (skew_u, skew_v))


def build_camera_matrix(fx: float, fy: float, cx: float, cy: float) -> Floats:
    """Return the camera matrix (3, 3) without skew."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _normalise_keys(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    return {normalise_key(key): _normalise_keys(value) for key, value in document.items()}


def _convert_element(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _convert_element(child) for child in element}
    words = (element.text or "").replace('"', "").split()
    return words[0] if len(words) == 1 else words
