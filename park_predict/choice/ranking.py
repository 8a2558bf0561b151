"""Ranks a layer's slots by the expected time until the vehicle is parked."""

from collections.abc import Collection, Sequence

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Indices, Mask
from park_core.changes import compute_layer_period_s
from park_core.enums import SlotState, SlotTag, SlotType
from park_core.geometry import compute_lengths
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_core.slot import Slot
from park_predict.choice.catalogue import Catalogue, stack_corners
from park_predict.choice.choice import Choice, ChoiceError, NoChoice, Request
from park_predict.choice.stopping import compute_overshoots
from park_predict.manoeuvre import compute_fit_mask, compute_type_masks, is_inside_slot, plan_manoeuvre
from park_predict.routing import Router, compute_entry_points
from park_predict.slot_forecast import SlotForecaster

HYSTERESIS_S = 1.5  # another slot must be better by this, plus the ratio below, to replace the held one
HYSTERESIS_RATIO = 0.1
COMMITMENT_DISTANCE_M = 8.0  # closer to the held slot, the vehicle may be manoeuvring, so none replaces it
WALKING_SPEED_M_PER_S = 1.3
STAIRS_S_PER_M = 5.0
TURNING_ROOM_RATIO = 0.85  # of the vehicle's length: the least room in front of a perpendicular slot
PASSING_ROOM_M = 0.6  # beyond the vehicle's width: the least room in front of any other slot
MIN_THROTTLED_SLOT_COUNT = 200  # a smaller catalogue is validated at every call


class SlotRanker:
    """Filters the vacant slots by a request, and sorts them by driving time, risk and walking time."""

    def __init__(self, settings: Settings, availability: SlotForecaster, for_hub: bool = False) -> None:
        self._settings = settings
        self._availability = availability
        self._for_hub = for_hub
        self._catalogue = Catalogue((), settings)
        self._validated_ns = 0
        self.router = Router(settings.vehicle)

    def apply_settings(self, settings: Settings) -> None:
        """Rank by `settings` from now on."""
        self._settings = settings
        self._catalogue = Catalogue((), settings)

    def rank_slots(
        self, slots: Collection[Slot], now_ns: int, start: Pose, request: Request
    ) -> list[Choice] | NoChoice:
        """Return the best `request.count` slots for a vehicle at `start`, best first, or why there is none."""
        settings = self._settings.predictor
        vehicle = request.vehicle or self._settings.vehicle
        catalogue = self._update_catalogue(slots, now_ns)
        vacant = self._select_vacant_slots(slots, now_ns, start, vehicle, request.held_id)
        vacant = [slot for slot in vacant if slot.id in catalogue.rows]
        if not vacant:
            return NoChoice("no slot is known to be vacant", ChoiceError.NO_VACANT_SLOT)
        rows = np.array([catalogue.rows[slot.id] for slot in vacant], int)
        corners = stack_corners(vacant)
        tagged = np.column_stack([catalogue.tagged[tag][rows] for tag in SlotTag])

        floor_counts = catalogue.count_floor_changes(start.position, rows)
        on_floor = floor_counts == 0
        distances_m = self._compute_distances_m(slots, rows, on_floor, start, now_ns)
        distances_m[on_floor] += np.where(self._compute_room_mask(corners[on_floor], vehicle), 0, np.inf)
        delays_s, is_too_fast = compute_overshoots(
            compute_entry_points(corners), start, request.speed_m_per_s, self._settings
        )
        arrivals_s = distances_m / settings.speed_m_per_s + floor_counts * settings.floor_change_s + delays_s * on_floor
        if request.costs_s:
            estimates = zip(vacant, arrivals_s, strict=True)
            arrivals_s = np.array([request.costs_s.get(slot.id, arrival_s) for slot, arrival_s in estimates])
        offered = _filter_slots(vacant, corners, tagged, arrivals_s, vehicle, request)
        if isinstance(offered, NoChoice):
            return offered
        if not request.may_overshoot:
            offered &= ~(is_too_fast & on_floor) | np.array([slot.id == request.held_id for slot in vacant])
            if not offered.any():
                reason = f"at {abs(request.speed_m_per_s):.1f} m/s the vehicle cannot stop before any vacant slot"
                return NoChoice(reason, ChoiceError.TOO_FAST)

        indices = np.flatnonzero(offered)
        ids = [vacant[index].id for index in indices]
        arrivals_s = arrivals_s[indices]
        probabilities = self._availability.predict_free_probability(ids, now_ns, arrivals_s[:, None])[:, 0]
        expected_s = arrivals_s + (1 - probabilities) * settings.wasted_trip_s
        if request.destination is not None:
            expected_s += _compute_walking_times_s(corners[indices], request.destination)
        costs_s = expected_s.copy()
        if request.held_id in ids:
            held = ids.index(request.held_id)
            is_committed = distances_m[indices[held]] < COMMITMENT_DISTANCE_M and floor_counts[indices[held]] == 0
            costs_s[held] -= np.inf if is_committed else HYSTERESIS_S + HYSTERESIS_RATIO * expected_s[held]

        nose_in = settings.manoeuvre == "nose_in" if request.nose_in is None else request.nose_in
        return [
            Choice(
                slot=vacant[indices[best]],
                manoeuvre=plan_manoeuvre(
                    vehicle, vacant[indices[best]].outline, nose_in, start.yaw, vacant[indices[best]].clearance
                ),
                arrival_s=float(arrivals_s[best]),
                probability_free=float(probabilities[best]),
                expected_s=float(expected_s[best]),
                tags=tuple(tag for tag, has_tag in zip(SlotTag, tagged[indices[best]], strict=True) if has_tag),
            )
            for best in costs_s.argsort(kind="stable")[: request.count].tolist()
        ]

    def filter_slots(self, slots: Collection[Slot], now_ns: int, request: Request) -> list[Slot]:
        """Return those of `slots`, which is the whole layer, that `request` would accept if they were vacant."""
        catalogue = self._update_catalogue(slots, now_ns)
        listed = [slot for slot in slots if slot.id in catalogue.rows]
        rows = np.array([catalogue.rows[slot.id] for slot in listed], int)
        tagged = np.column_stack([catalogue.tagged[tag][rows] for tag in SlotTag])
        costs_s = np.array([request.costs_s.get(slot.id, 0.0) for slot in listed])
        vehicle = request.vehicle or self._settings.vehicle
        if not listed:
            return []
        accepted = _filter_slots(listed, stack_corners(listed), tagged, costs_s, vehicle, request)
        return [] if isinstance(accepted, NoChoice) else [listed[index] for index in np.flatnonzero(accepted)]

    def _compute_distances_m(
        self, slots: Collection[Slot], rows: Indices, on_floor: Mask, start: Pose, now_ns: int
    ) -> Floats:
        """Return the driving distances to the catalogue's `rows`. Known walls and lanes apply to those `on_floor`."""
        is_routed = on_floor & (self.router.grid is not None or len(self.router.lanes) > 0)
        distances_m = np.empty(len(rows))
        distances_m[~is_routed] = self._catalogue.compute_distances_m(start.position, rows[~is_routed])
        if is_routed.any():
            corners = self._catalogue.corners[rows[is_routed]]
            distances_m[is_routed] = self.router.compute_slot_distances_m(slots, corners, start, now_ns)
        return distances_m

    def _compute_room_mask(self, corners: Floats, vehicle: Vehicle) -> Mask:
        is_perpendicular = compute_type_masks(corners)[SlotType.PERPENDICULAR]
        room_m = np.where(is_perpendicular, TURNING_ROOM_RATIO * vehicle.length_m, vehicle.width_m + PASSING_ROOM_M)
        return self.router.compute_room_mask(corners, room_m)

    def _update_catalogue(self, slots: Collection[Slot], now_ns: int) -> Catalogue:
        """Rebuild the catalogue if it is out of date. On a large site this is throttled, which delays new slots."""
        slot_count = len(self._catalogue.rows)
        period_ns = compute_layer_period_s(slot_count, 0) * NS_PER_S
        if slot_count < MIN_THROTTLED_SLOT_COUNT or abs(now_ns - self._validated_ns) >= period_ns:
            self._validated_ns = now_ns
            if not self._catalogue.matches_slots(slots):
                self._catalogue = Catalogue(slots, self._settings)
        return self._catalogue

    def _select_vacant_slots(
        self, slots: Collection[Slot], now_ns: int, start: Pose, vehicle: Vehicle, held_id: int
    ) -> list[Slot]:
        if not self._for_hub:
            return [slot for slot in slots if slot.state is SlotState.VACANT]
        # A hub checks the age itself, because it has no input timeout that would reveal a dead mapper.
        # Its lot cameras report the requesting vehicle as the occupant of the held slot.
        oldest_ns = now_ns - self._settings.mapper.stale_after_s * NS_PER_S
        return [
            slot
            for slot in slots
            if (slot.state is SlotState.VACANT and slot.last_seen_ns >= oldest_ns)
            or (slot.id == held_id and is_inside_slot(vehicle, start, slot.outline))
        ]


def _filter_slots(
    slots: Sequence[Slot], corners: Floats, tagged: Mask, arrivals_s: Floats, vehicle: Vehicle, request: Request
) -> Mask | NoChoice:
    """Return which of the vacant `slots` may be offered, or the first condition that none of them passes."""
    type_masks = compute_type_masks(corners)
    requested_tags = np.array([tag in request.tags for tag in SlotTag])
    is_included = np.array([slot.id not in request.exclude for slot in slots])
    fits = compute_fit_mask(vehicle, corners, type_masks[SlotType.PARALLEL])
    has_type = np.any([type_masks[slot_type] for slot_type in request.types or SlotType], axis=0)
    has_other_tags = (tagged & ~requested_tags).any(axis=1)
    has_required_tags = (tagged | ~requested_tags).all(axis=1) | (not request.only_tagged)
    offered = np.ones(len(slots), bool)
    for passes, code, reason in (
        (is_included, ChoiceError.ALL_EXCLUDED, "the vacant slots are left out or leased"),
        (fits, ChoiceError.NO_FITTING_SLOT, "the vehicle fits no vacant slot"),
        (has_type, ChoiceError.NO_MATCHING_SLOT, "no vacant slot is of that type"),
        (~has_other_tags, ChoiceError.NO_MATCHING_SLOT, "the vacant slots are tagged, and offered only on request"),
        (has_required_tags, ChoiceError.NO_MATCHING_SLOT, "no vacant slot has those tags"),
        (np.isfinite(arrivals_s), ChoiceError.NO_ROUTE, "no route leads to a vacant slot"),
    ):
        offered &= passes
        if not offered.any():
            return NoChoice(reason, code)
    return offered


def _compute_walking_times_s(corners: Floats, destination: Floats) -> Floats:
    offsets = corners.mean(axis=1) - destination
    times_s: Floats = compute_lengths(offsets) / WALKING_SPEED_M_PER_S + np.abs(offsets[:, 2]) * STAIRS_S_PER_M
    return times_s
