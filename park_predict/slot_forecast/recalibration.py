"""Online recalibration of the slot model's probabilities of a change.

The network trains on weeks of readings, and follows a change of regime, such as the start of a term, only slowly. An
offset to the log odds follows it within hours.
"""

import numpy as np
from scipy.special import expit, logit

from park_core.arrays import Floats, Indices, Mask
from park_predict.learning import compute_knot_weights

ELAPSED_KNOTS_S = (300.0, 3600.0)
LOG_ODDS_KNOTS = (-4.0, -1.5, 1.0)
TIME_CONSTANT_S = 12 * 3600.0  # with which the offsets and their information decay
MAX_TIME_STEP_S = 1800.0  # a longer pause in the readings counts as this long, so that a night erases nothing
PRIOR_INFORMATION = 10.0  # limits the steps while there are few outcomes
MAX_OFFSET = 1.2  # under half the spacing of LOG_ODDS_KNOTS, so that a correction keeps the order of the slots


class Recalibrator:
    """An offset to the log odds of a change: per state, a piecewise bilinear function of elapsed time and log odds.

    It is fitted by recursive maximum likelihood with a diagonal information matrix. Because the offsets decay, they
    correct about half of a constant bias, and leave the rest to the network.
    """

    def __init__(self) -> None:
        self._offsets = np.zeros((2, len(ELAPSED_KNOTS_S) * len(LOG_ODDS_KNOTS)))  # by state and pair of knots
        self._information = np.zeros((2, len(ELAPSED_KNOTS_S) * len(LOG_ODDS_KNOTS)))
        self._time_s = 0.0

    def calibrate_probabilities(self, states: Indices, elapsed_s: Floats, probabilities: Floats) -> Floats:
        """Return the corrected `probabilities` of a change from `states` (1 is free) within `elapsed_s`.

        The three arrays have one shape, or broadcast to that of `probabilities`.
        """
        return self._apply_offsets(states, elapsed_s, probabilities)[0]

    def add_outcomes(
        self, time_s: float, states: Indices, elapsed_s: Floats, probabilities: Floats, has_changed: Mask
    ) -> None:
        """Fit N uncorrected forecasts, as in `calibrate_probabilities`, whose outcomes are known at `time_s`."""
        calibrated, knot_weights = self._apply_offsets(states, elapsed_s, probabilities)
        is_in_state = states == np.arange(2)[:, None]
        decay = np.exp(-min(abs(time_s - self._time_s), MAX_TIME_STEP_S) / TIME_CONSTANT_S)
        self._information *= decay
        self._offsets *= decay
        self._time_s = time_s
        self._information += (is_in_state * calibrated * (1 - calibrated)) @ knot_weights
        gradient = (is_in_state * (has_changed - calibrated)) @ knot_weights
        self._offsets += gradient / (self._information + PRIOR_INFORMATION)
        self._offsets = self._offsets.clip(-MAX_OFFSET, MAX_OFFSET)

    def _apply_offsets(self, states: Indices, elapsed_s: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
        """Return the corrected probabilities (...), and the weight (..., pairs) of each pair of knots in them."""
        log_odds = logit(probabilities.clip(0, 1))
        elapsed_weights = compute_knot_weights(elapsed_s, ELAPSED_KNOTS_S)[..., None]
        knot_weights = elapsed_weights * compute_knot_weights(log_odds, LOG_ODDS_KNOTS)[..., None, :]
        knot_weights = knot_weights.reshape(*log_odds.shape, self._offsets.shape[1])
        return expit(log_odds + (knot_weights * self._offsets[states]).sum(axis=-1)), knot_weights
