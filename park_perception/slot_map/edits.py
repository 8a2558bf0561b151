"""A user's changes to the slots of a map."""

from dataclasses import dataclass

from park_core.enums import SlotTag
from park_core.fusion import OccupancyEvidence
from park_core.geometry import compute_lengths
from park_core.slot import UNINSPECTED, Outline
from park_perception.slot_map.track import SURVEYED_WEIGHT, Track

MAX_STATE_SHIFT_M = 0.3  # of any corner. Beyond it, the observed state is of other ground


@dataclass(frozen=True, eq=False)
class SlotEdit:
    """The attributes that a user has given to one slot."""

    slot_id: int  # 0: a new slot, which needs an `outline`
    outline: Outline | None = None  # None: unchanged
    locked: bool = False
    deleted: bool = False
    tags: tuple[SlotTag, ...] = ()


def edit_track(track: Track, edit: SlotEdit) -> None:
    """Apply `edit` to `track`. An edited track counts as surveyed, so misses never withdraw it."""
    if edit.outline:
        if compute_lengths(edit.outline.corners - track.outline.corners).max() > MAX_STATE_SHIFT_M:
            track.occupancy.vacant = 0.0
            track.clearance = UNINSPECTED
        track.mean.outline = edit.outline
    if edit.deleted != track.deleted:
        track.occupancy = OccupancyEvidence()  # a deleted track gets no sightings, so its state is out of date
    track.mean.weight = max(track.mean.weight, SURVEYED_WEIGHT)
    track.mean.depth_weight = max(track.mean.depth_weight, SURVEYED_WEIGHT)
    track.mean.is_locked = edit.locked
    track.deleted = edit.deleted
    track.tags = edit.tags
    track.confirmed = track.surveyed = True
