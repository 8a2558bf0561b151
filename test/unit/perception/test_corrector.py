"""How the slot map applies the localiser's corrections."""

import pytest

from park_core.correction import Correction
from park_core.pose import Pose
from park_core.settings import Mapper
from park_perception.slot_map import SlotMap, Track
from park_perception.slot_map.corrector import MAX_MOVES_PER_VIEW

from support.builders import OCCUPIED, UNKNOWN, VACANT, make_observation, make_outline, make_sighting, to_ns


def observe_slot(slot_map, x, start_s, state=VACANT):
    for frame in range(3):
        slot_map.update(make_observation(start_s + frame / 5, make_sighting(x, state), x=x + frame / 4))


def summarise_slots(slot_map, seconds):
    return [(slot.id, round(slot.outline.corners[0, 0], 1), slot.state) for slot in slot_map.slots(to_ns(seconds))]


def test_closure_merges_a_duplicate_into_the_older_id_with_the_newer_state():
    slot_map = SlotMap(Mapper())
    observe_slot(slot_map, 0, 1)
    observe_slot(slot_map, 20, 50, OCCUPIED)
    slot_map.apply_correction(Correction.from_transform(Pose.planar(-20), to_ns(40)))
    assert summarise_slots(slot_map, 51) == [(1, 0.0, OCCUPIED)]


@pytest.mark.parametrize(
    ("reanchors", "expected"), [(True, [(1, 0.7, OCCUPIED)]), (False, [(1, 0.0, UNKNOWN)])], ids=["moderate", "large"]
)
def test_old_slot_under_a_drifted_sighting_moves_to_it_or_stops_being_vacant(reanchors, expected):
    slot_map = SlotMap(Mapper())
    observe_slot(slot_map, 0, 1)
    slot_map.apply_correction(Correction(match_since_ns=to_ns(40), reanchors_old_slots=reanchors))
    observe_slot(slot_map, 0.8, 50, OCCUPIED)
    assert summarise_slots(slot_map, 51) == expected


def test_stored_slots_are_hidden_until_relocalisation_and_do_not_move():
    slot_map = SlotMap(Mapper(), [Track.from_survey(7, make_outline(100)), Track.from_survey(8, make_outline(0))])
    slot_map.apply_correction(Correction(hides_stored_slots=True))
    observe_slot(slot_map, 0, 1)
    assert summarise_slots(slot_map, 2) == [(9, 0.0, VACANT)]
    slot_map.apply_correction(Correction.from_transform(Pose.planar(100)))
    assert summarise_slots(slot_map, 2) == [(7, 100.0, VACANT), (8, 0.0, UNKNOWN)]


def test_large_correction_moves_a_bounded_number_of_slots_per_view_nearest_first():
    slot_map, count = SlotMap(Mapper()), MAX_MOVES_PER_VIEW + 5
    for index in range(count):
        observe_slot(slot_map, 20 * index, index + 1)

    def list_moved_ids():
        return sorted(track.id for track in slot_map.tracks.by_id.values() if track.outline.corners[0, 1] > 50)

    slot_map.apply_correction(Correction.from_transform(Pose.planar(y=100)))
    assert list_moved_ids() == list(range(6, count + 1))
    slot_map.apply_correction(Correction())
    assert len(list_moved_ids()) == count
