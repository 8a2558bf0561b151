"""One-to-one matching of detected marks or entrances to true ones, and the resulting counts."""

from dataclasses import dataclass, field

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.geometry import compute_lengths
from park_tools.evaluation.states import compute_ratio

MIN_DEPTH_M = 1.5
MAX_DEPTH_M = 7.5


@dataclass
class MatchCounts:
    """Accumulates true positives with their errors, misses and false positives."""

    errors_m: list[float] = field(default_factory=list)
    miss_count: int = 0
    false_count: int = 0

    def add_matches(
        self, matches: dict[int, int], distances_m: Floats, is_truth_scored: Mask, is_detection_scored: Mask
    ) -> tuple[Mask, Mask]:
        """Count `matches` from `match_nearest(distances_m, ...)`. Return masks of the misses and false positives."""
        self.errors_m += [float(distances_m[pair]) for pair in matches.items() if is_truth_scored[pair[0]]]
        is_missed = is_truth_scored.copy()
        is_missed[list(matches)] = False
        is_false = is_detection_scored.copy()
        is_false[list(matches.values())] = False
        self.miss_count += int(is_missed.sum())
        self.false_count += int(is_false.sum())
        return is_missed, is_false

    def compute_metrics(self, name: str) -> dict[str, float | None]:
        """Return the count, precision, recall and mean error, under keys that start with `name`."""
        hit_count = len(self.errors_m)
        return {
            f"{name}s": hit_count + self.miss_count,
            f"{name}_precision": compute_ratio(hit_count, hit_count + self.false_count),
            f"{name}_recall": compute_ratio(hit_count, hit_count + self.miss_count),
            f"{name}_error_cm": compute_ratio(100 * sum(self.errors_m), hit_count, digits=2),
        }


def compute_corner_distances(truths: Floats, detections: Floats) -> Floats:
    """Return the distances (T, D) between `truths` (T, K, 2) and `detections` (D, K, 2).

    K is 1 for marks and 2 for entrances. A distance is that of the farther corner, in the better of the two orders.
    """
    forward = compute_lengths(truths[:, None] - detections).max(axis=-1)
    backward = compute_lengths(truths[:, None] - detections[:, ::-1]).max(axis=-1)
    return np.asarray(np.minimum(forward, backward))


def match_nearest(distances: Floats, tolerance: float) -> dict[int, int]:
    """Greedily match the rows of `distances` (T, D) to columns within `tolerance`, nearest first."""
    matches: dict[int, int] = {}
    for row, column in sorted(np.argwhere(distances <= tolerance).tolist(), key=lambda pair: distances[*pair]):
        if row not in matches and column not in matches.values():
            matches[row] = column
    return matches


def is_well_shaped(depth: Floats, inward: Floats | None, tolerance_deg: float) -> bool:
    """Return whether a slot's `depth` vector (2,), in metres, has a plausible length and follows the true `inward`."""
    length_m = float(compute_lengths(depth))
    is_aligned = inward is None or depth @ inward >= length_m * np.cos(np.radians(tolerance_deg))
    return bool(MIN_DEPTH_M <= length_m <= MAX_DEPTH_M and is_aligned)
