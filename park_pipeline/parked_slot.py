"""Marks the slot in which the vehicle has parked as occupied, since its own cameras cannot see that."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from park_core.enums import SlotState
from park_core.settings import Vehicle
from park_core.slot import Observation, Sighting, Slot
from park_predict.mission import find_slot_at

SIGMA_M = 0.05  # of a close sighting, which has full weight
SAME_SLOT_RADIUS_M = 1.0  # between the centres of a sighting and the slot


class ParkedSlotMarker:
    """Adds an `occupied` sighting to each view, so that the layer, the forecasts and a hub all learn of it."""

    def __init__(self, vehicle: Vehicle) -> None:
        self.slot_id = 0  # set by the caller when a `Park` goal succeeds. 0: none
        self._body_centre = np.array(vehicle.centre_line_points[1])

    def mark_observation(self, observation: Observation, slots: Mapping[int, Slot]) -> Observation:
        """Return `observation`, which is in the frame of `slots`, with the vehicle as the occupant of `slot_id`.

        `slot_id` is reset when the vehicle's centre is not in that slot.
        """
        slot = slots.get(self.slot_id)
        if slot is None or not find_slot_at([slot], observation.viewpoint.apply(self._body_centre)):
            self.slot_id = 0
            return observation
        others = [
            sighting
            for sighting in observation.sightings
            if math.dist(sighting.outline.centre, slot.outline.centre) > SAME_SLOT_RADIUS_M
        ]
        return replace(observation, sightings=(*others, Sighting(slot.outline, SlotState.OCCUPIED, 1.0, 1.0, SIGMA_M)))
