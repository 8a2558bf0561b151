"""The recent planar odometry, without its discontinuities, for interpolation at many times at once."""

import math
from bisect import bisect_left

import numpy as np

from park_core.arrays import Floats
from park_core.planar import PlanarPose, wrap_angle

CAPACITY = 1024  # samples. At least half are retained, which is 10 s or more
MIN_SAMPLE_PERIOD_S = 0.04
MAX_SAMPLE_PERIOD_S = 2.0  # a longer interval is a gap, in which the motion is unknown
MIN_POSITION_STEP_M = 0.5
MAX_ACCELERATION_M_PER_S2 = 10.0
MAX_STAMP_ERROR_S = 0.2
MIN_YAW_STEP_RAD = 0.04
MAX_YAW_ACCELERATION_RAD_PER_S2 = 1.0
MIN_TURNING_RADIUS_M = 3.5


class OdometryHistory:
    """Integrates odometry increments, and replaces an increment that no vehicle can drive by the previous velocity."""

    def __init__(self) -> None:
        self.start_s = math.inf  # the time of the oldest sample
        self.end_s = -math.inf  # the time of the newest sample
        self.last_step_s = -math.inf  # the time of the first sample after the latest discontinuity
        self.gap_end_s = -math.inf  # the time of the first sample after the latest gap
        self._times_s: list[float] = []
        self._poses: list[PlanarPose] = []
        self._distances_m: list[float] = []  # along the vehicle's x axis; they decrease in reverse
        self._distance_m = 0.0
        self._raw_pose = PlanarPose()
        self._pose = PlanarPose()
        self._raw_velocity: PlanarPose | None = None  # per second, in the vehicle's frame
        self._velocity = PlanarPose()

    def add_sample(self, time_s: float, raw_pose: PlanarPose) -> None:
        """Append the odometry pose at `time_s`, which must be later than `end_s`."""
        if self._times_s:
            if time_s - self.end_s > MAX_SAMPLE_PERIOD_S:
                self.gap_end_s = time_s
            position, yaw = self._raw_pose.compute_motion(raw_pose)
            increment = self._remove_steps(PlanarPose(position, wrap_angle(yaw)), time_s)
            self._pose = self._pose @ increment
            self._distance_m += measure_forward_distance(increment)
        if len(self._times_s) == CAPACITY:
            del self._times_s[: CAPACITY // 2], self._poses[: CAPACITY // 2], self._distances_m[: CAPACITY // 2]
        self._times_s.append(time_s)
        self._poses.append(self._pose)
        self._distances_m.append(self._distance_m)
        self._raw_pose = raw_pose
        self.start_s = self._times_s[0]
        self.end_s = time_s

    def interpolate_progress(self, times_s: Floats) -> tuple[Floats, Floats]:
        """Return the signed distance driven (m) and the unwrapped yaw (rad) at `times_s`, each in their shape.

        Times outside the history give the nearest sample.
        """
        start = max(bisect_left(self._times_s, float(times_s.min())) - 1, 0)
        sample_times_s = self._times_s[start:]
        distances_m = np.interp(times_s, sample_times_s, self._distances_m[start:])
        yaws = np.interp(times_s, sample_times_s, [pose.yaw for pose in self._poses[start:]])
        return np.asarray(distances_m), np.asarray(yaws)

    def interpolate_poses(self, times_s: list[float]) -> list[PlanarPose]:
        """Return the poses at `times_s`, in a frame of their own: only their differences are meaningful."""
        return [self._interpolate_pose(time_s) for time_s in times_s]

    def _interpolate_pose(self, time_s: float) -> PlanarPose:
        index = bisect_left(self._times_s, time_s, hi=len(self._times_s) - 1)
        later = self._poses[index]
        if index == 0 or time_s >= self._times_s[index]:
            return later
        earlier = self._poses[index - 1]
        share = (self._times_s[index] - time_s) / (self._times_s[index] - self._times_s[index - 1])
        position = later.position + (earlier.position - later.position) * share
        return PlanarPose(position, later.yaw + (earlier.yaw - later.yaw) * share)

    def _remove_steps(self, increment: PlanarPose, time_s: float) -> PlanarPose:
        duration_s = time_s - self.end_s
        position, yaw = increment
        if self._raw_velocity is not None:
            # A real change of velocity differs from the accepted velocity, but then repeats the raw one.
            velocities = self._velocity, self._raw_velocity
            position_error = min(abs(position - velocity.position * duration_s) for velocity in velocities)
            # A stale or skipped sample changes an increment by up to its usual length.
            tolerance_m = MIN_POSITION_STEP_M + abs(self._velocity.position) * min(duration_s, MAX_STAMP_ERROR_S)
            if position_error > tolerance_m + MAX_ACCELERATION_M_PER_S2 * duration_s**2 / 2:
                self.last_step_s = time_s
                position = self._velocity.position * duration_s
                yaw = self._velocity.yaw * duration_s
            yaw_error = min(abs(yaw - velocity.yaw * duration_s) for velocity in velocities)
            is_abrupt = yaw_error > MIN_YAW_STEP_RAD + MAX_YAW_ACCELERATION_RAD_PER_S2 * duration_s**2 / 2
            if is_abrupt and abs(yaw) > MIN_YAW_STEP_RAD + abs(position) / MIN_TURNING_RADIUS_M:
                self.last_step_s = time_s
                yaw = self._velocity.yaw * duration_s
        self._raw_velocity = PlanarPose(increment.position / duration_s, increment.yaw / duration_s)
        self._velocity = PlanarPose(position / duration_s, yaw / duration_s)
        return PlanarPose(position, yaw)


def measure_forward_distance(motion: PlanarPose) -> float:
    """Return the signed length in metres of `motion` along its mean heading."""
    return motion.position.real * math.cos(motion.yaw / 2) + motion.position.imag * math.sin(motion.yaw / 2)
