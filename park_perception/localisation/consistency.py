"""Compares a view with the published layer, to detect a pose that does not fit the map."""

from dataclasses import replace

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.planar import to_points
from park_core.slot import FLOOR_TOLERANCE_M, Observation
from park_perception.slot_map import SlotMap

MAX_SIGMA_M = 0.085  # less precise sightings are not compared
MAX_AGREEMENT_M = 0.45
MAX_OVERLAP_M = 2.0  # a sighting farther from every slot is a new one
MIN_DISAGREEMENT_COUNT = 2
DISAGREEMENT_TIMEOUT_NS = 3 * NS_PER_S  # without anything to compare


class ConsistencyMonitor:
    """While the cameras contradict the layer, no slot around the vehicle may be vacant."""

    def __init__(self, slot_map: SlotMap) -> None:
        self.warning = ""  # empty while they agree
        self._slot_map = slot_map
        self._disagreement_ns = 0

    def check_observation(
        self, observation: Observation, correction: Correction, is_due: bool
    ) -> tuple[Observation, Correction]:
        """Return both, with vacant sightings made unknown during a disagreement.

        `observation` is in the layer's frame. It is compared if `is_due`, and during a disagreement always.
        """
        # The layer has not been moved by `correction` yet, nor have hidden slots left it.
        if (is_due or self.warning) and not correction.transforms and self._is_layer_current(correction):
            offset_m = measure_disagreement(observation, self._slot_map)
            if offset_m:
                self._disagreement_ns = observation.stamp_ns
                self.warning = (
                    f"the slots in view lie {offset_m:.2f} m from the mapped ones, above the limit of "
                    f"{MAX_AGREEMENT_M} m, so none nearby is vacant; check the pose source and the view's calibration"
                )
            elif offset_m == 0 or abs(observation.stamp_ns - self._disagreement_ns) > DISAGREEMENT_TIMEOUT_NS:
                self.warning = ""
        if not self.warning:
            return observation, correction
        sightings = tuple(
            replace(sighting, state=SlotState.UNKNOWN) if sighting.state is SlotState.VACANT else sighting
            for sighting in observation.sightings
        )
        position = observation.footprint.mean(axis=0)
        return replace(observation, sightings=sightings), replace(correction, disagreement_position=position)

    def _is_layer_current(self, correction: Correction) -> bool:
        return correction.hides_stored_slots == self._slot_map.hides_stored_slots


def measure_disagreement(observation: Observation, slot_map: SlotMap) -> float | None:
    """Return the median offset in metres if most close sightings overlap the layer's slots without matching them.

    `observation` is in the layer's frame. Return 0 if they agree, and None if there is nothing to compare.
    """
    outlines = [sighting.outline for sighting in observation.sightings if sighting.sigma_m <= MAX_SIGMA_M]
    if not outlines:
        return None
    sighted = np.array([outline.corners for outline in outlines])[:, :2]
    tracks = slot_map.tracks.find_nearby(sighted[:, 0], 2 * MAX_OVERLAP_M)
    entrances = [
        track.outline.corners[:2] for track in tracks if track.id in slot_map.layer.slots and not track.unpainted
    ]
    if not entrances:
        return None
    mapped = np.array(entrances)
    offsets_m = np.abs(to_points(sighted.mean(axis=1))[:, None] - to_points(mapped.mean(axis=1)))
    offsets_m[np.abs(sighted[:, :1, 2] - mapped[:, 0, 2]) > FLOOR_TOLERANCE_M] = np.inf
    nearest_m = offsets_m.min(axis=1)
    agreement_count = int(np.count_nonzero(nearest_m <= MAX_AGREEMENT_M))
    disagreements_m = nearest_m[(nearest_m > MAX_AGREEMENT_M) & (nearest_m < MAX_OVERLAP_M)]
    if len(disagreements_m) >= max(MIN_DISAGREEMENT_COUNT, agreement_count + 1):
        return float(np.median(disagreements_m))
    return 0.0 if agreement_count >= len(disagreements_m) else None
