"""A fixed-lag smoother in covariance form: an extended Kalman filter whose state includes the latest keyframes.

The state has a constant size, so the cost of a view depends neither on the site nor on the length of the drive.
The pose is that of the view's origin at the exposure time, and lengths are in the view's metres.
"""

import cmath
import math
from enum import IntEnum

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from park_core.arrays import Floats, Indices
from park_core.planar import PlanarPose, Points, wrap_angle


class State(IntEnum):
    """The leading entries of the state vector. Keyframe poses (x, y, yaw) and landmarks (x, y) follow."""

    X = 0
    Y = 1
    YAW = 2
    JITTER = 3  # the error of the latest odometry stamp, in seconds
    DISTANCE_SCALE = 4
    YAW_SCALE = 5
    YAW_BIAS = 6  # radians per second, while the vehicle moves
    ORIGIN_X = 7  # the position of the view's origin in the vehicle's frame
    ORIGIN_Y = 8
    TURN_SLIP = 9  # metres of excess distance per radian, in either direction. It would otherwise bias ORIGIN_Y
    ROW_DIRECTION = 10  # modulo a right angle


POSE_SIZE = 3
MOTION_SIZE = State.JITTER + 1  # the entries that a prediction changes
LAG_KEYFRAMES = 4
MAX_LANDMARKS = 32
FIRST_KEYFRAME = len(State)
FIRST_LANDMARK = FIRST_KEYFRAME + POSE_SIZE * LAG_KEYFRAMES
STATE_SIZE = FIRST_LANDMARK + 2 * MAX_LANDMARKS

CALIBRATION_SIGMAS = {
    State.DISTANCE_SCALE: 0.05,
    State.YAW_SCALE: 0.05,
    State.YAW_BIAS: 0.003,
    State.ORIGIN_X: 0.5,
    State.ORIGIN_Y: 0.2,
    State.TURN_SLIP: 0.5,
}
MIN_SPEED_M_PER_S = 0.1
JITTER_SIGMA_S = 0.05
FORWARD_SIGMA_PER_ROOT_M = 0.05
LATERAL_SIGMA_PER_ROOT_M = 0.02
YAW_SIGMA_PER_ROOT_M = 0.003
YAW_SIGMA_PER_ROOT_RAD = 0.015
POSITION_SIGMA_PER_ROOT_S = 0.01
YAW_SIGMA_PER_ROOT_S = 0.001
UNSYNCHRONISED_FORWARD_SIGMA_PER_ROOT_S = 0.08  # added while the latency is unknown
UNSYNCHRONISED_YAW_SIGMA_PER_ROOT_S = 0.015
YAW_ANOMALY_FACTOR = 1.5
UNINFORMATIVE_VARIANCE = 1e4
OUTLIER_CHI_SQUARE = 4.0
ROW_SIGMA_RAD = math.radians(1.2)
ROW_GATE_SIGMAS = 2.5
ROW_MEMORY_SLOTS = 20
TYPICAL_ROW_OUTLIER_SHARE = 0.15
MAX_ROW_REJECTIONS = 8  # consecutive; then the rows have another direction


class FixedLagSmoother:
    """Estimates the pose, the latest keyframes, the nearby entrance corners and the odometry's calibration."""

    def __init__(self, fixed_values: dict[State, float]) -> None:
        """`fixed_values` are the calibration entries that are not estimated."""
        self.mean = np.zeros(STATE_SIZE)
        self.covariance = np.zeros((STATE_SIZE, STATE_SIZE))
        self.landmarks: Points = self.mean[FIRST_LANDMARK:].view(complex)  # shares memory with `mean`
        self.mean[[State.DISTANCE_SCALE, State.YAW_SCALE]] = 1.0
        for index, sigma in CALIBRATION_SIGMAS.items():
            self.covariance[index, index] = sigma**2
        for index, value in fixed_values.items():
            self.reset_entry(index, value, 0.0)
        self._row_rejection_count = MAX_ROW_REJECTIONS
        self._row_outlier_share = 0.0

    @property
    def pose(self) -> PlanarPose:
        """The pose at the latest view."""
        return self._get_pose(State.X)

    def get_sigma(self, index: State) -> float:
        """Return the standard deviation of entry `index`."""
        return math.sqrt(max(float(self.covariance[index, index]), 0.0))

    def get_keyframe_pose(self, number: int) -> PlanarPose:
        """Return the smoothed pose of keyframe `number`, which must be one of the latest `LAG_KEYFRAMES`."""
        return self._get_pose(FIRST_KEYFRAME + POSE_SIZE * (number % LAG_KEYFRAMES))

    def add_keyframe(self, number: int) -> None:
        """Copy the current pose into the state, and marginalise keyframe `number` - `LAG_KEYFRAMES`."""
        start = FIRST_KEYFRAME + POSE_SIZE * (number % LAG_KEYFRAMES)
        block = slice(start, start + POSE_SIZE)
        self.mean[block] = self.mean[:POSE_SIZE]
        self.covariance[block] = self.covariance[:POSE_SIZE]
        self.covariance[:, block] = self.covariance[:, :POSE_SIZE]

    def reset_entry(self, index: int, value: float, variance: float) -> None:
        """Marginalise entry `index`, and start it again at `value`."""
        self.mean[index] = value
        self.covariance[index] = 0.0
        self.covariance[:, index] = 0.0
        self.covariance[index, index] = variance

    def reset_landmark(self, index: int, position: complex) -> None:
        """Marginalise landmark `index`, and start a new one at `position` with an uninformative prior."""
        self.reset_entry(FIRST_LANDMARK + 2 * index, position.real, UNINFORMATIVE_VARIANCE)
        self.reset_entry(FIRST_LANDMARK + 2 * index + 1, position.imag, UNINFORMATIVE_VARIANCE)

    def reset_pose(self, pose: PlanarPose, position_sigma_m: float = 0.0, yaw_sigma_rad: float = 0.0) -> None:
        """Move only the current pose, and add the given uncertainty to it."""
        self.mean[:POSE_SIZE] = pose.position.real, pose.position.imag, pose.yaw
        self.covariance[:POSE_SIZE, :POSE_SIZE] += np.diag([position_sigma_m, position_sigma_m, yaw_sigma_rad]) ** 2

    def apply_transform(self, transform: PlanarPose) -> None:
        """Move the pose, the keyframes, the landmarks and the row direction rigidly."""
        for table in (self.mean, self.covariance, self.covariance.T):
            rotated = (table[_X_INDICES] + 1j * table[_X_INDICES + 1]) * transform.rotation
            table[_X_INDICES] = rotated.real
            table[_X_INDICES + 1] = rotated.imag
        self.mean[_X_INDICES] += transform.position.real
        self.mean[_X_INDICES + 1] += transform.position.imag
        self.mean[_YAW_INDICES] += transform.yaw

    def calibrate_motion(self, motion: PlanarPose, duration_s: float) -> PlanarPose:
        """Convert the odometry's `motion` over `duration_s` to the motion of the view's origin."""
        if not any(motion):
            return motion
        calibration = self.mean[State.DISTANCE_SCALE : State.ROW_DIRECTION].tolist()
        distance_scale, yaw_scale, yaw_bias, origin_x, origin_y, turn_slip = calibration
        yaw = yaw_scale * motion.yaw + yaw_bias * _estimate_moving_time(motion, duration_s)
        slip = turn_slip * _compute_slip_angle(motion) * cmath.rect(1.0, motion.yaw / 2)
        chord = (distance_scale * motion.position - slip) * cmath.rect(1.0, (yaw - motion.yaw) / 2)
        return PlanarPose(chord + (cmath.rect(1.0, yaw) - 1) * complex(origin_x, origin_y), yaw)

    def predict_motion(
        self, motion: PlanarPose, velocity: PlanarPose, duration_s: float, is_synchronised: bool
    ) -> None:
        """Advance the pose by the odometry's `motion` over `duration_s`.

        `velocity` is the odometry's mean motion per second over a longer interval. The Jacobian uses it, because
        stamp jitter in `motion` would bias the scales toward zero. `is_synchronised`: the latency is known.
        """
        pose, jitter_s = self.pose, float(self.mean[State.JITTER])
        heading = pose.rotation
        step = self.calibrate_motion(motion, duration_s)
        speed, yaw_rate = heading * velocity.position, velocity.yaw
        displacement = heading * step.position - speed * jitter_s
        turn_rad = yaw_rate * duration_s
        lever = heading * (cmath.rect(1.0, turn_rad) - 1)
        slip = heading * _compute_slip_angle(velocity) * duration_s
        moving_s = _estimate_moving_time(motion, duration_s)
        # One column per entry of `State`.
        position_row = np.array(
            [1, 1j, 1j * displacement, -speed, speed * duration_s, 0, 0, lever, 1j * lever, -slip, 0]
        )
        yaw_row = [0, 0, 1, -yaw_rate, 0, turn_rad, moving_s, 0, 0, 0, 0]
        jacobian = np.zeros((MOTION_SIZE, FIRST_KEYFRAME))
        jacobian[State.X] = position_row.real
        jacobian[State.Y] = position_row.imag
        jacobian[State.YAW] = yaw_row

        position = pose.position + displacement
        self.mean[:MOTION_SIZE] = position.real, position.imag, pose.yaw + step.yaw - yaw_rate * jitter_s, 0.0
        noise = _compute_process_noise(heading, velocity, duration_s, is_synchronised)
        noise[State.YAW, State.YAW] += (YAW_ANOMALY_FACTOR * _measure_yaw_anomaly(motion, velocity)) ** 2
        rows = jacobian @ self.covariance[:FIRST_KEYFRAME]
        rows[:, :MOTION_SIZE] = rows[:, :FIRST_KEYFRAME] @ jacobian.T + noise
        rows[:, :MOTION_SIZE] = (rows[:, :MOTION_SIZE] + rows[:, :MOTION_SIZE].T) / 2
        self.covariance[:MOTION_SIZE] = rows
        self.covariance[:, :MOTION_SIZE] = rows.T

    def update_landmarks(self, indices: Indices, points: Points, variances: Floats) -> None:
        """Fuse corners `points` (N,) in the view's frame, with `variances` (N,), as landmarks `indices` (N,)."""
        pose = self.pose
        offsets = self.landmarks[indices] - pose.position
        residuals = points * pose.rotation - offsets
        jacobian = _LANDMARK_JACOBIANS[indices].reshape(-1, STATE_SIZE)
        jacobian[:, State.YAW] = (-1j * offsets).view(float)
        cross = jacobian @ self.covariance
        innovation = cross @ jacobian.T
        diagonal = innovation.reshape(-1)[:: len(innovation) + 1]
        # A corner far outside its predicted distribution gets a larger variance (Geman-McClure weights).
        chi_squares = np.abs(residuals) ** 2 / (diagonal[::2] + diagonal[1::2] + 2 * variances)
        diagonal += (variances * (1 + chi_squares / OUTLIER_CHI_SQUARE) ** 2).repeat(2)
        self._apply_update(cross, innovation, residuals.view(float))

    def update_row_direction(self, first_index: int, second_index: int) -> None:
        """Apply the prior that the entrance between two landmarks is parallel or square to the other rows.

        An entrance that fails the gate, as in a curved or oblique row, has no effect.
        """
        entrance = complex(self.landmarks[second_index] - self.landmarks[first_index])
        if self._row_rejection_count >= MAX_ROW_REJECTIONS:
            self.reset_entry(State.ROW_DIRECTION, cmath.phase(entrance), 1.0)
        gradient = 1j / entrance.conjugate()
        jacobian = np.zeros((1, STATE_SIZE))
        for index, sign in ((first_index, -1), (second_index, 1)):
            column = FIRST_LANDMARK + 2 * index
            jacobian[0, column : column + 2] = sign * gradient.real, sign * gradient.imag
        jacobian[0, State.ROW_DIRECTION] = -1.0
        residual = wrap_angle(float(self.mean[State.ROW_DIRECTION]) - cmath.phase(entrance), math.pi / 2)
        cross = jacobian @ self.covariance
        innovation = cross @ jacobian.T + ROW_SIGMA_RAD**2
        is_outlier = bool(residual**2 > ROW_GATE_SIGMAS**2 * innovation[0, 0])
        self._row_outlier_share += (is_outlier - self._row_outlier_share) / ROW_MEMORY_SLOTS
        # In a curved row, the entrances that pass the gate are biased too, so frequent outliers weaken the prior.
        innovation += (ROW_SIGMA_RAD * (self._row_outlier_share / TYPICAL_ROW_OUTLIER_SHARE) ** 2) ** 2
        if is_outlier:
            self._row_rejection_count += 1
            return
        self._row_rejection_count = 0
        self._apply_update(cross, innovation, np.array([residual]))

    def _apply_update(self, cross: Floats, innovation: Floats, residuals: Floats) -> None:
        """Update with `cross` = H P (M, state) and `innovation` = H P H' + R (M, M), in square-root form."""
        factor, error_code = dpotrf(innovation, lower=True)
        if error_code == 0:
            whitening, _ = dtrtri(factor, lower=True)
            gain = whitening @ cross
            self.mean += whitening @ residuals @ gain
            self.covariance -= gain.T @ gain

    def _get_pose(self, start: int) -> PlanarPose:
        x, y, yaw = self.mean[start : start + POSE_SIZE].tolist()
        return PlanarPose(complex(x, y), yaw)


def _estimate_moving_time(motion: PlanarPose, duration_s: float) -> float:
    """Return the part of `duration_s` in which the vehicle can have been moving."""
    return min(duration_s, abs(motion.position) / MIN_SPEED_M_PER_S)


def _compute_slip_angle(motion: PlanarPose) -> float:
    """Return the magnitude of the turn with the sign of the direction of travel, limited for a turn on the spot."""
    return math.copysign(min(abs(motion.yaw), abs(motion.position)), motion.position.real)


def _measure_yaw_anomaly(motion: PlanarPose, velocity: PlanarPose) -> float:
    """Return the part of `motion`'s rotation that the path's mean curvature does not explain, as after a glitch."""
    if abs(velocity.position) <= abs(velocity.yaw):
        return 0.0
    return motion.yaw - velocity.yaw * abs(motion.position) / abs(velocity.position)


def _compute_process_noise(heading: complex, velocity: PlanarPose, duration_s: float, is_synchronised: bool) -> Floats:
    """Return the covariance (4, 4) that a prediction adds to x, y, yaw and jitter."""
    distance_m = abs(velocity.position) * duration_s
    position_variance = POSITION_SIGMA_PER_ROOT_S**2 * duration_s
    forward_variance = position_variance + FORWARD_SIGMA_PER_ROOT_M**2 * distance_m
    lateral_variance = position_variance + LATERAL_SIGMA_PER_ROOT_M**2 * distance_m
    yaw_variance = (YAW_SIGMA_PER_ROOT_S**2 + YAW_SIGMA_PER_ROOT_RAD**2 * abs(velocity.yaw)) * duration_s
    yaw_variance += YAW_SIGMA_PER_ROOT_M**2 * distance_m
    if not is_synchronised:
        forward_variance += UNSYNCHRONISED_FORWARD_SIGMA_PER_ROOT_S**2 * duration_s
        yaw_variance += UNSYNCHRONISED_YAW_SIGMA_PER_ROOT_S**2 * duration_s
    forward = heading * math.sqrt(forward_variance)
    lateral = 1j * heading * math.sqrt(lateral_variance)
    jitter = heading * velocity.position * JITTER_SIGMA_S
    factor = np.array(
        [
            [forward.real, lateral.real, 0, jitter.real],
            [forward.imag, lateral.imag, 0, jitter.imag],
            [0, 0, math.sqrt(yaw_variance), velocity.yaw * JITTER_SIGMA_S],
            [0, 0, 0, JITTER_SIGMA_S],
        ]
    )
    return factor @ factor.T


def _build_landmark_jacobians() -> Floats:
    """Return the derivative of each landmark's offset from the vehicle: (landmarks, 2, state)."""
    jacobians = np.eye(STATE_SIZE)[FIRST_LANDMARK:].reshape(MAX_LANDMARKS, 2, STATE_SIZE)
    jacobians[:, :, :2] = -np.eye(2)
    return jacobians


_POSE_INDICES = np.array([State.X, *range(FIRST_KEYFRAME, FIRST_LANDMARK, POSE_SIZE)])
_X_INDICES = np.concatenate([_POSE_INDICES, np.arange(FIRST_LANDMARK, STATE_SIZE, 2)])
_YAW_INDICES = np.append(_POSE_INDICES + State.YAW, State.ROW_DIRECTION)
_LANDMARK_JACOBIANS = _build_landmark_jacobians()
