"""The change to the slot map that accompanies a localised observation."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from park_core.arrays import Floats
from park_core.pose import Pose


@dataclass(frozen=True, eq=False)
class Correction:
    """What the slot map must do before it fuses an observation. The default value changes nothing.

    `transforms[i]` moves what this run last saw from `stamps_ns[i]` on. Slots of earlier runs never move.
    """

    stamps_ns: Sequence[int] = ()  # ascending
    transforms: Sequence[Pose] = ()  # from the old position in the layer's frame to the new one
    until_ns: int | None = None  # what has a later stamp is from before a bag looped, and does not move
    is_relocation: bool = False  # the pose was wrong, so the states seen in stored slots may be of other slots
    is_loop_closure: bool = False
    discards_new_slots: bool = False  # this run's slots were measured at a wrong scale
    hides_stored_slots: bool = False  # the pose in the stored site is unknown
    match_since_ns: int | None = None  # the pose has drifted from slots last seen earlier: do not associate with them
    reanchors_old_slots: bool = False  # the drift is moderate: this run's slots may instead move to their sightings
    disagreement_position: Floats | None = None  # (3,): the view contradicts the layer around this point
    uncertain_position: Floats | None = None  # (3,): an unknown latency makes the pose unreliable around this point
    latency_s: float | None = None  # the images' latency, once it is known. A site stores it for the next run

    @classmethod
    def from_transform(cls, transform: Pose, since_ns: int = 0, is_relocation: bool = False) -> "Correction":
        """Build a correction that moves everything seen from `since_ns` on by one `transform`."""
        return cls((since_ns,), (transform,), is_relocation=is_relocation)

    def find_transform(self, stamp_ns: int) -> Pose | None:
        """Return the transform of what was last seen at `stamp_ns`, or None if that does not move."""
        index = bisect_right(self.stamps_ns, stamp_ns)
        if index == 0 or (self.until_ns is not None and stamp_ns > self.until_ns):
            return None
        return self.transforms[index - 1]
