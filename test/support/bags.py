"""Copies of the simulated drive with an injected fault, and their replay."""

from contextlib import closing
from functools import cache

import numpy as np

from park_core.pose import Pose
from park_core.settings import Settings
from park_io.site_map import SiteMap, read_layer, serialise_slot
from park_ros.bag_reader import open_bag
from park_ros.bag_writer import write_bag
from park_ros.conversions import Messages, convert_pose, get_bag_message_class
from park_ros.replay import Replay
from park_tools.evaluation.map_comparison import FOUND_WITHIN_M, pair_slots
from park_tools.simulator.datasets.drive import START_NS

from support.builders import VACANT, assert_same_slots, read_slots

messages = Messages(get_bag_message_class)


def rewrite_bag(drive, path, change):
    """Copy the drive's bag to `path`. `change(topic, seconds, message)` yields the records that replace each one."""
    with open_bag(drive.bag) as bag:
        records = [
            (topic, (time_ns - START_NS) / 1e9, bag.deserialise_message(topic, data))
            for topic, time_ns, data in bag.read_records(bag.types)
        ]
    with write_bag(path) as writer:
        for topic, seconds, message in sorted((new for old in records for new in change(*old)), key=lambda new: new[1]):
            writer.write_message(topic, START_NS + round(seconds * 1e9), message)
    return path


def replay_bag(path, parameters=None, writable=False):
    settings = Settings().updated(parameters or {})
    with open_bag(path) as bag, closing(SiteMap(settings, writable)) as site:
        return Replay(bag, settings, site).run()


@cache
def replay_clean_slots(drive):
    return [serialise_slot(slot) for slot in replay_bag(drive.bag).slots]


def is_image(topic):
    return topic.endswith("/compressed")


def get_poses(message):
    return {t.child_frame_id: convert_pose(t.transform.translation, t.transform.rotation) for t in message.transforms}


def with_poses(message, poses, parent=None):
    changed = messages.build_transforms(parent or message.transforms[0].header.frame_id, poses, 0)
    for transform in changed.transforms:
        transform.header.stamp = message.transforms[0].header.stamp
    return changed


def assert_true_map(drive, slots, tolerance_m=FOUND_WITHIN_M, moved=None):
    inverse = (moved or Pose.planar()).inverse()
    found = [serialise_slot(slot) | {"corners": inverse.apply(slot.outline.corners)[:, :2]} for slot in slots]
    assert_same_slots(found, read_slots(drive.truth), tolerance_m)


def assert_safe_map(drive, slots, at_least=0.0):
    """Assert no duplicate slot, no false vacant, and a recall of `at_least`."""
    pairs = pair_slots(read_layer(drive.truth)[1], slots)
    assert all(truth and truth.state is VACANT for truth, slot in pairs if slot and slot.last_state is VACANT)
    assert np.mean([slot is not None for truth, slot in pairs if truth]) >= at_least
    assert len(slots) <= len(read_slots(drive.truth))
