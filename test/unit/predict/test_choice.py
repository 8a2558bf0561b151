"""Slot ranking, routing and leases."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.enums import SlotTag, SlotType
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_predict.choice import ChoiceError, NoChoice, Request
from park_predict.manoeuvre import compute_type_masks
from park_predict.mission import HeldLease, LeaseTable
from park_predict.predictor import Predictor
from park_predict.routing import AisleGraph

from support.builders import OCCUPIED, UNKNOWN, angles, make_outline, make_slot, observe_states, to_ns


def build_ranker(slots, **parameters):
    predictor = Predictor(Settings().updated(parameters))
    observe_states(predictor.update, 0, {item.id: item.state for item in slots})
    return lambda request: predictor.rank(slots, to_ns(1), replace(request, count=9))


def get_ranked_ids(rank, **fields):
    ranking = rank(Request(**fields))
    return ranking.reason if isinstance(ranking, NoChoice) else [choice.slot.id for choice in ranking]


def test_only_a_vacant_slot_that_fits_is_offered_and_otherwise_the_reason():
    rank = build_ranker(
        [
            make_slot(1, 0, OCCUPIED),
            make_slot(2, 2.5, UNKNOWN),
            make_slot(3, 5, width=1.9),
            make_slot(4, 10),
            make_slot(5, 12.5),
            make_slot(6, 20, width=6, reach=(0, 2.3)),
        ]
    )
    assert get_ranked_ids(rank) == [4, 5, 6]
    assert get_ranked_ids(rank, start=Pose.planar(30)) == [6, 5, 4]
    assert get_ranked_ids(rank, destination=np.array([40.0, 0, 0]))[0] == 6
    assert get_ranked_ids(rank, types=[SlotType.PARALLEL]) == [6]
    assert get_ranked_ids(rank, vehicle=Vehicle(width_m=1.5))[0] == 3
    assert get_ranked_ids(rank, costs_s={4: np.inf, 6: 1}) == [6, 5]
    assert get_ranked_ids(rank, exclude={4, 5, 6}) == "the vehicle fits no vacant slot"
    assert get_ranked_ids(rank, types=[SlotType.SLANTED]) == "no vacant slot is of that type"
    assert get_ranked_ids(build_ranker([])) == "no slot is known to be vacant"


def test_without_current_views_there_is_no_choice():
    predictor, slots = Predictor(Settings()), [make_slot(1, 0)]
    assert predictor.choose(slots, 0) == NoChoice("no view has been mapped yet")
    observe_states(predictor.update, 0, {})
    assert predictor.choose(slots, to_ns(2)) == NoChoice("no view is stamped within 1 s of now")


def test_the_choice_holds_against_a_small_gain_and_while_the_vehicle_is_beside_it():
    rank = build_ranker([make_slot(1, 0), make_slot(2, 2.5), make_slot(3, 15)])
    assert [get_ranked_ids(rank, start=Pose.planar(x), held_id=2)[0] for x in (-30, 11, 16)] == [2, 2, 3]


def test_higher_free_probability_outweighs_a_shorter_distance():
    slots, predictor = [make_slot(1, 200), make_slot(2, 202.5)], Predictor(Settings())
    for number in range(41):
        observe_states(
            predictor.update, 100 * number, {1: OCCUPIED if number % 4 in (1, 2) else slots[0].state, 2: slots[1].state}
        )
    assert predictor.choose(slots, to_ns(4001)).slot.id == 2


def test_tagged_slots_are_offered_only_on_request():
    tags = {"tags.accessible": [1], "tags.charging": ["3.5, 5", "6 5 3.0"], "site.file": "garage.db"}
    rank = build_ranker([make_slot(1, 0), make_slot(2, 2.5), make_slot(3, 5)], **tags)
    assert get_ranked_ids(rank) == [3]
    assert get_ranked_ids(rank, tags=[SlotTag.CHARGING]) == [2, 3]
    assert get_ranked_ids(rank, tags=[SlotTag.ACCESSIBLE], only_tagged=True) == [1]
    assert "only on request" in get_ranked_ids(rank, exclude=[3])
    with pytest.raises(InputError, match="ids change from run to run"):
        Settings().updated({"tags.reserved": [4]})


@given(angles, st.integers(1, 18), st.integers(1, 18), st.floats(2, 48))
def test_route_to_the_next_aisle_avoids_gaps_in_the_rows(yaw, missing, missing_behind, start_x):
    near = [make_outline(2.5 * n) for n in range(20) if n != missing]
    far = [make_outline(2.5 * (n + 1), y=13, width=-2.5, reach=(0, -5)) for n in range(20) if n != missing_behind]
    site_pose = Pose.planar(4e5, 5e6, yaw)
    distances = AisleGraph(site_pose.apply(np.array([item.corners for item in near + far]))).compute_distances_m(
        site_pose.apply(np.array([start_x, 0, 0]))
    )
    near_x, far_x = (np.array([item.centre[0] for item in row]) for row in (near, far))
    assert distances[:19] == pytest.approx(np.hypot(near_x - start_x, 2), abs=1.5)
    detour_m = np.minimum(start_x + far_x, 100 - start_x - far_x) + 10
    assert (distances[19:] >= detour_m).all()
    assert (distances[19:] <= detour_m + 9).all()


def test_floor_change_adds_time_and_a_start_inside_a_slot_has_a_route():
    upstairs = replace(make_slot(2, 0, z=3.0), floor=1)
    (here, above) = build_ranker([make_slot(1, 20), upstairs])(Request(start=Pose.planar(21, 5)))
    assert (here.slot.id, above.slot.id) == (1, 2)
    assert above.arrival_s > 45 > 5 > here.arrival_s


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abcd"),
            st.floats(0, 4),
            st.sampled_from(["answered"] * 3 + ["lost", "restart"]),
            st.integers(0, 3),
        ),
        max_size=60,
    )
)
def test_leases_stay_exclusive_with_lost_answers_and_restarts(events):
    hub, held, now_s = LeaseTable(10, -10), {name: HeldLease() for name in "abcd"}, 0.0
    for name, pause_s, outcome, excluded_id in events:
        now_s += pause_s
        hub = LeaseTable(10, now_s) if outcome == "restart" else hub
        own = held[name].get_answer(now_s)
        request = Request(held_id=own.slot.id if hasattr(own, "slot") else 0, exclude=[excluded_id])
        ranking = hub.lease_best_slot(name, request, THREE_SLOTS, now_s)
        if outcome != "lost":
            held[name].store_answer(ranking[0] if isinstance(ranking, list) else ranking, now_s, 10)
        held_ids = [answer.slot.id for lease in held.values() if hasattr(answer := lease.get_answer(now_s), "slot")]
        assert len(set(held_ids)) == len(held_ids)


THREE_SLOTS = build_ranker([make_slot(1, 0), make_slot(2, 2.5), make_slot(3, 5)])


def test_a_lease_ends_unless_it_is_renewed():
    hub = LeaseTable(10, 0)
    assert not hub.lease_best_slot("a", Request(), THREE_SLOTS, 5)[0].reserved, (
        "a hub that has just started only renews"
    )
    requests = [("a", 10), ("b", 11), ("", 12), ("c", 20.5)]
    choices = [hub.lease_best_slot(name, Request(), THREE_SLOTS, now_s)[0] for name, now_s in requests]
    assert [(first.slot.id, first.reserved) for first in choices] == [(1, True), (2, True), (3, False), (1, True)]


@pytest.mark.parametrize("slot_count", [1, 250])
def test_fit_is_tested_on_the_current_outline(slot_count):
    slots = [make_slot(1, 0, width=2.38), *(make_slot(n, 2.5 * n, OCCUPIED) for n in range(2, slot_count + 1))]
    rank = build_ranker(slots)
    assert get_ranked_ids(rank) == [1]
    slots[0] = make_slot(1, 0.275, width=1.83)
    assert rank(Request()).code is ChoiceError.NO_FITTING_SLOT


def test_offered_slot_leaves_the_planner_margin_between_centred_neighbours():
    rank = build_ranker([make_slot(1, 0, width=2.09), make_slot(2, 5, width=2.11)])
    assert get_ranked_ids(rank) == [2]  # the gap between two 1.85 m cars is then 2 * 2.11 - 1.85 >= 1.85 + 0.5


@pytest.mark.parametrize(
    ("fields", "expected_code"),
    [
        ({"exclude": [1, 2, 3]}, ChoiceError.ALL_EXCLUDED),
        ({"types": [SlotType.SLANTED]}, ChoiceError.NO_MATCHING_SLOT),
        ({"tags": [SlotTag.CHARGING], "only_tagged": True}, ChoiceError.NO_MATCHING_SLOT),
        ({"costs_s": dict.fromkeys([1, 2, 3], np.inf)}, ChoiceError.NO_ROUTE),
    ],
)
def test_refusal_has_the_code_of_its_cause(fields, expected_code):
    assert THREE_SLOTS(Request(**fields)).code is expected_code


@given(st.floats(1, 8), st.floats(-4, 4), st.floats(2, 6))
def test_type_masks_agree_with_the_outline_type(width_m, skew_m, depth_m):
    outline = make_outline(0, width=width_m, reach=(skew_m, depth_m))
    masks = compute_type_masks(outline.corners[None])
    assert [slot_type for slot_type, mask in masks.items() if mask[0]] == [outline.type]
