"""The estimated calibration, and the policy that decides when the view's scale and origin are corrected."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from park_core.arrays import Floats
from park_core.planar import PlanarPose
from park_core.settings import Localisation
from park_core.slot import MIN_PARALLEL_WIDTH_M, Observation, Outline
from park_perception.localisation.tracking.smoother import FixedLagSmoother, State

# Distortion biases these estimates, so smaller errors are not corrected.
MIN_SCALE_ERROR = 0.06
MIN_OFFSET_M = 0.4
MIN_SIGNIFICANCE_SIGMAS = 5.0
MAX_SCALE_SIGMA = 0.02
MAX_OFFSET_SIGMA_M = 0.1
SCALE_LIMITS = 0.5, 2.0
PLAUSIBLE_WIDTH_M = 2.2, 2.8  # of the median perpendicular slot
TYPICAL_WIDTH_M = 2.45
WIDTH_SIGMA_M = 0.15
MIN_WIDTH_CHI_SQUARE_GAIN = 2.5  # a wrong rescaling costs far more than leaving the error with the odometry
MIN_WIDTH_SAMPLE_COUNT = 5
MAX_ODOMETRY_SCALE_ERROR = 0.12  # that is likely
DECIMALS = 3
WIDTH_SAMPLE_COUNT = 200
MIN_SQUARE_SLOT_COSINE = 0.2


@dataclass(frozen=True)
class Calibration:
    """The values in use, named and defined as in the `localisation` settings."""

    latency_s: float
    distance_scale: float
    yaw_scale: float
    yaw_bias_deg_per_s: float
    view_scale: float
    view_offset_m: tuple[float, float]
    observed_names: frozenset[str]  # the fields that are fixed, or that the drive has determined

    def to_figures(self) -> dict[str, float]:
        """Return every value, rounded for display, with the offset as two numbers."""
        names = "latency_s", "distance_scale", "yaw_scale", "yaw_bias_deg_per_s", "view_scale"
        figures = {name: getattr(self, name) for name in names}
        figures |= {"view_offset_x_m": self.view_offset_m[0], "view_offset_y_m": self.view_offset_m[1]}
        return {name: round(value, DECIMALS) for name, value in figures.items()}

    def to_parameters(self) -> dict[str, float | list[float]]:
        """Return the ROS parameters that fix the values in `observed_names`."""
        return {
            f"localisation.{name}": np.round(getattr(self, name), DECIMALS).tolist()
            for name in sorted(self.observed_names)
        }


def select_fixed_states(settings: Localisation) -> dict[State, float]:
    """Return the smoother's calibration entries that `settings` fix."""
    fixed = {}
    # The smoother measures the ratio of the two scales, which is free unless both are fixed.
    if settings.distance_scale is not None and settings.view_scale is not None:
        fixed[State.DISTANCE_SCALE] = settings.distance_scale
    if settings.yaw_scale is not None:
        fixed[State.YAW_SCALE] = settings.yaw_scale
    if settings.yaw_bias_deg_per_s is not None:
        fixed[State.YAW_BIAS] = math.radians(settings.yaw_bias_deg_per_s)
    if settings.view_offset_m is not None:
        fixed[State.ORIGIN_X] = fixed[State.ORIGIN_Y] = 0.0
    return fixed


class ViewCalibrator:
    """Corrects observations as `scale` * point + `offset`, and updates both from the smoother's estimates."""

    def __init__(self, settings: Localisation, smoother: FixedLagSmoother) -> None:
        self.scale = settings.view_scale or 1.0
        self.offset = complex(*(settings.view_offset_m or (0.0, 0.0)))
        self._settings = settings
        self._smoother = smoother
        self._widths_m: deque[float] = deque(maxlen=WIDTH_SAMPLE_COUNT)

    def correct_observation(self, observation: Observation) -> Observation:
        """Return `observation`, which is in the vehicle's frame, with the corrected scale and origin."""
        if self.scale == 1.0 and not self.offset:
            return observation
        sightings = tuple(
            replace(
                sighting,
                outline=Outline(self._correct_points(sighting.outline.corners), sighting.outline.depth_measured),
            )
            for sighting in observation.sightings
        )
        return replace(observation, footprint=self._correct_points(observation.footprint), sightings=sightings)

    def update_offset(self) -> None:
        """Move a large and well-determined origin error from the smoother's state into `offset`."""
        smoother = self._smoother
        for index, direction in ((State.ORIGIN_X, 1), (State.ORIGIN_Y, 1j)):
            error_m, sigma_m = float(smoother.mean[index]), smoother.get_sigma(index)
            # Once an axis is known to be wrong, its estimate is followed more closely.
            min_error_m = MIN_OFFSET_M / 4 if (self.offset / direction).real else MIN_OFFSET_M
            if 0 < sigma_m < MAX_OFFSET_SIGMA_M and abs(error_m) > max(min_error_m, MIN_SIGNIFICANCE_SIGMAS * sigma_m):
                self.offset += error_m * direction
                smoother.mean[index] = 0.0
                smoother.reset_pose(smoother.pose @ PlanarPose(-error_m * direction))

    def update_scale(self, observation: Observation, reference_scale: float | None) -> float:
        """Correct `scale` if the view, and not the odometry, is wrong. Return the factor that was applied.

        Only the ratio of the two scales is observable. It is attributed to the view if the odometry's true scale
        is known (`reference_scale`, or the setting), or if the width of the slots speaks for it.
        """
        if self._settings.view_scale is not None:
            return 1.0
        self._record_width(observation)
        ratio, sigma = float(self._smoother.mean[State.DISTANCE_SCALE]), self._smoother.get_sigma(State.DISTANCE_SCALE)
        reference_scale = self._settings.distance_scale or reference_scale
        if sigma > MAX_SCALE_SIGMA or ratio <= 0:
            return 1.0
        factor = (reference_scale or 1.0) / ratio
        if abs(factor - 1) < max(MIN_SCALE_ERROR, MIN_SIGNIFICANCE_SIGMAS * sigma):
            return 1.0
        if not SCALE_LIMITS[0] <= self.scale * factor <= SCALE_LIMITS[1]:
            return 1.0
        if reference_scale is None and not self._is_supported_by_width(factor):
            return 1.0
        self.scale *= factor
        self.offset *= factor
        self._widths_m.clear()
        self._smoother.reset_entry(State.DISTANCE_SCALE, ratio * factor, (2 * MAX_SCALE_SIGMA) ** 2)
        return factor

    def _correct_points(self, points: Floats) -> Floats:
        return np.asarray(points * (self.scale, self.scale, 1.0) + (self.offset.real, self.offset.imag, 0.0))

    def _record_width(self, observation: Observation) -> None:
        if observation.sightings:
            corners = min(observation.sightings, key=lambda sighting: sighting.sigma_m).outline.corners
            first, second, rear, _ = (complex(x, y) for x, y, _ in corners.tolist())
            product = (second - first) * (rear - second).conjugate()
            if abs(product.real) < MIN_SQUARE_SLOT_COSINE * abs(product) and abs(second - first) < MIN_PARALLEL_WIDTH_M:
                self._widths_m.append(abs(second - first))

    def _is_supported_by_width(self, factor: float) -> bool:
        if len(self._widths_m) < MIN_WIDTH_SAMPLE_COUNT:
            return False
        width_m = statistics.median(self._widths_m)
        minimum_m, maximum_m = PLAUSIBLE_WIDTH_M
        if not minimum_m <= width_m * factor <= maximum_m:
            return False
        chi_square, rescaled_chi_square = (
            ((width_m * scale - TYPICAL_WIDTH_M) / WIDTH_SIGMA_M) ** 2 for scale in (1, factor)
        )
        if chi_square - rescaled_chi_square < MIN_WIDTH_CHI_SQUARE_GAIN:
            return False
        return not minimum_m <= width_m <= maximum_m or abs(factor - 1) > MAX_ODOMETRY_SCALE_ERROR
