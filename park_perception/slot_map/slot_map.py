"""Fuses sightings into slots with stable ids."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from park_core.arrays import NS_PER_S, Floats
from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.fusion import MotionGate, OutlineMean
from park_core.geometry import compute_inside_margin
from park_core.settings import Mapper, Vehicle
from park_core.slot import FLOOR_TOLERANCE_M, Observation, Outline, Sighting, Slot
from park_perception.slot_map.association import (
    CONTAINMENT_RADIUS_M,
    find_containing_tracks,
    is_aligned,
    match_entrances,
    stack_entrances,
)
from park_perception.slot_map.corrector import TrackCorrector
from park_perception.slot_map.edits import SlotEdit, edit_track
from park_perception.slot_map.layer import Layer
from park_perception.slot_map.obstacles import ObstacleGrid
from park_perception.slot_map.overlaps import are_conflicting
from park_perception.slot_map.track import Track
from park_perception.slot_map.track_index import MAX_HALF_ENTRANCE_M, TrackIndex

BODY_POINT_RATIOS = np.array([0.0, 1.4, 3.0]) / 3.65  # rear axle, middle and bonnet, over the length ahead of the axle
MAX_MISS_RANGE_M = 5.0  # from the vehicle's middle: a slot within this range should be detected
MAX_ABEAM_RANGE_M = 4.0
MAX_LOT_CAMERA_OFFSET_M = 1.5  # between a track and a lot camera's outline with the same id
MIN_CONFIRMATION_CONFIDENCE = 0.45
MIN_STRONG_CONFIDENCE = 0.75  # the mean of a track's sightings
WEAK_SIGHTING_FACTOR = 3  # below that mean, `min_sightings` is multiplied by this
MIN_PUBLISHED_CONFIDENCE = 0.4  # below it, a confirmed track becomes dormant
MIN_WITHDRAWAL_MISS_COUNT = 3  # a slot confirmed at a standstill has one sighting, which one miss would outweigh
MIN_TRACK_CONFIDENCE = 0.2  # below it, a candidate is removed and a dormant track is reset
OBSTACLE_RANGE_M = 30.0


class SlotMap:
    """The tracks of all slots, and the layer that is published from them."""

    def __init__(
        self,
        settings: Mapper,
        known: Iterable[Track] = (),
        last_id: int = 0,
        first_number: int = 0,
        vehicle: Vehicle | None = None,
    ) -> None:
        """Start from the `known` tracks of earlier runs. New ids follow `last_id`, and changes `first_number`."""
        self._settings = settings
        self.tracks = TrackIndex()
        self.layer = Layer(self.tracks, settings, first_number)
        self.latency_s: float | None = None  # of the images from which it was last mapped, if known
        self._has_surveyed_tracks = False
        for track in known:
            self._store_track(track)
        self.last_id = max([last_id, *self.tracks.by_id])
        self._corrector = TrackCorrector(self.tracks, self.layer, self.last_id, settings.match_distance_m)
        self._motion_gates: dict[str, MotionGate] = defaultdict(MotionGate)
        self._gap_ids: set[int] = set()
        self._layout_track_ids: dict[bytes, int] = {}  # by the corners of a lot camera's slot
        vehicle = vehicle or Vehicle()
        self._body_points = np.outer(BODY_POINT_RATIOS, [vehicle.length_m - vehicle.rear_overhang_m, 0, 0])

    @property
    def hides_stored_slots(self) -> bool:
        """Whether the slots of earlier runs are hidden, because the vehicle's pose among them is unknown."""
        return self._corrector.hides_stored_slots

    @property
    def stale_after_ns(self) -> int:
        """The age at which evidence for a state expires."""
        return round(self._settings.stale_after_s * NS_PER_S)

    def apply_settings(self, settings: Mapper) -> None:
        """Use the thresholds of `settings` from now on."""
        self._settings = settings
        self.layer.apply_settings(settings)

    def update(self, observation: Observation, now_ns: int | None = None) -> Observation:
        """Fuse `observation`, given in the map frame, and return it with slot ids. With `now_ns`, it may be late."""
        if any(sighting.from_lot_camera for sighting in observation.sightings):
            return self._fuse_lot_camera_states(observation, now_ns)
        self._corrector.reconcile_old_tracks(observation)
        outlines = [sighting.outline for sighting in observation.sightings]
        matches = self._match_outlines(outlines)
        identified = []
        for index, sighting in enumerate(observation.sightings):
            track = matches.get(index) or self._find_or_create_track(sighting.outline)
            at_edge = not (track.confirmed or observation.covers_points(sighting.outline.corners[:2]).all())
            track.add_sighting(sighting, observation, at_edge, now_ns)
            # One viewpoint gives only one sample of the confidence.
            is_weak = track.sighting_count > 1 and track.support < MIN_STRONG_CONFIDENCE * track.sighting_count
            factor = WEAK_SIGHTING_FACTOR if is_weak else 1
            track.confirmed |= (
                track.confirmation_frame_count >= factor * self._settings.min_sightings
                and track.confidence >= MIN_CONFIRMATION_CONFIDENCE
            )
            if not track.surveyed:
                track = self._reconcile_with_survey(track, sighting, observation.stamp_ns, now_ns)
            self.tracks.insert_track(track)
            if track.confirmed:
                self.layer.mark_sighted(track)
            identified.append(sighting.replace_placement(sighting.outline, track.id))
        self._record_missed_tracks(observation, {sighting.slot_id for sighting in identified}, now_ns)
        return replace(observation, sightings=tuple(identified))

    def add_gap(self, sighting: Sighting, observation: Observation) -> None:
        """Fuse the `sighting` of an unpainted slot, unless it overlaps a painted one."""
        outline = sighting.outline
        nearby = self.tracks.find_nearby(outline.centre[None], CONTAINMENT_RADIUS_M)
        overlapping = [track for track in nearby if are_conflicting(track.outline, outline)]
        if any(track.confirmed and not (track.unpainted or track.deleted) for track in overlapping):
            return
        gaps = [track for track in overlapping if track.unpainted and self._corrector.can_associate(track)]
        matches = match_entrances([outline], gaps, self._settings.match_distance_m)
        track = matches.get(0) or Track(self._allocate_id(), OutlineMean(outline), confirmed=True, unpainted=True)
        track.add_sighting(sighting, observation, at_edge=False)
        self._gap_ids.add(track.id)
        self._store_track(track)

    def remove_stale_gaps(self, now_ns: int) -> None:
        """Remove the unpainted slots whose state is stale, since the vehicles that bounded them may have left."""
        for track_id in list(self._gap_ids):
            track = self.tracks.by_id.get(track_id)
            if track is None or not track.unpainted:
                self._gap_ids.remove(track_id)
            elif abs(now_ns - track.state_stamp_ns) > self.stale_after_ns:
                self._remove_track(track)

    def slots(self, now_ns: int) -> list[Slot]:
        """Return the published slots in id order, with their states at `now_ns`."""
        self.finish_updates()
        self.layer.refresh_slots(now_ns)
        return sorted(self.layer.slots.values(), key=lambda slot: slot.id)

    def finish_updates(self) -> None:
        """Make the layer's next refresh complete, with the moves and refinements that are spread over several views."""
        self._corrector.finish_moves()
        self.layer.flush_refinements()

    def find_current_tracks(self, position: Floats, radius_m: float) -> list[Track]:
        """Return the tracks near `position` (3,), and some beyond, relative to which the vehicle's pose is known."""
        nearby = self.tracks.find_nearby(position[None], radius_m)
        return [track for track in nearby if not track.is_reset and self._corrector.can_associate(track)]

    def apply_correction(self, correction: Correction) -> None:
        """Apply the localiser's `correction`. Call it before `update` with the observation that it accompanies."""
        self._corrector.apply_correction(correction)
        self.layer.withhold_vacancy(correction.uncertain_position)
        if correction.latency_s is not None:
            self.latency_s = correction.latency_s

    def apply_edit(self, edit: SlotEdit) -> int:
        """Apply a user's `edit`, and return its slot's id. An edit of an id that has no track is ignored."""
        self._corrector.finish_moves()
        track = self.tracks.by_id.get(edit.slot_id)
        if edit.outline and not edit.slot_id:
            track = Track(self._allocate_id(), OutlineMean(edit.outline), added=True)
        if track is None:
            return edit.slot_id
        self.layer.mark_position_changed(track)
        edit_track(track, edit)
        if track.deleted and track.added and not track.sighting_count:  # no sighting can bring it back
            self._remove_track(track)
        else:
            self._store_track(track)
        return track.id

    def apply_obstacle_grid(self, grid: ObstacleGrid, position: Floats) -> None:
        """Mark slots near `position` (3,) that contain an obstacle as occupied, until a later grid shows them free."""
        for track in self.tracks.find_nearby(position[None], OBSTACLE_RANGE_M):
            if abs(track.outline.corners[0, 2] - position[2]) < FLOOR_TOLERANCE_M:
                blocked = grid.is_blocked(track.outline)
                if blocked or (blocked is False and track.blocked_ns is not None):
                    track.blocked_ns = grid.stamp_ns if blocked else None
                    self.layer.mark_changed(track.id)

    def _fuse_lot_camera_states(self, observation: Observation, now_ns: int | None) -> Observation:
        identified = []
        for sighting in observation.sightings:
            track = self._resolve_lot_camera_track(sighting)
            if track and sighting.state is not SlotState.UNKNOWN:
                track.add_state(sighting, observation.stamp_ns, False, now_ns)
                self.layer.mark_state_changed(track.id)
                identified.append(sighting.replace_placement(sighting.outline, track.id))
        return replace(observation, sightings=tuple(identified))

    def _resolve_lot_camera_track(self, sighting: Sighting) -> Track | None:
        """Return the track with the sighting's id or, without an id, at its outline, which is created if need be."""
        corners = sighting.outline.corners
        track = self.tracks.by_id.get(sighting.slot_id or self._layout_track_ids.get(corners.tobytes(), 0))
        if sighting.slot_id:  # the id may be from another map
            return track if track and np.abs(track.outline.corners - corners).max() <= MAX_LOT_CAMERA_OFFSET_M else None
        if track is None:
            containing = find_containing_tracks(self.tracks, sighting.outline)
            track = containing[0] if containing else Track.from_survey(self._allocate_id(), sighting.outline)
            if track.is_reset:
                track.mean = Track.from_survey(track.id, sighting.outline).mean
                track.surveyed = True
            track.confirmed = True
            self._layout_track_ids[corners.tobytes()] = track.id
            self._store_track(track)
        return track

    def _match_outlines(self, outlines: Sequence[Outline]) -> dict[int, Track]:
        """Return the matching tracks by outline index. Reset tracks get only the outlines that no other matches."""
        max_distance_m = self._settings.match_distance_m
        entrances = stack_entrances(outlines)
        tracks = list(filter(self._corrector.can_associate, self.tracks.find_nearby(entrances[:, 0], max_distance_m)))
        matches = {
            index: track
            for index, track in match_entrances(
                outlines, [t for t in tracks if not (t.is_reset or t.unpainted)], max_distance_m
            ).items()
            if (track.sighting_count and not track.locked) or is_aligned(outlines[index], track.outline)
        }
        # A hidden track at the paint would otherwise take the sightings of a slot that is locked beside it.
        if locked_tracks := [track for track in tracks if track.locked]:
            locked = match_entrances(outlines, locked_tracks, max_distance_m).items()
            matches.update((index, track) for index, track in locked if is_aligned(outlines[index], track.outline))
        if reset_tracks := [track for track in tracks if track.is_reset]:
            unmatched = [index for index in range(len(outlines)) if index not in matches]
            revived = match_entrances([outlines[index] for index in unmatched], reset_tracks, max_distance_m)
            matches.update((unmatched[row], track) for row, track in revived.items())
        return matches

    def _find_or_create_track(self, outline: Outline) -> Track:
        """Return a never sighted surveyed track that is drawn with another entrance or depth, or else a new one."""
        track = self._find_surveyed_track(outline)
        if track and not (track.sighting_count or track.locked) and is_aligned(outline, track.outline):
            track.mean = OutlineMean(outline)
            return track
        return Track(self._allocate_id(), OutlineMean(outline))

    def _reconcile_with_survey(self, track: Track, sighting: Sighting, stamp_ns: int, now_ns: int | None) -> Track:
        """Handle a `track` that lies in a surveyed slot without matching it. Return the track that remains.

        An occupant applies to the surveyed slot at once. The outline and vacancy apply only when `track` is confirmed
        and better supported, so that a false detection neither moves nor frees a surveyed slot.
        """
        surveyed = self._find_surveyed_track(track.outline)
        if surveyed is None:
            return track
        if sighting.state is SlotState.OCCUPIED:
            surveyed.add_state(sighting, stamp_ns, False, now_ns)
            self.layer.mark_state_changed(surveyed.id)
        if surveyed.locked or not track.confirmed or track.support <= surveyed.support:
            return track
        surveyed.adopt_estimate(track)
        self._remove_track(track)
        return surveyed

    def _find_surveyed_track(self, outline: Outline) -> Track | None:
        containing = find_containing_tracks(self.tracks, outline) if self._has_surveyed_tracks else []
        return next((track for track in containing if track.surveyed and self._corrector.can_associate(track)), None)

    def _record_missed_tracks(self, observation: Observation, sighted_ids: set[int], now_ns: int | None) -> None:
        """Count a miss for each nearby track whose entrance is in view without a sighting."""
        viewpoint = observation.viewpoint
        has_moved = self._motion_gates[observation.source].accept_viewpoint(viewpoint)
        body_points = viewpoint.apply(self._body_points)
        middle = body_points[1].tolist()
        for track in self.tracks.find_nearby(body_points[1:2], MAX_MISS_RANGE_M + MAX_HALF_ENTRANCE_M):
            if track.id in sighted_ids or (track.confirmed and not has_moved):
                continue
            midpoint = track.outline.entrance_midpoint
            range_m = math.dist(midpoint, middle)
            if (
                range_m >= MAX_MISS_RANGE_M
                or track.is_reset
                or track.unpainted
                or not self._corrector.can_associate(track)
            ):
                continue
            is_on_floor = abs((midpoint - body_points[1]) @ viewpoint.rotation[:, 2]) < FLOOR_TOLERANCE_M
            if not (is_on_floor and observation.covers_points(track.outline.corners[:2]).all()):
                continue
            is_being_entered = compute_inside_margin(track.outline.corners[:, :2], body_points[:, :2]).max() >= 0
            if not is_being_entered:
                track.record_miss(observation.stamp_ns, range_m < MAX_ABEAM_RANGE_M, now_ns)
                self._demote_track(track)

    def _demote_track(self, track: Track) -> None:
        """Withdraw, reset or remove `track`, if its confidence has fallen below the threshold for that."""
        self.layer.mark_state_changed(track.id)
        if track.confirmed and track.miss_count < MIN_WITHDRAWAL_MISS_COUNT:
            return
        if track.confirmed and track.confidence < MIN_PUBLISHED_CONFIDENCE:
            track.withdraw()
            self.layer.mark_changed(track.id)
        if track.confidence < MIN_TRACK_CONFIDENCE:
            if track.was_confirmed:
                track.reset_evidence()
            else:
                self._remove_track(track)

    def _allocate_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _store_track(self, track: Track) -> None:
        self.tracks.insert_track(track)
        self._has_surveyed_tracks |= track.surveyed
        if track.confirmed:
            self.layer.mark_changed(track.id)

    def _remove_track(self, track: Track) -> None:
        self.tracks.remove_track(track.id)
        self.layer.mark_changed(track.id)
