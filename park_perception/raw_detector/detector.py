"""Finds the slots in one raw fisheye image, without a calibration."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import softmax

from park_core.arrays import Floats, Image
from park_core.enums import SlotState, SlotType
from park_core.errors import InputError
from park_core.settings import Detector
from park_perception import fields, raw_fields
from park_perception.detector import (
    LONE_MARK_CONFIDENCE,
    SHIPPED_MODEL,
    Marks,
    Pair,
    compute_fields,
    find_marks,
    score_affinity_vectors,
    select_pairs,
    select_state,
)
from park_perception.inference import Network

SHIPPED_RAW_MODEL = SHIPPED_MODEL.with_name("raw_slots.int8.onnx")
MIN_IMAGE_SIDE_PX = 64
MAX_ASPECT_RATIO = 4.0


@dataclass(frozen=True, eq=False)
class RawSlot:
    """A slot in a raw image."""

    pixels: Floats  # (4, 2), counter-clockwise from above. The first two are the entrance; the others are estimates
    type: SlotType
    state: SlotState
    confidence: float  # that this is a slot
    state_confidence: float


@dataclass(frozen=True, eq=False)
class RawDetections:
    """The result for one raw image, in its own pixels."""

    marks: Floats  # (N, 2)
    slots: tuple[RawSlot, ...]


class RawDetector:
    """Runs the raw-image network on the CPU, and decodes its output.

    `network` replaces the model of `settings`, and follows `raw_fields`.
    """

    def __init__(self, settings: Detector, network: Callable[[Floats], Floats] | None = None) -> None:
        self._settings = settings
        self._network = network or Network(SHIPPED_RAW_MODEL, threads=settings.threads)

    def detect_slots(self, image: Image) -> RawDetections:
        """Return the marks and slots in an upright BGR `image` that spans the lens's whole horizontal field of view."""
        height, width = image.shape[:2]
        if min(height, width) < MIN_IMAGE_SIDE_PX or max(height, width) > MAX_ASPECT_RATIO * min(height, width):
            raise InputError(
                f"the image has {width} x {height} pixels; expected sides of at least {MIN_IMAGE_SIDE_PX} pixels, "
                f"in a ratio of at most {MAX_ASPECT_RATIO:g}"
            )
        size = raw_fields.IMAGE_WIDTH_PX, round(height * raw_fields.IMAGE_WIDTH_PX / width)
        resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR)
        marks = find_marks(compute_fields(self._network, resized).transpose(1, 2, 0))
        confidence = score_affinity_vectors(marks)
        pairs = select_pairs(confidence, confidence >= self._settings.min_raw_confidence)
        is_reported = marks.confidence >= LONE_MARK_CONFIDENCE
        is_reported[[index for pair in pairs for index in pair[:2]]] = True
        scale = np.divide((width, height), size)
        slots = tuple(self._build_slot(marks, pair, scale) for pair in pairs)
        return RawDetections(_scale_pixels(marks.pixels[is_reported], scale), slots)

    def _build_slot(self, marks: Marks, pair: Pair, scale: Floats) -> RawSlot:
        ends = list(pair[:2])
        entrance, channels = marks.pixels[ends], marks.channels[ends]
        lengths_px = np.exp(channels[:, raw_fields.SEPARATOR_LENGTH, None]) * raw_fields.LENGTH_UNIT_PX
        rear_corners = entrance + marks.directions[ends] * lengths_px
        slot_type = SlotType.PERPENDICULAR
        if channels[:, raw_fields.IS_SLANTED].sum() > 0:
            slot_type = SlotType.SLANTED
        elif channels[:, raw_fields.IS_PARALLEL].sum() > 0:
            slot_type = SlotType.PARALLEL
        midpoint_cell = (entrance.mean(axis=0)[::-1] // fields.STRIDE).astype(int)
        row, column = midpoint_cell.clip(0, np.subtract(marks.cells.shape[:2], 1))
        probabilities = softmax(marks.cells[row, column, fields.STATE]).tolist()
        state, state_confidence = select_state([*probabilities, 1.0], self._settings.vacant_confidence)
        pixels = _scale_pixels(np.concatenate([entrance, rear_corners[::-1]]), scale)
        return RawSlot(pixels, slot_type, state, pair[2], state_confidence)


def _scale_pixels(pixels: Floats, scale: Floats) -> Floats:
    return (pixels + 0.5) * scale - 0.5
