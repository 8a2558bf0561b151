"""Compares the demo's map and final pose with the simulator's ground truth."""

from dataclasses import replace

import numpy as np
from rich.table import Table
from scipy.spatial import cKDTree

from park_core.enums import SlotState
from park_core.planar import PlanarPose, fit_rigid_transforms, to_points
from park_core.pose import Pose
from park_core.slot import Outline, Slot
from park_pipeline.drive_record import DriveRecord
from park_tools.evaluation.map_comparison import build_comparison_table, pair_slots
from park_tools.simulator.closed_loop.episode import DEMO_SCENARIO, Episode, EpisodeResult

MAX_PASSING_RANGE_M = 4.0  # from the path of the vehicle's frame to the middle of an entrance


def build_demo_table(episode: Episode, record: DriveRecord) -> Table:
    """Return the mapped slots beside the true ones that the car has passed, after one rigid alignment."""
    garage, parked_index = episode.world.garage, episode.find_parked_index()
    truths = []
    for index, corners in enumerate(garage.corners - (DEMO_SCENARIO.start_x_m, 0, 0)):
        state = SlotState.VACANT if garage.is_vacant[index] and index != parked_index else SlotState.OCCUPIED
        truths.append(Slot(index, Outline(corners), state, state, 0, 1.0, 0.0))
    for _ in range(2):  # the distant slots of a rotated map pair only once the near ones have aligned it
        alignment = _fit_alignment(
            [(truth, slot) for truth, slot in pair_slots(truths, record.slots) if truth and slot]
        )
        truths = [replace(truth, outline=truth.outline.transformed(alignment)) for truth in truths]
    path = cKDTree([pose.position for pose in record.path.items])
    pairs = [
        (truth, slot)
        for truth, slot in pair_slots(truths, record.slots)
        if truth is None or path.query(truth.outline.corners[:2].mean(axis=0))[0] < MAX_PASSING_RANGE_M
    ]
    return build_comparison_table([truth for truth, _ in pairs if truth], [slot for _, slot in pairs if slot])


def describe_true_result(result: EpisodeResult) -> str:
    """Return a sentence on where the car has truly ended, and on any contact."""
    contact = "with a contact" if result.has_contact else "without contact"
    if not result.is_parked:
        return f"Ground truth: not parked after {result.duration_s:.0f} s, {contact}."
    return (
        f"Ground truth: parked after {result.duration_s:.0f} s, {100 * result.lateral_error_m:.0f} cm sideways and "
        f"{result.yaw_error_deg:.1f}° from the slot's centre line, {contact}."
    )


def _fit_alignment(pairs: list[tuple[Slot, Slot]]) -> Pose:
    """Return the rigid transform that best moves the entrances of the first slot of each pair onto the second's."""
    if not pairs:
        return Pose.planar()
    entrances = to_points(np.array([[slot.outline.entrance for slot in pair] for pair in pairs]))  # (N, side, corner)
    sources, targets = entrances[:, 0].ravel(), entrances[:, 1].ravel()
    rotation, translation = fit_rigid_transforms(sources, targets, np.ones(len(sources)))
    return PlanarPose(complex(translation), float(np.angle(rotation))).to_pose()
