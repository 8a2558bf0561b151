"""Sparse surface labels for frames that label only slots and their states."""

from collections.abc import Sequence

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_core.enums import SlotState
from park_core.geometry import compute_lengths
from park_core.slot import MIN_PARALLEL_WIDTH_M
from park_io.labels import UNLABELLED_SURFACE
from park_perception.fields import METRES_PER_PIXEL, SurfaceClass

# Regions of a slot, as (share of the way across the entrance, metres into the slot).
VACANT_REGION = np.array([(0, -1.2), (1, -1.2), (1, 2.0), (0, 2.0)])
AISLE_REGION = np.array([(0, -1.4), (1, -1.4), (1, -0.6), (0, -0.6)])
CAR_REGION = np.array([(0.36, 1.6), (0.64, 1.6), (0.64, 2.6), (0.36, 2.6)])
PARALLEL_CAR_REGION = np.array([(0.35, 0.9), (0.65, 0.9), (0.65, 1.5), (0.35, 1.5)])
SIDE_CAMERA_M = np.array([1.8, 1.0])  # roughly, ahead of and beside the rear axle
SIGHT_LENGTH = 10  # of a line of sight, relative to the distance from the camera to the entrance
MARGIN_KERNEL = np.ones((11, 11), np.uint8)
MAX_BLACK_LEVEL = 8


def infer_surface_labels(
    image: Image,
    origin: tuple[float, float],
    entrances: Sequence[Floats],
    inwards: Sequence[Floats],
    states: Sequence[SlotState | None],
) -> Image:
    """Return labels (height, width) for `image`, which is at the network's scale and has `base_link` at `origin`.

    Each slot has an entrance (2, 2) in pixels, a unit inward vector (2,) and a state. The centre of an occupied slot
    is a tall obstacle. The aisle before a slot is free, and so is the part of a vacant slot that the side camera sees
    through vacant entrances, since no neighbouring car can hide it.
    """
    labels = np.full(image.shape[:2], UNLABELLED_SURFACE, np.uint8)
    aisle, vacant, in_sight, cars = (np.zeros_like(labels) for _ in range(4))
    for entrance, inward, state in zip(entrances, inwards, states, strict=True):
        first, second = entrance
        basis = np.array([second - first, inward / METRES_PER_PIXEL])
        _fill_polygon(aisle, first + AISLE_REGION @ basis)
        if state is SlotState.OCCUPIED:
            is_parallel = compute_lengths(second - first) * METRES_PER_PIXEL >= MIN_PARALLEL_WIDTH_M
            _fill_polygon(cars, first + (PARALLEL_CAR_REGION if is_parallel else CAR_REGION) @ basis)
        elif state is SlotState.VACANT:
            side = np.sign(first[0] - origin[0])
            camera = origin + np.array([side * SIDE_CAMERA_M[1], -SIDE_CAMERA_M[0]]) / METRES_PER_PIXEL
            _fill_polygon(vacant, first + VACANT_REGION @ basis)
            _fill_polygon(in_sight, np.array([camera, *(camera + SIGHT_LENGTH * (entrance - camera))]))
    is_lit = cv2.erode(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), MARGIN_KERNEL) > MAX_BLACK_LEVEL
    labels[(cv2.erode(aisle | (vacant & in_sight), MARGIN_KERNEL) > 0) & is_lit] = SurfaceClass.FREE
    labels[cars > 0] = SurfaceClass.TALL_OBSTACLE
    return labels


def _fill_polygon(mask: Image, corners: Floats) -> None:
    cv2.fillPoly(mask, [corners.round().astype(np.int32)], (1,))
