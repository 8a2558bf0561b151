"""Estimates the state of one slot from a sequence of noisy sightings."""

import math
from dataclasses import dataclass

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.slot import Sighting

FULL_WEIGHT_SIGMA_M = 0.05  # a sighting with at most this sigma has full weight
MAX_CLOSE_SIGMA_M = 0.06  # the detector's sigma at a range of about 4 m
MIN_VIEWPOINT_DISTANCE_M = 0.2  # views from closer together are not independent
DECAY_TIME_S = 3.0  # time constant of the evidence's exponential decay
MAX_PRIOR_WEIGHT = 2.0  # so that a long observation does not delay the detection of a change
MIN_OCCUPIED_RATIO = 0.4  # above this fraction of occupied evidence the state is `occupied`
MAX_OCCUPIED_RATIO_IF_VACANT = 0.25
MIN_VACANT_WEIGHT = 0.3
MIN_MARGIN = 0.15
MAX_VACANT_PER_OCCUPIED = 2.0  # after a close occupied sighting: a ratio of 1/3, at which the state is `unknown`
MAX_VETO_DELAY_NS = NS_PER_S  # a close occupied sighting ends vacancy unless it is older than the newest by this much
CLOCK_TOLERANCE_NS = 2 * NS_PER_S  # a stamp further in the future is from before a bag looped
VEHICLE_PRIORITY_NS = 120 * NS_PER_S  # how long a vehicle's `occupied` overrides a lot camera's `vacant`


def compute_position_weight(sighting: Sighting) -> float:
    """Return the weight of `sighting` in a slot's mean outline, from 0 to 1."""
    return sighting.confidence * _compute_precision(sighting)


def compute_state_weight(sighting: Sighting) -> float:
    """Return the weight of `sighting` in a slot's state, from 0 to 1.

    The precision is squared, because a distant slot is also partly occluded by its neighbours. The weight scales
    with the margin, 2 * `state_confidence` - 1, down to `MIN_MARGIN`.
    """
    range_weight = 1.0 if sighting.from_lot_camera else _compute_precision(sighting) ** 2
    return sighting.confidence * range_weight * max(2 * sighting.state_confidence - 1, MIN_MARGIN)


def is_late(stamp_ns: int, latest_ns: int, now_ns: int | None) -> bool:
    """Return whether `stamp_ns` arrived after the newer `latest_ns`.

    Without `now_ns`, data arrives in order, so an earlier stamp means that the clock was reset.
    """
    return now_ns is not None and stamp_ns < latest_ns <= now_ns + CLOCK_TOLERANCE_NS


def _compute_precision(sighting: Sighting) -> float:
    return min(1.0, (FULL_WEIGHT_SIGMA_M / sighting.sigma_m) ** 2)


@dataclass
class MotionGate:
    """Distinguishes independent views from the repeated views of a stationary vehicle."""

    position: tuple[float, ...] = (math.inf,) * 3

    def accept_viewpoint(self, viewpoint: Pose) -> bool:
        """Return whether `viewpoint` is at least `MIN_VIEWPOINT_DISTANCE_M` from the last accepted one."""
        position = tuple(viewpoint.position.tolist())
        has_moved = math.dist(position, self.position) >= MIN_VIEWPOINT_DISTANCE_M
        if has_moved:
            self.position = position
        return has_moved


@dataclass
class OccupancyEvidence:
    """The decaying weights of a slot's occupied and vacant sightings. The thresholds favour `occupied`."""

    occupied: float = 0.0
    vacant: float = 0.0
    stamp_ns: int = 0  # of the last sighting with a known state
    _vehicle_occupied_ns: int | None = None  # when a vehicle saw an occupant that no lot camera has seen since

    @property
    def state(self) -> SlotState:
        """The state at `stamp_ns`."""
        total = self.occupied + self.vacant
        if self.occupied > MIN_OCCUPIED_RATIO * total:
            return SlotState.OCCUPIED
        if self.vacant >= MIN_VACANT_WEIGHT and self.occupied <= MAX_OCCUPIED_RATIO_IF_VACANT * total:
            return SlotState.VACANT
        return SlotState.UNKNOWN

    def add_sighting(
        self, sighting: Sighting, stamp_ns: int, is_independent: bool = True, now_ns: int | None = None
    ) -> None:
        """Add the state of `sighting`. One close occupied sighting ends vacancy, whatever its confidence.

        Sightings that are not independent keep the state current, but together weigh as much as one. With `now_ns`
        a sighting may be late, and its weight is then decayed to `self.stamp_ns`.
        """
        is_vacant = sighting.state is SlotState.VACANT
        if sighting.state is SlotState.UNKNOWN:
            return
        if is_vacant and sighting.from_lot_camera and self._has_vehicle_priority(stamp_ns):
            return
        weight = compute_state_weight(sighting)
        decay = math.exp(-abs(stamp_ns - self.stamp_ns) / NS_PER_S / DECAY_TIME_S)
        arrived_late = is_late(stamp_ns, self.stamp_ns, now_ns)
        if arrived_late:
            weight *= decay
        else:
            scale = decay * MAX_PRIOR_WEIGHT / max(MAX_PRIOR_WEIGHT, self.occupied + self.vacant)
            self.occupied *= scale
            self.vacant *= scale
            self.stamp_ns = stamp_ns
        if is_vacant:
            self.vacant = self.vacant + weight if is_independent else max(self.vacant, weight)
        else:
            self.occupied = self.occupied + weight if is_independent else max(self.occupied, weight)

        is_close = sighting.from_lot_camera or sighting.sigma_m <= MAX_CLOSE_SIGMA_M
        ends_vacancy = not is_vacant and is_close and self.stamp_ns - stamp_ns <= MAX_VETO_DELAY_NS
        if ends_vacancy:
            self.vacant = min(self.vacant, MAX_VACANT_PER_OCCUPIED * self.occupied)
        if sighting.from_lot_camera:
            if not is_vacant and not arrived_late:
                self._vehicle_occupied_ns = None
        elif ends_vacancy or weight >= MIN_VACANT_WEIGHT:
            self._vehicle_occupied_ns = stamp_ns if self.state is SlotState.OCCUPIED else None

    def _has_vehicle_priority(self, stamp_ns: int) -> bool:
        occupied_ns = self._vehicle_occupied_ns
        return occupied_ns is not None and abs(stamp_ns - occupied_ns) < VEHICLE_PRIORITY_NS
