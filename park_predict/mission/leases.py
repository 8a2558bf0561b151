"""Leases of slots from a site's hub, so that no two vehicles hold the same slot.

All times are seconds on the steady clock of the side that uses them.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats
from park_core.enums import SlotState
from park_core.slot import Slot
from park_predict.choice import Choice, ChoiceError, NoChoice, Request, get_slot_id

MAX_MATCH_DISTANCE_M = 1.2  # between the centres of a hub's slot and the vehicle's own
RENEWAL_PERIOD_S = 0.5
RESPONSE_TIMEOUT_S = 2.0
REJECTION_HOLD_S = 1.0  # how long the vehicle waits for another lease before it chooses by itself
EXCLUSION_DURATION_S = 10.0  # by then the hub has received the vehicle's sightings of the occupant
NO_RESPONSE = "the hub does not answer"


class _Lease(NamedTuple):
    holder: str
    expiry_s: float


class LeaseTable:
    """The hub's record of which holder has leased which slot."""

    def __init__(self, lease_s: float, now_s: float) -> None:
        self.lease_s = lease_s
        self._grants_from_s = now_s + lease_s
        self._leases: dict[int, _Lease] = {}  # by slot id

    def get_holders(self, now_s: float) -> dict[int, str]:
        """Return the holder of each unexpired lease, by slot id."""
        self._leases = {slot_id: lease for slot_id, lease in self._leases.items() if lease.expiry_s > now_s}
        return {slot_id: lease.holder for slot_id, lease in self._leases.items()}

    def lease_best_slot(
        self, holder: str, request: Request, rank: Callable[[Request], list[Choice] | NoChoice], now_s: float
    ) -> list[Choice] | NoChoice:
        """Rank the slots that no one else holds, and lease the first to `holder`, unless that is empty.

        The response may be lost, so the holder keeps `request.held_id` until it names another slot. For the first
        `lease_s` the table only renews, because leases from before a restart may still be valid.
        """
        excluded_ids = set(request.exclude)
        for slot_id, slot_holder in self.get_holders(now_s).items():
            if slot_holder != holder:
                excluded_ids.add(slot_id)
            elif slot_id != request.held_id:
                del self._leases[slot_id]
        ranking = rank(replace(request, exclude=excluded_ids))
        if not holder or isinstance(ranking, NoChoice):
            return ranking
        if now_s >= self._grants_from_s or ranking[0].slot.id == request.held_id:
            self._leases[ranking[0].slot.id] = _Lease(holder, now_s + self.lease_s)
            ranking[0] = replace(ranking[0], reserved=True)
        return ranking


class HeldLease:
    """The hub's latest answer to a vehicle, until it expires."""

    def __init__(self) -> None:
        self._answer: Choice | NoChoice | None = None
        self._expiry_s = -math.inf

    def store_answer(self, answer: Choice | NoChoice, requested_s: float, lease_s: float) -> None:
        """Store `answer`. `lease_s` counts from the request, so that the lease ends here before it does at the hub."""
        is_binding = answer.reserved if isinstance(answer, Choice) else lease_s > 0
        self._answer = answer if is_binding else None
        self._expiry_s = requested_s + lease_s

    def get_answer(self, now_s: float) -> Choice | NoChoice | None:
        """Return the hub's binding answer, or None if the vehicle must choose by itself."""
        return self._answer if now_s < self._expiry_s else None


class LeaseRenewer:
    """Decides when a vehicle asks its hub, and rejects a leased slot that the vehicle itself sees occupied."""

    def __init__(self, frame: str) -> None:
        self.frame = frame  # the only frame of the vehicle's layer in which it may lease
        self.problem = NO_RESPONSE  # why there is no lease, if there is none
        self._lease = HeldLease()
        self._rejection_times_s: dict[int, float] = {}  # by the hub's slot id
        self._requested_s = -math.inf
        self._is_pending = False
        self._first_request_s: float | None = math.inf  # since the answer was discarded; None once the hub responds

    def discard_answer(self) -> None:
        """Forget the hub's answer, because the request has changed, and ask again at once."""
        self._lease = HeldLease()
        self._first_request_s = math.inf
        self.expedite_request()

    def expedite_request(self) -> None:
        """Make the next request due now. Sending it abandons the pending one."""
        self._requested_s, self._is_pending = -math.inf, False

    def is_awaiting_answer(self, now_s: float) -> bool:
        """Return whether the hub's first response since `discard_answer` may still arrive."""
        return self._first_request_s is not None and now_s - self._first_request_s < RESPONSE_TIMEOUT_S

    def get_choice(
        self, own_slots: Collection[Slot], now_s: float, excluded_ids: Collection[int] = ()
    ) -> tuple[Choice | NoChoice | None, int]:
        """Return the hub's binding answer or None, and the id of its slot among `own_slots` or 0.

        A slot is rejected if it is occupied in `own_slots`, or if its id there is in `excluded_ids`.
        """
        answer = self._lease.get_answer(now_s)
        if (
            not isinstance(answer, Choice)
            or (own_slot := find_matching_slot(answer.slot.outline.centre, own_slots)) is None
        ):
            return answer, 0
        if own_slot.state is not SlotState.OCCUPIED and own_slot.id not in excluded_ids:
            return answer, own_slot.id
        self._rejection_times_s[answer.slot.id] = now_s
        self._requested_s = -math.inf
        rejection = NoChoice("the leased slot is taken; the hub is being asked", ChoiceError.CHOICE_CHANGED)
        self._lease.store_answer(rejection, now_s, REJECTION_HOLD_S)
        return rejection, 0

    def pop_request(self, own_request: Request, now_s: float) -> Request | None:
        """Return the request to send to the hub, or None if none is due."""
        if now_s - self._requested_s < (RESPONSE_TIMEOUT_S if self._is_pending else RENEWAL_PERIOD_S):
            return None
        if self._is_pending:
            self.problem = NO_RESPONSE
        self._requested_s, self._is_pending = now_s, True
        if self._first_request_s is not None:
            self._first_request_s = min(self._first_request_s, now_s)
        self._rejection_times_s = {
            slot_id: rejected_s
            for slot_id, rejected_s in self._rejection_times_s.items()
            if now_s - rejected_s < EXCLUSION_DURATION_S
        }
        answer = self._lease.get_answer(now_s)
        exclude = list(self._rejection_times_s) if own_request.committed_centre is None else []
        return replace(own_request, held_id=get_slot_id(answer) if answer else 0, exclude=exclude, costs_s={})

    def add_response(self, answer: Choice | NoChoice, lease_s: float) -> None:
        """Record the outcome of the last request. With a `lease_s` of 0 it failed, and any earlier lease runs on."""
        self._is_pending, self._first_request_s = False, None
        self.problem = "the hub has only just started" if isinstance(answer, Choice) else answer.reason
        if lease_s:
            self._lease.store_answer(answer, self._requested_s, lease_s)


def find_matching_slot(centre: Floats, own_slots: Collection[Slot]) -> Slot | None:
    """Return the one of `own_slots` that is at the `centre` (3,) of a slot of another layer, if there is one."""
    centres = np.reshape([own_slot.outline.corners for own_slot in own_slots], (-1, 4, 3)).mean(axis=1)
    distances_m = np.linalg.norm(centres - centre, axis=1)
    if distances_m.min(initial=np.inf) >= MAX_MATCH_DISTANCE_M:
        return None
    return list(own_slots)[int(distances_m.argmin())]
