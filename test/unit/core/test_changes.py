"""A copy of the layer, through latched history, lost updates and restarts of the mapper."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.changes import Changes, LayerCopy

from support.builders import OCCUPIED, VACANT, make_slot


def get_states(copy):
    return [slot.state for slot in copy.slots.values()]


@pytest.mark.parametrize("first_number", [5, 99, 5000])
@pytest.mark.parametrize("has_followed_updates", [False, True])
def test_no_vacant_state_survives_a_restart_of_the_mapper(first_number, has_followed_updates):
    copy = LayerCopy()
    copy.take_whole(100, [make_slot(1, 0, VACANT)])
    if has_followed_updates:
        copy.take(Changes(101, [], []))
    copy.take(Changes(first_number, [], []))
    assert not copy.is_current
    assert not copy.slots
    copy.take(Changes(first_number + 1, [make_slot(1, 0, OCCUPIED)], []))
    copy.take_whole(first_number, [])
    assert get_states(copy) == [OCCUPIED]


def test_latched_history_before_the_full_layer_is_not_applied_again():
    copy = LayerCopy()
    copy.take_whole(10, [make_slot(1, 0, OCCUPIED)])
    for number in (8, 9, 10, 10):
        copy.take(Changes(number, [make_slot(1, 0, VACANT)] if number == 8 else [], []))
    assert get_states(copy) == [OCCUPIED]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["update", "lose", "full", "restart_lower", "restart_higher"]), max_size=30))
def test_after_each_message_the_copy_is_empty_or_equals_the_layer(events):
    copy, number, slots = LayerCopy(), 10**6, []
    for event in events:
        if event == "full":
            copy.take_whole(number, slots)
            assert copy.is_current
        elif event.startswith("restart"):
            number, slots = (number - 1000 if event == "restart_lower" else number + 1777), []
            copy.take(Changes(number, [], []))
        else:
            number, slots = number + 1, [make_slot(1, 0)]
            if event == "lose":
                continue
            copy.take(Changes(number, slots, []))
        assert list(copy.slots.values()) == (slots if copy.is_current else [])
