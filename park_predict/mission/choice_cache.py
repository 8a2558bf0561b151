"""Reuses a vehicle's own choice while nothing that ranks the slots has changed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.slot import Slot
from park_predict.choice import Choice, NoChoice, Request, get_slot_id
from park_predict.manoeuvre import plan_manoeuvre
from park_predict.predictor import Predictor

MAX_AGE_NS = NS_PER_S  # forecasts, obstacles and the other slots' outlines change slowly
MAX_DISPLACEMENT_M = 1.0
MAX_SPEED_CHANGE_M_PER_S = 0.5


class _Entry(NamedTuple):
    stamp_ns: int
    request: Request
    vacant_ids: list[int]
    settings: object
    choice: Choice | NoChoice


class ChoiceCache:
    """Ranks again at once if a slot becomes or stops being vacant. The chosen slot's outline is always current."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._entry: _Entry | None = None

    def choose_slot(self, slots: Mapping[int, Slot], request: Request, now_ns: int) -> Choice | NoChoice:
        """Return the best of `slots`, which are by id, for the vehicle's own `request`."""
        vacant_ids = [slot.id for slot in slots.values() if slot.state is SlotState.VACANT]
        entry = self._entry
        if entry is None or entry.vacant_ids != vacant_ids or not self._is_current(entry, request, now_ns):
            ranking = self._predictor.rank(slots.values(), now_ns, request)
            choice = ranking if isinstance(ranking, NoChoice) else ranking[0]
            entry = _Entry(now_ns, request, vacant_ids, self._predictor.settings, choice)
        elif isinstance(entry.choice, Choice) and (slot := slots[entry.choice.slot.id]) is not entry.choice.slot:
            previous, vehicle = entry.choice.manoeuvre, self._predictor.vehicle
            manoeuvre = plan_manoeuvre(vehicle, slot.outline, previous.nose_in, previous.goal.yaw, slot.clearance)
            entry = entry._replace(choice=replace(entry.choice, slot=slot, manoeuvre=manoeuvre))
        self._entry = entry
        return entry.choice

    def _is_current(self, entry: _Entry, request: Request, now_ns: int) -> bool:
        assert request.start
        assert entry.request.start
        return (
            abs(now_ns - entry.stamp_ns) < MAX_AGE_NS
            and entry.settings is self._predictor.settings
            and (request.held_id, request.nose_in) == (get_slot_id(entry.choice), entry.request.nose_in)
            and math.dist(request.start.position, entry.request.start.position) < MAX_DISPLACEMENT_M
            and abs(request.speed_m_per_s - entry.request.speed_m_per_s) < MAX_SPEED_CHANGE_M_PER_S
        )
