"""The history of one moving tf link.

A transform that does not continue the history is held as a candidate. If the history continues after all, the
candidate was late, an outlier, or from a second publisher. If the candidate continues instead, it is a real change:
a jump of the localisation, a new parent, or a bag that starts again.
"""

import math
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.transform_buffer.trajectory import Trajectory, compute_angle

HISTORY_NS = 10 * NS_PER_S
RESTART_NS = NS_PER_S  # a shorter step back in time is always a late transform
MIN_CONFIRMATION_NS = 3 * NS_PER_S // 10
MIN_CONFIRMATION_PERIODS = 1.5
MIN_GAP_NS = 2 * NS_PER_S
MIN_GAP_PERIODS = 5
MIN_GAP_DISTANCE_M = 1.0
ANGLE_LEVER_M = 3.0  # converts an angle into a comparable distance
CLOCK_SAMPLE_COUNT = 5


class MissingTransformError(InputError):
    """The frames are not connected, or not at the requested time."""


@dataclass
class Link:
    """The poses of `child` in `parent` over the last `HISTORY_NS`. A static link has one pose."""

    parent: str
    child: str
    history: Trajectory
    is_static: bool = False
    uses_receive_times: bool = False  # its publisher leaves the stamps at 0
    restart_count: int = 0
    outlier_count: int = 0
    last_outlier_ns: int = 0  # the history's newest stamp at that time
    conflicting_parent: str = ""
    longest_gap_ns: int = 0  # of those that a lookup has fallen into
    clock_offsets_ns: deque[int] = field(default_factory=lambda: deque(maxlen=CLOCK_SAMPLE_COUNT))
    _candidate: Trajectory | None = None
    _candidate_parent: str = ""

    def add_pose(self, parent: str, stamp_ns: int, pose: Pose, reject_outliers: bool) -> None:
        """Add a pose to the history or to the candidate. Without `reject_outliers`, only its stamp is checked."""
        if self._is_candidate_continued(parent, stamp_ns, pose, reject_outliers):
            self._extend_candidate(stamp_ns, pose, reject_outliers)
            return
        step_ns = stamp_ns - self.history.stamps[-1]
        is_in_sequence = parent == self.parent and step_ns >= -RESTART_NS
        if is_in_sequence and reject_outliers:
            is_in_sequence = step_ns <= HISTORY_NS and self.history.is_continued_by(stamp_ns, pose)
        if not is_in_sequence or step_ns > 0:
            self._discard_candidate(reject_outliers)
        if is_in_sequence:
            self._insert_pose(stamp_ns, pose)
        else:
            self._candidate = Trajectory([stamp_ns], [pose])
            self._candidate_parent = parent

    def interpolate_pose(self, stamp_ns: int | None) -> Pose:
        """Return the pose at `stamp_ns`, or the latest one for None. Raise `MissingTransformError` if it is unknown."""
        stamps, poses = self.history.stamps, self.history.poses
        if self.is_static or stamp_ns is None:
            return poses[-1]
        if not stamps[0] <= stamp_ns <= stamps[-1]:
            raise MissingTransformError(
                f"'{self.parent}' to '{self.child}' is known from {stamps[0] / NS_PER_S:.3f} to "
                f"{stamps[-1] / NS_PER_S:.3f} s, not at {stamp_ns / NS_PER_S:.3f} s"
            )
        if self._is_restart_pending() and stamp_ns < stamps[-1] - RESTART_NS:
            raise MissingTransformError(f"the stamps of '{self.parent}' to '{self.child}' have stepped back")
        index = bisect_left(stamps, stamp_ns)
        if stamps[index] == stamp_ns:
            return poses[index]
        interval_ns = stamps[index] - stamps[index - 1]
        if self._is_gap(interval_ns, poses[index - 1], poses[index]):
            self.longest_gap_ns = max(self.longest_gap_ns, interval_ns)
            raise MissingTransformError(
                f"'{self.parent}' to '{self.child}' has a gap of {interval_ns / NS_PER_S:.1f} s "
                f"around {stamp_ns / NS_PER_S:.3f} s"
            )
        return poses[index - 1].interpolate_to(poses[index], (stamp_ns - stamps[index - 1]) / interval_ns)

    def _is_gap(self, interval_ns: int, start: Pose, end: Pose) -> bool:
        """Return whether the publisher paused while the frame moved, so that interpolation would be a guess."""
        return (
            interval_ns > MIN_GAP_NS
            and interval_ns > MIN_GAP_PERIODS * self.history.period_ns
            and math.dist(start.position, end.position) > MIN_GAP_DISTANCE_M
        )

    def _is_restart_pending(self) -> bool:
        """Return whether the candidate lies in the past, and the history has not continued since it began."""
        if self._candidate is None or self._candidate_parent != self.parent:
            return False
        return self._candidate.stamps[0] < self.history.stamps[-1] - RESTART_NS

    def _insert_pose(self, stamp_ns: int, pose: Pose) -> None:
        self.history.insert_pose(stamp_ns, pose)
        latest_stamps = self.history.stamps[-2:]  # one stamp that is ahead of time must not expire the history
        self.history.discard_before(min(latest_stamps[-1], latest_stamps[0] + NS_PER_S) - HISTORY_NS)

    def _is_candidate_continued(self, parent: str, stamp_ns: int, pose: Pose, reject_outliers: bool) -> bool:
        candidate, history = self._candidate, self.history
        if candidate is None or parent != self._candidate_parent or stamp_ns <= candidate.stamps[-1]:
            return False
        if reject_outliers and not candidate.is_continued_by(stamp_ns, pose):
            return False
        if self._is_restart_pending():
            return stamp_ns - candidate.stamps[-1] <= history.stamps[-1] - stamp_ns  # nearer to it in time
        if parent != self.parent or stamp_ns - history.stamps[-1] > HISTORY_NS:
            return True
        velocity, _ = history.estimate_velocity(-1)

        def measure_error_m(trajectory: Trajectory) -> float:
            last = trajectory.poses[-1]
            predicted = last.position + velocity * (stamp_ns - trajectory.stamps[-1]) / NS_PER_S
            return math.dist(predicted, pose.position) + ANGLE_LEVER_M * compute_angle(last, pose)

        return measure_error_m(candidate) < measure_error_m(history)

    def _extend_candidate(self, stamp_ns: int, pose: Pose, reject_outliers: bool) -> None:
        candidate, stamps = self._candidate, self.history.stamps
        assert candidate is not None
        candidate.insert_pose(stamp_ns, pose)
        period_ns = min(self.history.period_ns, NS_PER_S)
        if candidate.duration_ns < max(MIN_CONFIRMATION_NS, MIN_CONFIRMATION_PERIODS * period_ns):
            return
        if self._is_restart_pending():
            index = bisect_left(stamps, candidate.stamps[0])
            if index and stamp_ns < stamps[index]:  # it fills one gap of the history, so it is no restart
                if index == len(stamps) - 1:  # the newest stamp alone was ahead of time
                    del stamps[-1], self.history.poses[-1]
                self._discard_candidate(reject_outliers)
                return
            self.restart_count += 1
            self.history = candidate
        elif self._candidate_parent != self.parent or len(stamps) == 1:
            self.parent = self._candidate_parent
            self.history = candidate
        else:
            for sample in zip(candidate.stamps, candidate.poses, strict=True):
                self._insert_pose(*sample)
        self._candidate = None

    def _discard_candidate(self, reject_outliers: bool) -> None:
        """Insert the candidate's poses if they were only late, and count the others as outliers."""
        candidate, is_late = self._candidate, self._is_restart_pending()
        if candidate is None:
            return
        self._candidate = None
        for stamp_ns, pose in zip(candidate.stamps, candidate.poses, strict=True):
            is_in_range = is_late and stamp_ns >= self.history.stamps[-1] - HISTORY_NS
            if is_in_range and (not reject_outliers or self.history.is_continued_by(stamp_ns, pose)):
                self._insert_pose(stamp_ns, pose)
                continue
            self.last_outlier_ns = self.history.stamps[-1]
            if self._candidate_parent == self.parent:
                self.outlier_count += 1
            else:
                self.conflicting_parent = self._candidate_parent
