"""Planar rigid transforms. Points are complex numbers x + iy in metres, so that a rotation is one multiplication."""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from park_core.arrays import Floats
from park_core.pose import Pose

type Points = NDArray[np.complexfloating[Any, Any]]


class PlanarPose(NamedTuple):
    """The pose of a child frame in its parent: `position` in metres and `yaw` in radians, not wrapped."""

    position: complex = 0j
    yaw: float = 0.0

    @classmethod
    def from_pose(cls, pose: Pose) -> "PlanarPose":
        """Project `pose` onto the horizontal plane."""
        return cls(complex(pose.position[0], pose.position[1]), pose.yaw)

    @property
    def rotation(self) -> complex:
        """The unit complex number that rotates by `yaw`."""
        return cmath.rect(1.0, self.yaw)

    def to_pose(self, height_m: float = 0.0) -> Pose:
        """Return the level 3D pose at z = `height_m`."""
        return Pose.planar(self.position.real, self.position.imag, self.yaw, height_m)

    def __matmul__(self, child: "PlanarPose") -> "PlanarPose":
        return PlanarPose(self.position + self.rotation * child.position, self.yaw + child.yaw)

    def inverse(self) -> "PlanarPose":
        """Return the pose of the parent frame in the child frame."""
        return PlanarPose(-self.position / self.rotation, -self.yaw)

    def compute_motion(self, target: "PlanarPose") -> "PlanarPose":
        """Return `target`, which has the same parent frame, relative to this pose."""
        return PlanarPose((target.position - self.position) / self.rotation, target.yaw - self.yaw)

    def apply(self, points: Points) -> Points:
        """Transform `points` of any shape from the child frame to the parent frame."""
        return points * self.rotation + self.position


def to_points(coordinates: Floats) -> Points:
    """Convert `coordinates` (..., 2) or (..., 3) to points (...), without z."""
    return np.ascontiguousarray(coordinates[..., :2], float).view(complex)[..., 0]


def wrap_angle[Angle: (float, Floats)](angle: Angle, period: float = math.tau) -> Angle:
    """Wrap `angle` in radians to the interval from -`period` / 2 to `period` / 2."""
    return (angle + period / 2) % period - period / 2


def fit_rigid_transforms(sources: Points, targets: Points, weights: Floats) -> tuple[Points, Points]:
    """Fit `targets` = rotation * `sources` + translation by weighted least squares along the last axis.

    The arguments broadcast to (..., N). Return unit rotations (...) and translations (...).
    """
    weights = weights / (weights.sum(axis=-1, keepdims=True) + 1e-300)
    source_mean = (weights * sources).sum(axis=-1)
    target_mean = (weights * targets).sum(axis=-1)
    products = weights * (targets - target_mean[..., None]) * np.conj(sources - source_mean[..., None])
    angles: Floats = np.angle(products.sum(axis=-1))
    rotations: Points = np.exp(1j * angles)
    return rotations, target_mean - rotations * source_mean
