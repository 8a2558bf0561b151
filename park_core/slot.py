"""The data types of slots, and of the sightings from which they are estimated."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.enums import SlotState, SlotTag, SlotType
from park_core.errors import InputError
from park_core.geometry import build_parallelogram, normalise_vectors, rotate_left
from park_core.ground import GroundView
from park_core.pose import Pose

MIN_PARALLEL_WIDTH_M = 4.2
MIN_SLANT_SINE = math.sin(math.radians(17))
CENTRE_WEIGHTS = np.full(4, 0.25)  # applied to the four corners
REACH_WEIGHTS = np.array([-0.5, -0.5, 0.5, 0.5])
FLOOR_TOLERANCE_M = 1.2  # slots that differ more in height are on different floors
VIEW_MARGIN_M = 0.4  # a mark nearer to a view's edge may be missed
MAX_COORDINATE_M = 1e8
MAX_HEIGHT_M = 2e4
MAX_OUTLINE_SIZE_M = 100.0


@dataclass(frozen=True, eq=False)
class Outline:
    """Four corners in metres, counter-clockwise from above. The first two are the entrance."""

    corners: Floats  # (4, 3)
    depth_measured: bool = False  # if not, the rear corners lie at an assumed depth

    @cached_property
    def vertices(self) -> list[list[float]]:
        """`corners` as lists. For a few slots, arithmetic on them is several times faster than on arrays."""
        vertices: list[list[float]] = self.corners.tolist()
        return vertices

    @property
    def entrance_midpoint(self) -> tuple[float, float, float]:
        """The x, y and z of the middle of the entrance."""
        (first_x, first_y, first_z), (second_x, second_y, second_z), _, _ = self.vertices
        return (first_x + second_x) / 2, (first_y + second_y) / 2, (first_z + second_z) / 2

    @property
    def entrance(self) -> Floats:
        """The x and y of the two entrance corners, (2, 2)."""
        return self.corners[:2, :2]

    @property
    def centre(self) -> Floats:
        """The mean of the corners, (3,)."""
        return np.asarray(CENTRE_WEIGHTS @ self.corners)

    @property
    def reach(self) -> Floats:
        """The depth vector, (2,): from the midpoint of the entrance to the midpoint of the rear edge."""
        return np.asarray(REACH_WEIGHTS @ self.corners[:, :2])

    @property
    def is_counter_clockwise(self) -> bool:
        """Whether the corners are in counter-clockwise order."""
        return bool(rotate_left(self.entrance[1] - self.entrance[0]) @ self.reach > 0)

    def to_counter_clockwise(self) -> "Outline":
        """Return this outline in counter-clockwise order, with the same entrance."""
        return self if self.is_counter_clockwise else Outline(self.corners[[1, 0, 3, 2]], self.depth_measured)

    @property
    def type(self) -> SlotType:
        """The slot type that follows from the shape."""
        return classify_slot_type(self.entrance[1] - self.entrance[0], normalise_vectors(self.reach))

    def transformed(self, pose: Pose) -> "Outline":
        """Return this outline with `pose` applied to its corners."""
        return Outline(pose.apply(self.corners), self.depth_measured)

    def to_record(self) -> dict[str, Any]:
        """Return the outline's JSON fields, with x and y rounded to millimetres."""
        return {
            "corners": self.corners[:, :2].round(3).tolist(),
            "type": self.type.value,
            "depth_measured": self.depth_measured,
        }

    def with_depth(self, depth_m: float) -> "Outline":
        """Return the outline with the same entrance and direction, and the measured `depth_m`."""
        side = REACH_WEIGHTS @ self.corners
        return Outline(build_parallelogram(self.corners[:2], side * (depth_m / math.hypot(*side[:2]))), True)

    def with_depth_of(self, other: "Outline") -> "Outline":
        """Return this outline with the depth of `other` if that is measured, and otherwise unchanged."""
        return self.with_depth(math.hypot(*other.reach)) if other.depth_measured else self


class Clearance(NamedTuple):
    """What the ground inside a slot has shown, in metres from the middle of its entrance."""

    clear_depth_m: float = 0.0  # the slot has been seen free of obstacles up to this depth
    wheel_stop_m: float = 0.0  # to the front of its wheel stop. 0: none has been seen


UNINSPECTED = Clearance()


@dataclass(frozen=True, eq=False)
class Sighting:
    """One measurement of one slot, from one view."""

    outline: Outline
    state: SlotState
    confidence: float  # that this is a slot
    state_confidence: float
    sigma_m: float  # of the entrance corners
    slot_id: int = 0  # 0 until the mapper has matched it
    badly_parked: bool = False  # a car stands across one of its lines
    from_lot_camera: bool = False  # its outline is from a layout, and `sigma_m` does not weight its state
    clearance: Clearance = UNINSPECTED  # set by the vehicle's mapper, from this and earlier views

    def replace_placement(self, outline: Outline, slot_id: int) -> "Sighting":
        """Return a copy with `outline` and `slot_id`. It runs for every sighting, and is faster than `replace`."""
        quality = self.confidence, self.state_confidence, self.sigma_m
        attributes = self.badly_parked, self.from_lot_camera, self.clearance
        return Sighting(outline, self.state, *quality, slot_id, *attributes)


@dataclass(frozen=True, eq=False)
class Observation:
    """All sightings in one view. One without sightings still records which ground was observed."""

    stamp_ns: int
    frame: str
    source: str
    viewpoint: Pose  # of the vehicle
    footprint: Floats  # the view's corners on the ground, (4, 3), counter-clockwise
    sightings: tuple[Sighting, ...]
    seen: Mask | None = None  # visible part of `footprint`; rows run toward corner 1, columns toward 3. None: all
    odom_frame: str = ""  # the frame in which the vehicle moves without jumps, if that is another one
    odom_viewpoint: Pose | None = None
    ground: GroundView | None = None  # from the detector to the vehicle's mapper, if the model has a surface head
    far_sightings: tuple[Sighting, ...] = ()  # beyond the view. They guide the search, and are never fused

    def transformed(self, pose: Pose, frame: str) -> "Observation":
        """Return this observation in `frame`, where `pose` is the pose of `self.frame` in it."""
        points = np.concatenate([self.footprint, *(seen.outline.corners for seen in self.sightings)])
        footprint, *outlines = pose.apply(points).reshape(-1, 4, 3)
        sightings = tuple(
            sighting.replace_placement(Outline(corners, sighting.outline.depth_measured), sighting.slot_id)
            for sighting, corners in zip(self.sightings, outlines, strict=True)
        )
        far_sightings = tuple(replace(seen, outline=seen.outline.transformed(pose)) for seen in self.far_sightings)
        return replace(
            self,
            frame=frame,
            viewpoint=pose @ self.viewpoint,
            footprint=footprint,
            sightings=sightings,
            far_sightings=far_sightings,
        )

    def covers_points(self, points: Floats) -> Mask:
        """Return which of `points` (..., 3) are visible and at least `VIEW_MARGIN_M` inside the footprint."""
        axes = self.footprint[[1, 3]] - self.footprint[0]
        sides = np.array([math.hypot(*axis) for axis in axes.tolist()])
        along = (points - self.footprint[0]) @ axes.T / sides
        inside: Mask = ((along > VIEW_MARGIN_M) & (along < sides - VIEW_MARGIN_M)).all(axis=-1)
        if self.seen is not None:
            rows, columns = (along[inside] / sides * self.seen.shape).astype(int).T
            inside[inside] = self.seen[rows, columns]
        return inside


@dataclass(frozen=True, eq=False)
class Slot:
    """The map's estimate of one slot, fused from its sightings."""

    id: int
    outline: Outline
    state: SlotState  # unknown once it has not been seen for too long
    last_state: SlotState  # as last seen, however long ago
    last_seen_ns: int
    confidence: float
    sigma_m: float
    floor: int = 0  # counted from the map frame's zero height
    badly_parked: bool = False
    clearance: Clearance = UNINSPECTED
    unpainted: bool = False  # a gap between parked vehicles, which is offered only on request
    tags: tuple[SlotTag, ...] = ()  # from the site file. Those in the settings apply too


def check_outline(outline: Outline) -> None:
    """Raise `InputError` unless the corners are finite, within the coordinate limits, and enclose an area."""
    corners = outline.corners
    limits_m = (MAX_COORDINATE_M, MAX_COORDINATE_M, MAX_HEIGHT_M)
    for axis, extreme_m, limit_m in zip("xyz", np.abs(corners).max(axis=0).tolist(), limits_m, strict=True):
        if not extreme_m <= limit_m:
            raise InputError(f"a corner has |{axis}| = {extreme_m:g} m; expected at most {limit_m:g} m")
    size_m = float(np.abs(corners - corners[0]).max())
    if size_m > MAX_OUTLINE_SIZE_M:
        raise InputError(f"the corners are {size_m:g} m apart; expected at most {MAX_OUTLINE_SIZE_M:g} m")
    if abs(rotate_left(outline.entrance[1] - outline.entrance[0]) @ outline.reach) < 1e-6:
        raise InputError("the corners enclose no area; expected them in order around the slot")


def classify_slot_type(entrance: Floats, inward: Floats) -> SlotType:
    """Return the slot type for the `entrance` vector (2,) in metres and the unit depth direction `inward` (2,)."""
    width_m = math.hypot(*entrance)
    if abs(inward @ entrance) > MIN_SLANT_SINE * width_m:
        return SlotType.SLANTED
    return SlotType.PARALLEL if width_m > MIN_PARALLEL_WIDTH_M else SlotType.PERPENDICULAR
