"""Fusion of sightings into the slot layer."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from park_core.changes import LayerCopy
from park_core.pose import Pose
from park_core.settings import Mapper, Settings, Vehicle
from park_core.transform_buffer import TransformBuffer
from park_perception.localisation import Localiser
from park_perception.slot_map import ObstacleGrid, SlotMap, Track
from park_perception.slot_map.layer import MAX_DEFERRED_REFRESHES

from support.builders import OCCUPIED, UNKNOWN, VACANT, make_observation, make_outline, make_sighting, to_ns


def build_map(*frames, step_m=None):
    """Fuse a list of sightings per frame. By default the vehicle oscillates, so that each view is independent."""
    slot_map = SlotMap(Mapper())
    for frame_index, sightings in enumerate(frames):
        slot_map.update(
            make_observation(
                frame_index / 5, *sightings, x=0.3 * (frame_index % 2) if step_m is None else frame_index * step_m
            )
        )
    return slot_map


def get_states(slot_map, seconds=25):
    return [slot.state for slot in slot_map.slots(to_ns(seconds))]


@given(st.integers(0, 1000))
def test_noisy_sightings_in_any_order_keep_their_ids(seed):
    random = np.random.default_rng(seed)
    slot_map = SlotMap(Mapper())
    ids = set()
    for frame in range(12):
        order = random.permutation(4)
        seen = slot_map.update(
            make_observation(frame, *(make_sighting(2.5 * n + random.normal(0, 0.1)) for n in order), x=0.3 * frame)
        )
        ids |= {(n, s.slot_id) for n, s in zip(order, seen.sightings, strict=True)}
    assert len(ids) == 4
    assert sorted(slot.outline.corners[0, 0] for slot in slot_map.slots(0)) == pytest.approx([0, 2.5, 5, 7.5], abs=0.15)


def test_near_sightings_outweigh_far_ones():
    (slot,) = build_map(*[[make_sighting(0.4, sigma_m=0.3)]] * 5, [make_sighting(0)]).slots(0)
    assert slot.outline.corners[0, 0] < 0.06


def test_track_below_min_sightings_is_not_published():
    assert not get_states(build_map([make_sighting(0)], [make_sighting(0)]))


def test_track_with_weak_sightings_needs_three_times_the_views():
    weak = [replace(make_sighting(0), confidence=0.7)]
    assert not get_states(build_map(*[weak] * 8, step_m=0.21))
    assert get_states(build_map(*[weak] * 9, step_m=0.21))


def test_false_positive_is_withdrawn_after_misses():
    false_positive = [[make_sighting(1, y=2)]] * 3
    assert not get_states(build_map(*false_positive, *[[]] * 20, step_m=0.21))
    assert get_states(build_map(*false_positive, *[[]] * 20, step_m=0.0)), "a stationary vehicle counts no misses"
    assert get_states(build_map(*false_positive, *[[]] * 20, step_m=5.0)), "a slot out of view is kept"


def test_one_miss_does_not_withdraw_a_slot_that_was_confirmed_at_a_standstill():
    slot_map = build_map(*[[replace(make_sighting(0), confidence=0.6)]] * 5, step_m=0)
    slot_map.update(make_observation(1, x=0.3))
    assert get_states(slot_map) == [UNKNOWN]


def test_withdrawn_slot_returns_after_as_many_consecutive_sightings_as_a_new_one_needs():
    frames = [[make_sighting(0)]] * 4 + [[]] * 12
    assert not build_map(*frames).slots(0)
    assert [slot.id for slot in build_map(*frames, *[[make_sighting(0)]] * 3).slots(0)] == [1]


@pytest.mark.parametrize(("shift_m", "is_deferred"), [(0.1, True), (0.8, False)])
def test_small_shift_is_published_within_a_few_refreshes_and_a_state_at_once(shift_m, is_deferred):
    slot_map = build_map(*[[make_sighting(0)]] * 3)
    slot_map.layer.pop_changes(to_ns(1))
    slot_map.update(make_observation(1, make_sighting(shift_m, OCCUPIED), x=0.6))
    (slot,) = slot_map.layer.pop_changes(to_ns(1)).slots
    assert slot.state is not VACANT
    assert (slot.outline.corners[0, 0] == 0) == is_deferred
    for _ in range(MAX_DEFERRED_REFRESHES):
        slot_map.layer.pop_changes(to_ns(1))
    assert slot_map.layer.slots[1].outline.corners[0, 0] == pytest.approx(shift_m / 4)


def test_of_two_overlapping_slots_the_better_one_stays_unless_floors_differ():
    (slot,) = build_map(*[[make_sighting(0), make_sighting(1.2)]] * 3, [make_sighting(1.2)]).slots(0)
    assert slot.outline.corners[0, 0] == pytest.approx(1.2)
    assert len(get_states(build_map(*[[make_sighting(0), make_sighting(0, z=3)]] * 3))) == 2


def test_occupied_needs_fewer_sightings_than_vacant():
    vacant_frames, occupied_frames = [make_sighting(0)], [make_sighting(0, OCCUPIED)]
    assert VACANT not in get_states(build_map(*[vacant_frames] * 100, occupied_frames))
    assert get_states(build_map(*[vacant_frames] * 100, *[occupied_frames] * 2)) == [OCCUPIED]
    assert VACANT not in get_states(build_map(*[occupied_frames] * 100, *[vacant_frames] * 3))
    assert get_states(build_map(*[occupied_frames] * 100, *[vacant_frames] * 8)) == [VACANT]


def test_unseen_ground_is_never_vacant():
    assert get_states(build_map(*[[make_sighting(0, UNKNOWN)]] * 5)) == [UNKNOWN]
    slot_map = build_map(*[[make_sighting(0)]] * 5)
    slot_map.update(make_observation(200, make_sighting(0, UNKNOWN)))
    (slot,) = slot_map.slots(to_ns(200))
    assert (slot.state, slot.last_state) == (UNKNOWN, VACANT)


def fuse_pending(localiser):
    fused = []
    for observation, correction in localiser.pop_localised_observations(0):
        localiser.map.apply_correction(correction)
        fused.append(localiser.map.update(observation))
    return fused


def test_a_view_waits_for_the_pose_at_its_stamp_and_keeps_millimetres_at_utm_values():
    transforms = TransformBuffer()
    mapper = Localiser(Settings(), transforms)
    transforms.add_transform("map", "base_link", to_ns(1), Pose.planar(5_000_000.001))
    for seconds in (0.5, 1.5):
        mapper.add_observation(make_observation(seconds, make_sighting(0), frame="base_link"))
    assert not fuse_pending(mapper)
    assert "not at 0.500 s" in mapper.problem
    transforms.add_transform("map", "base_link", to_ns(2), Pose.planar(5_000_002.001))
    (fused,) = fuse_pending(mapper)
    assert fused.sightings[0].outline.corners[0, 0] == pytest.approx(5_000_001.001, abs=1e-6)
    assert (fused.frame, mapper.unmapped, mapper.problem, fuse_pending(mapper)) == ("map", 1, "", [])


def test_stationary_views_are_not_independent_evidence():
    far = [[make_sighting(0, sigma_m=0.08)]] * 100
    (standing,), (moving,) = (build_map(*far, step_m=step_m).slots(to_ns(20)) for step_m in (0.0, None))
    assert (standing.state, moving.state) == (UNKNOWN, VACANT)
    assert standing.sigma_m > 2 * moving.sigma_m


def test_stationary_vehicle_detects_state_changes():
    vacant_frames, occupied_frames = [[make_sighting(0)]] * 30, [[make_sighting(0, OCCUPIED)]] * 30
    assert VACANT not in get_states(build_map(*vacant_frames, occupied_frames[0], step_m=0.0))
    assert get_states(build_map(*vacant_frames, *occupied_frames, *vacant_frames, step_m=0.0)) == [VACANT]


def test_masked_or_entered_slot_counts_no_miss():
    for is_masked, y in ((True, 2), (False, -1)):
        slot_map = build_map(*[[make_sighting(0, y=y)]] * 3)
        for frame_index in range(40):
            view = make_observation(frame_index, x=0.3 * (frame_index % 2))
            slot_map.update(replace(view, seen=np.zeros((4, 4), bool)) if is_masked else view)
        assert get_states(slot_map) == [VACANT]


def test_a_slot_that_a_later_pass_cannot_find_is_no_longer_vacant():
    assert get_states(build_map(*[[make_sighting(0)]] * 30, *[[]] * 32)) == [UNKNOWN]


def test_a_car_across_the_line_is_flagged_until_it_leaves():
    straddling = [replace(make_sighting(0, OCCUPIED), badly_parked=True)]
    assert build_map(*[straddling] * 4).slots(0)[0].badly_parked
    assert not build_map(*[straddling] * 4, *[[make_sighting(0)]] * 10).slots(0)[0].badly_parked


def test_a_second_lap_with_drift_makes_no_second_copy():
    lap = [
        [make_sighting(2.5 * n + drift, y=3 + drift / 2) for n in range(4)] for drift in (0, 0.45) for _ in range(10)
    ]
    assert [slot.id for slot in build_map(*lap).slots(0)] == [1, 2, 3, 4]


def test_floors_are_independent():
    slot_map = build_map(*[[make_sighting(0, z=-3)]] * 3, *[[make_sighting(0, OCCUPIED)]] * 40)
    assert [(slot.floor, slot.state) for slot in slot_map.slots(to_ns(8))] == [(-1, VACANT), (0, OCCUPIED)]


@given(st.integers(0, 1000))
def test_neighbours_share_corners_and_nothing_overlaps_in_a_copy_kept_from_changes(seed):
    random = np.random.default_rng(seed)
    slot_map = SlotMap(Mapper())
    copy = LayerCopy()
    copy.take_whole(0, [])
    for frame in range(24):
        seen = []
        for n in range(frame // 2, frame // 2 + 3):  # two rows, back to back and too deep
            x, turn = random.normal(0, (0.04, 0.2))
            width = 2.5 + random.normal(0, 0.04)
            seen += [
                make_sighting(2.5 * n + x, width=width, reach=(turn, 5.2)),
                make_sighting(2.5 * n + 3 + x, y=13, width=-width, reach=(turn, -5.2)),
            ]
        slot_map.update(make_observation(frame / 5, *seen, x=1.25 * frame))
        if changes := slot_map.layer.pop_changes(to_ns(frame / 5)):
            copy.take(changes)
    assert copy.slots == slot_map.layer.slots
    shapes = [shapely.Polygon(slot.outline.corners) for slot in copy.slots.values()]
    assert max(a.intersection(b).area for a, b in combinations(shapes, 2)) < 2e-3
    row = sorted((s.outline.corners for s in copy.slots.values() if s.outline.corners[0, 1] < 5), key=lambda c: c[0, 0])
    assert len(row) >= 12
    assert np.allclose(np.array(row)[:-1, 1], np.array(row)[1:, 0], atol=2e-3)


def test_a_copy_is_empty_after_a_gap_until_a_whole_layer_closes_it():
    slot_map = SlotMap(Mapper())
    copy = LayerCopy()
    history = []
    for frame in range(8):
        slot_map.update(make_observation(frame, make_sighting(0), x=frame / 4))
        slot_map.finish_updates()
        if changes := slot_map.layer.pop_changes(0):
            history.append((changes, slot_map.slots(0)))
    copy.take_whole(1, history[0][1])
    for changes, _ in history[2:]:
        copy.take(changes)
    copy.take_whole(1, history[0][1])
    assert not copy.slots
    copy.take_whole(3, history[2][1])
    assert list(copy.slots.values()) == history[-1][1]


@pytest.mark.parametrize(
    ("x", "y", "known", "blocked"),
    [(1.2, 5, True, True), (2.4, 5, True, False), (1.2, 7.8, True, False), (9, 9, False, None)],
)
def test_grid_blocks_slot_only_by_obstacles_inside_the_margins(x, y, known, blocked):
    obstacles = np.zeros((100, 100), bool)
    far = Pose.planar(4e5, 5e6, 1.0)
    obstacles[int(10 * y), int(10 * x)] = True
    assert (
        ObstacleGrid(0, far, 0.1, obstacles, ~obstacles & known).is_blocked(make_outline(0).transformed(far)) is blocked
    )


def test_map_is_kept_when_tf_replaces_an_odometry_topic():
    transforms = TransformBuffer()
    mapper = Localiser(Settings(), transforms)
    for seconds in range(6):
        add, frame, x = (
            (transforms.add_fallback, "wheels", 0) if seconds < 3 else (transforms.add_transform, "map", 100)
        )
        add(frame, "base_link", to_ns(seconds), Pose.planar(x))
        mapper.add_observation(make_observation(seconds, make_sighting(0), frame="base_link"))
        assert [view.frame for view in fuse_pending(mapper)] == ["map"]
    assert [(slot.id, slot.outline.corners[0, 0]) for slot in mapper.map.slots(0)] == [(1, 100)]


def test_a_slot_that_close_views_often_miss_is_not_vacant():
    slot_map = SlotMap(Settings().mapper)
    history = []
    for frame in range(8):
        sightings = [make_sighting(0)] if frame < 4 else []
        slot_map.update(make_observation(frame / 5, *sightings, x=-1 + 0.3 * frame))
        history += [slot.state.value for slot in slot_map.slots(to_ns(frame / 5))]
    assert (history[0], history[-1]) == ("vacant", "unknown")


@pytest.mark.parametrize("state_confidence", [0.35, 0.5, 0.6, 0.7, 0.95])
@pytest.mark.parametrize("step_m", [None, 0.0])
def test_one_close_occupied_sighting_ends_vacancy_at_any_confidence(state_confidence, step_m):
    occupied = replace(make_sighting(0, OCCUPIED), confidence=0.6, state_confidence=state_confidence)
    slot_map = build_map(*[[make_sighting(0)]] * 30, step_m=step_m)
    assert get_states(slot_map) == [VACANT]
    for index in range(20):
        slot_map.update(make_observation(6 + index / 5, occupied))
        assert get_states(slot_map) in ([UNKNOWN], [OCCUPIED])
    assert get_states(slot_map) == [OCCUPIED]


def test_one_distant_occupied_sighting_does_not_end_vacancy():
    assert get_states(build_map(*[[make_sighting(0)]] * 30, [make_sighting(0, OCCUPIED, sigma_m=0.1)])) == [VACANT]


def build_surveyed_map():
    return SlotMap(Mapper(), [Track.from_survey(1, make_outline(0))])


def fuse_frames(slot_map, frames, start_s=0):
    """Fuse a list of sightings per frame, and return the published slots after each frame."""
    history = []
    for index, sightings in enumerate(frames):
        slot_map.update(make_observation(start_s + index / 5, *sightings, x=0.3 * (index % 2)))
        history.append(slot_map.slots(to_ns(start_s + index / 5)))
    return history


@pytest.mark.parametrize("offset_m", [-1.1, 0.6, 0.9, 1.1, 1.24])
def test_misaligned_sighting_neither_frees_nor_moves_a_surveyed_slot(offset_m):
    history = fuse_frames(build_surveyed_map(), [[make_sighting(offset_m)], *[[make_sighting(0, OCCUPIED)]] * 30])
    assert [(slot.id, slot.state) for (slot,) in history] == [(1, UNKNOWN), *[(1, OCCUPIED)] * 30]
    assert all(slot.outline.corners[0, 0] == pytest.approx(0) for (slot,) in history)


def test_surveyed_slot_follows_the_better_supported_outline():
    slot_map = build_surveyed_map()
    (slot,) = fuse_frames(slot_map, [[make_sighting(1.1)]] * 3)[-1]
    assert (slot.id, slot.state, slot.outline.corners[0, 0]) == (1, VACANT, pytest.approx(1.1))
    history = fuse_frames(slot_map, [[make_sighting(0, OCCUPIED)]] * 6, start_s=1)
    assert all((slot.id, slot.state is VACANT) == (1, False) for (slot,) in history)
    assert history[-1][0].outline.corners[0, 0] == pytest.approx(0)


@pytest.mark.parametrize("miss_count", [6, 200])
def test_withdrawn_slot_revives_with_its_id(miss_count):
    sighted = [[make_sighting(0)]]
    history = fuse_frames(SlotMap(Mapper()), [*sighted * 3, *[[]] * miss_count, *sighted * 6])
    assert not history[-6], "one sighting does not revive it"
    assert [(slot.id, slot.state) for slot in history[-1]] == [(1, VACANT)]


def test_miss_range_is_measured_from_the_configured_vehicles_middle():
    for vehicle, expected_count in ((None, 1), (Vehicle(length_m=9.0), 0)):
        slot_map = SlotMap(Mapper(), vehicle=vehicle)
        assert len(fuse_frames(slot_map, [*[[make_sighting(5.3)]] * 3, *[[]] * 20])[-1]) == expected_count


@pytest.mark.parametrize(
    ("value", "obstacle_from", "expected"),
    [(0, 65, False), (-1, 65, None), (50, 65, None), (60, 65, None), (65, 65, True), (50, 100, None), (90, 100, False)],
)
def test_grid_values_are_classified_as_free_unknown_or_obstacle(value, obstacle_from, expected):
    grid = ObstacleGrid.from_cells(0, Pose.planar(), 0.1, np.full((100, 100), value, np.int8), obstacle_from)
    assert grid.is_blocked(make_outline(0)) is expected
