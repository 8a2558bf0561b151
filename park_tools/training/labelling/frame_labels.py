"""Builds a frame's label from slots in the vehicle's frame, which come from a map or from the detector."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.enums import SlotState
from park_core.geometry import compute_lengths, normalise_vectors
from park_io.labels import FrameLabel, LabelledState, SlotLabel
from park_perception.detector import Detections
from park_perception.view import GroundGrid

MERGE_DISTANCE_M = 0.25  # between the corners of adjacent slots
DIRECTION_TOLERANCE_DEG = 15.0
LABELLED_STATES: dict[SlotState, LabelledState | None] = {
    SlotState.VACANT: "vacant",
    SlotState.OCCUPIED: "occupied",
    SlotState.UNKNOWN: None,
}


class ViewSlot(NamedTuple):
    """A slot in the vehicle's frame, in metres."""

    entrance: Floats  # (2, 2)
    inward: Floats  # (2,)
    state: LabelledState | None
    within_deg: float = DIRECTION_TOLERANCE_DEG


def build_frame_label(
    image_name: str,
    grid: GroundGrid,
    slots: Sequence[ViewSlot],
    unsure_entrances: Sequence[Floats] = (),
    lone_marks: Sequence[Floats] = (),
) -> FrameLabel:
    """Return the label of the `slots` that have a corner in the image. Adjacent slots share a mark.

    `unsure_entrances` (2, 2) may or may not be slots, and `lone_marks` (2,) are added unless a slot has them.
    """
    marks: list[Floats] = []

    def add_mark(point: Floats) -> int:
        for index, mark in enumerate(marks):
            if compute_lengths(mark - point) < MERGE_DISTANCE_M:
                return index
        marks.append(point)
        return len(marks) - 1

    labels = [
        SlotLabel(
            entrance=(add_mark(slot.entrance[0]), add_mark(slot.entrance[1])),
            state=slot.state,
            inward=tuple(normalise_vectors(-slot.inward[::-1]).round(4).tolist()),
            within_deg=slot.within_deg,
        )
        for slot in slots
        if is_in_image(grid, slot.entrance).any()
    ]
    unsure = [
        (add_mark(entrance[0]), add_mark(entrance[1]))
        for entrance in unsure_entrances
        if is_in_image(grid, entrance).any()
    ]
    for point in lone_marks:
        add_mark(point)
    pixels = grid.to_pixels(np.reshape(marks, (-1, 2))).round(2).tolist()
    return FrameLabel(image=image_name, **vars(grid), marks=pixels, slots=labels, unsure=unsure)


def label_detections(image_name: str, detections: Detections) -> FrameLabel:
    """Return `detections` as the label of their view. An unknown state is left unlabelled."""
    slots = [
        ViewSlot(sighting.outline.entrance, sighting.outline.reach, LABELLED_STATES[sighting.state])
        for sighting in detections.sightings
    ]
    return build_frame_label(image_name, detections.view.grid, slots, lone_marks=list(detections.marks[:, :2]))


def is_in_image(grid: GroundGrid, points: Floats) -> Mask:
    """Return which of `points` (..., 2), in the vehicle's frame, lie in the image of `grid`."""
    pixels = grid.to_pixels(points)
    return np.asarray(((pixels >= 0) & (pixels <= np.array(grid.size) - 1)).all(axis=-1))
