"""Scores the raw-image detector by range, on the bumper cameras of a vehicle in simulated car parks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats, Image
from park_core.enums import SlotState
from park_core.geometry import compute_lengths
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import Sighting
from park_perception.camera import Camera
from park_perception.raw_detector import RawDetector, project_slots
from park_tools.evaluation.matching import MatchCounts, compute_corner_distances, match_nearest
from park_tools.evaluation.states import compute_ratio
from park_tools.simulator.datasets.panoramas import LABEL_GRID, build_random_world, label_ground
from park_tools.simulator.datasets.views import map_in_parallel
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig

SEED = 1_000_003  # no shipped model was trained on it
IMAGE_WIDTH_PX = 960
RANGE_EDGES_M = (0, 4, 6, 8, 10, 12)  # from the camera to the middle of an entrance
TARGET_RANGE_M = 10
# Both corners must lie within this distance of the truth, or within this share of the range if that is more.
MIN_TOLERANCE_M = 0.4
TOLERANCE_SHARE = 0.1


class RawFrame(NamedTuple):
    """A camera's image, and the T slots around it in the vehicle's frame."""

    image: Image
    camera: Camera
    entrances: Floats  # (T, 2, 2)
    states: list[SlotState]  # the true ones, whether they are visible or not
    is_visible: list[bool]  # both entrance corners are in the image, and no object hides them


@dataclass
class RangeScore:
    """Accumulates the slots and sightings from `min_m` to `max_m`."""

    min_m: float
    max_m: float
    counts: MatchCounts = field(default_factory=MatchCounts)
    normalised_errors: list[float] = field(default_factory=list)  # of the worse corner, in sigmas
    is_vacant_correct: list[bool] = field(default_factory=list)  # for each sighting that is reported as vacant

    def add_frame(self, frame: RawFrame, sightings: Sequence[Sighting]) -> None:
        """Score the `sightings` of one `frame`. A sighting of a partly hidden slot is neither found nor false."""
        entrances = np.reshape([sighting.outline.entrance for sighting in sightings], (-1, 2, 2))
        true_ranges_m, ranges_m = (
            compute_lengths(corners.mean(axis=1) - frame.camera.pose.position[:2])
            for corners in (frame.entrances, entrances)
        )
        distances_m = compute_corner_distances(frame.entrances, entrances)
        matches = match_nearest(distances_m / (TOLERANCE_SHARE * true_ranges_m[:, None]).clip(MIN_TOLERANCE_M), 1.0)
        is_scored = (ranges_m >= self.min_m) & (ranges_m < self.max_m)
        is_truth_scored = (
            (true_ranges_m >= self.min_m) & (true_ranges_m < self.max_m) & np.array(frame.is_visible, bool)
        )
        self.counts.add_matches(matches, distances_m, is_truth_scored, is_scored)
        for index in np.flatnonzero(is_scored).tolist():
            # Unmatched sightings count too, against the nearest slot, so that the tolerance hides no large error.
            error_m = float(distances_m[:, index].min(initial=np.inf))
            self.normalised_errors.append(error_m / sightings[index].sigma_m)
            if sightings[index].state is SlotState.VACANT:
                states = [frame.states[row] for row, column in matches.items() if column == index]
                self.is_vacant_correct.append(states == [SlotState.VACANT])

    def compute_metrics(self) -> dict[str, object]:
        """Return the metrics over all frames so far."""
        within_count = sum(error <= 2 for error in self.normalised_errors)
        return {
            "range_m": [self.min_m, self.max_m],
            **self.counts.compute_metrics("slot"),
            "within_two_sigma": compute_ratio(int(within_count), len(self.normalised_errors)),
            "vacant_sightings": len(self.is_vacant_correct),
            "vacant_precision": compute_ratio(sum(self.is_vacant_correct), len(self.is_vacant_correct)),
        }


def render_frames(seed: int, lot_index: int) -> list[RawFrame]:
    """Return the front and the rear image of a vehicle that drives along the aisle of one random car park."""
    random = np.random.default_rng([seed, lot_index])
    world, renderer = build_random_world(random)
    left, right = world.layout.rows
    x, y = random.uniform((8, 1.1 - right.edge_m), (world.layout.length_m - 8, left.edge_m - 1.1))
    pose = Pose.planar(x, y, random.normal(0, 0.1) + np.pi * random.integers(2))
    bays = world.layout.bays
    corners = np.reshape([bay.outline.corners[:2] for bay in bays], (-1, 2, 3))
    entrances = pose.inverse().apply(corners)
    frames = []
    for camera in build_surround_rig(Vehicle(), IMAGE_WIDTH_PX, random)[::2]:
        position = pose.apply(camera.pose.position)
        label = label_ground(world, renderer, position)
        pairs = np.reshape([[label.marks[index] for index in slot.entrance] for slot in label.slots or []], (-1, 2, 2))
        distances_px = compute_corner_distances(LABEL_GRID.to_pixels(corners - position), pairs)
        is_visible = (distances_px < 1).any(axis=1) & camera.project_points(entrances)[1].all(axis=1)
        image = Sensor(camera).capture_image(renderer, pose, 1.0, random)
        frames.append(RawFrame(image, camera, entrances[..., :2], [bay.state for bay in bays], is_visible.tolist()))
    return frames


def simulate_frames(lot_count: int) -> Iterator[RawFrame]:
    """Yield two frames from each of `lot_count` car parks."""
    for frames in map_in_parallel(partial(render_frames, SEED), lot_count):
        yield from frames


def evaluate_raw_detector(detector: RawDetector, frames: Iterable[RawFrame]) -> list[dict[str, object]]:
    """Return the metrics of each interval of RANGE_EDGES_M, and then those of all slots within TARGET_RANGE_M."""
    scores = [RangeScore(*limits) for limits in (*pairwise(RANGE_EDGES_M), (0, TARGET_RANGE_M))]
    for frame in frames:
        sightings = project_slots(detector.detect_slots(frame.image).slots, frame.camera)
        for score in scores:
            score.add_frame(frame, sightings)
    return [score.compute_metrics() for score in scores]
