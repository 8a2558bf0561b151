"""Measures whether a hub keeps up with many sources on a large site."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Sighting
from park_ros.conversions import Message, Messages, get_message_class
from park_ros.nodes.clients.client import ClientNode, open_client_node, read_stamp_ns
from park_ros.nodes.common import qos
from park_ros.nodes.common.sharing import CLOCKS, VIEWS
from park_tools.benchmark.sites import AISLE_PITCH_M, build_outline, simulate_observation, write_site
from park_tools.benchmark.usage import measure_cpu_times_s
from park_tools.runners.processes import start_suite

SLOT_COUNT, VEHICLE_COUNT, CAMERA_COUNT = 5000, 16, 4
SLOTS_PER_CAMERA, CHANGES_PER_FRAME = 100, 4
RATE_HZ, DURATION_S = 5, 45
FULL_UPDATE_PERIOD_S = 5
VEHICLE_SPEED_M_S = 2.0
START_TIMEOUT_S = 120
DRAIN_WAIT_S = 2


class _Sources:
    """Publishes the sources' observations, and measures the latency of those that the hub has fused."""

    def __init__(self, node: ClientNode) -> None:
        self.latencies_s: list[float] = []
        self._node = node
        self._messages = Messages()
        self._forecast_bytes = 0
        sightings_class = get_message_class("valet_parking/msg/SightingArray")
        forecasts_class = get_message_class("valet_parking/msg/ForecastArray")
        node.create_subscription(sightings_class, "sightings", self._on_sightings, qos.SIGHTINGS, raw=True)
        node.create_subscription(forecasts_class, "forecasts", self._on_forecasts, qos.LATCHED, raw=True)
        self._view_publisher = node.create_publisher(sightings_class, VIEWS, qos.SHARED)
        self._clock_publisher = node.create_publisher(get_message_class("std_msgs/msg/Header"), CLOCKS, qos.CLOCKS)

    def is_hub_ready(self) -> bool:
        """Return whether the hub has forecast the whole site and subscribes to the sources."""
        return self._forecast_bytes > SLOT_COUNT and bool(self._view_publisher.get_subscription_count())

    def publish_frames(self, frames: list[list[Message]]) -> None:
        """Publish each frame's messages with the current time, at `RATE_HZ`."""
        start_s = time.monotonic()
        for frame_index, frame in enumerate(frames):
            for message in frame:
                if frame_index % RATE_HZ == 0:
                    self._clock_publisher.publish(self._messages.build_header(message.source, time.time_ns()))
                message.header.stamp = self._messages.build_time(time.time_ns())
                self._view_publisher.publish(message)
            self._node.spin_for_duration(start_s + (frame_index + 1) / RATE_HZ - time.monotonic())

    def _on_sightings(self, data: bytes) -> None:
        stamp_ns = read_stamp_ns(data)
        self.latencies_s.append((time.time_ns() - stamp_ns) / NS_PER_S)

    def _on_forecasts(self, data: bytes) -> None:
        self._forecast_bytes = len(data)


def time_hub() -> list[str]:
    """Return a line with the hub's throughput, latency and CPU load."""
    messages = Messages()
    random = np.random.default_rng(0)
    source_indices = range(VEHICLE_COUNT + CAMERA_COUNT)
    frames = [
        [messages.build_observation(_simulate_source(index, frame_index, random)) for index in source_indices]
        for frame_index in range(RATE_HZ * DURATION_S)
    ]
    with TemporaryDirectory() as directory:
        site_path = Path(directory, "site.db")
        write_site(site_path, SLOT_COUNT)
        settings = Settings().updated({"site.file": str(site_path), "site.hub": True})
        with start_suite(settings, log_level="error") as suite, open_client_node("bench") as node:
            sources = _Sources(node)
            node.spin_until(sources.is_hub_ready, START_TIMEOUT_S)
            start_s = time.monotonic()
            start_cpu_s = measure_cpu_times_s(suite)
            sources.publish_frames(frames)
            mapper_load, predictor_load = (measure_cpu_times_s(suite) - start_cpu_s) / (time.monotonic() - start_s)
            node.spin_for_duration(DRAIN_WAIT_S)
            suite.check_processes()
    if len(sources.latencies_s) < 3:
        raise InputError(f"the hub fused {len(sources.latencies_s)} views, too few to time; see its /diagnostics")
    first_ms, _, last_ms = (1000 * np.median(third) for third in np.array_split(sources.latencies_s, 3))
    return [
        f"Hub, {VEHICLE_COUNT} vehicles and {CAMERA_COUNT} cameras at {RATE_HZ} Hz on {SLOT_COUNT} slots for "
        f"{DURATION_S} s: {len(sources.latencies_s)} of {len(frames) * len(source_indices)} views fused, after "
        f"{first_ms:.0f} ms at first and {last_ms:.0f} ms at the end; the mapper takes {mapper_load:.0%} of a core, "
        f"the predictor {predictor_load:.0%}"
    ]


def _simulate_source(source_index: int, frame_index: int, random: np.random.Generator) -> Observation:
    """A vehicle drives along its own aisle. A camera sends a few slots, and all of them each `FULL_UPDATE_PERIOD_S`."""
    if source_index < VEHICLE_COUNT:
        pose = Pose.planar(5 + VEHICLE_SPEED_M_S * frame_index / RATE_HZ, source_index * AISLE_PITCH_M)
        return replace(simulate_observation(pose, 0, random).transformed(pose, "map"), source=f"vehicle {source_index}")
    slot_indices = (source_index - VEHICLE_COUNT) * SLOTS_PER_CAMERA + random.permutation(SLOTS_PER_CAMERA)
    if (frame_index + source_index) % (FULL_UPDATE_PERIOD_S * RATE_HZ):
        slot_indices = slot_indices[:CHANGES_PER_FRAME]
    sightings = tuple(
        Sighting(build_outline(index), SlotState.VACANT, 1.0, 0.9, 0.3, from_lot_camera=True)
        for index in slot_indices.tolist()
    )
    return Observation(0, "map", f"camera {source_index}", Pose.planar(), np.zeros((4, 3)), sightings)
