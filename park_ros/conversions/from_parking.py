"""Converts this package's own messages to its types. A value outside its limits raises `InputError`."""

import math
from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.changes import Changes
from park_core.enums import SlotState, SlotTag
from park_core.errors import InputError
from park_core.geometry import rotate_left
from park_core.ground import GroundView
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import (
    MAX_COORDINATE_M,
    MAX_HEIGHT_M,
    MAX_OUTLINE_SIZE_M,
    Clearance,
    Observation,
    Outline,
    Sighting,
    Slot,
)
from park_predict.choice import Choice, ChoiceError, NoChoice, Request
from park_predict.manoeuvre import Manoeuvre
from park_predict.predictor import Forecast
from park_ros.conversions.from_standard import Message, convert_pose, convert_stamp, get_frame_id
from park_ros.conversions.to_parking import GROUND_CLASS_BITS, MANOEUVRE_CODES, STATE_CODES, TYPE_CODES

STATES_BY_CODE = {code: state for state, code in STATE_CODES.items()}
NOSE_IN_BY_CODE = {code: nose_in for nose_in, code in MANOEUVRE_CODES.items()}
MAX_SIGHTINGS = 1000  # in one view
MAX_VISIBILITY_CELLS = 256 * 256
MAX_GROUND_SIDE = 2048  # cells
MAX_GROUND_CELLS = MAX_GROUND_SIDE**2
MAX_GROUND_CAMERAS = 64
GROUND_CELL_AREAS_M2 = 1e-4, 1.0
MAX_NAME_LENGTH = 255
MAX_SLOT_ID = 2**63 - 1  # SQLite's largest integer
MIN_SIGHTING_SIDE_M, MAX_SIGHTING_SPAN_M = 0.01, 30.0
MAX_SLOT_SPAN_M = 200.0  # a slot of the layer may come from a survey
MIN_CONFIDENCE = 1e-6  # fusion divides by weights that follow from the confidence and the sigma
MIN_SIGMA_M, MAX_SIGMA_M = 1e-6, 100.0
MIN_VEHICLE_SIZE_M, MAX_VEHICLE_SIZE_M = 0.1, 30.0
MAX_COST_S = 86_400.0
MAX_LEASE_S = 600.0
MAX_REQUEST_ITEMS = 100_000  # in each array of a request
DEFAULT_RANKING_LENGTH, MAX_RANKING_LENGTH = 5, 100
COORDINATE_LIMITS_M = np.array([MAX_COORDINATE_M, MAX_COORDINATE_M, MAX_HEIGHT_M])


def convert_observation(message: Message) -> Observation:
    """Convert a `SightingArray`."""
    _check_length("sightings", message.sightings, MAX_SIGHTINGS)
    _check_length("far_sightings", message.far_sightings, MAX_SIGHTINGS)
    _check_length("header.frame_id", message.header.frame_id, MAX_NAME_LENGTH)
    _check_length("odom_frame", message.odom_frame, MAX_NAME_LENGTH)
    source, stamp_ns = convert_observation_prefix(message)
    return Observation(
        stamp_ns,
        get_frame_id(message),
        source,
        _convert_bounded_pose("viewpoint", message.viewpoint),
        _convert_points("footprint corner", message.footprint),
        tuple(map(_convert_sighting, message.sightings)),
        _convert_visibility_mask(message.seen),
        message.odom_frame,
        _convert_bounded_pose("odom_viewpoint", message.odom_viewpoint) if message.odom_frame else None,
        _convert_ground(message) if len(message.ground) else None,
        tuple(map(_convert_sighting, message.far_sightings)),
    )


def convert_observation_prefix(message: Message) -> tuple[str, int]:
    """Return the source and the stamp of a `SightingArray` or a `SightingArrayPrefix`."""
    _check_length("source", message.source, MAX_NAME_LENGTH)
    return message.source, convert_stamp(message.header.stamp)


def convert_inhibition(message: Message) -> NoChoice | None:
    """Return why the mapper allows no offer as of a `SightingArray`, or None if it does."""
    return _convert_no_choice(message.inhibit_reason, message.inhibit_code) if message.inhibit_code else None


def convert_slots(message: Message) -> list[Slot]:
    """Convert the slots of a `SlotArray` or a `SlotChanges`."""
    return [_convert_slot(slot) for slot in message.slots]


def convert_changes(message: Message) -> Changes:
    """Convert a `SlotChanges`."""
    return Changes(message.number, convert_slots(message), list(message.removed))


def convert_forecast(message: Message) -> Forecast:
    """Convert a `ForecastArray`."""
    return Forecast(list(message.horizons_s), {row.slot_id: list(row.probability_free) for row in message.forecasts})


def convert_choice(message: Message) -> Choice | NoChoice:
    """Convert a `SlotChoice`."""
    if not message.available:
        return _convert_no_choice(message.reason, message.error_code)
    goal = _convert_bounded_pose("goal", message.goal)
    staging = _convert_bounded_pose("staging", message.staging)
    return Choice(
        _convert_slot(message.slot),
        Manoeuvre(
            goal, staging, message.nose_in, _check_range("unseen_depth_m", message.unseen_depth_m, 0, MAX_SLOT_SPAN_M)
        ),
        _check_range("arrival_s", message.arrival_s, 0, math.inf),
        _check_range("probability_free", message.probability_free, 0, 1),
        _check_range("expected_s", message.expected_s, 0, math.inf),
        _convert_tags(message.tags),
        message.reserved,
    )


def convert_lease_response(response: Message) -> tuple[Choice | NoChoice, float]:
    """Return the choice and the lease duration in seconds of a `ChooseSlot` response."""
    return convert_choice(response.choice), _check_range("lease_s", response.lease_s, 0, MAX_LEASE_S)


def convert_request(message: Message, frame: str, frame_pose: Pose, default_vehicle: Vehicle) -> Request:
    """Convert a `ChooseSlot` request from `frame` into the layer's frame, in which `frame` has `frame_pose`."""
    _check_length("holder", message.holder, MAX_NAME_LENGTH)
    for name in ("destination", "committed_slot"):
        if (point_frame := get_frame_id(getattr(message, name))) not in ("", frame):
            raise InputError(f"the {name} must be given in '{frame}', not in '{point_frame}'")
    start = frame_pose @ _convert_bounded_pose("start", message.start.pose) if get_frame_id(message.start) else None
    return replace(
        convert_park_goal(message, frame_pose, default_vehicle),
        start=start,
        held_id=message.held_id if message.held_id <= MAX_SLOT_ID else 0,
        count=min(message.count or DEFAULT_RANKING_LENGTH, MAX_RANKING_LENGTH),
        committed_centre=_convert_optional_point("committed_slot", message.committed_slot, frame_pose),
    )


def convert_park_goal(message: Message, frame_pose: Pose, default_vehicle: Vehicle) -> Request:
    """Convert the fields that a `Park` goal shares with `ChooseSlot`. The destination's frame has `frame_pose`."""
    for name in ("exclude", "types", "tags", "costs_s"):
        _check_length(name, getattr(message, name), MAX_REQUEST_ITEMS)
    if unknown_types := set(message.types) - set(TYPE_CODES.values()):
        raise InputError(f"types holds {min(unknown_types)}; expected SlotOutline's constants, 0 to 2")
    if message.manoeuvre not in NOSE_IN_BY_CODE:
        raise InputError(f"manoeuvre is {message.manoeuvre}; expected one of ChooseSlot's constants, 0 to 2")
    return Request(
        None,
        _convert_optional_point("destination", message.destination, frame_pose),
        _convert_vehicle(message, default_vehicle),
        NOSE_IN_BY_CODE[message.manoeuvre],
        [slot_type for slot_type, code in TYPE_CODES.items() if code in message.types],
        _convert_tags(message.tags),
        message.only_tagged,
        set(message.exclude),
        _convert_costs(message.costed_slots, message.costs_s),
    )


def convert_pick_up(goal: Message, frame_pose: Pose) -> Pose:
    """Return the pick-up pose of a `Leave` goal in the layer's frame, in which its own frame has `frame_pose`."""
    if not get_frame_id(goal.pick_up):
        raise InputError("pick_up.header.frame_id is empty; expected the frame of the pick-up pose")
    return frame_pose @ _convert_bounded_pose("pick_up", goal.pick_up.pose)


def _convert_optional_point(name: str, message: Message, frame_pose: Pose) -> Floats | None:
    return frame_pose.apply(_convert_points(name, [message.point])[0]) if get_frame_id(message) else None


def _check_range[Number: (int, float)](name: str, value: Number, minimum: float, maximum: float) -> Number:
    if not minimum <= value <= maximum:  # also true for NaN
        raise InputError(f"{name} is {value:g}; expected a value between {minimum:g} and {maximum:g}")
    return value


def _check_length(name: str, items: Sized, maximum: int) -> None:
    if len(items) > maximum:
        raise InputError(f"{name} has length {len(items)}; expected at most {maximum}")


def _convert_no_choice(reason: str, code: int) -> NoChoice:
    return NoChoice(reason, ChoiceError(code) if code in ChoiceError else ChoiceError.UNSPECIFIED)


def _convert_vehicle(message: Message, default_vehicle: Vehicle) -> Vehicle:
    minimums_m = {"length_m": MIN_VEHICLE_SIZE_M, "width_m": MIN_VEHICLE_SIZE_M, "rear_overhang_m": 0.0}
    dimensions_m = {
        name: _check_range(name, getattr(message, name), minimum_m, MAX_VEHICLE_SIZE_M)
        for name, minimum_m in minimums_m.items()
        if getattr(message, name) != 0
    }
    return default_vehicle.model_copy(update=dimensions_m)


def _convert_costs(slot_ids: Sequence[int], costs_s: Sequence[float]) -> dict[int, float]:
    if len(costs_s) != len(slot_ids):
        raise InputError(f"costs_s has {len(costs_s)} values; expected one for each of {len(slot_ids)} costed_slots")
    for cost_s in costs_s:
        if cost_s != math.inf:
            _check_range("a finite value of costs_s", cost_s, 0, MAX_COST_S)
    return dict(zip(slot_ids, costs_s, strict=True))


def _convert_tags(names: Sequence[str]) -> tuple[SlotTag, ...]:
    normalised_names = dict.fromkeys(name.strip().lower() for name in names)
    for name in normalised_names:
        if name not in SlotTag:
            raise InputError(f"tags are {', '.join(SlotTag)}, not '{name[:MAX_NAME_LENGTH]}'")
    return tuple(map(SlotTag, normalised_names))


def _convert_visibility_mask(cells: Sequence[int]) -> Mask | None:
    _check_length("seen", cells, MAX_VISIBILITY_CELLS)
    side = math.isqrt(len(cells))
    if side * side != len(cells):
        raise InputError(f"seen has {len(cells)} cells; expected a square grid")
    return np.asarray(cells, bool).reshape(side, side) if side else None


def _convert_ground(message: Message) -> GroundView:
    _check_length("ground", message.ground, MAX_GROUND_CELLS)
    _check_length("ground_cameras", message.ground_cameras, 2 * MAX_GROUND_CAMERAS)
    cells, column_count = np.asarray(message.ground, np.uint8), message.ground_columns
    if not column_count or len(cells) % column_count:
        raise InputError(f"ground has {len(cells)} cells; expected a multiple of ground_columns, {column_count}")
    first, second, _, last = _convert_points("footprint corner", message.footprint)[:, :2]
    cell_area_m2 = float(rotate_left(second - first) @ (last - first)) / len(cells)
    _check_range("the area of a cell of ground, in square metres,", cell_area_m2, *GROUND_CELL_AREAS_M2)
    cells = cells.reshape(-1, column_count)
    _check_range("a side of ground, in cells,", max(cells.shape), 1, MAX_GROUND_SIDE)
    camera_indices, cameras = cells >> GROUND_CLASS_BITS, np.asarray(message.ground_cameras, float)
    min_length = 2 * (int(camera_indices.max()) + 1)
    if len(cameras) < min_length or len(cameras) % 2:
        raise InputError(f"ground_cameras has {len(cameras)} values; expected an even number, at least {min_length}")
    _check_range("the largest of ground_cameras", float(np.abs(cameras).max()), 0, MAX_COORDINATE_M)
    return GroundView(cells & (2**GROUND_CLASS_BITS - 1), camera_indices, cameras.reshape(-1, 2))


def _convert_clearance(message: Message) -> Clearance:
    return Clearance(
        _check_range("clear_depth_m", message.clear_depth_m, 0, MAX_OUTLINE_SIZE_M),
        _check_range("wheel_stop_m", message.wheel_stop_m, 0, MAX_OUTLINE_SIZE_M),
    )


def _convert_points(name: str, points: Sequence[Message]) -> Floats:
    coordinates = np.array([(point.x, point.y, point.z) for point in points])
    is_valid = np.abs(coordinates) <= COORDINATE_LIMITS_M
    if not is_valid.all():
        x, y, z = coordinates[is_valid.all(axis=1).argmin()]
        raise InputError(
            f"{name} is not finite or out of range: ({x:g}, {y:g}, {z:g}); "
            f"expected |x|, |y| <= {MAX_COORDINATE_M:g} m and |z| <= {MAX_HEIGHT_M:g} m"
        )
    return coordinates


def _convert_bounded_pose(name: str, message: Message) -> Pose:
    _convert_points(name, [message.position])
    return convert_pose(message.position, message.orientation)


def _convert_outline(message: Message, min_side_m: float, max_span_m: float) -> Outline:
    outline = Outline(_convert_points("a slot's corner", message.corners), message.depth_measured)
    first, *others = outline.corners.tolist()
    distances_m = [math.dist(first, other) for other in others]
    _check_range("a slot's span in metres", max(distances_m), 0, max_span_m)
    _check_range("a slot's shortest side in metres", min(distances_m), min_side_m, max_span_m)
    if not outline.is_counter_clockwise:
        raise InputError("a slot's corners are not in counter-clockwise order")
    return outline


def _convert_state(code: int) -> SlotState:
    return STATES_BY_CODE.get(code, SlotState.UNKNOWN)


def _convert_sighting(message: Message) -> Sighting:
    return Sighting(
        _convert_outline(message.outline, MIN_SIGHTING_SIDE_M, MAX_SIGHTING_SPAN_M),
        _convert_state(message.state),
        _check_range("sighting.confidence", message.confidence, MIN_CONFIDENCE, 1),
        _check_range("sighting.state_confidence", message.state_confidence, 0, 1),
        _check_range("sighting.sigma_m", message.sigma_m, MIN_SIGMA_M, MAX_SIGMA_M),
        _check_range("sighting.slot_id", message.slot_id, 0, MAX_SLOT_ID),
        message.badly_parked,
        message.from_lot_camera,
        _convert_clearance(message),
    )


def _convert_slot(message: Message) -> Slot:
    return Slot(
        _check_range("slot.id", message.id, 0, MAX_SLOT_ID),
        _convert_outline(message.outline, 0, MAX_SLOT_SPAN_M),
        _convert_state(message.state),
        _convert_state(message.last_state),
        convert_stamp(message.last_seen),
        _check_range("slot.confidence", message.confidence, 0, 1),
        _check_range("slot.sigma_m", message.sigma_m, 0, math.inf),
        message.floor,
        message.badly_parked,
        _convert_clearance(message),
        message.unpainted,
        _convert_tags(message.tags),
    )
