"""The planar pose graph of a drive's keyframes, optimised after a loop closure."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve

from park_core.arrays import Floats, Indices
from park_core.planar import PlanarPose, wrap_angle

MAX_KEYFRAMES = 800  # beyond it the older half is fixed, which bounds the cost of an iteration
MAP_FRAME = -1  # as a constraint's source: the measurement is a pose in the map frame
MAX_ITERATIONS = 5
CONVERGED_STEP_M = 0.05


class Constraint(NamedTuple):
    """A measurement of the pose of keyframe `target` relative to keyframe `source`."""

    source: int
    target: int
    motion: PlanarPose
    position_sigma_m: float
    yaw_sigma_rad: float


class PoseGraph:
    """Keyframes are numbered consecutively. Those below `first_number` are fixed, and no longer stored."""

    def __init__(self, first_number: int = 0) -> None:
        self.first_number = first_number
        self.stamps_ns: list[int] = []
        self.poses: list[PlanarPose] = []
        self._constraints: dict[tuple[int, int], Constraint] = {}

    @property
    def last_number(self) -> int:
        """The number of the newest keyframe."""
        return self.first_number + len(self.poses) - 1

    def get_pose(self, number: int) -> PlanarPose:
        """Return the pose of a stored keyframe, or the identity for a fixed one and for `MAP_FRAME`."""
        return self.poses[number - self.first_number] if number >= self.first_number else PlanarPose()

    def get_constraint(self, source: int, target: int) -> Constraint | None:
        """Return the constraint between two keyframes, if there is one."""
        return self._constraints.get((source, target))

    def add_keyframe(self, stamp_ns: int, pose: PlanarPose) -> None:
        """Append a keyframe. The caller must also add a constraint that links it to the graph."""
        self.stamps_ns.append(stamp_ns)
        self.poses.append(pose)

    def set_constraint(self, constraint: Constraint) -> None:
        """Add `constraint`, or replace the one between the same keyframes."""
        if constraint.source < self.first_number:
            constraint = constraint._replace(source=MAP_FRAME)
        self._constraints[constraint.source, constraint.target] = constraint

    def limit_size(self) -> None:
        """Fix and discard the older half of the keyframes if there are more than `MAX_KEYFRAMES`."""
        if len(self.poses) <= MAX_KEYFRAMES:
            return
        count = MAX_KEYFRAMES // 2
        boundary = self.first_number + count
        retained = [constraint for constraint in self._constraints.values() if constraint.target >= boundary]
        self._constraints = {}
        for constraint in retained:
            if constraint.source < boundary:
                pose = self.get_pose(constraint.source) @ constraint.motion
                self.set_constraint(constraint._replace(source=MAP_FRAME, motion=pose))
            else:
                self.set_constraint(constraint)
        del self.stamps_ns[:count], self.poses[:count]
        self.first_number = boundary

    def remove_map_constraints(self) -> None:
        """Detach the graph from the map frame, before a relocalisation attaches it elsewhere."""
        self._constraints = {key: entry for key, entry in self._constraints.items() if entry.source != MAP_FRAME}

    def optimise_poses(self) -> Generator[None, None, list[PlanarPose]]:
        """Run Gauss-Newton on a copy of the graph, and yield after each iteration.

        Return the transform, in the map frame, that moves each stored keyframe to its optimum.
        """
        initial_poses = list(self.poses)
        constraints = list(self._constraints.values())
        # The last row is the map frame, so that index -1 addresses it.
        states = np.array([(*_split_point(pose.position), pose.yaw) for pose in [*initial_poses, PlanarPose()]])
        ends = np.maximum(np.array([constraint[:2] for constraint in constraints]) - self.first_number, MAP_FRAME)
        motions = np.array([(*_split_point(entry.motion.position), entry.motion.yaw) for entry in constraints])
        weights = 1 / np.array([constraint[3:] for constraint in constraints])[:, [0, 0, 1]]
        for _ in range(MAX_ITERATIONS):
            step = _solve_step(states, ends, motions, weights)
            states[:-1] += step
            if np.abs(step).max() < CONVERGED_STEP_M:
                break
            yield
        optima = [PlanarPose(complex(x, y), yaw) for x, y, yaw in states[:-1].tolist()]
        return [optimum @ initial.inverse() for optimum, initial in zip(optima, initial_poses, strict=True)]


def _split_point(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _solve_step(states: Floats, ends: Indices, motions: Floats, weights: Floats) -> Floats:
    """Return the Gauss-Newton step (K, 3) for `states` (K + 1, 3), given constraints with `ends` (C, 2)."""
    sources, targets = states[ends[:, 0]], states[ends[:, 1]]
    offsets = np.exp(1j * sources[:, 2]) * (motions[:, 0] + 1j * motions[:, 1])
    residuals = targets - sources - np.column_stack([offsets.real, offsets.imag, motions[:, 2]])
    residuals[:, 2] = wrap_angle(residuals[:, 2])

    blocks = np.zeros((len(ends), 3, 2, 3))  # constraint, residual, end, state entry
    blocks[:, :, 0] = -np.eye(3)
    blocks[:, :, 1] = np.eye(3)
    blocks[:, 0, 0, 2] = offsets.imag
    blocks[:, 1, 0, 2] = -offsets.real
    blocks *= weights[:, :, None, None]
    rows = np.broadcast_to(np.arange(residuals.size).reshape(-1, 3, 1, 1), blocks.shape)
    columns = np.broadcast_to(3 * ends[:, None, :, None] + np.arange(3), blocks.shape)
    is_used = (columns >= 0) & (blocks != 0)
    jacobian = csr_array((blocks[is_used], (rows[is_used], columns[is_used])), (residuals.size, states.size - 3))
    step = spsolve((jacobian.T @ jacobian).tocsc(), -(jacobian.T @ (residuals * weights).ravel()))
    return np.reshape(step, (-1, 3))
