"""A hub's selection policy: it has no vehicle, and selects only on request."""

from functools import partial

from park_core.changes import LayerCopy
from park_core.slot import Observation
from park_predict.choice import Choice, ChoiceError, NoChoice, Request
from park_predict.mission.commitment import confirm_commitment
from park_predict.mission.guidance import Guidance
from park_predict.mission.leases import LeaseTable
from park_predict.predictor import Predictor


class HubSelector:
    """Ranks the site's `layer` for each request, and leases the best slot. See `SelectionPolicy`."""

    def __init__(self, predictor: Predictor, layer: LayerCopy, leases: LeaseTable) -> None:
        self.leases = leases
        self._predictor = predictor
        self._layer = layer

    def add_observation(self, observation: Observation, inhibition: NoChoice | None, now_ns: int) -> None:
        """Learn from any source's `observation`, which may be older than earlier ones."""
        self._predictor.availability.add_observation(observation, now_ns)

    def update_guidance(self, has_new_view: bool, now_ns: int, steady_s: float) -> Guidance:
        """Return no guidance: each holder learns of a change when it renews its lease."""
        return Guidance()

    def select_slot(self, now_ns: int, steady_s: float) -> Guidance:
        """Return no guidance: a hub holds no choice of its own."""
        return Guidance()

    def rank_slots(self, request: Request, holder: str, now_ns: int, steady_s: float) -> list[Choice] | NoChoice:
        """Rank the slots that no one else holds, and lease the best one to `holder`, unless that is empty."""
        if request.start is None:
            return NoChoice("a hub has no vehicle, so the request needs a start", ChoiceError.INVALID_REQUEST)
        rank = partial(self._predictor.ranker.rank_slots, self._layer.slots.values(), now_ns, request.start)
        if request.committed_centre is not None:
            rank = partial(confirm_commitment, self._layer.slots.values())
        return self.leases.lease_best_slot(holder, request, rank, steady_s)
