"""The detector node: camera images in, sightings in the vehicle's frame out."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import cv2
from sensor_msgs.msg import Image
from valet_parking.msg import SightingArray

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_io.calibration import check_rig
from park_perception.camera import Group
from park_perception.detector import draw_detections
from park_pipeline.diagnostics import CameraHealth, Diagnostic, FaultTimer, merge_diagnostics
from park_pipeline.frame_gate import FrameGate
from park_pipeline.vehicle import build_detection_stage
from park_ros.camera_input import ImageSource
from park_ros.conversions import Message, convert_stamp, get_message_class
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import DISCOVERY_PERIOD_S, ManagedSubscription, SuiteNode, WorkQueue, run_node
from park_ros.topics import CAMERA_INFO, InputTopics, find_inputs, to_absolute_topic

ANNOTATED_VIEW_TOPIC = "debug/view"
PLAIN_VIEW_TOPIC = "debug/ground"
RUNTIME_PARAMETERS = (
    "detector.min_mapped_confidence",
    "detector.vacant_confidence",
    "cameras.max_speed_m_per_s",
    "cameras.max_rate_hz",
)


class SlotDetectorNode(SuiteNode):
    """Discovers the cameras, and runs the detection stage on their newest images."""

    def __init__(self) -> None:
        super().__init__("slot_detector")
        cv2.setNumThreads(self.settings.detector.threads)
        check_rig(self.settings)
        if self.settings.cameras.strict_sync:
            from park_ros.nodes.common.strict_sync import StrictSync  # fails at start-up without message_filters

            self._strict_sync_class = StrictSync
        self._stage = build_detection_stage(self.settings, self.get_fully_qualified_name())
        self._transforms = TransformBuffer()
        self._gate = FrameGate(self.settings, self._transforms)
        self._pending_groups = WorkQueue(self, "skipped a frame", self._process_group, qos.SENSOR.depth)
        self._source: ImageSource | None = None
        self._input_subscriptions: list[ManagedSubscription] = []
        self._camera_health: dict[str, CameraHealth] = {}  # by image topic
        self._discovery_error = ""
        self._fault_timers: dict[str, FaultTimer] = defaultdict(FaultTimer)  # by absent topic, or "" for the node
        self._has_detection_failed = False
        self._view_count = 0
        self._latency_s = 0.0
        self._detection_publisher = self.create_publisher(SightingArray, "detections", qos.STREAM)
        self._annotated_view_publisher = self.create_publisher(Image, ANNOTATED_VIEW_TOPIC, qos.DEBUG_IMAGE)
        self._plain_view_publisher = self.create_publisher(Image, PLAIN_VIEW_TOPIC, qos.DEBUG_IMAGE)
        self.follow_transforms(self._transforms)
        self.create_steady_timer(DISCOVERY_PERIOD_S, self._discover_cameras)

    def list_runtime_parameters(self) -> Collection[str]:
        """Return the thresholds, and the limits of speed and rate."""
        return RUNTIME_PARAMETERS

    def on_settings_change(self, previous: Settings) -> None:
        """Apply the new thresholds and limits."""
        self._stage.detector.apply_thresholds(self.settings.detector)
        self._gate.settings = self.settings

    def on_activity_change(self) -> None:
        """Discard the cameras and their pending images. They are discovered again while the node is active."""
        self._unsubscribe_from_cameras()
        self._fault_timers.clear()

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the node's throughput, followed by the status of each camera that is present or configured."""
        if self._source is None:
            return [self._report_fault(f"waiting for cameras: {self._discovery_error}")]
        _, settings = self.discover_topics()
        rig_topics = [settings.get_rig_camera(name).topic for name in settings.rig]
        configured = {to_absolute_topic(topic) for topic in [*settings.cameras.topics, *rig_topics] if topic}
        absent_topics = sorted(configured - self._source.feeds.keys())
        figures = {
            "views": self._view_count,
            "latency_s": round(self._latency_s, 4),
            "speed_m_per_s": round(self._gate.speed_m_per_s, 2),
            "paused": float(self._gate.is_speeding),
        }
        detection = self._report_fault("detection fails" if self._has_detection_failed else "")
        return [
            merge_diagnostics(Diagnostic(figures=figures), detection),
            *(self._build_camera_diagnostic(self._source, topic) for topic in self._source.feeds),
            *(self._report_fault("it is not published, or has no CameraInfo", topic) for topic in absent_topics),
        ]

    def _report_fault(self, fault: str, part: str = "") -> Diagnostic:
        return replace(self._fault_timers[part].report_fault(fault, time.monotonic()), part=part)

    def _build_camera_diagnostic(self, source: ImageSource, topic: str) -> Diagnostic:
        feed, timing, health = source.feeds[topic], source.synchroniser.timings[topic], self._camera_health[topic]
        fault = feed.skip_reason if feed.is_failing and not self._gate.is_speeding else ""
        diagnostic = health.build_diagnostic(topic, timing.period_ns, timing.dropped_count, fault, time.monotonic())
        if timing.stamps:
            age_s = (self.get_time_ns() - timing.stamps[-1]) / NS_PER_S
        else:
            age_s = time.monotonic() - health.last_message_s
        return replace(
            diagnostic, figures=diagnostic.figures | {"age_s": round(age_s, 3), "skipped": feed.skipped_count}
        )

    def _discover_cameras(self) -> None:
        """Poll the graph for as long as the node runs, because drivers start in any order."""
        all_types, settings = self.discover_topics()
        types = {
            topic: type_name
            for topic, type_name in all_types.items()
            if not topic.endswith((ANNOTATED_VIEW_TOPIC, PLAIN_VIEW_TOPIC))
        }
        try:
            topics = find_inputs(types, settings, not settings.cameras.strict_sync)
            if self._source is None or topics != self._source.topics:
                self._subscribe_to_cameras(topics, settings)
        except InputError as error:
            self._discovery_error = str(error)

    def _unsubscribe_from_cameras(self) -> None:
        self._source = None
        self._pending_groups.clear()
        while self._input_subscriptions:
            self.destroy_subscription(self._input_subscriptions.pop())

    def _subscribe_to_cameras(self, topics: InputTopics, settings: Settings) -> None:
        source = ImageSource(topics, settings, self._transforms)
        self._unsubscribe_from_cameras()
        self._source = source
        self._camera_health = {topic: CameraHealth(time.monotonic()) for topic in topics.images}
        strict_sync = None
        if self.settings.cameras.strict_sync:
            strict_sync = self._strict_sync_class(
                list(topics.images), self.settings.cameras.max_skew_s, self._enqueue_group
            )

        def on_input(topic: str, message: Message) -> None:
            if topic in topics.images:
                self._camera_health[topic].last_message_s = time.monotonic()
            if strict_sync and topic in topics.images:
                if source.feeds[topic].accept_message(message, self.get_time_ns()):
                    source.synchroniser.timings[topic].add_stamp(convert_stamp(message.header.stamp))
                    strict_sync.add_image(topic, message)
            else:
                for group in source.add_message(topic, message, self.get_time_ns()):
                    self._enqueue_group(group)

        types = dict.fromkeys(topics.calibrations, CAMERA_INFO) | topics.images
        self._input_subscriptions = [
            self.create_guarded_subscription(get_message_class(type_name), topic, partial(on_input, topic), qos.SENSOR)
            for topic, type_name in types.items()
        ]
        self.get_logger().info(f"reading {', '.join(topics.images)}")

    def _enqueue_group(self, group: Group[Message]) -> None:
        if self._gate.accept_frame(group.stamp_ns) and (superseded := self._pending_groups.add_item(group)):
            for topic in superseded.items:
                self._camera_health[topic].superseded_count += 1

    def _process_group(self, group: Group[Message]) -> None:
        if self._source is None or (images := self._source.read_images(group)) is None:
            return
        self._has_detection_failed = True  # unless the next line returns
        detections, observation = self._stage.detect_slots(images)
        self._has_detection_failed = False
        self._detection_publisher.publish(self.messages.build_observation(observation))
        self._view_count += 1
        self._latency_s = (self.get_time_ns() - observation.stamp_ns) / NS_PER_S
        header = self.messages.build_header(observation.frame, observation.stamp_ns)
        if self._annotated_view_publisher.get_subscription_count():
            self._annotated_view_publisher.publish(self.messages.build_image(draw_detections(detections), header))
        if self._plain_view_publisher.get_subscription_count():
            self._plain_view_publisher.publish(self.messages.build_image(detections.ground, header))


def main() -> None:
    """Run the node."""
    run_node(SlotDetectorNode)


if __name__ == "__main__":
    main()
