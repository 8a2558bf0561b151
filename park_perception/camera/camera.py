"""A calibrated camera on the vehicle."""

from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.pose import Pose
from park_perception.camera.lens import Lens

# The pose of an optical frame in a frame with x forward and z up.
OPTICAL = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


@dataclass(frozen=True, eq=False)
class Camera:
    """A lens and its mount."""

    name: str
    lens: Lens
    pose: Pose  # of the optical frame, in the vehicle's frame lowered to the ground
    valid_mask: Mask | None = None  # the pixels that do not show the vehicle, at any resolution
    rectification: Pose | None = None  # for rectified images: the pose of their optical frame in the mounted one

    def project_points(self, points: Floats) -> tuple[Floats, Mask]:
        """Project `points` (..., 3) in metres. Return pixels (..., 2), and a mask (...) of the visible points."""
        # A pose from a homography is not exactly rigid, so its rotation's transpose is not its inverse.
        pixels, visible = self.lens.project_rays((points - self.pose.position) @ np.linalg.inv(self.pose.rotation).T)
        if self.valid_mask is not None:
            cells = ((pixels[visible] + 0.5) / self.lens.size * self.valid_mask.shape[::-1]).astype(int)
            visible[visible] = self.valid_mask[cells[:, 1], cells[:, 0]]
        return pixels, visible


def compute_pose_from_homography(ground_to_rays: Floats) -> Pose:
    """Return the camera pose for `ground_to_rays` (3, 3), which maps (x, y, 1) on the ground to a ray, up to scale."""
    x_axis, y_axis, origin = ground_to_rays.T / np.sqrt(np.linalg.norm(ground_to_rays[:, :2], axis=0).prod())
    z_axis = np.cross(x_axis, y_axis)
    sign = -np.sign(z_axis @ origin)  # puts the camera above the ground
    rotation = np.linalg.inv(np.column_stack([sign * x_axis, sign * y_axis, z_axis]))
    return Pose(rotation, -rotation @ (sign * origin))
