"""Each mapped slot's probability of being free, learned from sightings only.

One pass of a vehicle gives one reading, so that flicker between frames is not learned as turnover. A slot that stays
in view gives a reading when a new state has been stable for `MIN_STABLE_S`, and otherwise every `READING_PERIOD_S`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Indices
from park_core.enums import SlotState
from park_core.fusion import MotionGate, OccupancyEvidence
from park_core.history import History, Readings, get_utc_offset_s, get_zone_name
from park_core.slot import Observation, Sighting
from park_predict.learning import GrowableArray, KeyIndexer, TrainingQueue
from park_predict.slot_forecast.model import SlotModel

PASS_TIMEOUT_S = 15.0  # a pass ends after this long without a sighting; longer than a lot camera's publishing period
MIN_STABLE_S = 10.0
READING_PERIOD_S = 300.0
SNAPSHOT_PERIOD_S = 5.0  # readings within one period form a snapshot
READINGS_PER_BATCH = 700
SIGHTING_ERROR_RATE = 0.02  # the probability that a slot is not in the observed state
FREE_VALUES = {SlotState.VACANT: 1.0, SlotState.OCCUPIED: 0.0, SlotState.UNKNOWN: math.nan}


@dataclass
class _SlotRecord:
    series_index: int
    zone_index: int
    evidence: OccupancyEvidence = field(default_factory=OccupancyEvidence)
    state: SlotState = SlotState.UNKNOWN
    state_start_s: float = 0.0
    last_reading_state: SlotState = SlotState.UNKNOWN
    last_reading_s: float = -math.inf


class SlotForecaster:
    """Converts sightings to readings for a `SlotModel`, and forecasts by slot id. An empty `time_zone` is the system's.

    `backlog` is the training queue. Call its `process_batch` periodically after `load_history`.
    """

    def __init__(self, time_zone: str = "", holiday_region: str = "") -> None:
        self._model = SlotModel(holiday_region=holiday_region)
        self._time_zone = time_zone
        self.backlog = TrainingQueue(self._model.add_readings, READINGS_PER_BATCH)
        self._series_indices = KeyIndexer()  # by slot id
        self._zone_indices = KeyIndexer()  # by zone name
        self._last_seen_s = GrowableArray(fill=np.nan)
        self._last_seen_free = GrowableArray(fill=np.nan)
        self._records: dict[int, _SlotRecord] = {}  # by slot id
        self._visible_ids: set[int] = set()
        self._motion_gates: dict[str, MotionGate] = defaultdict(MotionGate)  # by source
        self._last_snapshot_s = 0.0

    def load_history(self, history: History) -> None:
        """Queue a site's earlier readings for training. `history.names` are slot ids."""
        readings = history.readings
        slots = self._get_series_indices([int(name) for name in history.names])[readings.series_indices]
        zones = np.array([self._zone_indices[name] for name in history.zone_names], int)[readings.zone_indices]
        self._last_seen_s.ensure_capacity(slots)[slots] = readings.time_s
        self._last_seen_free.ensure_capacity(slots)[slots] = readings.free
        self.backlog.enqueue_readings(replace(readings, series_indices=slots, zone_indices=zones))

    def add_observation(self, observation: Observation, now_ns: int | None = None) -> None:
        """Add the sightings of `observation`, which have slot ids. With `now_ns`, observations may be out of order."""
        is_new_viewpoint = self._motion_gates[observation.source].accept_viewpoint(observation.viewpoint)
        now_s = (now_ns or observation.stamp_ns) / NS_PER_S
        if abs(now_s - self._last_snapshot_s) >= SNAPSHOT_PERIOD_S:
            self._enqueue_due_readings(now_s)
        for sighting in observation.sightings:
            if sighting.state is SlotState.UNKNOWN:
                continue
            record = self._records.get(sighting.slot_id) or self._create_record(sighting)
            record.evidence.add_sighting(sighting, observation.stamp_ns, is_new_viewpoint, now_ns)
            seen_s = record.evidence.stamp_ns / NS_PER_S
            if record.evidence.state is not record.state:
                record.state = record.evidence.state
                record.state_start_s = seen_s
            self._last_seen_s.rows[record.series_index] = seen_s
            self._last_seen_free.rows[record.series_index] = FREE_VALUES[record.state]
            self._visible_ids.add(sighting.slot_id)

    def predict_free_probability(self, slot_ids: Sequence[int], now_ns: int, ahead_s: Floats) -> Floats:
        """Return the probability (N, H) that each slot is free at the horizons `ahead_s`, (H,) or (N, H)."""
        slots = self._get_series_indices(slot_ids)
        was_free = self._last_seen_free.ensure_capacity(slots)[slots]
        elapsed_s = self._compute_ages_s(slots, now_ns)[:, None] + ahead_s
        probability = self._model.predict_free_probability(slots, was_free, elapsed_s)
        return SIGHTING_ERROR_RATE + (1 - 2 * SIGHTING_ERROR_RATE) * probability

    def get_ages_s(self, slot_ids: Sequence[int], now_ns: int) -> Floats:
        """Return the time (N,) since each slot's last sighting, or NaN if there is none."""
        return self._compute_ages_s(self._get_series_indices(slot_ids), now_ns)

    def _compute_ages_s(self, slots: Indices, now_ns: int) -> Floats:
        last_seen_s: Floats = self._last_seen_s.ensure_capacity(slots)[slots]
        return np.abs(now_ns / NS_PER_S - last_seen_s)

    def _get_series_indices(self, slot_ids: Sequence[int]) -> Indices:
        return np.fromiter(map(self._series_indices.__getitem__, slot_ids), int, len(slot_ids))

    def _create_record(self, sighting: Sighting) -> _SlotRecord:
        slots = self._get_series_indices([sighting.slot_id])
        self._last_seen_s.ensure_capacity(slots)
        self._last_seen_free.ensure_capacity(slots)
        record = _SlotRecord(int(slots[0]), self._zone_indices[get_zone_name(sighting.outline.corners[0])])
        self._records[sighting.slot_id] = record
        return record

    def _enqueue_due_readings(self, now_s: float) -> None:
        self._last_snapshot_s = now_s
        rows = []
        for slot_id in list(self._visible_ids):
            record = self._records[slot_id]
            seen_s = record.evidence.stamp_ns / NS_PER_S
            has_pass_ended = abs(now_s - seen_s) > PASS_TIMEOUT_S
            if has_pass_ended:
                self._visible_ids.remove(slot_id)
            has_changed = record.state is not record.last_reading_state
            is_due = has_changed or abs(seen_s - record.last_reading_s) >= READING_PERIOD_S
            is_stable = seen_s - record.state_start_s >= MIN_STABLE_S
            if record.state is not SlotState.UNKNOWN and (has_pass_ended or (is_due and is_stable)):
                record.last_reading_state = record.state
                record.last_reading_s = seen_s
                snapshot_s = seen_s // SNAPSHOT_PERIOD_S * SNAPSHOT_PERIOD_S
                rows.append((snapshot_s, record.series_index, record.zone_index, FREE_VALUES[record.state]))
        if rows:
            time_s, slots, zones, free = np.array(sorted(rows)).T
            local_s = time_s + get_utc_offset_s(now_s, self._time_zone)
            readings = Readings.from_slot_states(slots.astype(int), zones.astype(int), time_s, local_s, free)
            self.backlog.enqueue_readings(readings)
            self.backlog.process_batch()
