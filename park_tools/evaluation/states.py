"""Metrics for slots' states. `unknown` counts as a wrong answer, but never as a false vacant."""

from collections import Counter
from collections.abc import Iterable

from park_core.enums import SlotState


def compute_ratio(numerator: float, denominator: float, digits: int = 4) -> float | None:
    """Return the rounded quotient, or None if `denominator` is 0."""
    return round(numerator / denominator, digits) if denominator else None


def compute_state_metrics(answers: Iterable[tuple[SlotState, SlotState]]) -> dict[str, float | None]:
    """Return accuracy, false-vacant rate, precision, recall and F1 over (true state, reported state) pairs."""
    counts = Counter(answers)
    occupied, vacant = SlotState.OCCUPIED, SlotState.VACANT
    occupied_count = sum(counts[occupied, reported] for reported in SlotState)
    reported_occupied_count = sum(counts[truth, occupied] for truth in SlotState)
    hit_count = counts[occupied, occupied]
    return {
        "states": counts.total(),
        "state_accuracy": compute_ratio(hit_count + counts[vacant, vacant], counts.total()),
        "false_vacant": compute_ratio(counts[occupied, vacant], occupied_count),
        "occupied_precision": compute_ratio(hit_count, reported_occupied_count),
        "occupied_recall": compute_ratio(hit_count, occupied_count),
        "occupied_f1": compute_ratio(2 * hit_count, occupied_count + reported_occupied_count),
    }
