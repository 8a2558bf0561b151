"""Camera calibration files, and the cameras that they describe."""

from park_io.calibration.documents import build_lens
from park_io.calibration.formats import read_calibration, read_extrinsics
from park_io.calibration.model import Calibration, SensorWindow
from park_io.calibration.rig import CameraSetup, check_rig

__all__ = [
    "Calibration",
    "CameraSetup",
    "SensorWindow",
    "build_lens",
    "check_rig",
    "read_calibration",
    "read_extrinsics",
]
