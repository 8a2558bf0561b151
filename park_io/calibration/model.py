"""What a calibration file or a CameraInfo states about one camera."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.pose import Pose
from park_perception.camera import Lens

UNKNOWN_SIZE = (0, 0)
MAX_CENTRE_OFFSET = 0.15  # of the principal point from the image centre, as a fraction of the image size
MAX_RESIDUAL_DISTORTION = 0.02  # a calibration made on rectified images has no larger coefficient
MAX_BASELINE_M = 3.0
ROTATION_TOLERANCE = 0.01


class SensorWindow(NamedTuple):
    """CameraInfo's region of interest and binning. Each pair is (horizontal, vertical), in unbinned pixels."""

    offset: tuple[int, int] = (0, 0)
    size: tuple[int, int] = (0, 0)  # 0: the whole sensor
    binning: tuple[int, int] = (1, 1)  # 0 also means 1

    def crop_lens(self, lens: Lens) -> Lens:
        """Return the lens of the published images, given that of the whole sensor."""
        binning = np.maximum(self.binning, 1)
        width, height = (np.where(self.size, self.size, lens.size) // binning).tolist()
        fx, fy = (lens.focal / binning).tolist()
        cx, cy = ((np.subtract(lens.centre, self.offset) + 0.5) / binning - 0.5).tolist()
        skew_u, skew_v = (lens.skew / binning).tolist()
        return replace(lens, size=(width, height), focal=(fx, fy), centre=(cx, cy), skew=(skew_u, skew_v))


@dataclass(frozen=True, eq=False)
class Calibration:
    """A lens, and whatever else its source states about the camera's geometry."""

    lens: Lens  # of the raw images. Its size is UNKNOWN_SIZE if the source gives none
    pose: Pose | None = None  # of the optical frame, in the file's own reference frame and units
    homography: Floats | None = None  # (3, 3), from the undistorted image to an image of the ground
    undistorted_matrix: Floats | None = None  # (3, 3), the camera matrix of that undistorted image
    mount: Pose | None = None  # of the optical frame, in the vehicle's frame lowered to the ground
    rectification: Floats | None = None  # (3, 3), CameraInfo's R
    projection: Floats | None = None  # (3, 4), CameraInfo's P
    window: SensorWindow = field(default_factory=SensorWindow)

    def compute_lens(self, size: tuple[int, int], is_rectified: bool) -> Lens:
        """Return the lens for images of `size` (width, height). Raise `InputError` if it cannot be theirs."""
        lens = self._compute_rectified_lens() if is_rectified else self.lens
        if lens.size == UNKNOWN_SIZE:
            if not np.allclose(np.divide(self.lens.centre, size), 0.5, atol=MAX_CENTRE_OFFSET):
                raise InputError(
                    f"its images are {size[0]} x {size[1]}, but its calibration is for another size: "
                    f"the principal point is ({lens.centre[0]:.0f}, {lens.centre[1]:.0f})"
                )
            lens = replace(lens, size=size)
        cropped_lens = self.window.crop_lens(lens)
        if cropped_lens.size != size:
            width, height = cropped_lens.size
            raise InputError(f"its images are {size[0]} x {size[1]}, but its calibration is for {width} x {height}")
        lens.check_plausibility()
        return cropped_lens

    def compute_rectified_pose(self) -> Pose:
        """Return the pose of the rectified optical frame in the raw one."""
        if self.rectification is None or not self.rectification.any():
            return Pose.planar()
        if not is_rotation(self.rectification):
            raise InputError(f"the rectification matrix R is {self.rectification.tolist()}; expected a rotation")
        return Pose(self.rectification.T, np.zeros(3))

    def compute_baseline(self) -> Floats:
        """Return the camera's position (3,) relative to the first camera of its stereo pair in metres, or zeros."""
        if self.projection is None or not self.projection[:, 3].any():
            return np.zeros(3)
        baseline = -np.linalg.pinv(self.projection[:, :3]) @ self.projection[:, 3]
        if (length_m := np.linalg.norm(baseline)) > MAX_BASELINE_M:
            raise InputError(f"the stereo baseline in P is {length_m:g} m; expected at most {MAX_BASELINE_M:g} m")
        return self.compute_rectified_pose().apply(baseline)

    def _compute_rectified_lens(self) -> Lens:
        if self.projection is not None and self.projection.any():
            (fx, skew, cx, _), (_, fy, cy, _), last_row = self.projection.tolist()
            if last_row[:3] != [0, 0, 1]:
                raise InputError(f"the last row of the projection matrix P is {last_row}; expected [0, 0, 1, 0]")
            return Lens(self.lens.size, (fx, fy), (cx, cy), "plumb_bob", (), (skew, 0.0))
        is_pinhole = self.lens.model in ("plumb_bob", "rational_polynomial")
        if is_pinhole and np.allclose(self.lens.distortion, 0, atol=MAX_RESIDUAL_DISTORTION):
            return self.lens
        raise InputError(
            "its images are rectified, but its calibration has distortion and no projection_matrix; use the raw "
            "topic, or set `rectified: false` in its `rig` entry if the calibration was made on these images"
        )


def is_rotation(matrix: Floats) -> bool:
    """Return whether `matrix` (3, 3) is orthonormal and right-handed, up to rounding."""
    return bool(np.allclose(matrix @ matrix.T, np.eye(3), atol=ROTATION_TOLERANCE) and np.linalg.det(matrix) > 0)
