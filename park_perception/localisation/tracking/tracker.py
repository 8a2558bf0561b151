"""Associates each view's entrance corners with the smoother's landmarks, and updates the smoother."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Indices, Mask
from park_core.fusion import OccupancyEvidence
from park_core.planar import PlanarPose, Points
from park_core.slot import Sighting
from park_perception.localisation.tracking.smoother import MAX_LANDMARKS, FixedLagSmoother
from park_perception.localisation.tracking.visual_motion import ViewCorners

MAX_SIGHTINGS = 10  # per view, the most precise. Their corners must fit into MAX_LANDMARKS
SAME_CORNER_M = 0.05
MIN_ENTRANCE_WIDTH_M = 1.0
SIGMA_GROWTH_PER_M = 14.0  # distortion: the error of a distant corner does not average out over views
INDEPENDENT_VIEW_DISTANCE_M = 0.25  # closer views share their errors, and so their weight
MIN_VIEW_WEIGHT = 0.15
MATCH_GATE_M = 0.5
MAX_GATE_WIDENING_M = 0.4
MAX_RECOVERY_SHIFT_M = 1.15  # under half the width of a slot
MAX_RECOVERY_YAW_RAD = 0.35
MIN_RECOVERY_GAIN = 1.5  # in corners
LANDMARK_EXPIRY_M = 15.0  # driven since it was last seen
MIN_CONFIRMED_SUPPORT = 2.4
MAX_CLOSE_SIGMA_M = 0.12
MAX_ROW_PRIOR_SIGMA_M = 0.09


@dataclass(eq=False)
class TrackedSlot:
    """A slot whose two entrance corners are, or were, landmarks of the smoother."""

    support: float = 0.0  # the summed confidence of its close sightings
    min_sigma_m: float = math.inf
    occupancy: OccupancyEvidence = field(default_factory=OccupancyEvidence)
    last_seen_m: float = 0.0  # on `CornerTracker.distance_m`
    has_row_prior: bool = False
    # The back end sets the remaining fields.
    entrance: Points = field(default_factory=lambda: np.zeros(2, complex))
    height_m: float = 0.0
    keyframe_number: int = 0

    @property
    def is_confirmed(self) -> bool:
        """Whether it was seen often and closely enough to be matched with a map."""
        return self.support >= MIN_CONFIRMED_SUPPORT


class CornerTracker:
    """Maintains the smoother's landmarks, and the slots that they form."""

    def __init__(self, smoother: FixedLagSmoother) -> None:
        self.slots: dict[tuple[int, int], TrackedSlot] = {}  # by the landmark indices of the entrance
        self.distance_m = 0.0  # driven, in either direction
        self.blind_distance_m = 0.0  # the part of it without a matched corner
        self._smoother = smoother
        self._next_id = itertools.count()
        self._ids = np.zeros(MAX_LANDMARKS, int)
        self._last_seen_m = np.full(MAX_LANDMARKS, -np.inf)

    def reset_landmarks(self) -> None:
        """Discard all landmarks and slots."""
        self._last_seen_m[:] = -np.inf
        self.slots.clear()

    def add_view(self, time_s: float, sightings: Sequence[Sighting], distance_m: float) -> ViewCorners:
        """Fuse `sightings` in the view's frame, taken `distance_m` after the previous view. Return their corners."""
        self.distance_m += distance_m
        if not sightings:
            self.blind_distance_m += distance_m
            return ViewCorners(time_s, [], np.zeros(0, complex), np.zeros(0))
        sightings = sorted(sightings, key=lambda sighting: sighting.sigma_m)[:MAX_SIGHTINGS]
        corners = [complex(x, y) for sighting in sightings for x, y, _ in sighting.outline.vertices[:2]]
        point_indices, source_indices = _merge_shared_corners(corners)
        points = np.array([corners[index] for index in source_indices])
        sigmas_m = np.array([_inflate_sigma(sightings[index // 2].sigma_m) for index in source_indices])

        indices, match_count = self._associate_corners(points, sigmas_m, corners)
        if not match_count:
            self.blind_distance_m += distance_m
        view_weight = min(1.0, max(MIN_VIEW_WEIGHT, distance_m / INDEPENDENT_VIEW_DISTANCE_M))
        variances = sigmas_m**2
        self._smoother.update_landmarks(indices, points, variances / view_weight)
        self._update_slots(round(time_s * NS_PER_S), sightings, indices[point_indices].tolist())
        return ViewCorners(time_s, self._ids[indices].tolist(), points, variances)

    def apply_row_priors(self) -> None:
        """Apply the row prior once per slot, when the slot has been seen from close by."""
        landmarks = self._smoother.landmarks
        for (first, second), slot in self.slots.items():
            if slot.is_confirmed and not slot.has_row_prior and slot.min_sigma_m < MAX_ROW_PRIOR_SIGMA_M:
                slot.has_row_prior = True
                if abs(landmarks[second] - landmarks[first]) > MIN_ENTRANCE_WIDTH_M:
                    self._smoother.update_row_direction(first, second)

    def _associate_corners(self, points: Points, sigmas_m: Floats, corners: list[complex]) -> tuple[Indices, int]:
        """Return a distinct landmark index for each corner, and how many existed. The others are new landmarks."""
        gates_m = MATCH_GATE_M + np.minimum(2 * sigmas_m, MAX_GATE_WIDENING_M)
        is_active = self._last_seen_m > self.distance_m - LANDMARK_EXPIRY_M
        indices, is_matched = self._match_corners(points, gates_m, is_active)
        if 2 * np.count_nonzero(is_matched) <= len(points) and self._recover_pose(
            points, np.reshape(corners, (-1, 2)), is_active
        ):
            indices, is_matched = self._match_corners(points, gates_m, is_active)
        unmatched = [index for index, has_match in enumerate(is_matched.tolist()) if not has_match]
        if unmatched:
            self._last_seen_m[indices[is_matched]] = np.inf
            indices[unmatched] = [
                self._create_landmark(point) for point in self._smoother.pose.apply(points[unmatched])
            ]
        self._last_seen_m[indices] = self.distance_m
        return indices, len(points) - len(unmatched)

    def _create_landmark(self, position: complex) -> int:
        """Replace the least recently seen landmark, and return its index."""
        index = int(self._last_seen_m.argmin())
        self._last_seen_m[index] = np.inf
        self._ids[index] = next(self._next_id)
        self._smoother.reset_landmark(index, position)
        self.slots = {key: slot for key, slot in self.slots.items() if index not in key}
        return index

    def _match_corners(self, points: Points, gates_m: Floats, is_active: Mask) -> tuple[Indices, Mask]:
        """Return each corner's nearest landmark, and whether the two are mutually nearest and within the gate."""
        landmarks = np.where(is_active, self._smoother.landmarks, np.inf)
        distances = np.abs(self._smoother.pose.apply(points)[:, None] - landmarks)
        indices = distances.argmin(axis=1)
        rows = np.arange(len(points))
        return indices, (distances.argmin(axis=0)[indices] == rows) & (distances[rows, indices] < gates_m)

    def _recover_pose(self, points: Points, entrances: Points, is_active: Mask) -> bool:
        """After a wrong prediction, find the pose that aligns one sighted entrance, and most corners."""
        keys = [key for key in self.slots if is_active[key[0]] and is_active[key[1]]]
        if not keys:
            return False
        pose, tracked = self._smoother.pose, self._smoother.landmarks[np.array(keys)]
        yaws = np.angle(np.diff(tracked).T * np.conj(np.diff(entrances) * pose.rotation))
        rotations = np.exp(1j * yaws) * pose.rotation
        shifts = tracked.mean(axis=1) - rotations * entrances.mean(axis=1)[:, None] - pose.position
        is_near = (np.abs(yaws) < MAX_RECOVERY_YAW_RAD) & (np.abs(shifts) < MAX_RECOVERY_SHIFT_M)
        # The first candidate is the prediction itself.
        yaws = np.append(0.0, yaws[is_near])
        shifts = np.append(0j, shifts[is_near])
        candidates = (np.exp(1j * yaws) * pose.rotation)[:, None] * points + (pose.position + shifts)[:, None]
        distances = np.abs(candidates[..., None] - self._smoother.landmarks[is_active]).min(axis=-1)
        scores = np.maximum(0.0, 1 - (distances / MATCH_GATE_M) ** 2).sum(axis=1)
        best = int(scores.argmax())
        if scores[best] < scores[0] + MIN_RECOVERY_GAIN:
            return False
        shift, yaw = complex(shifts[best]), float(yaws[best])
        self._smoother.reset_pose(PlanarPose(pose.position + shift, pose.yaw + yaw), abs(shift), abs(yaw))
        return True

    def _update_slots(self, stamp_ns: int, sightings: Sequence[Sighting], landmark_indices: list[int]) -> None:
        keys = zip(landmark_indices[::2], landmark_indices[1::2], strict=True)
        for sighting, key in zip(sightings, keys, strict=True):
            slot = self.slots.get(key) or self.slots.setdefault(key, TrackedSlot())
            slot.last_seen_m = self.distance_m
            if sighting.sigma_m <= MAX_CLOSE_SIGMA_M:
                slot.support += sighting.confidence
                slot.min_sigma_m = min(slot.min_sigma_m, sighting.sigma_m)
                slot.occupancy.add_sighting(sighting, stamp_ns)


def _merge_shared_corners(corners: list[complex]) -> tuple[list[int], list[int]]:
    """Merge the corners that adjacent slots share, since each is one measurement.

    Return the index of each corner's point, and the index of each point's first corner.
    """
    point_indices: list[int] = []
    source_indices: list[int] = []
    for corner_index, corner in enumerate(corners):
        for point_index, source_index in enumerate(source_indices):
            if abs(corner - corners[source_index]) < SAME_CORNER_M:
                point_indices.append(point_index)
                break
        else:
            point_indices.append(len(source_indices))
            source_indices.append(corner_index)
    return point_indices, source_indices


def _inflate_sigma(sigma_m: float) -> float:
    return sigma_m * max(1.0, SIGMA_GROWTH_PER_M * sigma_m)
