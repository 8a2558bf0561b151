"""Checks at the end of a replay, which tell a wrong input from a lot that has no slots."""

from collections.abc import Iterable

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_pipeline.drive_record import DriveRecord
from park_ros.camera_input.camera_feed import CameraFeed, check_z_axis
from park_ros.topics import InputTopics

MAX_CLOCK_ERROR_FRACTION = 0.5  # of a camera's images
MIN_SIGHTING_COUNT = 20
MAX_UNMAPPED_FRACTION = 0.5  # of the sightings
MAX_SCATTER_M = 0.2
MIN_PASS_SIGHTINGS = 4
MAX_PASS_NS = 10 * NS_PER_S
INSPECT_HINT = "run `park inspect` on the bag to check the calibration, the scale and the poses"


def check_inputs(feeds: Iterable[CameraFeed], transforms: TransformBuffer, settings: Settings) -> None:
    """Raise `InputError` if the fixed frame has z down, or a camera uses another clock than the poses."""
    check_z_axis(transforms, settings.frames)
    for feed in feeds:
        if feed.clock_error_count > MAX_CLOCK_ERROR_FRACTION * feed.message_count:
            raise InputError(f"camera {feed.topic}: {feed.clock_error}")


def list_input_warnings(
    feeds: Iterable[CameraFeed], transforms: TransformBuffer, inputs: InputTopics, settings: Settings
) -> list[str]:
    """Describe the faults of tf, the images without a stamp, and the image topics that were not used."""
    feeds = list(feeds)
    now_ns = max(feed.latest_stamp_ns for feed in feeds)
    warnings = transforms.list_faults(settings.frames.base, include_past=True, now_ns=now_ns)
    for feed in feeds:
        if feed.unstamped_count > 1:  # a recording may begin at time 0
            warnings.append(f"{feed.unstamped_count} images of {feed.topic} have stamp 0; their receive time was used")
    warnings += [f"{topic} was not used: it has no CameraInfo and no calibration file" for topic in inputs.uncalibrated]
    return warnings


def list_replay_warnings(
    record: DriveRecord, feeds: Iterable[CameraFeed], transforms: TransformBuffer, inputs: InputTopics
) -> list[str]:
    """Return `list_input_warnings`, and a warning if `record` has no slot or its sightings are inconsistent."""
    warnings = list_input_warnings(feeds, transforms, inputs, record.settings)
    if problem := _describe_map_problem(record):
        warnings.append(f"{problem}; {INSPECT_HINT}")
    return warnings


def measure_scatter_m(record: DriveRecord) -> float:
    """Return the median, over slots, of the RMS scatter of the entrance's midpoint during the slot's first pass."""
    scatters_m = []
    for evidence in record.evidence.values():
        midpoints = [
            sighting.outline.entrance.mean(axis=0)
            for stamp_ns, _, sighting in evidence.items
            if 0 <= stamp_ns - evidence.items[0][0] <= MAX_PASS_NS
        ]
        if len(midpoints) >= MIN_PASS_SIGHTINGS:
            scatters_m.append(np.linalg.norm(np.std(midpoints, axis=0)))
    return float(np.median(scatters_m or [0.0]))


def _describe_map_problem(record: DriveRecord) -> str:
    sighting_counts = {slot_id: len(evidence.items) for slot_id, evidence in record.evidence.items()}
    total_count = sum(sighting_counts.values())
    mapped_count = sum(sighting_counts.get(slot.id, 0) for slot in record.slots)
    if not mapped_count and not (record.slots and total_count):
        return f"no slot was mapped from {record.views} views"
    if total_count < MIN_SIGHTING_COUNT:
        return ""
    unmapped_fraction = 1 - mapped_count / total_count
    if unmapped_fraction > MAX_UNMAPPED_FRACTION:
        return f"sightings disagree from view to view: {unmapped_fraction:.0%} of them belong to no slot of the map"
    if (scatter_m := measure_scatter_m(record)) > MAX_SCATTER_M:
        return (
            f"sightings disagree from view to view: they scatter by {scatter_m:.2f} m, over the {MAX_SCATTER_M} m limit"
        )
    return ""
