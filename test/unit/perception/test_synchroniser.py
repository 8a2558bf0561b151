"""Grouping of camera images by stamp."""

from hypothesis import given
from hypothesis import strategies as st

from park_perception.camera import Synchroniser

from support.builders import to_ns


def group_arrivals(arrivals, cameras="ab"):
    """Return each group's images, and its delay from stamp to closing. An arrival is (time, camera, stamp)."""
    synchroniser = Synchroniser(cameras, to_ns(0.1))
    return [
        (group.items, time - group.stamp_ns / 1e9)
        for time, camera, stamp in sorted(arrivals)
        for group in synchroniser.add_item(camera, to_ns(stamp), stamp)
    ]


@given(st.lists(st.permutations("abc"), min_size=1, max_size=10))
def test_images_of_one_instant_form_one_group_at_once(orders):
    synchroniser = Synchroniser("abc", to_ns(0.1))
    for frame, order in enumerate(orders):
        closed = [
            synchroniser.add_item(camera, to_ns(frame / 10 + index / 100), frame) for index, camera in enumerate(order)
        ]
        assert [[group.items for group in groups] for groups in closed] == [[], [], [dict.fromkeys("abc", frame)]]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5)), max_size=60))
def test_no_image_is_used_twice_and_few_are_buffered(arrivals):
    synchroniser, clocks, groups = Synchroniser("abc", 1), dict.fromkeys("abc", 0), []
    for index, (camera, step) in enumerate(arrivals):
        clocks[camera] += step
        groups += synchroniser.add_item(camera, clocks[camera], (index, clocks[camera]))
    used = [item for group in groups for item in group.items.values()]
    assert len(set(used)) == len(used) >= len(arrivals) - 9
    assert all(abs(stamp - group.stamp_ns) <= 1 for group in groups for _, stamp in group.items.values())


@given(st.lists(st.floats(0, 0.085), min_size=3, max_size=3))
def test_free_running_cameras_share_their_views(phases):
    arrivals = [
        (index / 10 + phase, name, index / 10 + phase)
        for index in range(20)
        for name, phase in zip("abc", phases, strict=True)
    ]
    assert [len(items) for items, _ in group_arrivals(arrivals, "abc")] == [3] * 20


def test_stopped_camera_times_out_and_rejoins():
    groups = group_arrivals(
        [(index / 10, camera, index / 10) for index in range(20) for camera in ("a" if 3 <= index < 12 else "ab")]
    )
    assert [items["a"] for items, _ in groups if "a" in items] == [index / 10 for index in range(20)]
    assert max(delay_s for _, delay_s in groups[6:]) < 0.001
    assert len(groups[-1][0]) == 2


def test_slow_camera_does_not_delay_a_fast_one():
    groups = group_arrivals(
        [(index / 30, "a", index / 30) for index in range(120)]
        + [(index / 2 + 0.001, "b", index / 2) for index in range(8)]
    )
    assert len(groups) >= 120
    assert max(delay_s for _, delay_s in groups[35:]) < 0.01
    assert sum(len(items) == 2 for items, _ in groups) >= 7


def test_dropped_image_does_not_offset_later_groups():
    groups = group_arrivals(
        [
            (index / 20 - (camera == "b") / 1e3, camera, index / 20)
            for index in range(20)
            for camera in "ab"
            if (index, camera) != (8, "b")
        ]
    )
    assert all(len(set(items.values())) == 1 for items, _ in groups)


def test_lagging_camera_forms_separate_groups():
    groups = group_arrivals(
        [(index / 10 + lag, camera, index / 10) for index in range(30) for camera, lag in (("a", 0), ("b", 0.75))]
    )
    assert sum(len(items) for items, _ in groups) >= 58
    assert max(delay_s for items, delay_s in groups[20:] if "a" in items) < 0.001
