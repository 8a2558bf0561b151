"""Rigid transforms in three dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Pose:
    """The pose of a child frame in its parent. It transforms points from the child frame to the parent frame."""

    rotation: Floats  # 3 x 3
    position: Floats  # (3,), in metres

    @classmethod
    def planar(cls, x: float = 0.0, y: float = 0.0, yaw: float = 0.0, z: float = 0.0) -> "Pose":
        """Return the pose at (`x`, `y`, `z`) metres, rotated by `yaw` radians about the z axis."""
        cos, sin = math.cos(yaw), math.sin(yaw)
        return cls(np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]]), np.array([x, y, z], float))

    @classmethod
    def from_quaternion(cls, position: Sequence[float], xyzw: Sequence[float]) -> "Pose":
        """Return the pose at `position` (3,) with the rotation of the quaternion `xyzw` (4,), of any length but 0."""
        norm = math.hypot(*xyzw)
        if not 0 < norm < math.inf:
            raise ValueError(f"a quaternion has the norm {norm:g}; expected 1")
        # SciPy's `Rotation` is several times slower per call, and its import takes 0.2 s.
        x, y, z, w = (value / norm for value in xyzw)
        cross_matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        return cls(np.eye(3) + 2 * (w * cross_matrix + cross_matrix @ cross_matrix), np.array(position, float))

    @property
    def quaternion(self) -> Floats:
        """The rotation as a unit quaternion (x, y, z, w)."""
        rotation_vector = cv2.Rodrigues(self.rotation)[0].ravel()  # many times faster than SciPy's from_matrix
        angle = np.sqrt(rotation_vector @ rotation_vector)
        return np.append(rotation_vector * np.sinc(angle / (2 * np.pi)) / 2, np.cos(angle / 2))

    @property
    def yaw(self) -> float:
        """The heading of the child's x axis about the parent's z axis, in radians."""
        return math.atan2(self.rotation[1, 0], self.rotation[0, 0])

    def __matmul__(self, child: "Pose") -> "Pose":
        return Pose(self.rotation.dot(child.rotation), self.rotation.dot(child.position) + self.position)

    def inverse(self) -> "Pose":
        """Return the pose of the parent frame in the child frame."""
        return Pose(self.rotation.T, -self.rotation.T @ self.position)

    def apply(self, points: Floats) -> Floats:
        """Transform `points` (..., 3) from the child frame to the parent frame."""
        transformed: Floats = points @ self.rotation.T + self.position
        return transformed

    def interpolate_to(self, other: "Pose", fraction: float) -> "Pose":
        """Return the pose at `fraction` of the way to `other`, along the shortest rotation."""
        rotation_vector, _ = cv2.Rodrigues(self.rotation.T @ other.rotation)
        rotation = self.rotation @ cv2.Rodrigues(rotation_vector * fraction)[0]
        return Pose(rotation, self.position + (other.position - self.position) * fraction)
