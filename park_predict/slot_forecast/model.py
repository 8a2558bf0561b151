"""Each slot's probability of being free at any time after its last reading.

The probability that the state has changed is a mixture of exponential and Rayleigh distribution functions, and of a
component that never changes. A network predicts the mixture weights, and trains on pairs of readings of one slot.
"""

import numpy as np
from scipy.special import softmax

from park_core.arrays import Floats, Indices
from park_core.history import HOUR_S, Readings
from park_core.site_calendar import SiteCalendar
from park_predict.learning import PRIOR_DIRECTORY, GrowableArray, OnlineLearner, Task, load_prior
from park_predict.slot_forecast.features import FEATURES, SlotFeatures
from park_predict.slot_forecast.recalibration import Recalibrator
from park_predict.slot_forecast.spells import MAX_READING_GAP_S

EXPONENTIAL_SCALES_S = np.array([2, 6, 18, 54, 160], np.float32) * 60
RAYLEIGH_SCALES_S = np.array([8, 16, 32, 64, 128], np.float32) * 60
CURVE_COUNT = len(EXPONENTIAL_SCALES_S) + len(RAYLEIGH_SCALES_S)
LAG_COUNT = 24  # earlier readings per slot that a new reading can be paired with
PAIRS_PER_READING = 3
REVERSION_TIME_S = 3 * HOUR_S  # past MAX_READING_GAP_S, a forecast decays to the slot's long-term free share
MEAN_WEIGHTS_WINDOW = 50  # in readings
SITE_SHARE_PSEUDOCOUNT = 20  # weight of the site's free share in a slot's, in readings


def compute_change_curves(elapsed_s: Floats) -> Floats:
    """Return each mixture component's probability (..., CURVE_COUNT) of a change within `elapsed_s` (...)."""
    elapsed_s = elapsed_s.astype(np.float32)[..., None]
    exponents = np.concatenate([elapsed_s / EXPONENTIAL_SCALES_S, (elapsed_s / RAYLEIGH_SCALES_S) ** 2], axis=-1)
    return np.asarray(-np.expm1(-exponents))


def _compute_log_loss_gradient(outputs: Floats, targets: Floats) -> Floats:
    gaps_s, has_changed = targets.T
    weights = softmax(outputs, axis=1)
    change_probabilities = np.zeros_like(weights)
    change_probabilities[:, :CURVE_COUNT] = compute_change_curves(gaps_s)
    likelihoods = weights * (np.where(has_changed[:, None] > 0, change_probabilities, 1 - change_probabilities) + 1e-3)
    return np.asarray(weights - likelihoods / likelihoods.sum(axis=1, keepdims=True))


class SlotModel:
    """Forecasts the states of slots, and trains online. The default `learner` starts from the shipped prior."""

    PRIOR_PATH = PRIOR_DIRECTORY / "slots.npy"
    TASK = Task(
        features=FEATURES,
        hidden_sizes=(64, 48),
        output_names=(
            *(f"exponential[{scale_s:g} s]" for scale_s in EXPONENTIAL_SCALES_S),
            *(f"rayleigh[{scale_s:g} s]" for scale_s in RAYLEIGH_SCALES_S),
            "constant",
        ),
        target_names=("gap_s", "has_changed"),
        compute_gradient=_compute_log_loss_gradient,
        replay_capacity=1 << 18,
        replay_ratio=3,
        recent_share=0.25,
        learning_rate=1e-3,
        prior_regularisation=1e-3,
        prior_decay_steps=1500,
        averaging_rate=0.01,
    )

    def __init__(self, learner: OnlineLearner | None = None, holiday_region: str = "") -> None:
        self.learner = learner or OnlineLearner(self.TASK, load_prior(self.PRIOR_PATH, self.TASK))
        self._features = SlotFeatures(SiteCalendar(holiday_region))
        self._recalibrator = Recalibrator()
        self._random = np.random.default_rng(0)
        self._reading_counts = GrowableArray(dtype=np.int64)
        self._free_counts = GrowableArray(dtype=np.int64)
        self._site_reading_count, self._site_free_count = 2.0, 0.8  # pseudocounts
        self._recent_time_s = GrowableArray(LAG_COUNT, fill=np.nan)  # ring buffers
        self._recent_free = GrowableArray(LAG_COUNT, fill=np.nan)
        self._recent_features = GrowableArray(LAG_COUNT, len(FEATURES), dtype=np.float16)
        self._curve_weights = GrowableArray(CURVE_COUNT, dtype=np.float32)
        states = np.arange(2)
        first_readings = Readings.from_slot_states(states, states, np.zeros(2), np.zeros(2), states.astype(float))
        self._mean_curve_weights = self._predict_curve_weights(
            SlotFeatures(SiteCalendar()).compute_features(first_readings)
        )

    def add_readings(self, snapshot: Readings) -> None:
        """Train on `snapshot`, and update the forecasts of its slots."""
        slots = snapshot.series_indices
        features = self._features.compute_features(snapshot)
        self._train_on_pairs(snapshot)
        is_free = snapshot.free > 0.5
        entries = self._reading_counts.rows[slots] % LAG_COUNT
        self._recent_time_s.rows[slots, entries] = snapshot.time_s
        self._recent_free.rows[slots, entries] = snapshot.free
        self._recent_features.rows[slots, entries] = features
        self._reading_counts.rows[slots] += 1
        self._free_counts.ensure_capacity(slots)[slots] += is_free
        self._site_reading_count += len(slots)
        self._site_free_count += float(snapshot.free.sum())
        weights = self._predict_curve_weights(features)
        self._curve_weights.ensure_capacity(slots)[slots] = weights
        for state, is_in_state in enumerate((~is_free, is_free)):
            residual = (weights[is_in_state] - self._mean_curve_weights[state]).sum(axis=0)
            self._mean_curve_weights[state] += residual / (is_in_state.sum() + MEAN_WEIGHTS_WINDOW)

    def predict_free_probability(self, slots: Indices, was_free: Floats, elapsed_s: Floats) -> Floats:
        """Return the probability (N, T) that `slots` (N,) are free `elapsed_s` (N, T) after they were last seen.

        `was_free` (N,) is 1, 0, or NaN for a slot that was never seen. Where it differs from the slot's last reading,
        the site's mean mixture weights for that state are used.
        """
        reading_counts = self._reading_counts.ensure_capacity(slots)[slots]
        free_counts = self._free_counts.ensure_capacity(slots)[slots]
        prior_free_count = SITE_SHARE_PSEUDOCOUNT * self._site_free_count / self._site_reading_count
        long_term_share = ((free_counts + prior_free_count) / (reading_counts + SITE_SHARE_PSEUDOCOUNT))[:, None]
        last_free = self._recent_free.ensure_capacity(slots)[slots, (reading_counts - 1) % LAG_COUNT]
        weights = np.where(
            (last_free == was_free)[:, None],
            self._curve_weights.ensure_capacity(slots)[slots],
            self._mean_curve_weights[(was_free > 0.5).astype(int)],
        )
        capped_elapsed_s = np.minimum(elapsed_s, MAX_READING_GAP_S)
        change_probability = (compute_change_curves(capped_elapsed_s) @ weights[..., None])[..., 0]
        states = (was_free[:, None] > 0.5).astype(int)
        change_probability = self._recalibrator.calibrate_probabilities(states, capped_elapsed_s, change_probability)
        free_probability = np.abs(was_free[:, None] - change_probability)
        decay = np.exp((capped_elapsed_s - elapsed_s) / REVERSION_TIME_S)
        forecast = long_term_share + (free_probability - long_term_share) * decay
        return np.asarray(np.where(np.isnan(forecast), long_term_share, forecast).clip(0, 1))

    def _predict_curve_weights(self, features: Floats) -> Floats:
        return np.asarray(softmax(self.learner.predict_outputs(features), axis=1)[:, :CURVE_COUNT])

    def _train_on_pairs(self, snapshot: Readings) -> None:
        """Pair each reading with earlier ones of its slot, at lags that are stratified on a log scale."""
        slots = snapshot.series_indices
        rows = slots[:, None]
        quantiles = (np.arange(PAIRS_PER_READING) + self._random.random((len(slots), 1))) / PAIRS_PER_READING
        lags = ((LAG_COUNT + 1) ** quantiles).astype(int)
        entries = (self._reading_counts.ensure_capacity(slots)[rows] - lags) % LAG_COUNT
        gaps_s = snapshot.time_s[:, None] - self._recent_time_s.ensure_capacity(slots)[rows, entries]
        is_linked = (gaps_s > 0) & (gaps_s <= MAX_READING_GAP_S)
        was_free = self._recent_free.ensure_capacity(slots)[rows, entries]
        has_changed = (snapshot.free[:, None] != was_free)[is_linked]
        features = self._recent_features.ensure_capacity(slots)[rows, entries][is_linked].astype(np.float32)
        gaps_s = gaps_s[is_linked]
        # The current weights predict these pairs, so that the offsets cover only what the network has yet to learn.
        probabilities = (compute_change_curves(gaps_s) * self._predict_curve_weights(features)).sum(axis=1)
        states = (was_free[is_linked] > 0.5).astype(int)
        self._recalibrator.add_outcomes(float(snapshot.time_s[0]), states, gaps_s, probabilities, has_changed)
        self.learner.add_examples(features, np.column_stack([gaps_s, has_changed]))
