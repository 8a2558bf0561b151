"""Calibration files as other tools write them. docs/cameras.md lists the formats."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from park_core.errors import InputError
from park_core.pose import Pose
from park_io.calibration.documents import (
    Document,
    build_camera_matrix,
    build_lens,
    find_value,
    get_numbers,
    get_value,
    parse_document,
    to_numbers,
    to_pose,
)
from park_io.calibration.matrix_format import read_matrix_format
from park_io.calibration.model import UNKNOWN_SIZE, Calibration
from park_io.text_files import MAX_BYTES, read_small_text

MAX_OCAM_FOCAL = 2.0  # OpenCalib stores OCam's affine terms in place of K's focal lengths
MAX_POLYNOMIAL_ORDER = 8
FORMAT_ERRORS = (ValueError, TypeError, IndexError, AttributeError, EOFError, OverflowError, RecursionError, ParseError)
# By model_type: our model, the keys of fx, fy, cx and cy, and the keys of the coefficients.
CAMODOCAL_MODELS = {
    "KANNALA_BRANDT": ("equidistant", "mu mv u0 v0", "k2 k3 k4 k5"),
    "MEI": ("omni", "gamma1 gamma2 u0 v0", "k1 k2 p1 p2 xi"),
    "PINHOLE": ("plumb_bob", "fx fy cx cy", "k1 k2 p1 p2"),
    "PINHOLE_FULL": ("rational_polynomial", "fx fy cx cy", "k1 k2 p1 p2 k3 k4 k5 k6"),
}


def read_calibration(path: Path, name: str = "", topic: str = "") -> Calibration:
    """Read a calibration of any supported format. `name` or `topic` selects the camera in a file of several."""
    with _translate_errors(path, "a calibration in a known format"):
        if path.suffix.lower() == ".npy":
            return _read_numpy_arrays(path)
        text = read_small_text(path)
        if not text.strip():
            raise InputError("it is empty")
        uncommented_text = re.sub(r"#.*", "", text)
        if re.fullmatch(r"[-+.\deE\s]*", uncommented_text):
            return _read_ocam_numbers(uncommented_text.split())
        document = parse_document(text)
        if "cam0" in document:
            return _read_camchain(document, name, topic)
        if "modeltype" in document and "projectionparameters" in document:
            return _read_camodocal(document)
        if isinstance(document.get("intrinsic"), dict) and "cxoffset" in document["intrinsic"]:
            return _read_woodscape(document)
        if parameters := _find_opencalib_parameters(document):
            return _read_opencalib(parameters)
        return read_matrix_format(document, is_from_opencv="opencv-matrix" in text)


def read_extrinsics(path: Path) -> Pose:
    """Read the 4 x 4 matrix from a reference frame to the optical frame. Return the optical frame's pose there."""
    with _translate_errors(path, "a 4 x 4 pose"):
        text = read_small_text(path)
        if text.lstrip().startswith("{"):
            return to_pose(get_value(_find_opencalib_parameters(parse_document(text)), "sensor_calib")).inverse()
        rows = [re.findall(r"[^\s,;\"'\[\]]+", line) for line in text.splitlines()]
        return to_pose([row for row in rows if row and re.match(r"[-+.]*\d", row[0])]).inverse()


@contextmanager
def _translate_errors(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path}: not {expected}: it lacks {error}") from error
    except FORMAT_ERRORS as error:
        raise InputError(f"{path}: not {expected}: {' '.join(str(error).split())}") from error


def _read_camchain(chain: Document, name: str, topic: str) -> Calibration:
    """Read Kalibr's camchain, or OpenVINS's variant of it."""

    def normalise_topic(text: object) -> str:
        return str(text).removesuffix("/compressed").strip("/")

    keys = [f"cam{index}" for index in range(len(chain)) if f"cam{index}" in chain]
    keys_by_topic = {normalise_topic(chain[key].get("rostopic")): key for key in keys}
    key = name if name in keys else keys_by_topic.get(normalise_topic(topic))
    if key is None and len(keys) > 1:
        raise InputError(f"none of its cameras has the topic {topic}: name yours after one of {', '.join(keys)}")
    key = key or "cam0"
    camera = chain[key]
    *shape_parameters, fx, fy, cx, cy = to_numbers(get_value(camera, "intrinsics"))
    model = str(get_value(camera, "camera_model")).strip().lower()
    distortion = list(find_value(camera, "distortion_coeffs") or [])
    if model == "pinhole":
        model = get_value(camera, "distortion_model")
    elif to_numbers(distortion).any() and (model, find_value(camera, "distortion_model")) != ("omni", "radtan"):
        raise InputError(f"camera_model '{model}' with distortion_coeffs is supported only as omni with radtan")
    else:
        distortion = (distortion or [0.0] * 4) if model == "omni" else []
    matrix = build_camera_matrix(fx, fy, cx, cy)
    lens = build_lens(get_value(camera, "resolution"), matrix, model, distortion + shape_parameters)
    return Calibration(lens, _read_camchain_pose([chain[earlier] for earlier in keys[: keys.index(key) + 1]]))


def _read_camchain_pose(cameras: list[Document]) -> Pose:
    """Return the pose of the last of `cameras` in the IMU's frame or, without an IMU, in cam0's optical frame."""
    pose = Pose.planar()
    for camera in reversed(cameras):
        if (matrix := find_value(camera, "T_cam_imu")) is not None:
            return to_pose(matrix).inverse() @ pose
        if (matrix := find_value(camera, "T_imu_cam")) is not None:
            return to_pose(matrix) @ pose
        if camera is not cameras[0]:
            pose = to_pose(get_value(camera, "T_cn_cnm1")).inverse() @ pose
    return pose


def _read_camodocal(document: Document) -> Calibration:
    """Read CamOdoCal's YAML, which VINS also uses."""
    model_type = str(document["modeltype"]).upper()
    if model_type not in CAMODOCAL_MODELS:
        raise InputError(f"model_type is '{model_type}'; expected one of {', '.join(CAMODOCAL_MODELS)}")
    model, matrix_keys, coefficient_keys = CAMODOCAL_MODELS[model_type]
    parameters: Document = {}
    for section in ("projection_parameters", "distortion_parameters", "mirror_parameters"):
        parameters |= find_value(document, section) or {}
    unused_keys = parameters.keys() - {*matrix_keys.split(), *coefficient_keys.split()}
    if any(get_numbers(parameters, *unused_keys)):
        raise InputError(f"model_type {model_type} does not have the parameters {', '.join(sorted(unused_keys))}")
    size = get_numbers(document, "image_width", "image_height")
    matrix = build_camera_matrix(*get_numbers(parameters, *matrix_keys.split()))
    return Calibration(build_lens(size, matrix, model, get_numbers(parameters, *coefficient_keys.split())))


def _read_woodscape(document: Document) -> Calibration:
    """Read WoodScape's JSON, whose extrinsics lead to the ground below the middle of the rear axle."""
    intrinsic = document["intrinsic"]
    if (model := get_value(intrinsic, "model")) != "radial_poly":
        raise InputError(f"intrinsic.model is '{model}'; expected radial_poly")
    width, height, cx_offset, cy_offset, aspect_ratio = get_numbers(
        intrinsic, "width", "height", "cx_offset", "cy_offset", "aspect_ratio"
    )
    order = min(int(find_value(intrinsic, "poly_order") or 4), MAX_POLYNOMIAL_ORDER + 1)
    coefficients = get_numbers(intrinsic, *(f"k{power}" for power in range(1, order + 1)))
    matrix = build_camera_matrix(1, aspect_ratio, (width - 1) / 2 + cx_offset, (height - 1) / 2 + cy_offset)
    mount = None
    if extrinsic := document.get("extrinsic"):
        position = to_numbers(get_value(extrinsic, "translation"), 3).tolist()
        mount = Pose.from_quaternion(position, to_numbers(get_value(extrinsic, "quaternion"), 4).tolist())
    return Calibration(build_lens((width, height), matrix, model, coefficients), mount=mount)


def _read_numpy_arrays(path: Path) -> Calibration:
    """Read NAME_K.npy, with NAME_D.npy and an optional NAME_H.npy beside it."""

    def load_array(letter: str) -> Any:
        sibling = path.with_stem(path.stem[:-1] + (letter if path.stem[-1].isupper() else letter.lower()))
        if letter == "H" and not sibling.exists():
            return None
        if sibling.stat().st_size > MAX_BYTES:
            raise InputError(f"{sibling.name} is over the limit of {MAX_BYTES >> 20} MiB")
        return np.load(sibling, mmap_mode="r")  # a damaged header then cannot cause a huge allocation

    lens = build_lens(UNKNOWN_SIZE, load_array("K"), None, load_array("D"))
    homography = load_array("H")
    return Calibration(lens, homography=None if homography is None else to_numbers(homography, 9).reshape(3, 3))


def _read_ocam_numbers(words: list[str]) -> Calibration:
    """Read OCamCalib's calib_results.txt, whose x axis points down the rows."""
    numbers = to_numbers(words)
    count, *remaining = numbers[1 + int(numbers[0]) :]  # after the direct polynomial
    row, column, c, d, e, height, width = remaining[int(count) :]
    return Calibration(build_lens((width, height), [1, e, column, d, c, row, 0, 0, 1], "ocam", remaining[: int(count)]))


def _find_opencalib_parameters(document: Document) -> Document:
    """Return the `param` section under OpenCalib's single top-level key, or an empty one."""
    sensor = next(iter(document.values()), None)
    return dict(sensor.get("param", {})) if isinstance(sensor, dict) else {}


def _read_opencalib(parameters: Document) -> Calibration:
    matrix = to_numbers(get_value(parameters, "cam_K"), 9)
    model = "ocam" if matrix[0] < MAX_OCAM_FOCAL else None
    size = get_numbers(parameters, "img_dist_w", "img_dist_h")
    return Calibration(build_lens(size, matrix, model, get_value(parameters, "cam_dist")))
