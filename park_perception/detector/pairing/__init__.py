"""Methods that pair marks into entrances. Each is a `Pairing`; `pair_marks` is the default."""

from park_perception.detector.pairing.attention import AttentionPairing
from park_perception.detector.pairing.distance import pair_by_distance
from park_perception.detector.pairing.localised_affinity import pair_marks, score_affinity_vectors
from park_perception.detector.pairing.part_affinity import pair_by_part_affinity
from park_perception.detector.pairing.selection import NARROWEST_ENTRANCE_M, Pair, Pairing, select_pairs

__all__ = [
    "NARROWEST_ENTRANCE_M",
    "AttentionPairing",
    "Pair",
    "Pairing",
    "pair_by_distance",
    "pair_by_part_affinity",
    "pair_marks",
    "score_affinity_vectors",
    "select_pairs",
]
