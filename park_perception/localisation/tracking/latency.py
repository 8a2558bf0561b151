"""Estimates the images' latency: the time shift at which odometry best explains the motion of the corners in view."""

import math

import numpy as np

from park_core.arrays import Floats
from park_core.planar import PlanarPose
from park_core.settings import MAX_LATENCY_S
from park_perception.localisation.tracking.latency_costs import CANDIDATES_S, SMOOTHING_FILTER, LatencyCosts
from park_perception.localisation.tracking.odometry import OdometryHistory
from park_perception.localisation.tracking.visual_motion import MotionMeasurement, ViewCorners, VisualOdometer

PRIOR_SIGMA_S = 2.0
MIN_SIGNIFICANT_COST = 5.5
COST_NOISE_FACTOR = 2.1
POSTERIOR_SHARPNESS = 4.0  # the log-likelihood ratio at the significance threshold
MAX_CONVERGED_RANGE_S = 0.8

MAX_UNCONVERGED_EXCESS = 0.15  # of the cost over its minimum, as a share of the significance threshold
MAX_RESTORED_EXCESS = 0.4  # below it, the initial value returns: a fault of the odometry had rejected it
MIN_LATENCY_CHANGE_S = 0.03


class LatencyEstimator:
    """A grid search with a running least-squares cost per candidate, minimised over the odometry's scales and bias.

    The initial value is kept until the measurements reject it. While speed and yaw rate are constant, all
    candidates gain the same cost, so the estimate does not change.
    """

    def __init__(self, fixed_latency_s: float | None = None) -> None:
        self.latency_s = fixed_latency_s or 0.0  # the stamp minus the exposure time, on the odometry's clock
        self.is_converged = fixed_latency_s is not None
        self._initial_latency_s = self.latency_s
        self._plausible_range_s = -MAX_LATENCY_S, MAX_LATENCY_S
        self.visual_velocity = PlanarPose()  # per second, over the latest measurement
        self._is_fixed = fixed_latency_s is not None
        self._is_estimated = False  # the initial value has been rejected
        self._last_accepted_s = 0.0  # the time of the latest view at which `latency_s` was plausible
        self._time_s = 0.0  # of the latest view
        self._odometer = VisualOdometer()
        self._pending: list[MotionMeasurement] = []  # odometry does not cover all their candidates yet
        self._costs = LatencyCosts()  # of the measurements that have left `_pending`

    @property
    def max_error_s(self) -> float:
        """The largest difference between `latency_s` and a latency that the measurements have not rejected."""
        return max(abs(limit_s - self.latency_s) for limit_s in self._plausible_range_s)

    def set_initial_latency(self, latency_s: float) -> None:
        """Start from `latency_s`, as an earlier run measured it, unless the latency is fixed or already estimated."""
        if not (self._is_fixed or self._is_estimated):
            self.latency_s = self._initial_latency_s = latency_s

    def reset_views(self) -> None:
        """Discard the buffered views after a discontinuity in time, and keep the accumulated cost."""
        self._odometer = VisualOdometer()
        self._pending.clear()

    def add_view(self, view: ViewCorners) -> None:
        """Buffer `view`, which must be later than the previous one."""
        self._odometer.add_view(view)
        self._time_s = view.time_s

    def update_estimate(self, odometry: OdometryHistory, confirmation_s: float = 0.0) -> None:
        """Measure the motion over the buffered views, and update `latency_s` and `is_converged`.

        The initial value is kept until it has been rejected for `confirmation_s`.
        """
        if self._is_fixed:
            return
        if measurement := self._odometer.pop_measurement():
            self._pending.append(measurement)
            distance_m, yaw = measurement.motion.tolist()
            duration_s = measurement.end_s - measurement.start_s
            self.visual_velocity = PlanarPose(distance_m / duration_s, yaw / duration_s)
        # The motion across a gap or a step is a guess, whose error would favour the candidates that exclude it.
        reliable_since_s = max(odometry.gap_end_s, odometry.last_step_s)
        self._pending = [entry for entry in self._pending if entry.start_s - CANDIDATES_S[-1] >= reliable_since_s]
        while self._pending and self._pending[0].end_s - CANDIDATES_S[0] <= odometry.end_s:
            self._costs.add_measurement(self._pending.pop(0), odometry)
        costs = self._costs.copy()
        for entry in self._pending:
            costs.add_measurement(entry, odometry)
        self._select_latency(costs.compute_costs(), confirmation_s)

    def _select_latency(self, costs: Floats, confirmation_s: float) -> None:
        # Jitter in the odometry makes cost differences a random walk, so the threshold grows with the residual.
        threshold = MIN_SIGNIFICANT_COST + COST_NOISE_FACTOR * math.sqrt(max(float(costs.min()), 0.0))
        excess = (costs - costs.min()) / threshold
        plausible_s = CANDIDATES_S[excess < 1]
        self.is_converged = bool(plausible_s[-1] - plausible_s[0] <= MAX_CONVERGED_RANGE_S)
        self._plausible_range_s = float(plausible_s[0]), float(plausible_s[-1])
        if not self.is_converged and np.interp(self._initial_latency_s, CANDIDATES_S, excess) < MAX_RESTORED_EXCESS:
            self.latency_s = self._initial_latency_s
            self._is_estimated = False
        max_excess = 1.0
        if self._is_estimated:
            max_excess = 0.0 if self.is_converged else MAX_UNCONVERGED_EXCESS
        if np.interp(self.latency_s, CANDIDATES_S, excess) < max_excess:
            self._last_accepted_s = self._time_s
            return
        if not self._is_estimated and abs(self._time_s - self._last_accepted_s) < confirmation_s:
            self.is_converged = False
            return
        posterior = np.exp(-POSTERIOR_SHARPNESS * excess - (CANDIDATES_S / PRIOR_SIGMA_S) ** 2 / 2)
        mode_s = CANDIDATES_S[(posterior @ SMOOTHING_FILTER).argmax()]
        posterior[np.abs(CANDIDATES_S - mode_s) > MAX_CONVERGED_RANGE_S] = 0.0
        estimate_s = float(posterior @ CANDIDATES_S / posterior.sum())
        if abs(estimate_s - self.latency_s) >= MIN_LATENCY_CHANGE_S:
            self._is_estimated = True
            self.latency_s = max(-MAX_LATENCY_S, min(MAX_LATENCY_S, estimate_s))
