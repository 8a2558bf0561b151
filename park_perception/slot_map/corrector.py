"""Applies the localiser's corrections to the tracks: moves them, merges duplicates, and hides a stored site."""

from collections.abc import Sequence

import numpy as np

from park_core.arrays import Floats
from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.fusion import OccupancyEvidence
from park_core.pose import Pose
from park_core.slot import FLOOR_TOLERANCE_M, Observation
from park_perception.slot_map.association import is_aligned
from park_perception.slot_map.layer import Layer
from park_perception.slot_map.track import MAX_WEIGHT, Track
from park_perception.slot_map.track_index import TrackIndex

MAX_MOVES_PER_VIEW = 60  # so that the cost of a view does not grow with the size of a closure
REANCHORED_WEIGHT = 0.3  # of the old position, where a close sighting has 1
DISAGREEMENT_RANGE_M = 10.0
MAX_OVERLAP_M = 2.0  # between entrance midpoints
MAX_AGREEMENT_M = 0.45
MAX_COMPARED_SIGMA_M = 0.085


class TrackCorrector:
    """Tracks up to `last_stored_id` are from earlier runs, and never move."""

    def __init__(self, tracks: TrackIndex, layer: Layer, last_stored_id: int, match_distance_m: float) -> None:
        self._tracks = tracks
        self._layer = layer
        self._last_stored_id = last_stored_id
        self._match_distance_m = match_distance_m
        self._match_since_ns: int | None = None
        self._reanchors_old_slots = False
        self._hidden: list[Track] | None = None
        self._pending: dict[Track, Pose | None] = {}  # nearest first. None: a hidden track that returns in place

    @property
    def hides_stored_slots(self) -> bool:
        """Whether the stored tracks are out of the map, because the vehicle's pose among them is unknown."""
        return self._hidden is not None

    def can_associate(self, track: Track) -> bool:
        """Return whether the pose is known well enough, relative to `track`, to add a sighting or a miss to it."""
        if track.deleted or track in self._pending:
            return False
        return self._match_since_ns is None or (track.frame_count > 0 and track.last_seen_ns >= self._match_since_ns)

    def apply_correction(self, correction: Correction) -> None:
        """Start `correction`, and move the next `MAX_MOVES_PER_VIEW` tracks."""
        self._match_since_ns = correction.match_since_ns
        self._reanchors_old_slots = correction.reanchors_old_slots
        if (
            correction.transforms
            or correction.discards_new_slots
            or correction.hides_stored_slots != self.hides_stored_slots
        ):
            self.finish_moves()
            self._schedule_moves(correction)
        if self._pending:
            self._move_tracks(list(self._pending)[:MAX_MOVES_PER_VIEW])
        if correction.disagreement_position is not None:
            self._clear_vacancy_around(correction.disagreement_position)

    def finish_moves(self) -> None:
        """Move all tracks that are still waiting for it."""
        if self._pending:
            self._move_tracks(list(self._pending))

    def reconcile_old_tracks(self, observation: Observation) -> None:
        """Before `observation` is fused, handle the tracks that it overlaps but that the pose has drifted from.

        A track that may be re-anchored keeps its id, and takes its position from the new sightings. Any other
        track stops being vacant if a sighting contradicts it.
        """
        if self._match_since_ns is None or not observation.sightings:
            return
        entrances = np.array([sighting.outline.corners for sighting in observation.sightings])[:, :2]
        for track in self._tracks.find_nearby(entrances[:, 0], MAX_OVERLAP_M + self._match_distance_m):
            if self.can_associate(track) or track in self._pending:
                continue
            offsets = entrances - track.outline.corners[:2]
            distances_m = np.linalg.norm(offsets.mean(axis=1), axis=1)
            nearest = distances_m.argmin()
            sighting, distance_m = observation.sightings[nearest], distances_m[nearest]
            is_shifted = distance_m > MAX_AGREEMENT_M and sighting.sigma_m <= MAX_COMPARED_SIGMA_M
            is_match = np.linalg.norm(offsets[nearest], axis=1).max() < self._match_distance_m
            if is_match and self._reanchors_old_slots and track.frame_count and track.id > self._last_stored_id:
                track.mean.weight = min(track.mean.weight, REANCHORED_WEIGHT)
                track.last_seen_ns = observation.stamp_ns
            elif distance_m < MAX_OVERLAP_M and (is_shifted or sighting.state is SlotState.OCCUPIED):
                self._clear_vacancy(track)

    def _schedule_moves(self, correction: Correction) -> None:
        tracks = list(self._tracks.by_id.values())
        stored = [track for track in tracks if track.id <= self._last_stored_id]
        own = [track for track in tracks if track.id > self._last_stored_id and track.frame_count]
        if correction.discards_new_slots:
            self._remove_tracks(own)
            own = []
        moves: dict[Track, Pose | None] = {
            track: transform for track in own if (transform := correction.find_transform(track.last_seen_ns))
        }
        if correction.is_relocation:
            for track in stored:
                if track.frame_count:
                    track.occupancy = OccupancyEvidence()
                    self._layer.mark_changed(track.id)
        centre: Floats = np.zeros(3)
        if latest := max(moves, key=lambda track: track.last_seen_ns, default=None):
            centre = _get_target_corner(latest, moves[latest])
        if correction.hides_stored_slots and self._hidden is None:
            self._hidden = stored
            self._remove_tracks(stored)
        elif not correction.hides_stored_slots and self._hidden is not None:
            moves.update(dict.fromkeys(self._hidden))
            self._hidden = None
        entries = list(moves.items())
        corners = np.reshape([_get_target_corner(*entry) for entry in entries], (-1, 3))
        self._pending = dict(entries[index] for index in np.linalg.norm(corners - centre, axis=1).argsort())

    def _move_tracks(self, tracks: Sequence[Track]) -> None:
        self._remove_tracks(tracks)
        for track in tracks:
            if transform := self._pending.pop(track):
                track.mean.outline = track.outline.transformed(transform)
            if duplicate := self._find_duplicate(track):
                self._remove_tracks([duplicate])
                self._tracks.insert_track(self._merge_tracks(track, duplicate))
            else:
                self._tracks.insert_track(track)

    def _find_duplicate(self, track: Track) -> Track | None:
        for other in self._tracks.find_nearby(track.outline.corners[:1], self._match_distance_m):
            if other not in self._pending and max(track.id, other.id) > self._last_stored_id:
                offsets = other.outline.corners[:2] - track.outline.corners[:2]
                if np.square(offsets).sum(axis=1).max() < self._match_distance_m**2 and _can_merge(track, other):
                    return other
        return None

    def _merge_tracks(self, first: Track, second: Track) -> Track:
        """Return the edited or else older published track, with the other's sightings and the more recent state."""
        older, newer = sorted((first, second), key=lambda t: (not t.is_edited, not t.was_confirmed, t.id))
        older.unpainted &= newer.unpainted
        older.confirmed |= newer.confirmed
        is_newer_current = not older.frame_count or newer.last_seen_ns >= older.last_seen_ns
        if newer.frame_count and is_newer_current:
            older.last_seen_ns = newer.last_seen_ns
            older.last_checked_ns = newer.last_checked_ns
            if newer.occupancy.occupied or newer.occupancy.vacant:
                older.occupancy = newer.occupancy
                older.straddle_ratio = newer.straddle_ratio
            older.blocked_ns = newer.blocked_ns or older.blocked_ns
            older.clearance = newer.clearance
            older.adopt_obstacle(newer)
        if newer.mean.weight:
            older.mean.add_outline(newer.outline, min(newer.mean.weight, MAX_WEIGHT), MAX_WEIGHT)
        older.sighting_count += newer.sighting_count
        older.support += newer.support
        older.frame_count += newer.frame_count
        older.confirmation_frame_count += newer.confirmation_frame_count
        return older

    def _clear_vacancy_around(self, position: Floats) -> None:
        for track in self._tracks.find_nearby(position[None], DISAGREEMENT_RANGE_M):
            offset = track.outline.corners[0] - position
            if abs(offset[2]) < FLOOR_TOLERANCE_M and offset @ offset < DISAGREEMENT_RANGE_M**2:
                self._clear_vacancy(track)

    def _clear_vacancy(self, track: Track) -> None:
        if track.occupancy.vacant:
            track.occupancy.vacant = 0.0
            self._layer.mark_state_changed(track.id)

    def _remove_tracks(self, tracks: Sequence[Track]) -> None:
        for track in tracks:
            self._tracks.remove_track(track.id)
            self._layer.mark_changed(track.id)


def _can_merge(first: Track, second: Track) -> bool:
    """Return whether two tracks with nearby entrances may become one, without undoing a user's edit."""
    if first.deleted or second.deleted or (first.is_edited and second.is_edited):
        return False
    return not (first.locked or second.locked) or is_aligned(first.outline, second.outline)


def _get_target_corner(track: Track, transform: Pose | None) -> Floats:
    corner: Floats = track.outline.corners[0]
    return transform.apply(corner) if transform else corner
