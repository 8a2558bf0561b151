"""Calibrations with a camera matrix and distortion coefficients: camera_calibration, FileStorage and CameraInfo."""

from typing import Any

import numpy as np

from park_core.arrays import Floats
from park_core.errors import InputError
from park_io.calibration.documents import (
    MODEL_SYNONYMS,
    Document,
    build_camera_matrix,
    build_lens,
    find_value,
    get_numbers,
    get_value,
    to_numbers,
)
from park_io.calibration.model import UNKNOWN_SIZE, Calibration, SensorWindow
from park_perception.camera import Lens

CAMERA_MATRIX_KEYS = ("camera_matrix", "camera_mat", "intrinsic_matrix", "intrinsics", "intrinsic", "mtx", "K")
DISTORTION_KEYS = (
    "distortion_coefficients",
    "distortion_coeffs",
    "dist_coeffs",
    "dist_coeff",
    "dist_coefs",
    "distortion",
    "dist",
    "D",
)
MODEL_KEYS = ("distortion_model", "dist_model", "distortion_type", "camera_model", "model")
# Lens parameters of other formats. Beside a camera matrix their meaning is unknown, and ignoring them would be wrong.
FOREIGN_LENS_KEYS = ("beta", "skew", "k1", "k2", "k3", "k4", "p1", "p2")


def read_matrix_format(document: Document, is_from_opencv: bool) -> Calibration:
    """Read `document`. If it `is_from_opencv`, four coefficients without a model are those of `cv::fisheye`."""
    for key in FOREIGN_LENS_KEYS:
        if key in document and to_numbers(document[key]).any():
            raise InputError(f"'{key}' is {document[key]}, which has no defined meaning beside a camera matrix")
    lens = _read_lens(document, is_from_opencv)
    projection = _find_matrix(document, (3, 4), "projection_matrix", "P")
    new_matrix = _find_matrix(document, (3, 3), "new_camera_matrix", "new_camera_mtx", "new_K", "K_new")
    if projection is None and new_matrix is not None:
        projection = new_matrix @ np.eye(3, 4)
    # Without P, an `R` is the rotation of a stereo pair or of a calibration target.
    rectification_keys = ("rectification_matrix",) if projection is None else ("rectification_matrix", "R")
    has_height_key = "w" in document and "h" in document
    homography = _find_matrix(document, (3, 3), "project_matrix", "homography", *(() if has_height_key else ("H",)))
    undistorted_matrix = None
    if homography is not None:
        fx, fy = lens.focal * to_numbers(document.get("scalexy", (1, 1)), 2)
        cx, cy = lens.centre + to_numbers(document.get("shiftxy", (0, 0)), 2)
        undistorted_matrix = build_camera_matrix(fx, fy, cx, cy) if new_matrix is None else new_matrix
    return Calibration(
        lens,
        homography=homography,
        undistorted_matrix=undistorted_matrix,
        rectification=_find_matrix(document, (3, 3), *rectification_keys),
        projection=projection,
        window=_read_window(document),
    )


def _read_lens(document: Document, is_from_opencv: bool) -> Lens:
    camera_matrix = get_value(document, *CAMERA_MATRIX_KEYS)
    distortion = to_numbers(get_value(document, *DISTORTION_KEYS)).tolist()
    model = str(find_value(document, *MODEL_KEYS) or "").strip().lower()
    model = MODEL_SYNONYMS.get(model, model)
    if (is_fisheye := find_value(document, "fisheye_model", "fisheye")) is not None and not model:
        model = "equidistant" if to_numbers(is_fisheye, 1)[0] else "pinhole"
    if model == "pinhole":
        model = "rational_polynomial" if len(distortion) > 5 else "plumb_bob"
    if "xi" in document:  # cv::omnidir's unified model
        if model not in ("", "omni", "plumb_bob") or any(distortion[4:]) or "alpha" in document:
            raise InputError("'xi' requires the unified lens model, with the coefficients k1, k2, p1 and p2 alone")
        model = "omni"
        distortion = [*distortion, 0, 0, 0, 0][:4] + get_numbers(document, "xi")
    elif model == "omni" and len(distortion) < 5:
        raise KeyError("xi")
    if not model and len(distortion) == 4 and not is_from_opencv:
        raise InputError("four distortion coefficients are ambiguous; set distortion_model to equidistant or plumb_bob")
    return build_lens(_read_size(document), camera_matrix, model, distortion)


def _read_size(document: Document) -> Any:
    if (size := find_value(document, "resolution", "image_size", "img_size", "DIM")) is not None:
        return get_numbers(size, "width", "height") if isinstance(size, dict) and "width" in size else size
    for keys in (("image_width", "image_height"), ("width", "height"), ("w", "h")):
        if find_value(document, keys[0]) is not None:
            return get_numbers(document, *keys)
    return UNKNOWN_SIZE


def _read_window(document: Document) -> SensorWindow:
    binning = int(document.get("binningx", 1)), int(document.get("binningy", 1))
    roi = document.get("roi")
    if not (isinstance(roi, dict) and "xoffset" in roi):  # OpenCV's `roi` is only the valid region after undistortion
        return SensorWindow(binning=binning)
    x, y, width, height = map(int, get_numbers(roi, "x_offset", "y_offset", "width", "height"))
    return SensorWindow((x, y), (width, height), binning)


def _find_matrix(document: Document, shape: tuple[int, int], *keys: str) -> Floats | None:
    values = find_value(document, *keys)
    if values is None:
        return None
    numbers = to_numbers(values)
    if shape == (3, 4) and len(numbers) == 9:  # a projection without the baseline's column
        return numbers.reshape(3, 3) @ np.eye(3, 4)
    return to_numbers(numbers, shape[0] * shape[1]).reshape(shape)
