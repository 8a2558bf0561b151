"""The localiser's own map of a drive: keyframes in a pose graph, and the slots that move with them."""

import math
from collections.abc import Sequence

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.planar import PlanarPose
from park_core.slot import FLOOR_TOLERANCE_M
from park_perception.localisation.loop_closure.pose_graph import MAP_FRAME, Constraint, PoseGraph
from park_perception.localisation.loop_closure.slot_table import SlotTable
from park_perception.localisation.tracking.smoother import LAG_KEYFRAMES, FixedLagSmoother
from park_perception.localisation.tracking.tracker import CornerTracker, TrackedSlot

KEYFRAME_SPACING_M = 1.5
RECENT_KEYFRAMES = 20  # the slots last seen from these are the query of a match; earlier ones are archived
SAME_SLOT_M = 0.6
OVERLAP_WIDTH_SHARE = 0.42  # of two slots' summed widths, between their midpoints. Neighbours are at 0.5
BLIND_DRIFT_FACTOR = 2.0  # a metre without landmarks counts this much more as drift distance
POSITION_SIGMA_PER_ROOT_M = 0.03
YAW_SIGMA_PER_ROOT_M = 0.002
ANCHOR_SIGMAS = 0.01, 0.001  # of the first keyframe, in metres and radians


class KeyframeMap:
    """`recent_slots` lie in a locally consistent frame. `archive` holds the older ones, which have drifted from it."""

    def __init__(self, smoother: FixedLagSmoother, tracker: CornerTracker) -> None:
        self.graph = PoseGraph()
        self.archive = SlotTable.from_tracks([])
        self.recent_slots: list[TrackedSlot] = []
        self._smoother = smoother
        self._tracker = tracker
        self._keyframe_distance_m = -math.inf
        self._keyframe_drift_m = 0.0
        self._synchronised_m = -math.inf

    @property
    def drift_distance_m(self) -> float:
        """The distance driven, weighted by how much the pose drifts over it."""
        return self._tracker.distance_m + BLIND_DRIFT_FACTOR * self._tracker.blind_distance_m

    @property
    def recent_since_ns(self) -> int:
        """The stamp of the oldest recent keyframe."""
        return self.graph.stamps_ns[-RECENT_KEYFRAMES:][0]

    def add_view(self, stamp_ns: int, height_m: float) -> bool:
        """Copy the smoother's estimates, and add a keyframe if one is due. Return whether a match may now differ."""
        is_keyframe = self._tracker.distance_m - self._keyframe_distance_m >= KEYFRAME_SPACING_M
        if is_keyframe:
            self._add_keyframe(stamp_ns)
        has_new_slots = self._synchronise_slots(height_m)
        if is_keyframe:
            self._archive_slots(self.graph.last_number - RECENT_KEYFRAMES, stamp_ns)
        return is_keyframe or has_new_slots

    def synchronise_keyframes(self) -> None:
        """Copy the smoothed poses of the keyframes within the lag, and their relative motions, to the graph."""
        graph = self.graph
        numbers = range(max(graph.first_number, graph.last_number - LAG_KEYFRAMES + 1), graph.last_number + 1)
        for number in numbers:
            graph.poses[number - graph.first_number] = self._smoother.get_keyframe_pose(number)
        for number in numbers[1:]:
            if constraint := graph.get_constraint(number - 1, number):
                motion = graph.get_pose(number - 1).compute_motion(graph.get_pose(number))
                graph.set_constraint(constraint._replace(motion=motion))

    def start_graph(self, stamp_ns: int) -> None:
        """Fix all keyframes and slots, and start a new graph at the next view."""
        self._archive_slots(self.graph.last_number + 1, stamp_ns)
        self.graph = PoseGraph(self.graph.last_number + 1)
        self._tracker.reset_landmarks()
        self._keyframe_distance_m = -math.inf

    def move_keyframes(self, transforms: Sequence[PlanarPose]) -> None:
        """Move each keyframe and its slots by its entry of `transforms`. Later keyframes take the last entry."""
        graph = self.graph
        last_index = len(transforms) - 1
        graph.poses = [transforms[min(index, last_index)] @ pose for index, pose in enumerate(graph.poses)]
        for slot in self.recent_slots:
            slot.entrance = transforms[min(slot.keyframe_number - graph.first_number, last_index)].apply(slot.entrance)
        is_movable = self.archive.keyframe_numbers >= graph.first_number
        indices = np.minimum(self.archive.keyframe_numbers[is_movable] - graph.first_number, last_index)
        positions, yaws = (np.array(column)[indices, None] for column in zip(*transforms, strict=True))
        self.archive.entrances[is_movable] = self.archive.entrances[is_movable] * np.exp(1j * yaws) + positions
        self._smoother.apply_transform(transforms[-1])

    def relocate_map(self, transform: PlanarPose, height_offset_m: float) -> None:
        """Move everything rigidly, fixed slots included, and detach the graph from the map frame."""
        is_fixed = self.archive.keyframe_numbers < self.graph.first_number
        self.archive.entrances[is_fixed] = transform.apply(self.archive.entrances[is_fixed])
        self.move_keyframes([transform])
        self.archive.heights_m += height_offset_m
        for slot in self.recent_slots:
            slot.height_m += height_offset_m
        self.graph.remove_map_constraints()

    def _add_keyframe(self, stamp_ns: int) -> None:
        graph = self.graph
        graph.add_keyframe(stamp_ns, self._smoother.pose)
        number = graph.last_number
        self._smoother.add_keyframe(number)
        if number == graph.first_number:
            graph.set_constraint(Constraint(MAP_FRAME, number, self._smoother.pose, *ANCHOR_SIGMAS))
        else:
            root_distance = math.sqrt(self.drift_distance_m - self._keyframe_drift_m)
            sigmas = POSITION_SIGMA_PER_ROOT_M * root_distance, YAW_SIGMA_PER_ROOT_M * root_distance
            graph.set_constraint(Constraint(number - 1, number, PlanarPose(), *sigmas))
        self.synchronise_keyframes()
        self._keyframe_distance_m = self._tracker.distance_m
        self._keyframe_drift_m = self.drift_distance_m

    def _synchronise_slots(self, height_m: float) -> bool:
        """Update the recent slots that were seen since the previous call. Return whether any is new."""
        has_new_slots = False
        for key, slot in self._tracker.slots.items():
            if slot.is_confirmed and slot.last_seen_m >= self._synchronised_m:
                slot.entrance = self._smoother.landmarks[list(key)]
                slot.keyframe_number = self.graph.last_number
                if slot not in self.recent_slots:
                    slot.height_m = height_m
                    has_new_slots |= self._insert_recent_slot(slot)
        self._synchronised_m = self._tracker.distance_m
        return has_new_slots

    def _insert_recent_slot(self, slot: TrackedSlot) -> bool:
        """Add `slot` in place of the recent slots that it overlaps, unless one is better supported. Return whether."""
        entrances = np.array([other.entrance for other in self.recent_slots], complex).reshape(-1, 2)
        widths_m = np.abs(entrances[:, 1] - entrances[:, 0]) + abs(slot.entrance[1] - slot.entrance[0])
        distances_m = np.abs(entrances.mean(axis=1) - slot.entrance.mean())
        rivals = [self.recent_slots[index] for index in np.flatnonzero(distances_m < OVERLAP_WIDTH_SHARE * widths_m)]
        if any(rival.support >= slot.support for rival in rivals):
            return False
        self.recent_slots = [other for other in self.recent_slots if other not in rivals] + [slot]
        return True

    def _archive_slots(self, before_number: int, stamp_ns: int) -> None:
        """Archive the recent slots last seen before keyframe `before_number`, unless the archive has them."""
        expired = [slot for slot in self.recent_slots if slot.keyframe_number < before_number]
        if not expired:
            return
        self.recent_slots = [slot for slot in self.recent_slots if slot.keyframe_number >= before_number]
        drift_origin_m = self.drift_distance_m - RECENT_KEYFRAMES * KEYFRAME_SPACING_M
        table = SlotTable.from_tracked_slots(expired, stamp_ns / NS_PER_S, drift_origin_m)
        archive = self.archive
        is_same = np.abs(table.midpoints[:, None] - archive.midpoints) < SAME_SLOT_M
        is_same &= np.abs(table.heights_m[:, None] - archive.heights_m) < FLOOR_TOLERANCE_M
        # Coincidence with a slot that the pose has drifted from may be an alias of its neighbour.
        is_same &= archive.drift_origins_m >= drift_origin_m - RECENT_KEYFRAMES * KEYFRAME_SPACING_M
        rows, archive_rows = np.nonzero(is_same)
        archive.state_signs[archive_rows] = table.state_signs[rows]
        archive.state_times_s[archive_rows] = table.state_times_s[rows]
        self.archive = archive.concatenate_rows(table.select_rows(~is_same.any(axis=1)))
