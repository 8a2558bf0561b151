"""Occupancy of slots in the images of a fixed camera."""

from park_perception.lot_camera.background import APPEARANCE, LEARNING_INTERVAL_S, MAX_APPEARANCE_COUNT, LotBackground
from park_perception.lot_camera.fault_monitor import FROZEN_AFTER_S
from park_perception.lot_camera.homography import GroundHomography
from park_perception.lot_camera.layout_fit import infer_layout_size
from park_perception.lot_camera.lot_camera import LotCamera, LotView

__all__ = [
    "APPEARANCE",
    "FROZEN_AFTER_S",
    "LEARNING_INTERVAL_S",
    "MAX_APPEARANCE_COUNT",
    "GroundHomography",
    "LotBackground",
    "LotCamera",
    "LotView",
    "infer_layout_size",
]
