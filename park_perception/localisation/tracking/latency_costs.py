"""Scores each candidate latency with a Kalman filter on the difference between visual and odometric motion.

Timing jitter displaces a view without displacing later ones, so it cancels between consecutive measurements. A wrong
latency adds speed x error to the difference, which persists. The filters model both, and so tell them apart.
"""

import copy
import math
from enum import IntEnum

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.settings import MAX_LATENCY_S
from park_perception.localisation.tracking.odometry import OdometryHistory
from park_perception.localisation.tracking.visual_motion import MotionMeasurement

# The grid extends beyond the limit, so that a minimum at the limit has both of its flanks.
CANDIDATES_S = np.arange(-MAX_LATENCY_S - 0.2, MAX_LATENCY_S + 0.21, 0.05).round(2)
MEMORY_MEASUREMENTS = 400  # taken in motion
MIN_SPEED_M_PER_S = 0.1

# The two channels are the distance in metres and the yaw in radians. The following have one entry each.
ABSOLUTE_SIGMAS = np.array([0.005, 0.001])
DRIFT_SIGMAS = np.array([[0.03, 0.15], [0.001, 0.015]])  # per root metre and root radian. Turns expose distortion
SCALE_SIGMAS = np.array([0.07, 0.06])
BIAS_SIGMAS = np.array([0.8, 5e-3])  # per radian of turn, and per second

VIEW_VARIANCE_SHARE = 0.5  # of the fit's variance: the part that belongs to one view
DRIFT_VARIANCE_SHARE = 0.03  # likewise: the part that accumulates, as corners enter and leave the view
OUTLIER_CHI_SQUARE = 40.0
MAX_UNCOVERED_CHI_SQUARE = 2.0
SMOOTHING_SIGMA_S = 0.3  # of the odometry, so that its jitter favours no candidate
SMOOTHING_FILTER = np.exp(-(((CANDIDATES_S[:, None] - CANDIDATES_S) / SMOOTHING_SIGMA_S) ** 2) / 2)

# Two noise models compete: stamps with much jitter, and with little.
JITTER_SIGMAS_S = np.array([[0.15], [0.05]])
MODEL_PENALTIES = np.array([0.0, 4.0])  # per root of the residual count: a sharper model also fits noise by chance
NOISE_PRIOR_COUNT = 30  # of residuals that agree with the nominal sigmas


class ErrorState(IntEnum):
    """The state of one filter: the terms of visual minus odometric motion, other than latency."""

    VIEW_ERROR = 0  # of the latest view alone, from jitter and the detector's noise
    SCALE = 1
    BIAS = 2


class LatencyCosts:
    """A bank of filters by noise model, channel and candidate. All candidates share one covariance."""

    def __init__(self) -> None:
        model_count, channel_count = len(JITTER_SIGMAS_S), len(DRIFT_SIGMAS)
        self._means = np.zeros((model_count, channel_count, len(ErrorState), len(CANDIDATES_S)))
        self._covariances = np.zeros((model_count, channel_count, len(ErrorState), len(ErrorState)))
        self._covariances[:, :, ErrorState.SCALE, ErrorState.SCALE] = SCALE_SIGMAS**2
        self._covariances[:, :, ErrorState.BIAS, ErrorState.BIAS] = BIAS_SIGMAS**2
        self._chi_squares = np.zeros((model_count, len(CANDIDATES_S)))
        self._log_variances = np.zeros(model_count)
        self._residual_count = 0.0  # in motion
        self._end_s = -math.inf

    def copy(self) -> "LatencyCosts":
        """Return an independent copy."""
        duplicate = copy.copy(self)
        duplicate._means = self._means.copy()
        duplicate._covariances = self._covariances.copy()
        return duplicate

    def add_measurement(self, measurement: MotionMeasurement, odometry: OdometryHistory) -> None:
        """Compare `measurement` with `odometry` at every candidate. Measurements must come in order."""
        times_s = np.array([[measurement.start_s], [measurement.end_s]]) - CANDIDATES_S
        is_covered = (times_s[0] >= odometry.start_s) & (times_s[1] <= odometry.end_s)
        if not is_covered.any():
            return
        increments = _sample_odometry(odometry, times_s, is_covered)
        duration_s = measurement.end_s - measurement.start_s
        motion, fit_variances = measurement.motion, measurement.variances
        view_variances = (JITTER_SIGMAS_S / duration_s * motion) ** 2 + VIEW_VARIANCE_SHARE * fit_variances
        view_variances /= math.sqrt(measurement.view_count)  # the errors of consecutive views are partly correlated
        drift_variances = DRIFT_SIGMAS**2 @ np.abs(motion) + (DRIFT_VARIANCE_SHARE * fit_variances + ABSOLUTE_SIGMAS**2)
        if measurement.start_s != self._end_s:
            self._reset_view_error(view_variances)
        self._end_s = measurement.end_s

        # One row per channel, and one column per entry of `ErrorState`.
        moving_s = min(duration_s, abs(float(motion[0])) / MIN_SPEED_M_PER_S)
        # Noise in a regressor would bias the scale, so it stays within what the odometry shows at some candidate.
        distance_m, yaw = motion.clip(increments.min(axis=1), increments.max(axis=1)).tolist()
        jacobian = np.array([[[-1.0, distance_m, math.copysign(yaw, distance_m)]], [[-1.0, yaw, moving_s]]])
        residuals = motion[:, None] - increments - (jacobian @ self._means)[:, :, 0]
        cross = (jacobian @ self._covariances)[:, :, 0]
        variances = (cross * jacobian[:, 0]).sum(axis=-1) + view_variances + drift_variances
        self._reset_view_error(view_variances)
        cross[:, :, ErrorState.VIEW_ERROR] = view_variances

        # The effect of one measurement saturates, so that wheel slip or a wrong association cannot select a candidate.
        chi_squares = residuals**2 / variances[..., None]
        weights = OUTLIER_CHI_SQUARE / (OUTLIER_CHI_SQUARE + chi_squares)
        gains = (cross / variances[..., None])[..., None]
        self._means += gains * (weights * residuals)[:, :, None]
        self._covariances -= gains * cross[:, :, None]
        self._accumulate_costs((weights * chi_squares).sum(axis=1), is_covered, variances, moving_s == duration_s)

    def compute_costs(self) -> Floats:
        """Return each candidate's chi-square (candidates,) under the likeliest noise model."""
        factors = (self._chi_squares.min(axis=1) + NOISE_PRIOR_COUNT) / (self._residual_count + NOISE_PRIOR_COUNT)
        scores = (
            self._chi_squares.min(axis=1) + self._log_variances + MODEL_PENALTIES * math.sqrt(1 + self._residual_count)
        )
        model = int(scores.argmin())
        return np.asarray(self._chi_squares[model] / factors[model])

    def _reset_view_error(self, variances: Floats) -> None:
        self._means[:, :, ErrorState.VIEW_ERROR] = 0.0
        self._covariances[:, :, ErrorState.VIEW_ERROR] = 0.0
        self._covariances[:, :, :, ErrorState.VIEW_ERROR] = 0.0
        self._covariances[:, :, ErrorState.VIEW_ERROR, ErrorState.VIEW_ERROR] = variances

    def _accumulate_costs(self, costs: Floats, is_covered: Mask, variances: Floats, is_moving: bool) -> None:
        """`costs` are (noise models, candidates), and `variances` (noise models, channels)."""
        if not is_covered.all():
            # A candidate without odometry gets a typical cost, but never a lower one than every other candidate.
            covered_costs = costs[:, is_covered]
            max_costs = np.maximum(covered_costs.min(axis=1), MAX_UNCOVERED_CHI_SQUARE)
            typical_costs = np.minimum(covered_costs.mean(axis=1), max_costs)
            costs[:, ~is_covered] = typical_costs[:, None]
        decay = 1 - is_moving / MEMORY_MEASUREMENTS
        self._chi_squares = decay * self._chi_squares + costs
        self._log_variances = decay * self._log_variances + np.log(variances).sum(axis=1)
        self._residual_count = decay * self._residual_count + is_moving * variances.shape[1]


def _sample_odometry(odometry: OdometryHistory, times_s: Floats, is_covered: Mask) -> Floats:
    """Return the smoothed motion (channels, candidates) between the two rows of `times_s`.

    A candidate that `odometry` does not cover takes the value of the nearest covered one, to keep its filter current.
    """
    progress = np.array(odometry.interpolate_progress(times_s))
    increments = (progress[:, 1] - progress[:, 0]) * is_covered
    covered_indices = np.flatnonzero(is_covered)
    nearest = np.arange(len(CANDIDATES_S)).clip(covered_indices[0], covered_indices[-1])
    return np.asarray((increments @ SMOOTHING_FILTER)[:, nearest] / (is_covered @ SMOOTHING_FILTER)[nearest])
