"""Detection of slots in a camera's raw image, and far sightings from a calibrated camera."""

from park_perception.raw_detector.detector import RawDetections, RawDetector, RawSlot
from park_perception.raw_detector.drawing import draw_raw_detections
from park_perception.raw_detector.far_sightings import FarSightingSource, project_slots

__all__ = [
    "FarSightingSource",
    "RawDetections",
    "RawDetector",
    "RawSlot",
    "draw_raw_detections",
    "project_slots",
]
