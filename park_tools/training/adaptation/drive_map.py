"""Maps a drive, and places the finished map in each of its views."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats
from park_core.enums import SlotState
from park_core.settings import Settings
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_io.images import decode_image
from park_io.site_map import SiteMap
from park_perception.detector import SlotDetector
from park_perception.fields import METRES_PER_PIXEL
from park_perception.view import GroundGrid, View
from park_pipeline.drive_record import DriveRecord, KeptView
from park_ros.bag_reader import Bag
from park_ros.replay import Replay
from park_tools.console import console, show_progress

MIN_SIGHTING_COUNT = 5  # of a slot that is certain
MIN_STATE_COUNT = 3
MIN_STATE_SHARES = {SlotState.VACANT: 0.9, SlotState.OCCUPIED: 0.7}  # of the sightings with a known state
CANDIDATE_CONFIDENCE = 0.3  # weak detections still locate a mapped mark, and mask an unmapped one


@dataclass(frozen=True, eq=False)
class MappedView:
    """One view at the network's scale, with the S mapped slots of its floor. Points are in the vehicle's frame."""

    jpeg: bytes
    grid: GroundGrid
    distance_m: float  # travelled since the first view
    corners: Floats  # (S, 4, 2)
    states: list[SlotState]  # unknown unless the sightings agree
    is_certain: list[bool]  # that it is a slot
    detected_marks: Floats  # (N, 2)
    detected_entrances: Floats  # (D, 2, 2)
    detected_states: list[SlotState]


def map_drive(bag: Bag, settings: Settings) -> list[MappedView]:
    """Replay `bag` without a site file, and return its views with the final map, after all loop closures."""
    settings = settings.updated({"site.file": ""})
    with closing(SiteMap(settings, writable=False)) as site:
        replay = Replay(bag, settings, site)
        with show_progress(f"Mapping {bag.path}", bag.count_messages(replay.topics)) as advance:
            record = replay.run(advance)
    for warning in record.warnings:
        console.print(f"warning: {bag.path}: {warning}", style="yellow")
    slots = [slot for slot in record.slots if not slot.unpainted]
    corners = np.reshape([slot.outline.corners for slot in slots], (-1, 4, 3))
    states = [_find_agreed_state(record, slot) for slot in slots]
    is_certain = [len(record.evidence[slot.id].items) >= MIN_SIGHTING_COUNT and not slot.badly_parked for slot in slots]
    detector = SlotDetector(settings.detector.model_copy(update={"min_confidence": CANDIDATE_CONFIDENCE}))
    kept_views = [kept for kept in record.kept.items if kept.jpeg]
    positions = np.reshape([kept.observation.viewpoint.position for kept in kept_views], (-1, 3))
    distances_m = np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1).cumsum()
    views = []
    with show_progress("Projecting the map", len(kept_views)) as advance:
        for kept, distance_m in zip(kept_views, distances_m.tolist(), strict=True):
            image = decode_image(kept.jpeg, "a recorded view")
            size = image.shape[1], image.shape[0]
            u, v = _project_points(kept, size, kept.observation.viewpoint.position).round(2).tolist()
            grid = GroundGrid(size, METRES_PER_PIXEL, (u, v))
            detections = detector.detect(View(image, grid))
            heights_m = corners[:, 0, 2] - kept.observation.footprint[:, 2].mean()
            indices = np.flatnonzero(abs(heights_m) < FLOOR_TOLERANCE_M).tolist()
            view = MappedView(
                kept.jpeg,
                grid,
                distance_m,
                grid.to_metres(_project_points(kept, size, corners[indices]))[..., :2],
                [states[index] for index in indices],
                [is_certain[index] for index in indices],
                detections.marks[:, :2],
                np.reshape([sighting.outline.entrance for sighting in detections.sightings], (-1, 2, 2)),
                [sighting.state for sighting in detections.sightings],
            )
            views.append(view)
            advance()
    return views


def _project_points(kept: KeptView, size: tuple[int, int], points: Floats) -> Floats:
    """Return the pixels (..., 2) of map `points` (..., 3). The footprint includes the view's estimated calibration."""
    top_left, bottom_left, _, top_right = kept.observation.footprint
    fractions = (points - top_left) @ np.linalg.pinv(np.array([top_right - top_left, bottom_left - top_left]))
    return np.asarray(fractions * size - 0.5)


def _find_agreed_state(record: DriveRecord, slot: Slot) -> SlotState:
    counts = Counter(sighting.state for _, _, sighting in record.evidence[slot.id].items)
    known_count = counts[SlotState.VACANT] + counts[SlotState.OCCUPIED]
    state = slot.last_state
    if state is SlotState.UNKNOWN or counts[state] < max(MIN_STATE_COUNT, MIN_STATE_SHARES[state] * known_count):
        return SlotState.UNKNOWN
    return state
