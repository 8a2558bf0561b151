"""Scores a replay's trace against a drive's reference. Slots are compared relative to the vehicle, frame by frame."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from park_core.arrays import Floats, Mask
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.pose import Pose
from park_core.settings import format_validation_error
from park_io.trace import TraceRecord, read_trace
from park_tools.evaluation.matching import MatchCounts, compute_corner_distances, is_well_shaped, match_nearest
from park_tools.evaluation.states import compute_state_metrics

MATCH_TOLERANCE_M = 0.4
IDENTITY_TOLERANCE_M = 1.0  # for following a slot's id and state
SCORED_RANGE_M = 5.0  # from the vehicle's centre to an entrance's midpoint
VEHICLE_CENTRE_M = np.array([1.4, 0.0])  # in base_link
CONFLICT_DISTANCE_M = 1.8  # between entrance midpoints: a car centred in one slot then reaches 0.3 m into the other
MISSING_ENTRY_ERROR_M = 1.0
MAX_REFERENCE_BYTES = 1 << 27

type Point = tuple[float, float]


class _ReferenceSlot(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    entrance: tuple[Point, Point]
    inward: Point
    within_deg: float
    state: Literal["vacant", "occupied", "blocked", "unclear"]


class _Entry(BaseModel):
    slot: int | None = Field(default=None, ge=0)  # index of the slot that the vehicle enters
    frames: tuple[int, int] = (0, 0)  # half-open range of indices into the poses


class _Reference(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    poses: list[tuple[float, float, float, float]] = Field(min_length=1)  # stamp, x, y and unwrapped yaw
    latency_s: float
    slots: list[_ReferenceSlot]
    unsure: list[tuple[Point, Point]] = []
    entry: _Entry = _Entry()

    @model_validator(mode="after")
    def _check_entry(self) -> "_Reference":
        if self.entry.slot is not None and self.entry.slot >= len(self.slots):
            raise ValueError(f"entry.slot is {self.entry.slot}; expected an index below {len(self.slots)}")
        return self


class _TraceScore:
    """Accumulates the metrics over a drive's frames."""

    def __init__(self, reference: _Reference) -> None:
        self._reference = reference
        self._entrances = np.reshape([slot.entrance for slot in reference.slots], (-1, 2, 2))
        self._unsure_entrances = np.reshape(reference.unsure, (-1, 2, 2))
        self._is_occupied = np.array([slot.state == "occupied" for slot in reference.slots], bool)
        self._counts = MatchCounts()
        self._conflict_count = 0
        self._ids: dict[int, list[int | str]] = defaultdict(list)  # by the true slot's index, like `_last_states`
        self._last_states: dict[int, SlotState] = {}
        self._entry_errors_m: list[float] = []
        self.positions: list[tuple[Point, Point]] = []  # reported and true

    def add_frame(self, frame_index: int, true_pose: Pose, record: TraceRecord | None) -> None:
        """Score one frame. Without a `record`, it has no slots."""
        slots = record.slots if record else []
        quads = np.reshape([[corner[:2] for corner in slot.corners] for slot in slots], (-1, 4, 2))
        if record:
            quads = _to_vehicle_frame(quads, Pose.planar(*record.pose))
            self.positions.append((record.pose[:2], (true_pose.position[0], true_pose.position[1])))
        entrances = quads[:, :2]
        true_entrances = _to_vehicle_frame(self._entrances, true_pose)
        distances_m = compute_corner_distances(true_entrances, entrances)
        distances_m[~_is_within(true_entrances, 2 * SCORED_RANGE_M)] = np.inf
        identities = match_nearest(distances_m, IDENTITY_TOLERANCE_M)
        matches = {
            row: column
            for row, column in identities.items()
            if distances_m[row, column] <= MATCH_TOLERANCE_M and self._is_well_shaped(row, quads[column], true_pose)
        }
        is_truth_in_range = _is_within(true_entrances, SCORED_RANGE_M)
        is_in_range = _is_within(entrances, SCORED_RANGE_M)
        unsure_distances_m = compute_corner_distances(_to_vehicle_frame(self._unsure_entrances, true_pose), entrances)
        is_scored = is_in_range & (unsure_distances_m > 2 * MATCH_TOLERANCE_M).all(axis=0)
        self._counts.add_matches(matches, distances_m, is_truth_in_range, is_scored)

        is_offered = is_in_range & np.array([slot.state is SlotState.VACANT for slot in slots], bool)
        offsets = entrances[is_offered].mean(axis=1)[:, None] - true_entrances[self._is_occupied].mean(axis=1)
        self._conflict_count += bool((compute_lengths(offsets) < CONFLICT_DISTANCE_M).any())
        for row, column in identities.items():
            if is_truth_in_range[row]:
                self._ids[row].append(slots[column].id)
                self._last_states[row] = slots[column].state
        entry = self._reference.entry
        if entry.slot is not None and frame_index in range(*entry.frames):
            entrance = entrances[identities[entry.slot]] if entry.slot in identities else None
            self._entry_errors_m.append(_compute_sideways_error(true_entrances[entry.slot], entrance))

    def compute_metrics(self) -> dict[str, float | None]:
        """Return the metrics over all frames so far."""
        metrics = self._counts.compute_metrics("slot")
        metrics["conflict_frames"] = self._conflict_count
        metrics["id_switches"] = sum(old != new for ids in self._ids.values() for old, new in pairwise(ids))
        metrics["lost_ids"] = sum(ids[0] != ids[-1] for ids in self._ids.values())
        positions = np.array(self.positions)
        metrics["path_error_m"] = round(_compute_path_error(positions[:, 0], positions[:, 1]), 3)
        if self._entry_errors_m:
            metrics["entry_error_m"] = round(float(np.percentile(self._entry_errors_m, 95)), 3)
        answers = [(self._reference.slots[row].state, state) for row, state in self._last_states.items()]
        metrics["blocked_called_vacant"] = answers.count(("blocked", SlotState.VACANT))
        clear_answers = [(SlotState(truth), state) for truth, state in answers if truth in ("vacant", "occupied")]
        state_metrics = compute_state_metrics(clear_answers)
        return metrics | {name: state_metrics[name] for name in ("states", "state_accuracy", "false_vacant")}

    def _is_well_shaped(self, row: int, quad: Floats, true_pose: Pose) -> bool:
        truth = self._reference.slots[row]
        inward = np.array(truth.inward) @ true_pose.rotation[:2, :2]
        return is_well_shaped(quad[2:].mean(axis=0) - quad[:2].mean(axis=0), inward, truth.within_deg)


def evaluate_trace(reference_path: Path, trace_path: Path) -> dict[str, float | None]:
    """Return the metrics of the trace at `trace_path`. Records are matched to the reference's frames within 1 ms."""
    reference = _read_reference(reference_path)
    records = {round(record.stamp_ns / 1e6): record for record in read_trace(trace_path)}
    stamps_s, *coordinates = np.array(reference.poses).T
    # A reference pose is that at the image's exposure. At the image's stamp, the vehicle is `latency_s` further on.
    true_poses = np.transpose([np.interp(stamps_s + reference.latency_s, stamps_s, values) for values in coordinates])
    score = _TraceScore(reference)
    for frame_index, (stamp_s, true_pose) in enumerate(zip(stamps_s, true_poses, strict=True)):
        stamp_ms = round(stamp_s * 1e3)
        record = records.get(stamp_ms) or records.get(stamp_ms - 1) or records.get(stamp_ms + 1)
        score.add_frame(frame_index, Pose.planar(*true_pose), record)
    if not score.positions:
        raise InputError(f"no stamp_ns in {trace_path} matches a frame of {reference_path}")
    return score.compute_metrics()


def _read_reference(path: Path) -> _Reference:
    if path.stat().st_size > MAX_REFERENCE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_REFERENCE_BYTES >> 20} MiB")
    try:
        return _Reference.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        raise InputError(f"{path} is not a drive's reference: {format_validation_error(error)}") from error


def _to_vehicle_frame(points: Floats, pose: Pose) -> Floats:
    local_points: Floats = (points - pose.position[:2]) @ pose.rotation[:2, :2]
    return local_points


def _is_within(entrances: Floats, range_m: float) -> Mask:
    return compute_lengths(entrances.mean(axis=1) - VEHICLE_CENTRE_M) < range_m


def _compute_sideways_error(true_entrance: Floats, entrance: Floats | None) -> float:
    if entrance is None:
        return MISSING_ENTRY_ERROR_M
    offset = entrance.mean(axis=0) - true_entrance.mean(axis=0)
    return abs(float(offset @ normalise_vectors(true_entrance[1] - true_entrance[0])))


def _compute_path_error(path: Floats, true_path: Floats) -> float:
    """Return the RMS distance between two paths (N, 2) after the optimal rigid alignment."""
    centred = path - path.mean(axis=0)
    true_centred = true_path - true_path.mean(axis=0)
    covariance = centred.T @ true_centred
    yaw = np.arctan2(covariance[0, 1] - covariance[1, 0], np.trace(covariance))
    residuals = centred @ Pose.planar(yaw=yaw).rotation[:2, :2].T - true_centred
    return float(np.sqrt(np.sum(residuals**2) / len(residuals)))
