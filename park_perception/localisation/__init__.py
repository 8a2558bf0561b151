"""Estimation of the vehicle's pose in the slot layer's frame."""

from park_perception.localisation.localiser import MAX_PENDING_OBSERVATIONS, Localiser, PoseEstimate
from park_perception.localisation.tracking.calibration import Calibration

__all__ = ["MAX_PENDING_OBSERVATIONS", "Calibration", "Localiser", "PoseEstimate"]
