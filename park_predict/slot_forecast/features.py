"""The inputs of the slot model's network: a slot's current spell, and statistics of the slot, its zone and its site.

Each statistic is a share or a rate of state changes per hour, shrunk toward that of the enclosing group while there is
little data. The features therefore have the same meaning at every site, and a prior transfers between sites.
"""

import numpy as np
from numpy.typing import ArrayLike

from park_core.arrays import Floats
from park_core.history import DAY_S, HOUR_S, SATURDAY, Readings, match_day_type
from park_core.site_calendar import SiteCalendar
from park_predict.learning import DecayingSums, FeatureSchema, GrowableArray
from park_predict.slot_forecast.spells import SpellTracker, SpellUpdate

DEFAULT_RATE_PER_H = 0.5
GROUPS = ("site", "zone", "slot")
TIME_CONSTANTS_S = {"14 d": 14.0 * DAY_S, "90 min": 1.5 * HOUR_S, "15 min": 900.0, "2 min": 120.0}
LONG_TERM, SHORT_TERMS = slice(0, 1), slice(1, None)  # on the axis of the time constants
AGE_EDGES_H = np.array([0, 2, 5, 10, 15, 22, 30, 40, 50, 60, 70, 85, 100, 120, 150, 200, 280, 400, 600, 1e7]) / 60
WINDOWS_MIN = (5, 15, 30, 60, 120)
WINDOWS_H = np.array(WINDOWS_MIN) / 60
DAILY_BIN_COUNT = 96
DAILY_EDGES_H = np.arange(2 * DAILY_BIN_COUNT + 1) * 24 / DAILY_BIN_COUNT  # two days, for windows across midnight
STATE_NAMES = ("same", "other")  # relative to the slot's current state
TURNOVER_LABELS: dict[str, tuple[str, ...]] = {
    "same_state_share": tuple(TIME_CONSTANTS_S),
    "log_rate": STATE_NAMES,
    "log_rate_trend": tuple(
        f"{term}, {state}" for term in list(TIME_CONSTANTS_S)[SHORT_TERMS] for state in STATE_NAMES
    ),
    "rate_uncertainty": (),
}
FEATURES = FeatureSchema(
    {
        "state": (),
        "is_start_observed": (),
        "is_start_exact": (),
        "is_first_spell": (),
        "age": (),
        "log_reading_gap": (),
        "log_age": (),
        "log_last_same_spell": (),
        "log_last_other_spell": (),
        "log_relative_age": (),
        **{f"{group}_{name}": labels for group in GROUPS for name, labels in TURNOVER_LABELS.items()},
        "log_hazard": [f"{minutes} min, {group}" for minutes in WINDOWS_MIN for group in ("site", "zone")],
        "log_daily_rate_same": WINDOWS_MIN[1:],
        "log_daily_rate_other": WINDOWS_MIN[1:],
        "hourly_share": (),
        "hourly_share_change": ("+1 h", "+2 h"),
    }
)

type FeatureValues = dict[str, ArrayLike]


class SlotFeatures:
    """Accumulates statistics of the slots, and computes `FEATURES` from them."""

    def __init__(self, calendar: SiteCalendar) -> None:
        self._calendar = calendar
        self._spells = SpellTracker()
        # (readings, exposure in hours, changes) x state
        self._turnover_sums = {group: DecayingSums(tuple(TIME_CONSTANTS_S.values()), 3 * 2) for group in GROUPS}
        # Row 0 is the site, and the zones follow: state, (exposure in hours, changes), spell age
        self._sums_by_age = GrowableArray(2, 2, len(AGE_EDGES_H) - 1)
        # weekday, state, (exposure in hours, changes), time of day
        self._sums_by_time_of_day = np.zeros((7, 2, 2, DAILY_BIN_COUNT))
        self._hourly_reading_counts = GrowableArray(2, 2, 24, dtype=np.float32)  # per slot: weekend, state, hour

    def compute_features(self, snapshot: Readings) -> Floats:
        """Add the N readings of `snapshot` to the statistics, and return their features (N, len(FEATURES))."""
        update = self._spells.update_spells(snapshot)
        weekday = self._calendar.get_effective_weekday(int(snapshot.local_s[0] // DAY_S))
        values, long_term_rates = self._compute_turnover_features(snapshot, update)
        values |= _compute_spell_features(update)
        values |= self._compute_hazard_features(snapshot, update, long_term_rates["site"], long_term_rates["zone"])
        values |= self._compute_daily_rate_features(snapshot, update, weekday)
        values |= self._compute_hourly_share_features(snapshot, update, weekday)
        return FEATURES.stack_features(values, (len(snapshot),), np.float32)

    def _compute_turnover_features(
        self, snapshot: Readings, update: SpellUpdate
    ) -> tuple[FeatureValues, dict[str, Floats]]:
        """Return the features, and each group's long-term rate (N, 1) of leaving the slot's current state."""
        count, state = len(snapshot), update.state
        increments = _compute_turnover_increments(update)
        relative_states = np.column_stack([state, 1 - state])[:, None, None]
        group_indices = {"site": np.zeros(count, int), "zone": snapshot.zone_indices, "slot": snapshot.series_indices}
        parent_share: Floats = np.full((count, len(TIME_CONSTANTS_S), 1), 0.5)
        parent_rate: Floats = np.full((count, len(TIME_CONSTANTS_S), 2), DEFAULT_RATE_PER_H)
        values: FeatureValues = {}
        long_term_rates = {}
        for group in GROUPS:
            sums = self._turnover_sums[group].add_values(group_indices[group], float(snapshot.time_s[0]), increments)
            sums = np.take_along_axis(sums.reshape(count, -1, 3, 2), relative_states, axis=3)
            reading_counts, exposure_h, changes = np.moveaxis(sums, 2, 0)  # each (N, time constants, same or other)
            share = (reading_counts[..., :1] + parent_share) / (reading_counts.sum(axis=2, keepdims=True) + 1)
            long_term_rate = _estimate_rate(changes[:, LONG_TERM], exposure_h[:, LONG_TERM], parent_rate[:, LONG_TERM])
            rate = _estimate_rate(changes, exposure_h, long_term_rate * parent_rate / parent_rate[:, LONG_TERM])
            rate[:, LONG_TERM] = long_term_rate
            values[f"{group}_same_state_share"] = 4 * share[..., 0] - 2
            values[f"{group}_log_rate"] = np.log(long_term_rate[:, 0] / DEFAULT_RATE_PER_H)
            values[f"{group}_log_rate_trend"] = 2 * np.log(rate[:, SHORT_TERMS] / long_term_rate).reshape(count, -1)
            values[f"{group}_rate_uncertainty"] = 1 / (1 + changes[:, 0, 0] / 3)
            long_term_rates[group] = long_term_rate[..., 0]
            parent_share, parent_rate = share, rate
        return values, long_term_rates

    def _compute_hazard_features(
        self, snapshot: Readings, update: SpellUpdate, site_rate: Floats, zone_rate: Floats
    ) -> FeatureValues:
        """Return the mean rate at which spells of this age end in each window. It reflects parking time limits."""
        zone_rows = snapshot.zone_indices + 1
        sums = self._sums_by_age.ensure_capacity(zone_rows)
        end_age_h = update.previous_age_h + update.previous_exposure_h
        is_end_bin = (end_age_h[:, None] >= AGE_EDGES_H[:-1]) & (end_age_h[:, None] < AGE_EDGES_H[1:])
        exposure_h = _compute_bin_overlaps(update.previous_age_h, end_age_h, AGE_EDGES_H)
        increments = np.stack([exposure_h, is_end_bin & update.has_changed[:, None]], axis=1)
        for rows in (np.zeros_like(zone_rows), zone_rows):
            np.add.at(sums, (rows, update.previous_state), increments)
        site_exposure_h, site_changes = np.moveaxis(sums[0, update.state], 1, 0)
        zone_exposure_h, zone_changes = np.moveaxis(sums[zone_rows, update.state], 1, 0)
        site_hazard = _estimate_rate(site_changes, site_exposure_h, site_rate)
        zone_hazard = _estimate_rate(zone_changes, zone_exposure_h, site_hazard * np.sqrt(zone_rate / site_rate), 3)
        age_h = update.age_h[:, None]
        bin_weights = _compute_bin_overlaps(age_h, age_h + WINDOWS_H, AGE_EDGES_H) / WINDOWS_H[:, None]
        hazards = bin_weights @ np.stack([site_hazard, zone_hazard], axis=2)
        return {"log_hazard": np.log(hazards / DEFAULT_RATE_PER_H).reshape(len(snapshot), -1)}

    def _compute_daily_rate_features(self, snapshot: Readings, update: SpellUpdate, weekday: int) -> FeatureValues:
        """Return the site's rates in the coming windows on similar days, relative to its daily mean."""
        hour = float(snapshot.local_s[0]) % DAY_S / HOUR_S
        weekday_weights = np.where(match_day_type(weekday), 1.0, 0.05) + (np.arange(7) == weekday)
        exposure_h, changes = np.einsum("d,dsqb->qsb", weekday_weights, self._sums_by_time_of_day)
        mean_rate = _estimate_rate(changes.sum(axis=1), exposure_h.sum(axis=1), np.array(DEFAULT_RATE_PER_H))[:, None]
        overlaps = _compute_bin_overlaps(np.array(hour), hour + WINDOWS_H[1:], DAILY_EDGES_H)
        bin_weights = overlaps.reshape(-1, 2, DAILY_BIN_COUNT).sum(axis=1)
        bin_weights /= bin_weights.max(axis=1, keepdims=True)
        log_rates = np.log(
            _estimate_rate(changes @ bin_weights.T, exposure_h @ bin_weights.T, mean_rate, 3) / mean_rate
        )

        gap_midpoint_h = (hour - (update.previous_exposure_h + update.new_exposure_h) / 2) % 24
        bins = (gap_midpoint_h * DAILY_BIN_COUNT / 24).astype(int) % DAILY_BIN_COUNT
        increments = np.column_stack([update.previous_exposure_h, update.has_changed])
        np.add.at(self._sums_by_time_of_day[weekday].transpose(0, 2, 1), (update.previous_state, bins), increments)
        return {"log_daily_rate_same": log_rates[update.state], "log_daily_rate_other": log_rates[1 - update.state]}

    def _compute_hourly_share_features(self, snapshot: Readings, update: SpellUpdate, weekday: int) -> FeatureValues:
        """Return the share of the slot's past readings in its current state, in this hour and the next two."""
        slots = snapshot.series_indices
        day_type = int(weekday >= SATURDAY)
        hour = float(snapshot.local_s[0]) % DAY_S / HOUR_S
        hourly_counts = self._hourly_reading_counts.ensure_capacity(slots)
        counts = hourly_counts[slots, day_type][:, :, (int(hour + 0.25) + np.arange(3)) % 24]
        shares = (counts[np.arange(len(slots)), update.state] + 6) / (counts.sum(axis=1) + 12)
        shares *= counts[:, :, -1].any(axis=1, keepdims=True)  # 0 on the first day, when they only repeat the state
        hourly_counts[slots, day_type, update.state, int(hour)] += 1
        return {"hourly_share": 2 * shares[:, 0], "hourly_share_change": 4 * np.diff(shares)}


def _compute_spell_features(update: SpellUpdate) -> FeatureValues:
    log_age = np.log(update.age_h + 0.005)
    log_last_same_spell = np.log(update.last_same_spell_h + 0.01)
    values: FeatureValues = {}
    values["state"] = 2.0 * update.state - 1
    values["is_start_observed"] = update.is_start_observed
    values["is_start_exact"] = update.is_start_exact
    values["is_first_spell"] = np.isnan(update.last_same_spell_h)
    values["age"] = np.minimum(update.age_h, 3)
    values["log_reading_gap"] = np.log(update.gap_s.clip(120) / 600) / 2
    values["log_age"] = np.nan_to_num(log_age) / 2
    values["log_last_same_spell"] = np.nan_to_num(log_last_same_spell) / 2
    values["log_last_other_spell"] = np.nan_to_num(np.log(update.last_other_spell_h + 0.01)) / 2
    values["log_relative_age"] = np.nan_to_num(log_age - log_last_same_spell) / 2
    return values


def _compute_turnover_increments(update: SpellUpdate) -> Floats:
    """Return the readings, the exposure in hours and the changes that `update` adds in each state, as (N, 3 * 2)."""
    rows = np.arange(len(update.state))
    reading_counts, exposure_h, changes = np.zeros((3, len(rows), 2))
    reading_counts[rows, update.state] = 1
    exposure_h[rows, update.previous_state] = update.previous_exposure_h
    exposure_h[rows, update.state] += update.new_exposure_h
    changes[rows, update.previous_state] = update.has_changed
    changes[rows, 1 - update.state] += update.has_changed & (update.previous_state == update.state)  # changed back
    return np.hstack([reading_counts, exposure_h, changes])


def _estimate_rate(changes: Floats, exposure_h: Floats, prior_rate: Floats, prior_changes: float = 1.5) -> Floats:
    """Return the posterior mean of a Poisson rate per hour, under a gamma prior with the shape `prior_changes`."""
    return np.asarray((changes + prior_changes) / (exposure_h + prior_changes / prior_rate))


def _compute_bin_overlaps(start: Floats, end: Floats, edges: Floats) -> Floats:
    """Return the length (..., bins) of the part of each interval from `start` to `end` in each bin."""
    ends = end[..., None]
    upper_edges = edges[1:]
    upper = np.minimum(ends, upper_edges)
    starts = start[..., None]
    lower_edges = edges[:-1]
    lower = np.maximum(starts, lower_edges)
    return np.asarray((upper - lower).clip(min=0))
