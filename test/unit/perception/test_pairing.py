"""The pairing methods, on ideal network outputs for random rows of slots."""

import numpy as np
import pytest

from park_core.geometry import compute_heading_vector, rotate_left
from park_perception import comparison_fields, fields
from park_perception.detector import AttentionPairing, Marks, pair_by_distance, pair_by_part_affinity, pair_marks

CELL_COUNT = 64
ROW_PAIRS = [(0, 1), (1, 2), (3, 4)]  # marks 2 and 3 bound a gap that is as wide as a slot


def build_row(random, pairs=ROW_PAIRS):
    along = compute_heading_vector(random.uniform(0, 2 * np.pi))
    width_px = random.uniform(2.2, 3.5) / fields.METRES_PER_PIXEL
    pixels = random.uniform(230, 280, 2) + np.arange(-2, 3)[:, None] * width_px * along
    cells = np.zeros((CELL_COUNT, CELL_COUNT, comparison_fields.CHANNELS))
    centres = np.dstack(np.meshgrid(*[np.arange(CELL_COUNT)] * 2)) * fields.STRIDE + fields.CELL_CENTRE
    channels = np.zeros((len(pixels), comparison_fields.CHANNELS))
    channels[:, fields.DIRECTION] = -rotate_left(along)
    channels[:, fields.HAS_PARTNER] = -9
    log_length = np.log(width_px * fields.METRES_PER_PIXEL / fields.AFFINITY_UNIT_M)
    for first, second in pairs:
        channels[[first, second], [fields.HAS_PARTNER.start, fields.HAS_PARTNER.start + 1]] = 9
        channels[first, fields.TO_NEXT] = *along, log_length
        channels[second, fields.TO_PREVIOUS] = *-along, log_length
        offsets = centres - pixels[first]
        is_on_entrance = (abs(offsets @ along - width_px / 2) < width_px / 2) & (abs(offsets @ rotate_left(along)) < 10)
        cells[is_on_entrance, comparison_fields.PART_AFFINITY] = along
    return Marks(pixels, np.full(len(pixels), 0.9), channels, cells)


def accept_true_pairs(nodes):
    logits = np.full((1, nodes.shape[1], nodes.shape[1]), -9.0)
    logits[0, *np.transpose(ROW_PAIRS)] = 9
    return logits


LEARNED_METHODS = [pair_marks, pair_by_part_affinity, AttentionPairing(accept_true_pairs)]


@pytest.mark.parametrize("pairing", LEARNED_METHODS)
def test_a_learned_method_pairs_neighbours_and_skips_a_gap(pairing):
    random = np.random.default_rng(0)
    for _ in range(20):
        assert sorted(pair[:2] for pair in pairing(build_row(random), 0.6)) == ROW_PAIRS


def test_the_table_of_widths_takes_a_gap_for_a_slot_but_skips_no_mark():
    random = np.random.default_rng(1)
    for _ in range(20):
        assert [pair[:2] for pair in pair_by_distance(build_row(random), 0.6)] == [(0, 1), (1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize("pairing", [*LEARNED_METHODS, pair_by_distance])
@pytest.mark.parametrize("mark_count", [0, 1])
def test_fewer_than_two_marks_give_no_pair(pairing, mark_count):
    row = build_row(np.random.default_rng(2))
    marks = Marks(row.pixels[:mark_count], row.confidence[:mark_count], row.channels[:mark_count], row.cells)
    assert pairing(marks, 0.1) == []
