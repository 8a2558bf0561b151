"""One Gauss-Newton step on the cameras' poses, from matched patches of ground.

The unknowns are a rotation about its centre and a translation for each camera, in the vehicle's axes, and an error
(x, y, yaw) for each odometry step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from park_core.arrays import Floats
from park_core.geometry import rotate_left
from park_core.pose import Pose
from park_perception.calibration.matching import Matches
from park_perception.camera import Camera

# Priors on the initial poses. They decide what the images leave open: overlaps alone give neither the position, the
# heading nor the scale of the rig as a whole.
ROTATION_SIGMA_RAD = np.radians(2.0)
POSITION_SIGMA_M = 0.04
BASE_HEIGHT_SIGMA_M = 0.3  # an error that all cameras share
MAX_STEP_SIGMAS = np.array([0.03, 0.03, 0.01])  # of an odometry step, in metres and radians
MIN_STEP_SIGMAS = MAX_STEP_SIGMAS / 300
MATCH_SIGMA_FACTOR = 2.0  # matches are not independent, since their patches overlap
MIN_RESIDUAL_SCALE = 1e-4
CAUCHY_WIDTH = 2.5  # in median residuals
ITERATION_COUNT = 15
POSE_SIZE = 6
STEP_SIZE = 3


@dataclass(frozen=True, eq=False)
class Constraint:
    """`matches` between two cameras at one time, or at two times that odometry `steps` connect."""

    camera_indices: tuple[int, int]
    matches: Matches
    step_index: int = 0  # of the first of `steps`
    steps: Sequence[Pose] = ()  # consecutive, each as in `RigFrame`


def adjust_poses(
    cameras: Sequence[Camera], initial_cameras: Sequence[Camera], constraints: Sequence[Constraint]
) -> list[Camera]:
    """Return `cameras` moved so that the offsets of `constraints`, which were measured with them, vanish."""
    constraints = [constraint for constraint in constraints if len(constraint.matches)]
    if not constraints:
        return list(cameras)
    pose_count = POSE_SIZE * len(cameras)
    step_count = max(1, *(constraint.step_index + len(constraint.steps) for constraint in constraints))
    rows = [_linearise_constraint(constraint, cameras, step_count) for constraint in constraints]
    jacobian, offsets, is_step = (np.concatenate(parts) for parts in zip(*rows, strict=True))
    prior_mean = np.zeros(jacobian.shape[1])
    prior_mean[:pose_count] = np.ravel(list(map(_subtract_poses, initial_cameras, cameras)))
    prior_information = np.zeros((len(prior_mean), len(prior_mean)))
    prior_information[:pose_count, :pose_count] = _build_pose_information(len(cameras))
    step_indices = np.arange(pose_count, len(prior_mean))
    step_sigmas: Floats = MAX_STEP_SIGMAS
    solution = np.zeros(len(prior_mean))
    for _ in range(ITERATION_COUNT):
        residuals = offsets - jacobian @ solution
        weights = np.zeros(len(residuals))
        for is_in_group in (is_step, ~is_step):
            if is_in_group.any():
                weights[is_in_group] = _compute_cauchy_weights(residuals[is_in_group])
        prior_information[step_indices, step_indices] = np.tile(step_sigmas**-2.0, step_count)
        weighted = jacobian.T * weights
        covariance = np.linalg.inv(weighted @ jacobian + prior_information)
        solution = covariance @ (weighted @ offsets + prior_information @ prior_mean)
        step_sigmas = _estimate_step_sigmas(solution[pose_count:], covariance.diagonal()[pose_count:], step_sigmas)
    return list(map(_move_camera, cameras, solution[:pose_count].reshape(-1, POSE_SIZE)))


def _linearise_constraint(
    constraint: Constraint, cameras: Sequence[Camera], step_count: int
) -> tuple[Floats, Floats, Floats]:
    """Return the weighted Jacobian (R, unknowns) and offsets (R,), and whether each row (R,) is of a step."""
    matches = constraint.matches
    first, second = constraint.camera_indices
    # Both Jacobians are taken at one point. Otherwise shrinking the whole rig would reduce every residual.
    points = np.pad(matches.points + matches.offsets / 2, ((0, 0), (0, 1)))
    poses = np.zeros((len(points), 2, len(cameras), POSE_SIZE))
    steps = np.zeros((len(points), 2, step_count, STEP_SIZE))
    motion = Pose.planar()
    for index, step in enumerate(constraint.steps, start=constraint.step_index):
        steps[:, :, index, :2] = motion.rotation[:2, :2].T
        steps[:, :, index, 2] = rotate_left(motion.apply(points)[:, :2]) @ motion.rotation[:2, :2]
        motion = step @ motion
    poses[:, :, first] += _compute_ground_jacobian(cameras[first], points)
    poses[:, :, second] -= motion.rotation[:2, :2].T @ _compute_ground_jacobian(cameras[second], motion.apply(points))
    jacobian = np.concatenate([poses.reshape(len(points), 2, -1), steps.reshape(len(points), 2, -1)], axis=2)
    axes = matches.axes * matches.weights[..., None]
    is_known = matches.axes.any(axis=2)
    offsets = np.einsum("nij,nj->ni", axes, matches.offsets)[is_known]
    return (axes @ jacobian)[is_known], offsets, np.full(len(offsets), bool(constraint.steps))


def _compute_ground_jacobian(camera: Camera, points: Floats) -> Floats:
    """Return (N, 2, 6): how the ground `points` (N, 3) of fixed pixels move with the camera's rotation and position."""
    rays = points - camera.pose.position
    rotations = np.cross(np.eye(3), rays[:, None])
    motions = np.concatenate([rotations, np.broadcast_to(np.eye(3), rotations.shape)], axis=1)
    along_rays = rays[:, None, :2] * motions[..., 2:] / rays[:, None, 2:]
    return np.asarray((motions[..., :2] - along_rays).transpose(0, 2, 1))


def _compute_cauchy_weights(residuals: Floats) -> Floats:
    scale = max(float(np.median(abs(residuals))), MIN_RESIDUAL_SCALE)
    return 1 / (1 + (residuals / (CAUCHY_WIDTH * scale)) ** 2) / (MATCH_SIGMA_FACTOR * scale) ** 2


def _estimate_step_sigmas(errors: Floats, variances: Floats, sigmas: Floats) -> Floats:
    """Update the odometry's `sigmas` (3,) from the steps' estimated `errors` and their `variances` (MacKay's rule).

    Only accurate odometry may then move the rig as a whole, since the evidence for that is weak.
    """
    determined_counts = (1 - variances.reshape(-1, STEP_SIZE) / sigmas**2).sum(axis=0)
    squares = (errors.reshape(-1, STEP_SIZE) ** 2).sum(axis=0)
    return np.asarray(((squares / determined_counts.clip(min=1e-6)) ** 0.5).clip(MIN_STEP_SIGMAS, MAX_STEP_SIGMAS))


def _build_pose_information(camera_count: int) -> Floats:
    variances = np.tile(np.repeat([ROTATION_SIGMA_RAD**2, POSITION_SIGMA_M**2], 3), camera_count)
    heights = np.tile([0, 0, 0, 0, 0, BASE_HEIGHT_SIGMA_M], camera_count)
    return np.asarray(np.linalg.inv(np.diag(variances) + np.outer(heights, heights)))


def _subtract_poses(camera: Camera, other: Camera) -> Floats:
    rotation = Rotation.from_matrix(camera.pose.rotation @ other.pose.rotation.T)
    return np.append(rotation.as_rotvec(), camera.pose.position - other.pose.position)


def _move_camera(camera: Camera, change: Floats) -> Camera:
    rotation = Rotation.from_rotvec(change[:3]).as_matrix() @ camera.pose.rotation
    return replace(camera, pose=Pose(rotation, camera.pose.position + change[3:]))
