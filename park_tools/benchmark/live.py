"""Measures the three nodes as processes, with images sent over DDS from this process."""

import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from park_core.arrays import NS_PER_S, Image
from park_core.errors import InputError
from park_core.settings import Settings
from park_ros.bag_reader import open_bag
from park_ros.conversions import StandardMessages, get_bag_message_class, get_message_class, load_typestore
from park_ros.nodes.clients.client import ClientNode, open_client_node, read_stamp_ns
from park_ros.nodes.clients.player import Player
from park_ros.nodes.common import qos
from park_ros.topics import CAMERA_INFO, RAW_IMAGE, TF, TF_MESSAGE, TF_STATIC
from park_tools.benchmark.clip import HEIGHT, WIDTH, Clip
from park_tools.runners.processes import Suite, start_suite

START_TIMEOUT_S = 60
MAX_WARM_DROPPED_SHARE = 0.2
MIN_SPIN_S = 0.0005
LAST_FRAME_TIMEOUT_S = 0.2


@dataclass(frozen=True)
class LiveRun:
    """The result of `RawCameras.run`."""

    dropped_share: float
    latencies_s: list[float]  # from each frame's stamp until its sightings are received


class RawCameras:
    """Publishes the clip's frames as raw images, and measures the latency of the resulting sightings."""

    def __init__(self, node: ClientNode, clip: Clip) -> None:
        self._node = node
        self._clip = clip
        self._messages = StandardMessages()
        self._bag_messages = StandardMessages(get_bag_message_class)
        self._frame_count = 0
        self._latencies_s: dict[int, float] = {}  # by stamp
        self._image_bodies = [
            {name: self._serialise_image_body(name, image) for name, image in frame.items()} for frame in clip.images
        ]
        topics = {TF: (TF_MESSAGE, qos.STREAM), TF_STATIC: (TF_MESSAGE, qos.STATIC_TRANSFORMS)}
        for camera in clip.cameras:
            topics[f"/{camera.name}/image"] = RAW_IMAGE, qos.SENSOR
            topics[f"/{camera.name}/camera_info"] = CAMERA_INFO, qos.SENSOR
        self._publishers = {
            topic: node.create_publisher(get_message_class(message_type), topic, profile)
            for topic, (message_type, profile) in topics.items()
        }
        self._publishers[TF_STATIC].publish(clip.build_mount_transforms(self._messages))
        sightings_class = get_message_class("valet_parking/msg/SightingArray")
        node.create_subscription(sightings_class, "sightings", self._on_sightings, qos.STREAM, raw=True)

    def warm_up(self) -> None:
        """Publish until the nodes keep up with 10 Hz. Raise `InputError` after `START_TIMEOUT_S`."""
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while self.run(10, 1).dropped_share > MAX_WARM_DROPPED_SHARE:
            if time.monotonic() > deadline_s:
                raise InputError(f"the nodes still dropped frames at 10 Hz after {START_TIMEOUT_S} s")

    def run(self, rate_hz: int, seconds: int) -> LiveRun:
        """Publish frames at `rate_hz` for `seconds`."""
        start_ns = time.time_ns()
        stamps_ns = [start_ns + index * NS_PER_S // rate_hz for index in range(rate_hz * seconds)]
        for stamp_ns in stamps_ns:
            self._node.spin_for_duration(max((stamp_ns - time.time_ns()) / NS_PER_S, MIN_SPIN_S))
            if time.time_ns() - stamp_ns < NS_PER_S / rate_hz:  # a real camera also skips a frame that is overdue
                self._publish_frame(stamp_ns)
        self._node.spin_until(lambda: stamps_ns[-1] in self._latencies_s, LAST_FRAME_TIMEOUT_S)
        latencies_s = [self._latencies_s[stamp_ns] for stamp_ns in stamps_ns if stamp_ns in self._latencies_s]
        return LiveRun(1 - len(latencies_s) / len(stamps_ns), latencies_s)

    def _serialise_header(self, frame: str, stamp_ns: int) -> bytes:
        header = self._bag_messages.build_header(frame, stamp_ns)
        return bytes(load_typestore().serialize_cdr(header, "std_msgs/msg/Header"))

    def _serialise_image_body(self, frame: str, image: Image) -> bytes:
        """Return the serialised message without its header, so that each image is serialised only once."""
        message = self._bag_messages.build_image(image, self._bag_messages.build_header(frame, 0))
        return bytes(load_typestore().serialize_cdr(message, RAW_IMAGE)).removeprefix(self._serialise_header(frame, 0))

    def _publish_frame(self, stamp_ns: int) -> None:
        index = self._clip.get_frame_index(self._frame_count)
        self._frame_count += 1
        transforms = self._messages.build_transforms("map", {"base_link": self._clip.poses[index]}, stamp_ns)
        self._publishers[TF].publish(transforms)
        for camera in self._clip.cameras:
            info = self._messages.build_camera_info(camera.lens, self._messages.build_header(camera.name, stamp_ns))
            self._publishers[f"/{camera.name}/camera_info"].publish(info)
            image = self._serialise_header(camera.name, stamp_ns) + self._image_bodies[index][camera.name]
            self._publishers[f"/{camera.name}/image"].publish(image)

    def _on_sightings(self, data: bytes) -> None:
        stamp_ns = read_stamp_ns(data)
        self._latencies_s.setdefault(stamp_ns, (time.time_ns() - stamp_ns) / NS_PER_S)


def measure_memory_mb(suite: Suite) -> dict[str, tuple[float, float]]:
    """Return each node's private and total resident memory. The total includes the publishers' DDS segments."""
    usage = {name: psutil.Process(process.pid).memory_info() for name, process in suite.processes.items()}
    return {name: ((info.rss - info.shared) / 1e6, info.rss / 1e6) for name, info in usage.items()}


def time_live(clip: Clip) -> list[str]:
    """Return lines with the dropped frames and the latency at 20 Hz and 60 Hz, and each node's memory."""
    lines = []
    with start_suite(Settings(), log_level="error") as suite, open_client_node("bench") as node:
        cameras = RawCameras(node, clip)
        cameras.warm_up()
        for rate_hz, duration_s in ((20, 30), (60, 10)):
            run = cameras.run(rate_hz, duration_s)
            median_ms, p99_ms = 1000 * np.percentile(run.latencies_s, [50, 99])
            lines.append(
                f"Live, four raw {WIDTH} x {HEIGHT} cameras at {rate_hz} Hz: {run.dropped_share:.1%} dropped; "
                f"image to map in {median_ms:.0f} ms, at p99 {p99_ms:.0f} ms"
            )
        for name, (private_mb, total_mb) in measure_memory_mb(suite).items():
            lines.append(f"  {name}: {private_mb:.0f} MB, {total_mb:.0f} MB resident")
    return lines


def run_soak_test(clip: Clip, minutes: float) -> list[str]:
    """Loop a bag for `minutes`. Return each node's private memory after a tenth of that time, and at the end."""
    samples: list[dict[str, tuple[float, float]]] = []
    with TemporaryDirectory() as directory:
        bag_path = Path(directory, "bag")
        clip.write_jpeg_bag(bag_path, rate_hz=5, seconds=20)
        with (
            start_suite(Settings(use_sim_time=True), log_level="error") as suite,
            open_client_node("bench") as node,
            open_bag(bag_path) as bag,
        ):
            player = Player(node, bag, ())
            deadline_s = time.monotonic() + 60 * minutes
            player.wait_for_subscribers(START_TIMEOUT_S)
            while not samples or time.monotonic() < deadline_s:
                for _ in player.play_messages(1.0):
                    suite.check_processes()
                samples.append(measure_memory_mb(suite))
    early, last = samples[len(samples) // 10], samples[-1]
    return [
        f"Looped for {minutes:g} min, {name}: {early[name][0]:.1f} MB early on, {last[name][0]:.1f} MB at the end"
        for name in last
    ]
