"""Loop closure and relocalisation. Their work is split into bounded steps, so that no view waits for a whole search."""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.correction import Correction
from park_core.planar import PlanarPose, wrap_angle
from park_core.slot import FLOOR_TOLERANCE_M
from park_perception.localisation.loop_closure.keyframes import KeyframeMap
from park_perception.localisation.loop_closure.matching import (
    MIN_INLIER_COUNT,
    SEARCH_SIGMAS,
    Match,
    PosePrior,
    SlotMatcher,
)
from park_perception.localisation.loop_closure.pose_graph import MAP_FRAME, Constraint
from park_perception.localisation.loop_closure.slot_table import SlotTable
from park_perception.localisation.tracking.front_end import FrontEnd
from park_perception.slot_map import Track

MIN_POSITION_SIGMA_M = 0.1
POSITION_SIGMA_PER_M = 0.007  # of drift distance
MAX_POSITION_SIGMA_M = 8.0
MIN_YAW_SIGMA_RAD = 0.02
YAW_SIGMA_PER_M = 4e-4
MIN_CLOSURE_DRIFT_M = 25.0  # a match after a shorter drift distance only tracks the map
MAX_REGISTERED_SIGMA_M = 0.45  # beyond it, a sighting must not be averaged with an old slot's position
MAX_REANCHOR_SIGMA_M = 1.2  # beyond it, a sighting may well coincide with an old slot's neighbour
MATCH_SIGMA_M = 0.08
MAX_TRACKING_SHIFT_M = 0.3  # a smaller correction moves only the pose
VIEW_RANGE_M = 10.0
REFERENCE_RANGE_M = 45.0  # covers the recent slots
MIN_HINT_SIGMAS = 1.0, 0.15  # in metres and radians
MAX_HINT_DISAGREEMENT_SIGMAS = 3.0
UNLOCALISED_SIGMAS = 1000.0, math.pi

type Task = Generator[None, None, Correction]


class _Hint(NamedTuple):
    prior: PosePrior
    position: complex  # of the vehicle in its own frame, when the hint came


class BackEnd:
    """Matches the recent slots with this drive's older ones and with a stored site, and corrects the front end."""

    def __init__(self, front_end: FrontEnd, stored_tracks: Sequence[Track]) -> None:
        self.closure_count = 0
        self.has_stored_site = bool(stored_tracks)
        self.height_offset_m = 0.0  # of the layer's frame from the odometry's
        self._smoother = front_end.smoother
        self._map = KeyframeMap(front_end.smoother, front_end.tracker)
        self._site = SlotTable.from_tracks(stored_tracks) if stored_tracks else None  # until the pose in it is known
        self._hint: _Hint | None = None
        self._task: Task | None = None
        self._is_search_due = False
        self._nearby_sigma_m = 0.0  # of the position, relative to the archived slots nearby
        self._matched_drift_m = 0.0
        self._unlocalised_since_ns = 0
        self._start_pose = PlanarPose()
        self._stamp_ns = 0
        self._height_m = 0.0

    @property
    def is_relocalising(self) -> bool:
        """Whether there is a site in which the pose is not known yet."""
        return self._site is not None

    def get_sigmas(self) -> tuple[float, float]:
        """Return the standard deviations of the position (m) and the yaw (rad) in the site's frame."""
        if self.is_relocalising:
            return UNLOCALISED_SIGMAS
        return _compute_drift_sigmas(self._map.drift_distance_m - self._matched_drift_m)

    def restrict_association(self, correction: Correction) -> Correction:
        """Return `correction` with the fields that say which slots the pose is accurate enough to be matched to."""
        if self.is_relocalising and self._unlocalised_since_ns:
            return replace(correction, hides_stored_slots=True, match_since_ns=self._unlocalised_since_ns)
        if self._map.graph.poses and self._nearby_sigma_m > MAX_REGISTERED_SIGMA_M:
            reanchors = self._nearby_sigma_m <= MAX_REANCHOR_SIGMA_M
            correction = replace(correction, match_since_ns=self._map.recent_since_ns, reanchors_old_slots=reanchors)
        return replace(correction, hides_stored_slots=True) if self.is_relocalising else correction

    def set_hint(self, pose: PlanarPose, position_sigma_m: float, yaw_sigma_rad: float, own_pose: PlanarPose) -> None:
        """Search first where `own_pose`, in the front end's frame, is `pose` in the site's frame."""
        position_sigma_m = max(position_sigma_m, MIN_HINT_SIGMAS[0])
        yaw_sigma_rad = max(yaw_sigma_rad, MIN_HINT_SIGMAS[1])
        if not self.is_relocalising:
            position, yaw = own_pose.compute_motion(pose)
            sigmas = math.hypot(abs(position) / position_sigma_m, wrap_angle(yaw) / yaw_sigma_rad)
            if sigmas < MAX_HINT_DISAGREEMENT_SIGMAS or not len(self._map.archive):
                return
            self._map.recent_slots.clear()
            self._map.start_graph(self._stamp_ns)
            self._site, self._map.archive = self._map.archive, SlotTable.from_tracks([])
            self._unlocalised_since_ns = self._stamp_ns + 1
        self._hint = _Hint(PosePrior(pose @ own_pose.inverse(), position_sigma_m, yaw_sigma_rad), own_pose.position)
        self._task = None
        self._is_search_due = True

    def restart_drive(self) -> None:
        """Return to the first pose, as a looped bag does. What is mapped stays fixed."""
        self._map.start_graph(self._stamp_ns)
        self._smoother.reset_pose(self._start_pose)
        self._task = None
        self._hint = None
        self._nearby_sigma_m = 0.0
        self._matched_drift_m = self._map.drift_distance_m
        self._map.archive.drift_origins_m[:] = self._matched_drift_m

    def discard_slots(self) -> None:
        """Discard the slots that this drive has added, after the view's scale has changed."""
        self._map.recent_slots.clear()
        self._map.archive = self._map.archive.select_rows(self._map.archive.keyframe_numbers == MAP_FRAME)
        self._task = None

    def run_step(self, stamp_ns: int, height_m: float) -> Correction:
        """Take the front end's latest estimates, and advance the current search by one step.

        `height_m` is that of the ground under the vehicle, in the layer's frame.
        """
        if not self._stamp_ns:
            self._start_pose = self._smoother.pose
        self._stamp_ns = stamp_ns
        self._height_m = height_m
        self._is_search_due |= self._map.add_view(stamp_ns, height_m)
        if self._task is None:
            self._map.graph.limit_size()
            if not self._is_search_due:
                return Correction()
            self._is_search_due = False
            self._task = self._search_maps()
        try:
            next(self._task)
        except StopIteration as finished:
            self._task = None
            correction: Correction = finished.value
            return correction
        return Correction()

    def _search_maps(self) -> Task:
        correction = yield from self._close_loop()
        if self._site is None or correction.transforms or len(self._map.recent_slots) < MIN_INLIER_COUNT:
            return correction
        return (yield from self._match_site(self._site))

    def _build_query(self) -> SlotTable:
        return SlotTable.from_tracked_slots(self._map.recent_slots, self._stamp_ns / NS_PER_S, 0.0)

    def _match_site(self, site: SlotTable) -> Task:
        query, position, number = self._build_query(), self._smoother.pose.position, self._map.graph.last_number
        match = None
        if self._hint:
            prior = self._hint.prior
            sigma_m = math.hypot(prior.position_sigma_m, prior.yaw_sigma_rad * abs(position - self._hint.position))
            matcher = SlotMatcher(query, site, position, prior._replace(position_sigma_m=sigma_m))
            match = yield from matcher.search_match(has_height_offset=True)
        if match is None:
            match = yield from SlotMatcher(query, site, position, None).search_match(has_height_offset=True)
        if match is None:
            return Correction()
        self._map.relocate_map(match.transform, match.height_offset_m)
        pose = self._map.graph.get_pose(number)
        self._map.graph.set_constraint(Constraint(MAP_FRAME, number, pose, MATCH_SIGMA_M, match.yaw_sigma_rad))
        site.drift_origins_m[:] = -np.inf
        self._map.archive = site.concatenate_rows(self._map.archive)
        self._record_match()
        self._site = None
        self._hint = None
        self.height_offset_m += match.height_offset_m
        if not self._unlocalised_since_ns:
            self._start_pose = match.transform @ self._start_pose
        return Correction.from_transform(match.transform.to_pose(match.height_offset_m), self._unlocalised_since_ns)

    def _close_loop(self) -> Task:
        archive, position = self._map.archive, self._smoother.pose.position
        ranges_m = np.abs(archive.midpoints - position)
        ranges_m[np.abs(archive.heights_m - self._height_m) > FLOOR_TOLERANCE_M] = np.inf
        if not len(archive):
            return Correction()
        nearest = ranges_m.argmin()
        sigma_m, sigma_rad = _compute_drift_sigmas(self._map.drift_distance_m - archive.drift_origins_m[nearest])
        # Slots are seen long before a search can match them, so every slot that may come into view counts.
        is_approaching = ranges_m < 2 * VIEW_RANGE_M + 3 * sigma_m
        drift_m = self._map.drift_distance_m - float(archive.drift_origins_m[is_approaching].min(initial=np.inf))
        self._nearby_sigma_m = _compute_drift_sigmas(max(drift_m, 0.0))[0]
        if ranges_m[nearest] > VIEW_RANGE_M + 3 * sigma_m or len(self._map.recent_slots) < MIN_INLIER_COUNT:
            return Correction()
        reference = archive.select_rows(ranges_m < REFERENCE_RANGE_M + SEARCH_SIGMAS * sigma_m)
        self._map.synchronise_keyframes()
        number = self._map.graph.last_number
        matcher = SlotMatcher(self._build_query(), reference, position, PosePrior(PlanarPose(), sigma_m, sigma_rad))
        match = yield from matcher.search_match(has_height_offset=False)
        if match is None:
            return Correction()
        self._add_closure_constraint(match, number)
        is_closure = self._map.drift_distance_m - self._matched_drift_m > MIN_CLOSURE_DRIFT_M
        shift = match.transform.position + (match.transform.rotation - 1) * position
        if not is_closure and abs(shift) < MAX_TRACKING_SHIFT_M:
            self._smoother.apply_transform(match.transform)
            self._record_match()
            return Correction()
        yield
        correction = yield from self._optimise_graph()
        self._record_match()
        self.closure_count += is_closure
        return replace(correction, is_loop_closure=is_closure)

    def _add_closure_constraint(self, match: Match, number: int) -> None:
        graph = self._map.graph
        motion = graph.get_pose(match.keyframe_number).compute_motion(match.transform @ graph.get_pose(number))
        graph.set_constraint(Constraint(match.keyframe_number, number, motion, MATCH_SIGMA_M, match.yaw_sigma_rad))

    def _optimise_graph(self) -> Task:
        graph = self._map.graph
        transforms = yield from graph.optimise_poses()
        self._map.move_keyframes(transforms)
        poses = [transform.to_pose() for transform in transforms]
        return Correction(graph.stamps_ns[: len(poses)], poses, until_ns=self._stamp_ns)

    def _record_match(self) -> None:
        """The pose now agrees with the map here, and with other slots as well as the map does over their distance."""
        archive = self._map.archive
        self._nearby_sigma_m = 0.0
        self._matched_drift_m = self._map.drift_distance_m
        distances_m = np.abs(archive.midpoints - self._smoother.pose.position)
        np.maximum(archive.drift_origins_m, self._matched_drift_m - distances_m, out=archive.drift_origins_m)


def _compute_drift_sigmas(drift_distance_m: float) -> tuple[float, float]:
    position_sigma_m = min(MIN_POSITION_SIGMA_M + POSITION_SIGMA_PER_M * drift_distance_m, MAX_POSITION_SIGMA_M)
    return position_sigma_m, MIN_YAW_SIGMA_RAD + YAW_SIGMA_PER_M * drift_distance_m
