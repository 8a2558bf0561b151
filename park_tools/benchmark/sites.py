"""Regular sites of any size, and simulated observations of them."""

from contextlib import closing
from pathlib import Path

import numpy as np

from park_core.enums import SlotState
from park_core.geometry import build_parallelogram
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Outline, Sighting
from park_io.site_map import SiteFile
from park_perception.slot_map import SlotMap, Track
from park_perception.view import GroundGrid

SLOTS_PER_ROW, SLOT_WIDTH_M, AISLE_PITCH_M = 50, 2.5, 16.0


def build_outline(index: int) -> Outline:
    """Return the outline of the slot `index`, in the map frame. Each aisle has a row on either side."""
    row, column = divmod(index, SLOTS_PER_ROW)
    aisle = row // 2
    side = 1 if row % 2 else -1
    entrance = np.array([[x * SLOT_WIDTH_M, aisle * AISLE_PITCH_M + 3 * side, 0] for x in (column, column + 1)[::side]])
    return Outline(build_parallelogram(entrance, np.array([0, 5.0 * side, 0])), depth_measured=True)


def write_site(path: Path, slot_count: int) -> None:
    """Write a site file with `slot_count` surveyed slots."""
    slot_map = SlotMap(
        Settings().mapper, [Track.from_survey(index + 1, build_outline(index)) for index in range(slot_count)]
    )
    with closing(SiteFile(path, "map", writable=True)) as site:
        changes = slot_map.layer.pop_changes(0)
        assert changes
        site.record_changes(changes, slot_map)
        site.commit(slot_count, final=True)


def simulate_observation(pose: Pose, stamp_ns: int, random: np.random.Generator) -> Observation:
    """Return noisy sightings of the eight slots nearest to `pose`, in the vehicle's frame."""
    first_index = 2 * SLOTS_PER_ROW * round(pose.position[1] / AISLE_PITCH_M) + int(pose.position[0] / SLOT_WIDTH_M)
    indices = [first_index + row * SLOTS_PER_ROW + column for row in (0, 1) for column in (-1, 0, 1, 2)]
    noisy_transform = Pose.planar(*random.normal(0, 0.02, 2)) @ pose.inverse()
    sightings = tuple(
        Sighting(build_outline(index).transformed(noisy_transform), SlotState.VACANT, 0.9, 0.9, 0.05)
        for index in indices
    )
    footprint = GroundGrid.from_side(12.8, 0.04, 1.35).compute_footprint()
    return Observation(stamp_ns, "base_link", "bench", Pose.planar(), footprint, sightings)
