"""Summarises a drive in a few sentences, for the terminal and the report."""

from collections import Counter
from itertools import pairwise

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.palette import STATE_RGB
from park_pipeline.drive_record import DriveRecord
from park_pipeline.mission_log import describe_parked_report
from park_predict.choice import Choice, NoChoice
from park_predict.mission import Outcome

MAX_REPORTED_CHANGES = 3


def summarise_drive(record: DriveRecord) -> list[str]:
    """Return sentences on the mapped slots, on chosen slots that became occupied, and on the final choice or pose."""
    state_counts = Counter(slot.last_state for slot in record.slots)
    states = ", ".join(f"{state_counts[state]} {state.value}" for state in STATE_RGB)
    return [
        f"{len(record.slots)} slots in '{record.frame}' from {record.views} views: {states}.",
        *_describe_localisation(record),
        *_describe_taken_choices(record),
        _describe_outcome(record.outcome) if record.outcome else _describe_choice(record.choice),
    ]


def _describe_localisation(record: DriveRecord) -> list[str]:
    """Return the calibration values that the drive determined or the settings fixed, and the loop closures."""
    sentences = []
    if record.calibration and (parameters := record.calibration.to_parameters()):
        values = ", ".join(f"{name.removeprefix('localisation.')} {value}" for name, value in parameters.items())
        sentences.append(f"Calibration: {values}.")
    if record.closure_stamps_ns:
        sentences.append(f"Loop closures: {len(record.closure_stamps_ns)}.")
    return sentences


def _describe_outcome(outcome: Outcome) -> str:
    if outcome.report:
        return describe_parked_report(outcome.report)
    return f"The Park goal has failed with {outcome.error.name}: {outcome.message}."


def _describe_choice(choice: Choice | NoChoice) -> str:
    if isinstance(choice, NoChoice):
        return f"No slot chosen: {choice.reason}."
    goal = choice.manoeuvre.goal
    x, y, _ = goal.position
    return (
        f"Chosen: slot {choice.slot.id}, {choice.arrival_s:.0f} s away, {choice.probability_free:.0%} likely to be "
        f"free on arrival. Goal: x {x:.2f} m, y {y:.2f} m, heading {np.degrees(goal.yaw):.0f}°."
    )


def _describe_taken_choices(record: DriveRecord) -> list[str]:
    """Return a sentence for each of the last changes of choice at which the previous slot was occupied."""
    start_ns = record.kept.items[0].observation.stamp_ns
    sentences = [
        f"At {(stamp_ns - start_ns) / NS_PER_S:.1f} s the choice left slot {old_id}, which is taken, for slot {new_id}."
        for (_, old_id), (stamp_ns, new_id) in pairwise(record.chosen)
        if _was_seen_occupied(record, old_id, stamp_ns)
    ]
    return sentences[-MAX_REPORTED_CHANGES:]


def _was_seen_occupied(record: DriveRecord, slot_id: int, stamp_ns: int) -> bool:
    """Return whether the slot's latest sighting up to `stamp_ns` showed an occupant."""
    states = [state for change_ns, state in record.state_changes[slot_id] if change_ns <= stamp_ns]
    return bool(states) and states[-1] is SlotState.OCCUPIED
