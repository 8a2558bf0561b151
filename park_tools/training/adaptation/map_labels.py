"""Labels a view from the map, and masks what is uncertain or hidden in it."""

import cv2
import numpy as np
import shapely

from park_core.arrays import Floats, Mask
from park_core.enums import SlotState
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.settings import Vehicle
from park_io.images import decode_image
from park_io.labels import FrameLabel, LabelledState
from park_tools.evaluation.matching import compute_corner_distances
from park_tools.training.adaptation.alignment import MapAligner, find_nearest_marks
from park_tools.training.adaptation.drive_map import MappedView
from park_tools.training.labelling.frame_labels import LABELLED_STATES, ViewSlot, build_frame_label, is_in_image

SNAP_DISTANCE_M = 0.35  # a detected mark this near replaces the projected one
SAME_SLOT_DISTANCE_M = 0.8
MAX_SCATTER_M = 0.25  # of a mark that was not detected
MAX_RANGE_M = 7.0  # from the vehicle's centre
MAX_BLACK_LEVEL = 8
SEEN_KERNEL = np.ones((5, 5), np.uint8)
# The share of the way across a slot's entrance, and the metres into it.
CAR_OUTLINE = np.array([(0.15, 0.5), (0.85, 0.5), (0.85, 4.5), (0.15, 4.5)])
FRONT_PROBES = np.array([(across, depth_m) for across in (0.25, 0.5, 0.75) for depth_m in (0.2, 0.8, 1.4)])
MIN_VISIBLE_SHARE = 0.75  # of those probes, for a state


class ViewLabeller:
    """Labels `view`, which has the index `view_index` in `aligner`."""

    def __init__(self, view: MappedView, view_index: int, aligner: MapAligner, vehicle: Vehicle) -> None:
        self._view = view
        self._aligner = aligner
        self._centre = np.array([vehicle.centre_ahead_m, 0.0])
        self._indices = np.flatnonzero(is_in_image(view.grid, view.corners).any(axis=1))
        corners = view.corners[self._indices]
        projected = aligner.correct_points(view_index, corners[:, :2].reshape(-1, 2))
        self._entrances = find_nearest_marks(projected, view.detected_marks, SNAP_DISTANCE_M)[0].reshape(-1, 2, 2)
        self._inwards = normalise_vectors(corners[:, 2:].mean(axis=1) - corners[:, :2].mean(axis=1))
        brightness = decode_image(view.jpeg, "a recorded view").max(axis=2)
        self._is_seen = cv2.erode(brightness, SEEN_KERNEL) > MAX_BLACK_LEVEL
        is_vacant = np.array([view.states[index] is SlotState.VACANT for index in self._indices], bool)
        self._cars = shapely.polygons(self._locate_points(CAR_OUTLINE))
        self._cars[is_vacant | shapely.contains_xy(self._cars, *self._centre)] = None

    def build_label(self, image_name: str) -> FrameLabel:
        """Return the label. Marks that are hidden, and detections that the map lacks, have no loss in training."""
        view = self._view
        distances_m = compute_corner_distances(self._entrances, view.detected_entrances)
        is_same_slot = distances_m < SAME_SLOT_DISTANCE_M
        slots, unsure = [], list(view.detected_entrances[~is_same_slot.any(axis=0)])
        for row, (index, probes) in enumerate(zip(self._indices, self._locate_points(FRONT_PROBES), strict=True)):
            if view.is_certain[index]:
                detected_states = [view.detected_states[column] for column in np.flatnonzero(is_same_slot[row])]
                state = self._label_state(row, probes, detected_states)
                slots.append(ViewSlot(self._entrances[row], self._inwards[row], state))
            else:
                unsure.append(self._entrances[row])
        label = build_frame_label(image_name, view.grid, slots, unsure, list(view.detected_marks))
        marks = view.grid.to_metres(np.reshape(label.marks, (-1, 2)))[:, :2]
        is_in_slot = np.isin(range(len(marks)), [slot.entrance for slot in label.slots or []])
        _, is_detected = find_nearest_marks(marks, view.detected_marks, SNAP_DISTANCE_M)
        is_expected = self._find_visible_points(marks) & (self._aligner.estimate_scatter(marks) < MAX_SCATTER_M)
        label.hidden = np.flatnonzero(~(is_in_slot & (is_detected | is_expected))).tolist()
        return label

    def _label_state(self, row: int, probes: Floats, detected_states: list[SlotState]) -> LabelledState | None:
        """A slot is never labelled vacant in a view that shows an occupant, which may be a passing one."""
        state = self._view.states[self._indices[row]]
        if self._find_visible_points(probes, row).mean() < MIN_VISIBLE_SHARE:
            return None
        if state is SlotState.VACANT and SlotState.OCCUPIED in detected_states:
            return None
        return LABELLED_STATES[state]

    def _locate_points(self, slot_points: Floats) -> Floats:
        """Return `slot_points` (N, 2), as in `CAR_OUTLINE`, in the vehicle's frame for each slot: (S, N, 2)."""
        first, second = self._entrances[:, 0], self._entrances[:, 1]
        return np.asarray(first[:, None] + slot_points @ np.stack([second - first, self._inwards], axis=1))

    def _find_visible_points(self, points: Floats, own_row: int | None = None) -> Mask:
        """Return which `points` (N, 2) are in range, not black, and behind no parked car but that of `own_row`."""
        grid = self._view.grid
        u, v = grid.to_pixels(points).round().astype(int).clip(0, np.array(grid.size) - 1).T
        is_visible = is_in_image(grid, points) & self._is_seen[v, u]
        sight_lines = shapely.linestrings(np.stack([points, np.broadcast_to(self._centre, points.shape)], axis=1))
        cars = self._cars if own_row is None else np.delete(self._cars, own_row)
        is_occluded = shapely.intersects(sight_lines[:, None], cars).any(axis=1)
        return np.asarray(is_visible & ~is_occluded & (compute_lengths(points - self._centre) < MAX_RANGE_M))
