"""Precision, recall and state accuracy of detections against a frame's labels."""

from dataclasses import dataclass

import numpy as np
import shapely

from park_core.arrays import Floats, Mask
from park_core.enums import SlotState, SlotType
from park_core.geometry import build_parallelogram, normalise_vectors, rotate_left
from park_core.slot import Outline
from park_io.labels import FrameLabel, SlotLabel
from park_perception.detector import Detections
from park_tools.evaluation.matching import MatchCounts, compute_corner_distances, is_well_shaped, match_nearest
from park_tools.evaluation.states import compute_state_metrics

MATCH_TOLERANCE_M = 0.167  # ps2.0's rule: ten pixels of 1.67 cm
STATE_TOLERANCE_M = 1.0  # the state of any slot this near a true one is scored
BORDER_M = 0.25  # labels are unreliable this near an image's edge, so nothing there is scored
DEFAULT_DEPTH_M = 5.0
SHAPE_METRICS = ("direction_error_deg", "polygon_iou", "type_accuracy")  # only for labels with a depth


@dataclass(frozen=True, eq=False)
class Mistake:
    """A missed slot, a false one, or a wrong state."""

    description: str
    entrance: Floats  # (2, 2), in the image's pixels


class Score:
    """Accumulates the detector's metrics over frames. With a `slot_type`, slots of other types are not scored.

    `tolerance_m` is the largest error of a mark that counts as found.
    """

    def __init__(self, slot_type: SlotType | None = None, tolerance_m: float = MATCH_TOLERANCE_M) -> None:
        self._tolerance_m = tolerance_m
        self._slot_type = slot_type
        self._marks = MatchCounts()
        self._slots = MatchCounts()
        self._shape_metrics: list[tuple[float, float, bool]] = []  # in the order of SHAPE_METRICS
        self._answers: list[tuple[SlotState, SlotState]] = []  # the true state and the reported one

    def add_frame(self, label: FrameLabel, detections: Detections) -> list[Mistake]:
        """Score one frame, and return its mistakes in slots."""
        true_marks = np.reshape(label.marks, (-1, 1, 2))
        marks = detections.view.grid.to_pixels(detections.marks)[:, None]
        distances_m = compute_corner_distances(true_marks, marks) * label.metres_per_pixel
        matches = match_nearest(distances_m, self._tolerance_m)
        self._marks.add_matches(matches, distances_m, _is_interior(true_marks, label), _is_interior(marks, label))
        return [] if label.slots is None else self._add_slots(label, label.slots, detections)

    def compute_metrics(self) -> dict[str, float | None]:
        """Return the metrics over all frames so far."""
        metrics = self._marks.compute_metrics("mark") | self._slots.compute_metrics("slot")
        metrics |= compute_state_metrics(self._answers)
        if self._shape_metrics:
            metrics.update(zip(SHAPE_METRICS, np.mean(self._shape_metrics, axis=0).round(4).tolist(), strict=True))
        return metrics

    def _add_slots(self, label: FrameLabel, slots: list[SlotLabel], detections: Detections) -> list[Mistake]:
        grid = detections.view.grid
        marks = np.reshape(label.marks, (-1, 2))
        true_entrances = marks[np.array([slot.entrance for slot in slots], int).reshape(-1, 2)]
        unsure_entrances = marks[np.array(label.unsure, int).reshape(-1, 2)]
        true_outlines = list(map(_build_outline, grid.to_metres(true_entrances), slots))
        outlines = [sighting.outline for sighting in detections.sightings]
        entrances = grid.to_pixels(np.reshape([outline.entrance for outline in outlines], (-1, 2, 2)))
        distances_m = compute_corner_distances(true_entrances, entrances) * label.metres_per_pixel
        unsure_distances_m = compute_corner_distances(unsure_entrances, entrances) * label.metres_per_pixel
        matches = {
            row: column
            for row, column in match_nearest(distances_m, self._tolerance_m).items()
            if is_well_shaped(outlines[column].reach, _get_inward(slots[row]), slots[row].within_deg)
        }
        has_scored_type = self._has_scored_type(true_outlines)
        is_scored = _is_interior(entrances, label) & self._has_scored_type(outlines)
        is_scored &= (unsure_distances_m > 2 * self._tolerance_m).all(axis=0)
        is_missed, is_false = self._slots.add_matches(
            matches, distances_m, _is_interior(true_entrances, label) & has_scored_type, is_scored
        )
        mistakes = [Mistake("missed", entrance) for entrance in true_entrances[is_missed]]
        mistakes += [Mistake("false", entrance) for entrance in entrances[is_false]]
        for row, column in np.argwhere((distances_m < STATE_TOLERANCE_M) & has_scored_type[:, None]):
            if slots[row].depth_m and distances_m[row, column] <= self._tolerance_m:
                self._shape_metrics.append(_compare_shapes(true_outlines[row], outlines[column]))
            true_state = slots[row].known_state
            state = detections.sightings[column].state
            if true_state and true_state is not SlotState.UNKNOWN:
                self._answers.append((true_state, state))
                if state is not true_state:
                    mistakes.append(Mistake(f"not {state.value}", entrances[column]))
        return mistakes

    def _has_scored_type(self, outlines: list[Outline]) -> Mask:
        return np.array([self._slot_type in (None, outline.type) for outline in outlines], bool)


def _is_interior(shapes: Floats, label: FrameLabel) -> Mask:
    """Return whether all pixels of each of `shapes` (N, K, 2) keep `BORDER_M` from the image's edge."""
    margins_px = np.minimum(shapes, np.array(label.size) - 1 - shapes)
    return np.asarray((margins_px * label.metres_per_pixel >= BORDER_M).all(axis=(1, 2)))


def _get_inward(slot: SlotLabel) -> Floats | None:
    """Return the label's inward direction (2,) in the vehicle's frame, if it has one."""
    return -np.array(slot.inward[::-1]) if slot.inward else None


def _build_outline(entrance: Floats, slot: SlotLabel) -> Outline:
    """Return a label's outline from its `entrance` (2, 3) in metres, with defaults for its direction and depth."""
    inward = _get_inward(slot)
    if inward is None:
        inward = rotate_left(entrance[1, :2] - entrance[0, :2])
    depth = normalise_vectors(inward) * (slot.depth_m or DEFAULT_DEPTH_M)
    return Outline(build_parallelogram(entrance, np.append(depth, 0)))


def _compare_shapes(truth: Outline, detection: Outline) -> tuple[float, float, bool]:
    cosine = np.clip(normalise_vectors(truth.reach) @ normalise_vectors(detection.reach), -1, 1)
    first, second = shapely.make_valid(shapely.polygons([truth.corners[:, :2], detection.corners[:, :2]]))
    iou = first.intersection(second).area / first.union(second).area
    return float(np.degrees(np.arccos(cosine))), iou, truth.type is detection.type
