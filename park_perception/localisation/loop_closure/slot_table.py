"""Slot entrances as columns of arrays: the maps that loop closure and relocalisation match."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Indices, Mask
from park_core.enums import SlotState
from park_core.planar import Points, to_points
from park_perception.localisation.loop_closure.pose_graph import MAP_FRAME
from park_perception.localisation.tracking.tracker import TrackedSlot
from park_perception.slot_map import Track

STATE_SIGNS = {SlotState.VACANT: 1, SlotState.OCCUPIED: -1, SlotState.UNKNOWN: 0}


@dataclass(eq=False)
class SlotTable:
    """N slots in the layer's frame."""

    entrances: Points  # (N, 2)
    heights_m: Floats  # (N,)
    state_signs: Indices  # (N,): the values of `STATE_SIGNS`
    state_times_s: Floats  # (N,)
    keyframe_numbers: Indices  # (N,): the keyframe that each moves with
    drift_origins_m: Floats  # (N,): the back end's drift distance at which the pose had no error relative to each

    @classmethod
    def from_tracks(cls, tracks: Sequence[Track]) -> "SlotTable":
        """Build a table of a site's stored slots, which never move."""
        corners = np.reshape([track.outline.corners[:2] for track in tracks], (-1, 2, 3))
        return cls(
            to_points(corners),
            corners[:, 0, 2],
            np.array([STATE_SIGNS[track.occupancy.state] for track in tracks], int),
            np.array([track.occupancy.stamp_ns / NS_PER_S for track in tracks]),
            np.full(len(tracks), MAP_FRAME),
            np.zeros(len(tracks)),
        )

    @classmethod
    def from_tracked_slots(cls, slots: Sequence[TrackedSlot], time_s: float, drift_origin_m: float) -> "SlotTable":
        """Build a table of slots that this drive saw at about `time_s`."""
        return cls(
            np.array([slot.entrance for slot in slots], complex).reshape(-1, 2),
            np.array([slot.height_m for slot in slots]),
            np.array([STATE_SIGNS[slot.occupancy.state] for slot in slots], int),
            np.full(len(slots), time_s),
            np.array([slot.keyframe_number for slot in slots], int),
            np.full(len(slots), drift_origin_m),
        )

    def __len__(self) -> int:
        return len(self.entrances)

    @property
    def midpoints(self) -> Points:
        """The middle of each entrance, (N,)."""
        return np.asarray((self.entrances[:, 0] + self.entrances[:, 1]) / 2)

    def select_rows(self, rows: Indices | Mask) -> "SlotTable":
        """Return a copy that holds only `rows`."""
        return SlotTable(*(getattr(self, column.name)[rows] for column in fields(self)))

    def concatenate_rows(self, other: "SlotTable") -> "SlotTable":
        """Return a table of these rows followed by those of `other`."""
        names = [column.name for column in fields(self)]
        return SlotTable(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))
