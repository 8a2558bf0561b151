"""One image with a sample of labelled frames, for a person to check."""

from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import Image
from park_core.enums import SlotState
from park_core.palette import STATE_RGB
from park_io.images import write_image
from park_io.labels import Dataset, FrameLabel

COLUMN_COUNT = 6
MAX_TILE_COUNT = 36
TILE_PX = 384
DIRECTION_LENGTH_M = 1.2
MARK_BGR = (0, 255, 255)
MASKED_BGR = (255, 0, 255)


def write_review_sheet(dataset: Dataset, path: Path) -> None:
    """Draw up to `MAX_TILE_COUNT` evenly spaced frames of `dataset`, each with its image's name."""
    count = min(len(dataset.labels), MAX_TILE_COUNT)
    sheet = np.zeros((-(-count // COLUMN_COUNT) * TILE_PX, COLUMN_COUNT * TILE_PX, 3), np.uint8)
    for tile_index, index in enumerate(np.linspace(0, len(dataset.labels) - 1, count).round().astype(int).tolist()):
        label = dataset.labels[index]
        tile = _draw_label(dataset.load_image(label), label)
        top, left = (TILE_PX * position for position in divmod(tile_index, COLUMN_COUNT))
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    write_image(path, sheet)


def _draw_label(image: Image, label: FrameLabel) -> Image:
    zoom = (TILE_PX - 2) / max(label.size)
    tile = cv2.resize(image, None, fx=zoom, fy=zoom)
    marks = (np.reshape(label.marks, (-1, 2)) * zoom).round().astype(int).tolist()
    for first, second in label.unsure:
        cv2.line(tile, marks[first], marks[second], MASKED_BGR, 1, cv2.LINE_AA)
    for slot in label.slots or []:
        colour = STATE_RGB[slot.known_state or SlotState.UNKNOWN][::-1]
        entrance = np.array([marks[index] for index in slot.entrance])
        reach = np.array(slot.inward or (0, 0)) * DIRECTION_LENGTH_M / label.metres_per_pixel * zoom
        outline = np.array([entrance[0] + reach, *entrance, entrance[1] + reach]).round().astype(np.int32)
        cv2.polylines(tile, [outline], False, colour, 1, cv2.LINE_AA)
    for index, mark in enumerate(marks):
        if index in label.hidden:
            cv2.drawMarker(tile, mark, MASKED_BGR, cv2.MARKER_TILTED_CROSS, 9)
        else:
            cv2.circle(tile, mark, 6, MARK_BGR, 1, cv2.LINE_AA)
    cv2.putText(tile, label.image, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, MARK_BGR, 1, cv2.LINE_AA)
    return tile
