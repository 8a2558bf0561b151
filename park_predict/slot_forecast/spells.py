"""Tracking of each slot's current spell: the period for which it has been in one state, as in duration analysis."""

from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats, Indices, Mask
from park_core.history import HOUR_S, Readings
from park_predict.learning import GrowableArray

MAX_READING_GAP_S = 3 * HOUR_S  # readings further apart are treated as independent


@dataclass(frozen=True, eq=False)
class SpellUpdate:
    """What happened between the previous and the current reading of N slots. All arrays have shape (N,)."""

    state: Indices  # 1 if free, else 0
    previous_state: Indices
    has_changed: Mask  # the previous spell has ended
    gap_s: Floats  # since the previous reading, at most MAX_READING_GAP_S
    previous_exposure_h: Floats  # the part of the gap in the previous spell; 0 if the readings are independent
    new_exposure_h: Floats  # the part of the gap in a new spell
    previous_age_h: Floats  # of the spell, at the previous reading
    age_h: Floats
    is_start_observed: Mask
    is_start_exact: Mask
    last_same_spell_h: Floats  # duration of the last complete spell in this state; NaN if there is none
    last_other_spell_h: Floats


class SpellTracker:
    """Estimates when each slot's spells start and end. A change of state is assumed halfway between two readings."""

    def __init__(self) -> None:
        self._last_time_s = GrowableArray(fill=np.nan)
        self._last_states = GrowableArray(dtype=np.int64)
        self._start_s = GrowableArray(fill=np.nan)
        self._is_start_observed = GrowableArray(dtype=bool)
        self._last_spells_h = GrowableArray(2, fill=np.nan)  # by state

    def update_spells(self, snapshot: Readings) -> SpellUpdate:
        """Advance the spells of the slots in `snapshot` to its time."""
        slots, now_s = snapshot.series_indices, snapshot.time_s
        state = (snapshot.free > 0.5).astype(int)
        last_time_s = self._last_time_s.ensure_capacity(slots)[slots]
        last_start_s = self._start_s.ensure_capacity(slots)[slots]
        gap_s = now_s - last_time_s
        is_linked = (gap_s > 0) & (gap_s <= MAX_READING_GAP_S)
        is_exact = np.isfinite(snapshot.since_s)
        previous_state = np.where(is_linked, self._last_states.ensure_capacity(slots)[slots], state)
        has_changed = is_linked & ((previous_state != state) | (snapshot.since_s > last_time_s))
        start_s = np.select(
            [is_exact, has_changed, is_linked], [snapshot.since_s, now_s - gap_s / 2, last_start_s], now_s
        )
        new_exposure_h = np.where(has_changed, np.minimum(now_s - start_s, gap_s), 0) / HOUR_S
        spells_in_gap = np.where(has_changed & (previous_state == state), 2, 1)  # 2 if it changed and changed back
        previous_exposure_h = (np.where(is_linked, gap_s, 0) / HOUR_S - new_exposure_h) / spells_in_gap
        previous_age_h = np.where(is_linked, last_time_s - last_start_s, 0) / HOUR_S
        is_observed = is_exact | has_changed | (is_linked & self._is_start_observed.ensure_capacity(slots)[slots])

        last_spells_h = self._last_spells_h.ensure_capacity(slots)
        durations_h = previous_age_h + previous_exposure_h
        last_spells_h[slots[has_changed], previous_state[has_changed]] = durations_h[has_changed]
        self._last_time_s.rows[slots] = now_s
        self._last_states.rows[slots] = state
        self._start_s.rows[slots] = start_s
        self._is_start_observed.rows[slots] = is_observed
        return SpellUpdate(
            state=state,
            previous_state=previous_state,
            has_changed=has_changed,
            gap_s=np.where(is_linked, gap_s, MAX_READING_GAP_S),
            previous_exposure_h=previous_exposure_h,
            new_exposure_h=new_exposure_h,
            previous_age_h=previous_age_h,
            age_h=(now_s - start_s) / HOUR_S,
            is_start_observed=is_observed,
            is_start_exact=is_exact,
            last_same_spell_h=last_spells_h[slots, state],
            last_other_spell_h=last_spells_h[slots, 1 - state],
        )
