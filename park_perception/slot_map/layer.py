"""The published slots. Only the neighbourhood of a changed track is recomputed."""

import math
import operator

import numpy as np
from scipy.spatial import cKDTree

from park_core.arrays import NS_PER_S, Floats
from park_core.changes import Changes
from park_core.enums import SlotState
from park_core.fusion import CLOCK_TOLERANCE_NS
from park_core.settings import Mapper
from park_core.slot import Outline, Slot
from park_perception.slot_map.overlaps import MAX_NEIGHBOUR_DISTANCE_M, resolve_overlaps
from park_perception.slot_map.track import Track
from park_perception.slot_map.track_index import MAX_HALF_ENTRANCE_M, TrackIndex

MIN_DISPLACEMENT_M = 1e-5
AGEING_STEP_NS = NS_PER_S // 10
MAX_DEFERRED_SHIFTS_M = 0.1, 0.1, 0.4, 0.4  # per corner. Resolving overlaps is too slow to run for every refinement
MAX_DEFERRED_REFRESHES = 8  # about 0.5 s, with a refresh per view and per choice period
WITHHELD_RANGE_M = 7.0  # to the middle of an entrance


class Layer:
    """The slots by id, derived from the confirmed tracks. `number` counts the change sets."""

    def __init__(self, tracks: TrackIndex, settings: Mapper, first_number: int = 0) -> None:
        self.slots: dict[int, Slot] = {}
        self.number = first_number
        self._tracks = tracks
        self._settings = settings
        self._changed_ids: set[int] = set()
        self._state_changed_ids: set[int] = set()
        self._previous_outlines: list[Outline] = []  # of edited tracks, which need not be published
        self._refined_ids: set[int] = set()  # tracks with a small change of outline that is not published yet
        self._deferred_refresh_count = 0
        self._resolved_outlines: dict[int, Outline] = {}  # of the confirmed tracks, when overlaps were last resolved
        self._uncertain_position: list[float] | None = None
        self._withheld_ids: set[int] = set()
        self._unsent_ids: set[int] = set()
        self._known_state_ids: set[int] = set()  # slots whose state is not unknown, and so can go stale
        self._last_ageing_ns = 0

    def apply_settings(self, settings: Mapper) -> None:
        """Use the thresholds of `settings` from now on."""
        self._settings = settings

    def mark_changed(self, track_id: int) -> None:
        """Record that a track was added, moved, withdrawn or removed."""
        self._changed_ids.add(track_id)

    def mark_position_changed(self, track: Track) -> None:
        """Record that `track` is about to leave its position, where it may be keeping other tracks unpublished."""
        self._previous_outlines.append(track.outline)
        self._changed_ids.add(track.id)

    def mark_state_changed(self, track_id: int) -> None:
        """Record that a track's state changed, but not its outline."""
        self._state_changed_ids.add(track_id)

    def mark_sighted(self, track: Track) -> None:
        """Record a sighting of the confirmed `track`. Its state is published at once, and a small shift later."""
        self._state_changed_ids.add(track.id)
        resolved = self._resolved_outlines.get(track.id)
        if resolved is track.outline:
            return
        if resolved and all(
            map(operator.lt, map(math.dist, resolved.vertices, track.outline.vertices), MAX_DEFERRED_SHIFTS_M)
        ):
            self._refined_ids.add(track.id)
        else:
            self._changed_ids.add(track.id)

    def flush_refinements(self) -> None:
        """Publish the deferred shifts at the next refresh."""
        self._changed_ids |= self._refined_ids
        self._refined_ids.clear()
        self._deferred_refresh_count = 0

    def withhold_vacancy(self, position: Floats | None) -> None:
        """Publish the vacant slots within `WITHHELD_RANGE_M` of `position` (3,) as unknown. None ends that."""
        self._uncertain_position = None if position is None else position.tolist()
        nearby = (
            [] if position is None else self._tracks.find_nearby(position[None], WITHHELD_RANGE_M + MAX_HALF_ENTRANCE_M)
        )
        withheld_ids = {track.id for track in nearby if self._is_withheld(track)}
        self._state_changed_ids |= withheld_ids ^ self._withheld_ids
        self._withheld_ids = withheld_ids

    def pop_changes(self, now_ns: int) -> Changes | None:
        """Return the changes since the last call, or None if there are none."""
        self.refresh_slots(now_ns)
        if not self._unsent_ids:
            return None
        unsent_ids = sorted(self._unsent_ids)
        self._unsent_ids.clear()
        self.number += 1
        changed = [self.slots[slot_id] for slot_id in unsent_ids if slot_id in self.slots]
        return Changes(self.number, changed, [slot_id for slot_id in unsent_ids if slot_id not in self.slots])

    def refresh_slots(self, now_ns: int) -> None:
        """Update `slots` from the changed tracks, and set states that are stale at `now_ns` to unknown."""
        self._deferred_refresh_count += bool(self._refined_ids)
        if self._changed_ids or self._deferred_refresh_count >= MAX_DEFERRED_REFRESHES:
            self.flush_refinements()
            self._state_changed_ids -= self._changed_ids
            self._update_outlines(now_ns)
        for slot_id in self._state_changed_ids & self.slots.keys():
            self._publish_slot(self._tracks.by_id[slot_id], self.slots[slot_id].outline, now_ns)
        self._state_changed_ids.clear()
        if abs(now_ns - self._last_ageing_ns) >= AGEING_STEP_NS:
            self._last_ageing_ns = now_ns
            for track in [self._tracks.by_id[slot_id] for slot_id in self._known_state_ids]:
                if not self._is_current(track, now_ns):
                    self._publish_slot(track, self.slots[track.id].outline, now_ns)

    def _update_outlines(self, now_ns: int) -> None:
        changed_ids = self._changed_ids
        self._changed_ids = set()
        by_id = self._tracks.by_id
        for track_id in changed_ids:
            self._resolved_outlines.pop(track_id, None)
            if track_id in by_id and by_id[track_id].confirmed:
                self._resolved_outlines[track_id] = by_id[track_id].outline
        outlines = [
            source[slot_id].outline for slot_id in changed_ids for source in (self.slots, by_id) if slot_id in source
        ]
        outlines += self._previous_outlines
        self._previous_outlines = []
        changed_centres = np.reshape([outline.corners for outline in outlines], (-1, 4, 3)).mean(axis=1)
        neighbours = [
            track
            for track in self._tracks.find_nearby(changed_centres, 2 * MAX_NEIGHBOUR_DISTANCE_M)
            if track.confirmed
        ]
        resolved_corners = resolve_overlaps(neighbours)
        for track in _select_nearby_tracks(neighbours, changed_centres, MAX_NEIGHBOUR_DISTANCE_M, changed_ids):
            corners = resolved_corners.get(track.id)
            previous = self.slots.get(track.id)
            if corners is None:
                self._withdraw_slot(track.id)
            elif (
                previous is None
                or track.id in changed_ids
                or np.abs(corners - previous.outline.corners).max() > MIN_DISPLACEMENT_M
            ):
                self._publish_slot(track, Outline(corners.copy(), track.outline.depth_measured), now_ns)
        for slot_id in changed_ids - resolved_corners.keys():
            self._withdraw_slot(slot_id)

    def _is_current(self, track: Track, now_ns: int) -> bool:
        return -CLOCK_TOLERANCE_NS <= now_ns - track.state_stamp_ns <= self._settings.stale_after_s * NS_PER_S

    def _is_withheld(self, track: Track) -> bool:
        if self._uncertain_position is None or track.state is not SlotState.VACANT:
            return False
        return math.dist(track.outline.entrance_midpoint, self._uncertain_position) < WITHHELD_RANGE_M

    def _publish_slot(self, track: Track, outline: Outline, now_ns: int) -> None:
        last_state = track.state
        state = last_state if self._is_current(track, now_ns) else SlotState.UNKNOWN
        if self._is_withheld(track):
            self._withheld_ids.add(track.id)
            state = SlotState.UNKNOWN
        self.slots[track.id] = Slot(
            track.id,
            outline,
            state,
            last_state,
            track.last_seen_ns,
            track.confidence,
            track.mean.sigma_m,
            floor=round(outline.vertices[0][2] / self._settings.floor_height_m),
            badly_parked=track.badly_parked,
            clearance=track.clearance,
            unpainted=track.unpainted,
            tags=track.tags,
        )
        if state is SlotState.UNKNOWN:
            self._known_state_ids.discard(track.id)
        else:
            self._known_state_ids.add(track.id)
        self._unsent_ids.add(track.id)

    def _withdraw_slot(self, slot_id: int) -> None:
        if self.slots.pop(slot_id, None):
            self._known_state_ids.discard(slot_id)
            self._unsent_ids.add(slot_id)


def _select_nearby_tracks(
    tracks: list[Track], changed_centres: Floats, radius_m: float, changed_ids: set[int]
) -> list[Track]:
    if not tracks or changed_ids.issuperset(track.id for track in tracks):
        return tracks
    centres = np.array([track.outline.corners for track in tracks]).mean(axis=1)
    distances, _ = cKDTree(changed_centres[:, :2]).query(centres[:, :2])
    return [track for track, distance in zip(tracks, distances.tolist(), strict=True) if distance <= radius_m]
