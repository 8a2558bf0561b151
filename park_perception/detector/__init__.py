"""Detection of slots and their states in a bird's-eye view."""

from park_perception.detector.detector import (
    ASSUMED_DEPTH_M,
    INT8_SUFFIX,
    SHIPPED_MODEL,
    Detections,
    SlotDetector,
    compute_fields,
    select_model_path,
    select_state,
)
from park_perception.detector.drawing import DRAWN_METRES_PER_PIXEL, MARK_RGB, draw_detections
from park_perception.detector.marks import LONE_MARK_CONFIDENCE, MIN_MARK_CONFIDENCE, Marks, find_marks
from park_perception.detector.pairing import (
    NARROWEST_ENTRANCE_M,
    AttentionPairing,
    Pair,
    Pairing,
    pair_by_distance,
    pair_by_part_affinity,
    pair_marks,
    score_affinity_vectors,
    select_pairs,
)
from park_perception.detector.surface import Surface
from park_perception.fields import SurfaceClass

__all__ = [
    "ASSUMED_DEPTH_M",
    "DRAWN_METRES_PER_PIXEL",
    "INT8_SUFFIX",
    "LONE_MARK_CONFIDENCE",
    "MARK_RGB",
    "MIN_MARK_CONFIDENCE",
    "NARROWEST_ENTRANCE_M",
    "SHIPPED_MODEL",
    "AttentionPairing",
    "Detections",
    "Marks",
    "Pair",
    "Pairing",
    "SlotDetector",
    "Surface",
    "SurfaceClass",
    "compute_fields",
    "draw_detections",
    "find_marks",
    "pair_by_distance",
    "pair_by_part_affinity",
    "pair_marks",
    "score_affinity_vectors",
    "select_model_path",
    "select_pairs",
    "select_state",
]
