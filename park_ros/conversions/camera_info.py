"""Conversion of CameraInfo messages, from rclpy or from a bag."""

from functools import lru_cache
from typing import Any

import numpy as np

from park_core.errors import InputError
from park_io.calibration import Calibration, SensorWindow, build_lens

CACHED_CALIBRATION_COUNT = 64


def convert_camera_info(info: Any, is_rectified: bool = False) -> Calibration:
    """Return the calibration in `info`. For rectified images with a projection matrix, K and D are not needed."""
    roi = info.roi
    window = SensorWindow((roi.x_offset, roi.y_offset), (roi.width, roi.height), (info.binning_x, info.binning_y))
    arrays = (tuple(np.asarray(values, float).tolist()) for values in (info.k, info.d, info.r, info.p))
    return _build_calibration((info.width, info.height), window, info.distortion_model, is_rectified, *arrays)


@lru_cache(CACHED_CALIBRATION_COUNT)  # drivers repeat the same message with every image
def _build_calibration(
    size: tuple[int, int], window: SensorWindow, model: str, is_rectified: bool, *arrays: tuple[float, ...]
) -> Calibration:
    k, d, r, p = arrays
    projection, rectification = np.reshape(p, (3, 4)), np.reshape(r, (3, 3))
    if not (np.isfinite(projection).all() and np.isfinite(rectification).all()):
        raise InputError("CameraInfo's P or R is not finite")
    try:
        if is_rectified and projection.any():
            lens = build_lens(size, projection[:, :3], "plumb_bob", ())
        else:
            lens = build_lens(size, k, model or "plumb_bob", d)
    except ValueError as error:
        raise InputError(f"CameraInfo is invalid: {error}") from error
    return Calibration(lens, rectification=rectification, projection=projection, window=window)
