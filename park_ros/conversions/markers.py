"""Builds the markers that RViz and Foxglove draw. Each array replaces the previous one on its topic."""

import textwrap
from collections import deque
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from park_core.arrays import Floats
from park_core.geometry import build_rectangle
from park_core.palette import CHOSEN_RGB, STATE_RGB
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Slot
from park_predict.choice import Choice, ChoiceError, NoChoice
from park_predict.predictor import Forecast
from park_ros.conversions.from_standard import Message
from park_ros.conversions.to_parking import Messages
from park_ros.environment import FOCUS_FRAME, VIEW_FRAME

DELETE_ALL = 3
WHITE, YELLOW, BLACK = (255, 255, 255), (255, 220, 0), (0, 0, 0)
Z_STEP = np.array([0.0, 0.0, 0.05])  # separates overlapping markers
MAX_LABELS = 200  # RViz draws each text marker separately, and slows down with thousands
LABEL_HORIZON_S = 60.0  # each slot is labelled with its forecast for the horizon nearest to this
VEHICLE_HEIGHT_M = 1.4
PATH_STEP_M, MAX_PATH_STEP_M, MAX_PATH_POINTS = 0.5, 10.0, 400
# From the focus, in the layer's axes: near the edges of the default top-down view, and above the vehicle.
STATUS_OFFSET, LEGEND_OFFSET = np.array([0.0, 11.5, 2.0]), np.array([0.0, -11.5, 2.0])
LEGEND_STEP = np.array([4.6, 0.0, 0.0])
FORECAST_OFFSET, ID_OFFSET = np.array([0.0, 0.3, 0.0]), np.array([0.0, -0.6, 0.0])  # from a slot's centre
STATUS_LINE_LENGTH = 50


class MarkerType(IntEnum):
    """The values of `visualization_msgs/Marker.type` that are used."""

    ARROW = 0
    CUBE = 1
    LINE_STRIP = 4
    LINE_LIST = 5
    TEXT = 9
    TRIANGLE_LIST = 11


class Markers:
    """Builds the visualisation messages. All poses and points are in the slot layer's `frame`, in metres."""

    def __init__(self, messages: Messages, settings: Settings) -> None:
        self._messages = messages
        self._settings = settings
        self._path: deque[Floats] = deque(maxlen=MAX_PATH_POINTS)

    def build_slot_markers(self, slots: Collection[Slot], frame: str) -> Message:
        """Return a `MarkerArray` with each slot's area in its state's colour, its entrance and its id."""
        array = _MarkerArrayBuilder(self._messages, frame)
        for index, (state, rgb) in enumerate(STATE_RGB.items()):
            corners = np.array([slot.outline.corners for slot in slots if slot.state is state])
            if len(corners):
                array.add_triangles("slots", index, corners[:, [0, 1, 2, 0, 2, 3]], rgb, alpha=0.45)
                array.add_lines("outlines", index, corners[:, [1, 2, 2, 3, 3, 0]] + Z_STEP, rgb, width_m=0.06)
        if slots:
            entrances = np.array([slot.outline.corners[:2] for slot in slots])
            array.add_lines("entrances", 0, entrances + 2 * Z_STEP, YELLOW, width_m=0.15)
        for slot in _select_labelled_slots(slots):
            label = f"#{slot.id}!" if slot.badly_parked else f"#{slot.id}"
            array.add_text("ids", slot.id, label, slot.outline.centre + ID_OFFSET, height_m=0.5)
        return array.build_message()

    def build_forecast_markers(
        self,
        slots: Collection[Slot],
        forecast: Forecast,
        choice: Choice | NoChoice | None,
        frame: str,
        pose: Pose | None = None,
    ) -> Message:
        """Return a `MarkerArray` with one probability per slot, and the goal or the reason why there is none.

        `pose` is the vehicle's latest pose, above which the status text is placed. A hub has no `choice`.
        """
        array = _MarkerArrayBuilder(self._messages, frame)
        if forecast.horizons_s:
            index = _find_label_horizon(forecast.horizons_s)
            for slot in _select_labelled_slots(slots):
                label = f"{forecast.probabilities[slot.id][index]:.0%}"
                array.add_text("forecasts", slot.id, label, slot.outline.centre + FORECAST_OFFSET, height_m=0.85)
        if isinstance(choice, Choice):
            goal, staging = choice.manoeuvre.goal, choice.manoeuvre.staging
            outline = choice.slot.outline.corners[[0, 1, 1, 2, 2, 3, 3, 0]]
            array.add_lines("chosen", 0, outline + 3 * Z_STEP, CHOSEN_RGB, width_m=0.25)
            array.add_marker("goal", 0, MarkerType.ARROW, goal, (0.75, 0.4, 0.4), CHOSEN_RGB)
            array.add_marker("staging", 0, MarkerType.ARROW, staging, (2.0, 0.4, 0.4), CHOSEN_RGB)
            outlines = np.array([end.apply(self._build_body_edges()) for end in (staging, goal)])
            array.add_lines("manoeuvre", 0, outlines + 3 * Z_STEP, CHOSEN_RGB, width_m=0.08)
        if choice is not None:
            position = _compute_focus(pose, slots) + STATUS_OFFSET
            array.add_text("status", 0, _describe_choice(choice), position, height_m=0.9)
        return array.build_message()

    def build_vehicle_markers(self, slots: Collection[Slot], frame: str, pose: Pose | None) -> Message:
        """Return a `MarkerArray` with the legend and, given its `pose`, the vehicle, its heading and its driven path.

        The path consists of the poses passed to earlier calls.
        """
        array = _MarkerArrayBuilder(self._messages, frame)
        self._add_legend(array, _compute_focus(pose, slots) + LEGEND_OFFSET)
        if pose is None:
            return array.build_message()
        vehicle = self._settings.vehicle
        body_pose = pose @ Pose.planar(vehicle.centre_ahead_m, z=VEHICLE_HEIGHT_M / 2 - vehicle.base_height_m)
        body_size_m = (vehicle.length_m, vehicle.width_m, VEHICLE_HEIGHT_M)
        array.add_marker("vehicle", 0, MarkerType.CUBE, body_pose, body_size_m, WHITE)
        arrow_pose = body_pose @ Pose.planar(-0.3 * vehicle.length_m, z=VEHICLE_HEIGHT_M)
        array.add_marker("heading", 0, MarkerType.ARROW, arrow_pose, (0.7 * vehicle.length_m, 0.5, 0.5), BLACK)
        self._extend_path(pose.position)
        path = np.array([*self._path, pose.position])
        if len(self._path) > 1:
            array.add_shape("path", 0, MarkerType.LINE_STRIP, path + Z_STEP, (0.1, 0.0, 0.0), WHITE)
        return array.build_message()

    def build_view_frames(self, slots: Collection[Slot], frame: str, pose: Pose | None, stamp_ns: int = 0) -> Message:
        """Return a `TFMessage` that attaches `VIEW_FRAME` and `FOCUS_FRAME` to the layer's `frame`."""
        children = {VIEW_FRAME: Pose.planar(), FOCUS_FRAME: Pose(np.eye(3), _compute_focus(pose, slots))}
        return self._messages.build_transforms(frame, children, stamp_ns)

    def _build_body_edges(self) -> Floats:
        """Return both ends (8, 3) of each side of the vehicle's footprint, in its frame."""
        vehicle = self._settings.vehicle
        corners = build_rectangle(np.array([vehicle.centre_ahead_m, 0]), (vehicle.length_m, vehicle.width_m))
        return np.column_stack([corners, np.full(4, -vehicle.base_height_m)])[[0, 1, 1, 2, 2, 3, 3, 0]]

    def _extend_path(self, position: Floats) -> None:
        step_m = np.linalg.norm(position - self._path[-1]) if self._path else np.inf
        if step_m > MAX_PATH_STEP_M:  # a localisation jump, or a change of frame
            self._path.clear()
        if step_m >= PATH_STEP_M:
            self._path.append(position)

    def _add_legend(self, array: "_MarkerArrayBuilder", centre: Floats) -> None:
        entries = [(state.value, rgb) for state, rgb in STATE_RGB.items()]
        entries += [("chosen", CHOSEN_RGB), ("entrance", YELLOW)]
        for index, (label, rgb) in enumerate(entries):
            position = centre + (index - (len(entries) - 1) / 2) * LEGEND_STEP
            array.add_text("legend", index, label, position, height_m=0.8, rgb=rgb)
        horizons_s = self._settings.predictor.horizons_s
        caption = f"%: probability that the slot is free in {horizons_s[_find_label_horizon(horizons_s)]:g} s"
        array.add_text("legend", len(entries), caption, centre - (0.0, 1.0, 0.0), height_m=0.6)


class _MarkerArrayBuilder:
    """Collects markers in one frame. A marker is identified by its `namespace` and `marker_id`."""

    def __init__(self, messages: Messages, frame: str) -> None:
        self._messages = messages
        self._header = messages.build_header(frame, 0)
        # This marker has no namespace, or RViz would clear only that namespace.
        self._markers = [
            messages.create_message("visualization_msgs/msg/Marker", header=self._header, action=DELETE_ALL)
        ]

    def build_message(self) -> Message:
        """Return the `MarkerArray`."""
        return self._messages.create_message("visualization_msgs/msg/MarkerArray", markers=self._markers)

    def add_marker(
        self,
        namespace: str,
        marker_id: int,
        marker_type: MarkerType,
        pose: Pose,
        scale: Sequence[float],
        rgb: Sequence[int],
        alpha: float = 1.0,
        **fields: Any,
    ) -> None:
        """Add a marker. `scale` is x, y and z, and `fields` are further fields of the message."""
        create_message = self._messages.create_message
        red, green, blue = (level / 255 for level in rgb)
        x, y, z = map(float, scale)
        marker = create_message(
            "visualization_msgs/msg/Marker",
            header=self._header,
            ns=namespace,
            id=marker_id,
            type=int(marker_type),
            pose=self._messages.build_pose(pose),
            color=create_message("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=alpha),
            scale=create_message("geometry_msgs/msg/Vector3", x=x, y=y, z=z),
            **fields,
        )
        self._markers.append(marker)

    def add_shape(
        self,
        namespace: str,
        marker_id: int,
        marker_type: MarkerType,
        points: Floats,
        scale: Sequence[float],
        rgb: Sequence[int],
        alpha: float = 1.0,
    ) -> None:
        """Add a marker made of `points` (..., 3). They are sent relative to the first, since RViz uses float32."""
        points = points.reshape(-1, 3)
        offsets = self._messages.build_points(points - points[0])
        self.add_marker(
            namespace, marker_id, marker_type, Pose(np.eye(3), points[0]), scale, rgb, alpha, points=offsets
        )

    def add_triangles(self, namespace: str, marker_id: int, points: Floats, rgb: Sequence[int], alpha: float) -> None:
        """Add a filled triangle for every three `points` (..., 3)."""
        self.add_shape(namespace, marker_id, MarkerType.TRIANGLE_LIST, points, (1.0, 1.0, 1.0), rgb, alpha)

    def add_lines(self, namespace: str, marker_id: int, points: Floats, rgb: Sequence[int], width_m: float) -> None:
        """Add a line for every two `points` (..., 3)."""
        self.add_shape(namespace, marker_id, MarkerType.LINE_LIST, points, (width_m, 0.0, 0.0), rgb)

    def add_text(
        self, namespace: str, marker_id: int, text: str, position: Floats, height_m: float, rgb: Sequence[int] = WHITE
    ) -> None:
        """Add `text` centred on `position` (3,)."""
        pose = Pose(np.eye(3), position + 8 * Z_STEP)
        scale = (0.3 * height_m, 0.0, height_m)  # RViz 2 reads x as the width of a space
        self.add_marker(namespace, marker_id, MarkerType.TEXT, pose, scale, rgb, text=text)


def _select_labelled_slots(slots: Collection[Slot]) -> list[Slot]:
    return sorted(slots, key=lambda slot: -slot.last_seen_ns)[:MAX_LABELS]


def _find_label_horizon(horizons_s: Sequence[float]) -> int:
    return min(range(len(horizons_s)), key=lambda index: abs(horizons_s[index] - LABEL_HORIZON_S))


def _compute_focus(pose: Pose | None, slots: Collection[Slot]) -> Floats:
    """Return the vehicle's position (3,) or, without one, the centre of the slot nearest to the slots' median."""
    if pose is not None:
        return pose.position
    if not slots:
        return np.zeros(3)
    centres = np.array([slot.outline.centre for slot in slots])
    distances_m = np.linalg.norm(centres - np.median(centres, axis=0), axis=1)
    return np.asarray(centres[distances_m.argmin()])


def _describe_choice(choice: Choice | NoChoice) -> str:
    if isinstance(choice, NoChoice) and choice.code is ChoiceError.PARKED:
        return choice.reason.capitalize()
    if isinstance(choice, NoChoice):
        return textwrap.fill(f"No goal: {choice.reason or 'no slot has been chosen yet'}", STATUS_LINE_LENGTH)
    return f"Goal: slot #{choice.slot.id}, {choice.arrival_s:.0f} s away, {choice.probability_free:.0%} free on arrival"
