"""The hub's mapping stage, which fuses many sources into one layer."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Outline
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_pipeline import hub
from park_pipeline.diagnostics import build_source_diagnostics
from park_pipeline.sharing import ObservationThrottle, SourceQueues
from park_ros.topics import filter_own_topics

from support.builders import OCCUPIED, UNKNOWN, VACANT, make_observation, make_sighting, to_ns

NOW_S = 1000


def make_pass(source, start_s, state):
    return [
        replace(make_observation(start_s + step / 5, make_sighting(0, state), x=0.4 * step), source=source)
        for step in range(5)
    ]


def make_camera_view(seconds, state):
    rough_outline = Outline(np.roll(make_sighting(0.3, y=3.6).outline.corners, 2, axis=0))
    sighting = replace(make_sighting(0, state, 0.3), outline=rough_outline, from_lot_camera=True)
    return replace(make_observation(seconds, sighting), source="camera")


def fuse_views(views, clock_offsets_s=(), stored_until_ns=None, transforms=None):
    site = SiteMap(Settings(), writable=False)
    stage = hub.build_mapping_stage(Settings(), transforms or TransformBuffer(), site)
    queues = stage.source.queues = SourceQueues(stored_until_ns or {})
    for source in {view.source for view in views}:
        queues.add_clock_sample(source, to_ns(NOW_S + dict(clock_offsets_s).get(source, 0)), to_ns(NOW_S))
    for view in views:
        queues.enqueue_observation(view.source, view.stamp_ns, lambda view=view: view, to_ns(NOW_S))
        list(stage.fuse_observations(to_ns(NOW_S)))
    return stage


def get_slots(stage):
    return stage.site.map.slots(to_ns(NOW_S))


def get_states(stage):
    return [slot.state for slot in get_slots(stage)]


@given(st.permutations(range(20)), st.sampled_from([(VACANT, OCCUPIED), (OCCUPIED, VACANT)]))
def test_late_repeated_and_shuffled_views_give_the_newest_state(order, change):
    views = 2 * (make_pass("early", 950, change[0]) + make_pass("late", 990, change[1]))
    stage = fuse_views([views[index] for index in order])
    (slot,) = get_slots(stage)
    assert (slot.state, slot.last_seen_ns) == (change[1], to_ns(990.8))
    assert stage.site.map.tracks.by_id[slot.id].frame_count == 10


@given(st.sampled_from([-900, -30, 30, 86_400]), st.booleans())
def test_a_wrong_clock_is_corrected(ahead_s, wrong_is_newer):
    wrong, right = ((990, OCCUPIED), (970, VACANT))[:: 1 if wrong_is_newer else -1]
    views = make_pass("wrong", wrong[0] + ahead_s, wrong[1]) + make_pass("right", *right)
    assert get_states(fuse_views(views, {"wrong": ahead_s})) == [OCCUPIED]


def test_old_views_are_not_current_future_ones_are_refused_and_stored_ones_are_skipped():
    assert get_states(fuse_views(make_pass("car", 500, VACANT))) == [UNKNOWN]
    assert get_states(fuse_views(make_pass("car", 990, OCCUPIED) + make_pass("car", 2000, VACANT))) == [OCCUPIED]
    assert get_states(fuse_views(make_pass("car", 990, VACANT), stored_until_ns={"car": to_ns(995)})) == []


def test_a_camera_and_a_vehicle_share_a_slot_with_the_vehicles_outline():
    watched, driven = [make_camera_view(980 + n, VACANT) for n in range(3)], make_pass("car", 990, VACANT)
    for views in (watched + driven, driven + watched):
        (slot,) = get_slots(fuse_views(views))
        assert (slot.id, slot.state) == (1, VACANT)
        assert np.allclose(slot.outline.corners, make_sighting(0).outline.corners, atol=0.02)


def test_a_camera_does_not_overrule_what_a_vehicle_saw_close_up_unless_it_saw_the_occupant_leave():
    cone = [make_camera_view(940, VACANT), *make_pass("car", 950, OCCUPIED)]
    unchanged = [make_camera_view(seconds, VACANT) for seconds in range(960, 1000)]
    assert get_states(fuse_views(cone + unchanged)) == [OCCUPIED]
    assert get_states(fuse_views([*cone, make_camera_view(955, OCCUPIED), *unchanged])) == [VACANT]


def test_a_vehicle_shares_five_views_a_second_and_one_while_it_stands():
    for speed, expected in ((2, 50), (0, 10)):
        throttle = ObservationThrottle()
        views = [make_observation(1 + n / 20, make_sighting(0, slot_id=7), x=speed * n / 20) for n in range(200)]
        shared = list(filter(None, map(throttle.throttle_observation, views)))
        assert (len(shared), shared[0].sightings[0].slot_id) == (expected, 0)


def test_a_vehicle_takes_no_other_vehicles_cameras():
    types = dict.fromkeys(["/car_1/front/image", "/car_10/front/image", "/mine/image", "/mine/camera_info"], "")
    settings = Settings().updated({"cameras.topics": ["mine/image"]})
    assert types.keys() - filter_own_topics(types, "/car_1", settings).keys() == {"/car_10/front/image"}


def test_a_view_in_an_unknown_or_out_of_range_frame_is_reported_and_other_sources_continue():
    transforms = TransformBuffer()
    transforms.add_transform("map", "sky", 0, Pose.planar(z=1e7), static=True)
    views = [replace(view, frame=frame) for frame in ("sky", "moon") for view in make_pass(frame, 990, OCCUPIED)]
    stage = fuse_views(views + make_pass("car", 990, VACANT), transforms=transforms)
    assert get_states(stage) == [VACANT]
    diagnostics = build_source_diagnostics(stage.source.queues, to_ns(NOW_S))
    assert {diagnostic.part for diagnostic in diagnostics if diagnostic.problems} == {"sky", "moon"}
