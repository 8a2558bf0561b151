"""The accumulated evidence for one slot of the map."""

from collections import defaultdict
from dataclasses import dataclass, field

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState, SlotTag
from park_core.fusion import MotionGate, OccupancyEvidence, OutlineMean, compute_position_weight, is_late
from park_core.slot import UNINSPECTED, Clearance, Observation, Outline, Sighting

MAX_WEIGHT = 20.0
MISS_DECAY = 0.5  # per consecutive sighting of an unpublished track, which must not fare worse than a new one
SURVEYED_WEIGHT = 0.1  # a drawn outline is less accurate than one close view
EDGE_FRAME_WEIGHT = 0.5  # of a candidate's sighting at the edge of a view, in the frame counts
MIN_STRADDLE_RATIO = 0.5
MIN_VACANT_CONFIDENCE = 0.5  # free ground is not offered where there may be no slot
MIN_PASS_GAP_NS = 5 * NS_PER_S  # views further apart in time belong to different passes
MAX_VACANT_MISS_COUNT = 4  # misses in a later pass that end vacancy, since a car may cover the marks


@dataclass(eq=False)
class Track:
    """One slot's estimate. It is a candidate until `confirmed`, and dormant if it has been withdrawn since."""

    id: int
    mean: OutlineMean
    confirmed: bool = False
    surveyed: bool = False  # from a Lanelet2 map, a lot camera's layout or an edit, so never a false positive
    sighting_count: int = 0  # from distinct viewpoints
    support: float = 0.0  # the sum of their confidences
    miss_count: float = 0.0  # close views of its entrance without a sighting
    last_seen_ns: int = 0
    occupancy: OccupancyEvidence = field(default_factory=OccupancyEvidence)
    straddle_ratio: float = 0.0  # the fraction of recent sightings with a car across one of its lines
    blocked_ns: int | None = None  # when another sensor last saw an obstacle in it
    frame_count: float = 0.0  # frames of this run in which it was sighted, including repeated viewpoints
    confirmation_frame_count: float = 0.0  # the same, since the last `reset_evidence`
    last_checked_ns: int = 0  # of the last sighting or miss
    was_withdrawn: bool = False
    unpainted: bool = False  # a gap between parked vehicles. It has no marks to sight or to miss
    clearance: Clearance = UNINSPECTED
    obstacle_ns: int | None = None  # when the cameras last saw the obstacle that stands somewhere in its depth
    obstacle_m: float = 0.0  # the depth of that obstacle
    added: bool = False  # a user drew it
    deleted: bool = False  # by a user. It is never published, and keeps new tracks at its position unpublished
    tags: tuple[SlotTag, ...] = ()
    _later_pass_miss_count: int = 0
    _motion_gates: dict[str, MotionGate] = field(default_factory=lambda: defaultdict(MotionGate))  # by source

    @classmethod
    def from_survey(cls, slot_id: int, outline: Outline) -> "Track":
        """Build a confirmed track from a drawn `outline`."""
        return cls(slot_id, OutlineMean(outline, SURVEYED_WEIGHT, SURVEYED_WEIGHT), confirmed=True, surveyed=True)

    @property
    def outline(self) -> Outline:
        """The mean outline, before overlaps with neighbours are resolved."""
        return self.mean.outline

    @property
    def locked(self) -> bool:
        """Whether a user has fixed its outline."""
        return self.mean.is_locked

    @property
    def is_edited(self) -> bool:
        """Whether a user has added, locked or tagged it."""
        return self.added or self.locked or bool(self.tags)

    @property
    def confidence(self) -> float:
        """The confidence that the slot exists, from 0 to 1."""
        return 1.0 if self.surveyed else self.support / max(self.sighting_count + self.miss_count, 1)

    @property
    def was_confirmed(self) -> bool:
        """Whether its id may have been published."""
        return self.confirmed or self.was_withdrawn

    @property
    def is_reset(self) -> bool:
        """Whether it is dormant, with no sighting since `reset_evidence`."""
        return self.was_withdrawn and not self.confirmed and not self.sighting_count

    @property
    def has_obstacle(self) -> bool:
        """Whether the cameras or another sensor have seen an obstacle in it, which overrides its sightings."""
        return self.blocked_ns is not None or self.obstacle_ns is not None

    @property
    def state(self) -> SlotState:
        """The state at `state_stamp_ns`, including the obstacle veto."""
        state = SlotState.OCCUPIED if self.has_obstacle else self.occupancy.state
        return SlotState.UNKNOWN if state is SlotState.VACANT and self.confidence < MIN_VACANT_CONFIDENCE else state

    @property
    def state_stamp_ns(self) -> int:
        """The stamp of the newest evidence for `state`."""
        return max(self.occupancy.stamp_ns, self.blocked_ns or 0, self.obstacle_ns or 0)

    @property
    def badly_parked(self) -> bool:
        """Whether it is occupied by a car that stands across one of its lines."""
        return self.straddle_ratio > MIN_STRADDLE_RATIO and self.state is SlotState.OCCUPIED

    def add_sighting(
        self, sighting: Sighting, observation: Observation, at_edge: bool, now_ns: int | None = None
    ) -> None:
        """Fuse the outline and state of `sighting`, which is from `observation`. With `now_ns`, it may be late."""
        weight = compute_position_weight(sighting)
        is_independent = self._motion_gates[observation.source].accept_viewpoint(observation.viewpoint)
        if is_independent:
            self.mean.add_outline(sighting.outline, weight, MAX_WEIGHT)
            if not self.confirmed and self.last_checked_ns == self.last_seen_ns:
                self.miss_count *= MISS_DECAY
            self.sighting_count += 1
            self.support += sighting.confidence
        frame_weight = EDGE_FRAME_WEIGHT if at_edge else 1.0
        self.frame_count += frame_weight
        self.confirmation_frame_count += frame_weight
        self._later_pass_miss_count = 0
        self.add_state(sighting, observation.stamp_ns, is_independent, now_ns)
        if self.occupancy.state is SlotState.OCCUPIED:
            self.clearance = Clearance(0.0, self.clearance.wheel_stop_m)
        elif sighting.clearance != UNINSPECTED and self.last_seen_ns == observation.stamp_ns:
            self.clearance = sighting.clearance
        if sighting.state is not SlotState.UNKNOWN and self.occupancy.stamp_ns == observation.stamp_ns:
            evidence = self.occupancy.occupied + self.occupancy.vacant
            self.straddle_ratio += (sighting.badly_parked - self.straddle_ratio) * weight / (evidence + weight)

    def add_state(self, sighting: Sighting, stamp_ns: int, is_independent: bool, now_ns: int | None) -> None:
        """Fuse only the state of `sighting`."""
        self.occupancy.add_sighting(sighting, stamp_ns, is_independent, now_ns)
        if not is_late(stamp_ns, self.last_seen_ns, now_ns):
            self.last_seen_ns = stamp_ns
        if not is_late(stamp_ns, self.last_checked_ns, now_ns):
            self.last_checked_ns = stamp_ns

    def record_miss(self, stamp_ns: int, is_abeam: bool, now_ns: int | None = None) -> None:
        """Record a close view of the entrance without a sighting. A late view from an earlier pass is ignored."""
        if is_late(stamp_ns + MIN_PASS_GAP_NS, self.last_seen_ns, now_ns):
            return
        self.miss_count += 1
        if not is_late(stamp_ns, self.last_checked_ns, now_ns):
            self.last_checked_ns = stamp_ns
        if is_abeam and abs(stamp_ns - self.last_seen_ns) > MIN_PASS_GAP_NS:
            self._later_pass_miss_count += 1
        if self._later_pass_miss_count >= MAX_VACANT_MISS_COUNT:
            self.occupancy.vacant = 0.0

    def withdraw(self) -> None:
        """Make a confirmed track dormant. It keeps its id and its evidence."""
        self.confirmed = False
        self.was_withdrawn = True

    def reset_evidence(self) -> None:
        """Keep only the id and position of a dormant track, so that it is confirmed again as a new one would be."""
        self.mean = OutlineMean(self.outline)
        self.occupancy = OccupancyEvidence()
        self.clearance = UNINSPECTED
        self.obstacle_ns = None
        self.sighting_count = 0
        self.support = self.miss_count = self.confirmation_frame_count = self.straddle_ratio = 0.0
        self._motion_gates.clear()

    def adopt_estimate(self, other: "Track") -> None:
        """Take the outline and evidence of `other`, a better supported track of this slot. `occupied` is kept."""
        if self.occupancy.state is not SlotState.OCCUPIED:
            self.occupancy = other.occupancy
            self.straddle_ratio = other.straddle_ratio
        self.mean = other.mean
        self.clearance = other.clearance
        self.adopt_obstacle(other)
        self.sighting_count = other.sighting_count
        self.support = other.support
        self.frame_count += other.frame_count
        self.last_seen_ns = other.last_seen_ns
        self.last_checked_ns = other.last_checked_ns

    def adopt_obstacle(self, other: "Track") -> None:
        """Take the obstacle that the cameras have seen in `other`, another track of this slot, if there is one."""
        if other.obstacle_ns is not None:
            self.obstacle_ns = other.obstacle_ns
            self.obstacle_m = other.obstacle_m
