"""Measures the mapper process's CPU time per frame, with publishing and storing, on a small site and a large one."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from park_core.changes import compute_layer_period_s
from park_core.pose import Pose
from park_core.settings import Settings
from park_ros.conversions import Messages, get_message_class
from park_ros.nodes.clients.client import ClientNode, open_client_node
from park_ros.nodes.common import qos
from park_ros.topics import TF, TF_MESSAGE
from park_tools.benchmark.sites import simulate_observation, write_site
from park_tools.benchmark.usage import measure_cpu_times_s
from park_tools.runners.processes import Suite, start_suite

SMALL_SLOT_COUNT, LARGE_SLOT_COUNT = 100, 10_000
RATE_HZ, STEP_M = 20, 0.25
START_TIMEOUT_S = 120


def time_scale() -> list[str]:
    """Return a line that compares the two sites."""
    small_s, large_s = map(_time_site, (SMALL_SLOT_COUNT, LARGE_SLOT_COUNT))
    return [
        f"Mapper node, CPU per frame: {1000 * small_s:.1f} ms with {SMALL_SLOT_COUNT} slots, {1000 * large_s:.1f} ms "
        f"with {LARGE_SLOT_COUNT}: {large_s / small_s:.2f} times as much"
    ]


def _time_site(slot_count: int) -> float:
    with TemporaryDirectory() as directory:
        site_path = Path(directory, "site.db")
        write_site(site_path, slot_count)
        settings = Settings().updated({"site.file": str(site_path)})
        with (
            start_suite(settings, log_level="error", nodes=["slot_mapper"]) as suite,
            open_client_node("bench") as node,
        ):
            return _measure_cpu_per_frame_s(suite, node)


def _measure_cpu_per_frame_s(suite: Suite, node: ClientNode) -> float:
    """Drive for long enough that even the large site's whole layer is published once."""
    frame_count = round(compute_layer_period_s(LARGE_SLOT_COUNT, 0) + 1) * RATE_HZ
    random = np.random.default_rng(0)
    messages = Messages()
    message_sizes: list[int] = []
    for name, topic, profile in (("SlotArray", "slots", qos.LATCHED), ("SlotChanges", "slot_changes", qos.CHANGES)):
        message_class = get_message_class(f"valet_parking/msg/{name}")
        node.create_subscription(message_class, topic, lambda data: message_sizes.append(len(data)), profile, raw=True)
    pose_publisher = node.create_publisher(get_message_class(TF_MESSAGE), TF, qos.STREAM)
    sightings_class = get_message_class("valet_parking/msg/SightingArray")
    view_publisher = node.create_publisher(sightings_class, "detections", qos.STREAM)
    node.spin_until(lambda: len(message_sizes) > 1 and view_publisher.get_subscription_count(), START_TIMEOUT_S)

    start_s = time.monotonic()
    start_cpu_s = measure_cpu_times_s(suite).sum()
    for frame_index in range(frame_count):
        pose = Pose.planar(5 + frame_index * STEP_M)
        stamp_ns = time.time_ns()
        pose_publisher.publish(messages.build_transforms("map", {"base_link": pose}, stamp_ns))
        view_publisher.publish(messages.build_observation(simulate_observation(pose, stamp_ns, random)))
        node.spin_for_duration(start_s + (frame_index + 1) / RATE_HZ - time.monotonic())
    suite.check_processes()
    return float(measure_cpu_times_s(suite).sum() - start_cpu_s) / frame_count
