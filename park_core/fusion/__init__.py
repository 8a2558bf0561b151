"""Estimators that fuse the sightings of one slot into its outline and state."""

from park_core.fusion.evidence import (
    CLOCK_TOLERANCE_NS,
    MotionGate,
    OccupancyEvidence,
    compute_position_weight,
    is_late,
)
from park_core.fusion.outline_mean import OutlineMean

__all__ = ["CLOCK_TOLERANCE_NS", "MotionGate", "OccupancyEvidence", "OutlineMean", "compute_position_weight", "is_late"]
