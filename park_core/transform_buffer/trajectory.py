"""A sequence of stamped poses, and a test of whether another pose can continue it."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

import numpy as np

from park_core.arrays import NS_PER_S, Floats
from park_core.pose import Pose

POSITION_TOLERANCE_M = 0.3
ANGLE_TOLERANCE_RAD = 0.25
MAX_SPEED_M_PER_S = 20.0  # applies only until the velocity is known
MAX_ACCELERATION_M_PER_S2 = 10.0
MAX_TURN_RATE_RAD_PER_S = 1.5
VELOCITY_BASELINE_NS = NS_PER_S // 4
PERIOD_SAMPLE_COUNT = 9


@dataclass
class Trajectory:
    """Poses in ascending order of their stamps."""

    stamps: list[int] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)

    @property
    def duration_ns(self) -> int:
        """Time from the first stamp to the last."""
        return self.stamps[-1] - self.stamps[0]

    @property
    def period_ns(self) -> int:
        """Median interval between the latest stamps, or 0 if there is only one."""
        return median_low([end - start for start, end in pairwise(self.stamps[-PERIOD_SAMPLE_COUNT:])] or [0])

    def insert_pose(self, stamp_ns: int, pose: Pose) -> None:
        """Insert `pose`, replacing any that has the same stamp."""
        start = bisect_left(self.stamps, stamp_ns)
        end = bisect_right(self.stamps, stamp_ns, start)
        self.stamps[start:end] = [stamp_ns]
        self.poses[start:end] = [pose]

    def discard_before(self, stamp_ns: int) -> None:
        """Remove the poses that are older than `stamp_ns`."""
        count = bisect_left(self.stamps, stamp_ns)
        del self.stamps[:count], self.poses[:count]

    def is_continued_by(self, stamp_ns: int, pose: Pose) -> bool:
        """Return whether a vehicle could reach `pose` from the last pose at or before `stamp_ns`."""
        index = max(bisect_right(self.stamps, stamp_ns) - 1, 0)
        previous = self.poses[index]
        elapsed_s = abs(stamp_ns - self.stamps[index]) / NS_PER_S
        if compute_angle(previous, pose) > ANGLE_TOLERANCE_RAD + MAX_TURN_RATE_RAD_PER_S * elapsed_s:
            return False
        velocity, baseline_s = self.estimate_velocity(index)
        if baseline_s:
            reach_m = MAX_ACCELERATION_M_PER_S2 * elapsed_s * (elapsed_s + baseline_s) / 2
        else:
            reach_m = MAX_SPEED_M_PER_S * elapsed_s
        return math.dist(previous.position + velocity * elapsed_s, pose.position) <= POSITION_TOLERANCE_M + reach_m

    def estimate_velocity(self, index: int) -> tuple[Floats, float]:
        """Return the mean velocity (3,) in m/s up to pose `index`, and its baseline in seconds. Zeros if unknown."""
        start = bisect_right(self.stamps, self.stamps[index] - VELOCITY_BASELINE_NS) - 1
        if start < 0:
            return np.zeros(3), 0.0
        baseline_s = (self.stamps[index] - self.stamps[start]) / NS_PER_S
        return (self.poses[index].position - self.poses[start].position) / baseline_s, baseline_s


def compute_angle(first: Pose, second: Pose) -> float:
    """Return the angle of the rotation between two poses, in radians."""
    cosine = (float(np.vdot(first.rotation, second.rotation)) - 1) / 2
    return math.acos(min(max(cosine, -1.0), 1.0))
