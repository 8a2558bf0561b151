"""Scores every pairing method on the comparison model, whose marks they share."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.labels import Dataset
from park_perception.detector import (
    SHIPPED_MODEL,
    AttentionPairing,
    Marks,
    Pair,
    Pairing,
    SlotDetector,
    pair_by_distance,
    pair_by_part_affinity,
    pair_marks,
)
from park_perception.inference import Network
from park_tools.evaluation.detector import evaluate_detector

COMPARISON_MODEL = SHIPPED_MODEL.with_name("pairing.int8.onnx")
GRAPH_MODEL = SHIPPED_MODEL.with_name("pairing.graph.onnx")
REPORTED_METRICS = ("slots", "slot_precision", "slot_recall")


@dataclass
class TimedPairing:
    """A `Pairing` that applies `min_confidence` in place of the caller's, and records the CPU time of each call."""

    pairing: Pairing
    min_confidence: float
    durations_s: list[float] = field(default_factory=list)

    def __call__(self, marks: Marks, _min_confidence: float) -> list[Pair]:
        """Return the pairs of `marks`."""
        start_s = time.process_time()
        pairs = self.pairing(marks, self.min_confidence)
        self.durations_s.append(time.process_time() - start_s)
        return pairs


def build_methods() -> dict[str, TimedPairing]:
    """Return the methods by name. Each threshold gives its method's best validation F1 score, from 0.4 to 0.75."""
    return {
        "localised affinity": TimedPairing(pair_marks, 0.55),
        "part affinity": TimedPairing(pair_by_part_affinity, 0.6),
        "attention": TimedPairing(AttentionPairing(Network(GRAPH_MODEL)), 0.4),
        "distance": TimedPairing(pair_by_distance, 0.0),
    }


def compare_pairings(
    dataset: Dataset, settings: Settings, by_group: bool, warn: Callable[[str], None]
) -> Iterator[dict[str, object]]:
    """Yield a record for each method and group. Frames without labelled slots are removed from `dataset`."""
    dataset.labels = [label for label in dataset.labels if label.slots is not None]
    if not dataset.labels:
        raise InputError("--compare-pairings needs frames with the key `slots`, and the labels have none")
    network = Network(COMPARISON_MODEL)
    for name, method in build_methods().items():
        detector = SlotDetector(settings.detector, method, vehicle=settings.vehicle, network=network)
        for group, score in evaluate_detector(detector, dataset, None, by_group, warn).items():
            metrics = score.compute_metrics()
            record = {"method": name, "group": group, **{key: metrics[key] for key in REPORTED_METRICS}}
            yield {**record, "pairing_ms": round(1000 * median(method.durations_s), 3)}
