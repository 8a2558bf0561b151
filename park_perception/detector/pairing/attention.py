"""The baseline with attention over the graph of marks, after the idea of Min et al. (2021)."""

from collections.abc import Callable

import numpy as np

from park_core.arrays import Floats
from park_core.logits import compute_sigmoid
from park_perception.comparison_fields import DESCRIPTOR
from park_perception.detector.marks import Marks
from park_perception.detector.pairing.selection import Pair, combine_confidences, find_wide_entrances, select_pairs


class AttentionPairing:
    """A `Pairing` for the comparison model's marks. `graph_network` follows `comparison_fields`."""

    def __init__(self, graph_network: Callable[[Floats], Floats]) -> None:
        self._graph_network = graph_network

    def __call__(self, marks: Marks, min_confidence: float) -> list[Pair]:
        """Return the entrances that the graph network accepts, given each mark's position and descriptor."""
        if len(marks.pixels) < 2:
            return []
        nodes = np.column_stack([marks.pixels, marks.confidence, marks.channels[:, DESCRIPTOR]])
        logits = self._graph_network(nodes[None].astype(np.float32))[0]
        confidence = combine_confidences(marks.confidence, compute_sigmoid(logits))
        return select_pairs(confidence, find_wide_entrances(marks) & (confidence >= min_confidence))
