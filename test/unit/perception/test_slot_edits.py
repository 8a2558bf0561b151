"""A user's edits of the slot map, under later sightings and corrections."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from park_core.correction import Correction
from park_core.enums import SlotTag
from park_core.pose import Pose
from park_core.settings import Mapper
from park_perception.slot_map import SlotEdit, SlotMap

from support.builders import OCCUPIED, UNKNOWN, VACANT, make_observation, make_outline, make_sighting, to_ns


def drive_past(slot_map, positions_m, start_s=0, state=VACANT, frame_count=8):
    """Fuse views of a slot at each of `positions_m`, and return the layer by id."""
    for frame in range(frame_count):
        sightings = [make_sighting(x, state) for x in positions_m]
        slot_map.update(make_observation(start_s + frame / 5, *sightings, x=frame % 4 / 2))
    return {slot.id: slot for slot in slot_map.slots(to_ns(start_s + frame_count / 5))}


def build_map(*edits):
    """Return a map that has resumed from the slots 1, 2 and 3 with `edits` applied."""
    slot_map = SlotMap(Mapper())
    drive_past(slot_map, [-2.5, 0, 2.5])
    for edit in edits:
        slot_map.apply_edit(edit)
    return SlotMap(Mapper(), slot_map.tracks.by_id.values())


@pytest.mark.parametrize("drift_m", [0, 0.4, 0.9])
def test_deleted_slot_does_not_return(drift_m):
    slot_map = build_map(SlotEdit(2, deleted=True))
    assert list(drive_past(slot_map, np.array([-2.5, 0, 2.5]) + drift_m, 100)) == [1, 3]


def test_deleted_slot_does_not_return_from_a_lot_camera():
    slot_map = build_map(SlotEdit(2, deleted=True))
    slot_map.update(make_observation(100, replace(make_sighting(0), from_lot_camera=True)))
    assert [slot.id for slot in slot_map.slots(to_ns(100))] == [1, 3]


def test_deleted_false_slot_does_not_hide_the_two_that_it_straddled():
    slot_map = SlotMap(Mapper())
    drive_past(slot_map, [1.25])
    slot_map.apply_edit(SlotEdit(1, deleted=True))
    assert list(drive_past(slot_map, [0, 2.5], 100)) == [2, 3]


def test_slot_can_be_restored_or_added_where_one_was_deleted():
    slot_map = build_map(SlotEdit(2, deleted=True), SlotEdit(3, deleted=True))
    drive_past(slot_map, [-2.5, 0, 2.5], 100)
    slot_map.apply_edit(SlotEdit(2))
    added_id = slot_map.apply_edit(SlotEdit(0, make_outline(2.6), locked=True))
    assert [slot.state for slot in slot_map.slots(to_ns(102))] == [VACANT, UNKNOWN, UNKNOWN]
    assert list(drive_past(slot_map, [-2.5, 0, 2.5], 200)) == [1, 2, added_id]


def test_deleting_an_added_slot_that_was_never_sighted_reveals_the_slot_under_it():
    slot_map = build_map()
    added_id = slot_map.apply_edit(SlotEdit(0, make_outline(0.3), locked=True))
    assert [slot.id for slot in slot_map.slots(0)] == [1, 3, added_id]
    slot_map.apply_edit(SlotEdit(added_id, deleted=True))
    assert [slot.id for slot in slot_map.slots(0)] == [1, 2, 3]


@given(st.floats(-0.9, 0.9), st.floats(-0.5, 0.5), st.floats(2.2, 3.0))
def test_locked_outline_is_published_exactly_and_its_neighbours_yield(x, y, width):
    outline = make_outline(x, 3 + y, width)
    slots = drive_past(build_map(SlotEdit(2, outline, locked=True)), [-2.5, 0, 2.5], 100, frame_count=4)
    np.testing.assert_allclose(slots[2].outline.corners, outline.corners, atol=1e-6)
    polygons = shapely.polygons([slot.outline.corners[:, :2] for slot in slots.values()])
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum(), abs=1e-2)


@pytest.mark.parametrize(("offset_m", "expected_state"), [(0.4, VACANT), (0.8, UNKNOWN)])
def test_moved_slot_is_vacant_only_if_later_sightings_fit_it(offset_m, expected_state):
    slot_map = build_map(SlotEdit(2, make_outline(offset_m), locked=True))
    assert slot_map.slots(to_ns(2))[1].state is UNKNOWN
    assert drive_past(slot_map, [0], 100)[2].state is expected_state
    assert drive_past(slot_map, [0], 110, OCCUPIED)[2].state is OCCUPIED


def test_misses_do_not_withdraw_an_edited_slot():
    slot_map = build_map(SlotEdit(1, tags=(SlotTag.RESERVED,)), SlotEdit(2, locked=True))
    assert list(drive_past(slot_map, [], 100, frame_count=40)) == [1, 2]


def test_edits_survive_a_loop_closure_onto_them():
    outline = make_outline(2.7)
    edits = SlotEdit(1, tags=(SlotTag.CHARGING,)), SlotEdit(2, deleted=True), SlotEdit(3, outline, locked=True)
    slot_map = build_map(*edits)
    for frame in range(8):
        slot_map.update(make_observation(100 + frame, *map(make_sighting, [27.5, 30, 32.5]), x=30 + frame % 4 / 2))
    slot_map.apply_correction(Correction.from_transform(Pose.planar(-30), to_ns(50)))
    tagged, locked = slot_map.slots(to_ns(108))
    assert (tagged.id, tagged.tags, locked.id, locked.state) == (1, (SlotTag.CHARGING,), 3, VACANT)
    np.testing.assert_allclose(locked.outline.corners, outline.corners, atol=1e-6)


def test_slot_locked_beside_the_paint_receives_its_sightings():
    slot_map = build_map(SlotEdit(0, make_outline(0.3), locked=True))
    assert drive_past(slot_map, [0], 100)[4].state is VACANT
