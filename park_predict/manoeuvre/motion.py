"""The vehicle's speed and standstill time, from the poses of its views."""

import math
from collections import deque

from park_core.arrays import NS_PER_S
from park_core.pose import Pose
from park_core.slot import Observation

SPEED_WINDOW_NS = 6 * NS_PER_S // 10
MAX_SPEED_M_PER_S = 20.0  # a faster step is a jump of the pose
STANDSTILL_RADIUS_M = 0.04  # a driver creeps the last half metre into a slot at 0.05 m/s
MAP_STANDSTILL_RADIUS_M = 0.12  # without odometry, the pose is noisy
MAX_SAMPLE_COUNT = 100


class MotionEstimator:
    """Uses the odometry's poses where views have them, because those do not jump."""

    def __init__(self) -> None:
        self.speed_m_per_s = 0.0  # along the vehicle's x axis, so negative in reverse
        self.standstill_s = 0.0  # how long the vehicle has stayed within `STANDSTILL_RADIUS_M`
        self._samples: deque[tuple[int, Pose]] = deque(maxlen=MAX_SAMPLE_COUNT)
        self._standstill_start = 0, Pose.planar()

    def add_observation(self, observation: Observation) -> None:
        """Update both estimates with the vehicle's newest view."""
        stamp_ns, pose = observation.stamp_ns, observation.odom_viewpoint or observation.viewpoint
        if self._samples and stamp_ns < self._samples[-1][0]:
            self._samples.clear()
        radius_m = STANDSTILL_RADIUS_M if observation.odom_viewpoint else MAP_STANDSTILL_RADIUS_M
        if not self._samples or math.dist(pose.position, self._standstill_start[1].position) > radius_m:
            self._standstill_start = stamp_ns, pose
        self.standstill_s = (stamp_ns - self._standstill_start[0]) / NS_PER_S
        self._samples.append((stamp_ns, pose))
        while len(self._samples) > 2 and stamp_ns - self._samples[1][0] >= SPEED_WINDOW_NS:
            self._samples.popleft()
        first_ns, first_pose = self._samples[0]
        forward_m = float((pose.position - first_pose.position) @ pose.rotation[:, 0])
        speed_m_per_s = forward_m * NS_PER_S / max(stamp_ns - first_ns, SPEED_WINDOW_NS // 3)
        self.speed_m_per_s = speed_m_per_s if abs(speed_m_per_s) <= MAX_SPEED_M_PER_S else 0.0
