"""Compares a slot layer with an expected one."""

import math
from collections.abc import Sequence

import numpy as np
from rich.table import Table
from scipy.spatial import cKDTree

from park_core.geometry import compute_lengths
from park_core.slot import Slot

PAIRING_RADIUS_M = 1.0
FOUND_WITHIN_M = 0.3
REAR_TOLERANCE_FACTOR = 4  # the rear corners are less accurate than the entrance


def pair_slots(expected: Sequence[Slot], actual: Sequence[Slot]) -> list[tuple[Slot | None, Slot | None]]:
    """Pair each of `expected` with the one of `actual` at its entrance, or None. Unpaired actual slots follow."""
    entrance_tree = cKDTree(np.reshape([slot.outline.corners[:2].mean(axis=0) for slot in actual], (-1, 3)))
    unpaired = dict(enumerate(actual))
    pairs: list[tuple[Slot | None, Slot | None]] = []
    for slot in expected:
        _, index = entrance_tree.query(slot.outline.corners[:2].mean(axis=0), distance_upper_bound=PAIRING_RADIUS_M)
        pairs.append((slot, unpaired.pop(int(index), None)))
    return pairs + [(None, slot) for slot in unpaired.values()]


def compute_entrance_error_m(expected: Slot, actual: Slot) -> float:
    """Return the larger distance between corresponding entrance corners."""
    return float(compute_lengths(actual.outline.entrance - expected.outline.entrance).max())


def list_differences(
    expected_frame: str, expected: Sequence[Slot], frame: str, actual: Sequence[Slot], tolerance_m: float
) -> list[str]:
    """Return a line for each missing, extra or moved slot, and each different state or type. Ids are ignored."""
    if frame != expected_frame:
        return [f"the frame is '{frame}', not '{expected_frame}'"]
    lines = []
    for old, new in pair_slots(expected, actual):
        if old and new:
            lines += [f"{change}: {_describe_slot(old)}" for change in _list_changes(old, new, tolerance_m)]
        elif old:
            lines.append(f"missing: {_describe_slot(old)}")
        elif new:
            lines.append(f"extra: {_describe_slot(new)}")
    return lines


def build_comparison_table(truths: Sequence[Slot], slots: Sequence[Slot]) -> Table:
    """Return a table of `slots` beside `truths`, with disagreements in red."""
    table = Table("Entrance at x, y (m)", "Truth", "Slot", "Found as", "Error (cm)", title="Simulated drive")
    found_count = 0
    correct_count = 0
    for truth, slot in pair_slots(truths, slots):
        cells = [_format_position(truth), truth.state.value] if truth else ["", "no slot"]
        cells += [str(slot.id), slot.last_state.value] if slot else ["", "missed"]
        error_m = compute_entrance_error_m(truth, slot) if truth and slot else math.inf
        is_found = error_m <= FOUND_WITHIN_M
        is_correct = is_found and cells[1] == cells[3]
        found_count += is_found
        correct_count += is_correct
        table.add_row(*cells, f"{100 * error_m:.0f}" if truth and slot else "", style=None if is_correct else "red")
    table.caption = (
        f"Found {found_count} of {len(truths)}, {correct_count} in the right state; {len(slots) - found_count} false"
    )
    return table


def _list_changes(old: Slot, new: Slot, tolerance_m: float) -> list[str]:
    changes = []
    corner_error_m = float(compute_lengths(new.outline.corners - old.outline.corners).max())
    if compute_entrance_error_m(old, new) > tolerance_m or corner_error_m > REAR_TOLERANCE_FACTOR * tolerance_m:
        changes.append(f"moved by {corner_error_m:.2f} m")
    for old_value, new_value in ((old.last_state, new.last_state), (old.outline.type, new.outline.type)):
        if old_value is not new_value:
            changes.append(f"{new_value.value}, not {old_value.value}")
    return changes


def _format_position(slot: Slot) -> str:
    return "{:5.1f}, {:4.1f}".format(*slot.outline.entrance.mean(axis=0))


def _describe_slot(slot: Slot) -> str:
    return f"slot {slot.id} at {_format_position(slot).strip()}"
