"""Follows a localiser of the user's: its frame stays the layer's frame, and the slots follow its jumps."""

from collections import deque

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.correction import Correction
from park_core.planar import PlanarPose
from park_core.pose import Pose
from park_core.settings import Vehicle

VIEW_MARGINS_M = 2.35, -3.05  # how far slots are seen ahead of the front bumper and behind the rear bumper
MIN_JUMP_M = 0.25  # a shorter step is noise
MIN_RELOCATION_M = 0.7  # a shorter step corrects drift, and moves only the slots just seen
JUST_SEEN_NS = 3 * NS_PER_S
SCALE_CHORD_M = 10.0
MIN_SCALE_DISTANCE_M = 20.0
PATH_PERIOD_NS = NS_PER_S // 3
MAX_PATH_SAMPLES = 600


class ExternalLocaliser:
    """Converts the steps of the user's pose that odometry does not share into corrections of the slot map."""

    def __init__(self, vehicle: Vehicle) -> None:
        bumpers_m = vehicle.length_m - vehicle.rear_overhang_m, -vehicle.rear_overhang_m
        self._view_points = np.array([[x + margin, 0, 0] for x, margin in zip(bumpers_m, VIEW_MARGINS_M, strict=True)])
        self._relocations = Pose.planar()  # all since the drive began
        self._chord_start: tuple[Pose, Pose] | None = None  # in the map, and in the odometry's frame
        self._path: deque[tuple[int, PlanarPose]] = deque(maxlen=MAX_PATH_SAMPLES)  # by ascending exposure time
        self._latency_ns = 0
        self._map_distance_m = 0.0
        self._odometry_distance_m = 0.0

    @property
    def odometry_scale(self) -> float | None:
        """The distance in the map per odometry distance; None until enough has been driven."""
        if self._odometry_distance_m < MIN_SCALE_DISTANCE_M:
            return None
        return self._map_distance_m / self._odometry_distance_m

    def detect_jump(self, stamp_ns: int, pose: Pose, predicted_pose: Pose, is_exact: bool) -> Correction:
        """Compare the vehicle's `pose` with `predicted_pose`, where it would be without a jump.

        `is_exact`: the prediction is from odometry, and not from the cameras, so small steps are meaningful.
        """
        jump_m = self._measure_jump(pose, predicted_pose)
        if jump_m < (MIN_JUMP_M if is_exact else MIN_RELOCATION_M):
            return Correction()
        self._chord_start = None
        transform = pose @ predicted_pose.inverse()
        if jump_m < MIN_RELOCATION_M:
            return Correction.from_transform(transform, stamp_ns - JUST_SEEN_NS)
        self._relocations = transform @ self._relocations
        return Correction.from_transform(transform, is_relocation=True)

    def restart_drive(self, pose: Pose) -> Correction:
        """Undo all relocations, because a looped bag starts again as it did before. `pose` is the first new one."""
        transform = self._relocations.inverse()
        self._relocations = Pose.planar()
        self._chord_start = None
        self._path.clear()
        if self._measure_jump(transform @ pose, pose) < MIN_JUMP_M:
            return Correction()
        return Correction.from_transform(transform, is_relocation=True)

    def follow_latency(self, stamp_ns: int, exposure_ns: int, pose: Pose, correction: Correction) -> Correction:
        """Record `pose`. If the latency has changed, return the correction that moves earlier slots along the path.

        Otherwise return `correction`, which is that of a jump at this view.
        """
        if correction.is_relocation:
            self._path.clear()
        change_ns = stamp_ns - exposure_ns - self._latency_ns
        self._latency_ns = stamp_ns - exposure_ns
        if not self._path or exposure_ns - self._path[-1][0] >= (1 if change_ns else PATH_PERIOD_NS):
            self._path.append((exposure_ns, PlanarPose.from_pose(pose)))
        if not change_ns or correction.transforms or len(self._path) < 2:
            return correction
        times_ns = np.array([time_ns - exposure_ns for time_ns, _ in self._path])
        positions = np.array([sample.position for _, sample in self._path])
        yaws = np.unwrap([sample.yaw for _, sample in self._path])
        # A view that was placed at one of these times was exposed `change_ns` earlier.
        new_positions = np.interp(times_ns - change_ns, times_ns, positions).tolist()
        new_yaws = np.interp(times_ns - change_ns, times_ns, yaws).tolist()
        transforms = [
            (PlanarPose(position, yaw) @ sample.inverse()).to_pose()
            for position, yaw, (_, sample) in zip(new_positions, new_yaws, self._path, strict=True)
        ]
        stamps_ns = [time_ns + self._latency_ns - change_ns for time_ns, _ in self._path]
        return Correction(stamps_ns, transforms, until_ns=stamp_ns)

    def update_scale(self, pose: Pose, odometry_pose: Pose) -> None:
        """Accumulate `odometry_scale` from the vehicle's poses in the map and in the odometry's frame."""
        if self._chord_start:
            start, odometry_start = self._chord_start
            odometry_chord_m = float(np.linalg.norm(odometry_pose.position - odometry_start.position))
            if odometry_chord_m < SCALE_CHORD_M:
                return
            self._odometry_distance_m += odometry_chord_m
            self._map_distance_m += float(np.linalg.norm(pose.position - start.position))
        self._chord_start = pose, odometry_pose

    def _measure_jump(self, first: Pose, second: Pose) -> float:
        """Return how far, in metres, the ends of the view lie apart between two poses of the vehicle."""
        offsets = first.apply(self._view_points) - second.apply(self._view_points)
        return float(np.sqrt(np.square(offsets).sum(axis=1).max()))
