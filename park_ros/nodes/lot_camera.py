"""The node that classifies the slots in fixed cameras' images, and sends their states to the site's hub."""

import time
from collections.abc import Callable, Collection

import cv2
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image as ImageMessage

from park_core.arrays import Image
from park_core.errors import InputError
from park_core.settings import Settings
from park_io.lot_background import SAVE_PERIOD_S
from park_io.video import LiveFeed
from park_perception.occupancy import OccupancyClassifier
from park_pipeline.diagnostics import Diagnostic, FaultTimer, merge_diagnostics
from park_pipeline.lot_camera import LotCameraSource, select_stamp
from park_ros.conversions import MAX_SIGHTINGS, Message, convert_stamp, decode_image_message, get_message_class
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import DISCOVERY_PERIOD_S, ManagedSubscription, SuiteNode, WorkQueue, run_node
from park_ros.nodes.common.layer_follower import LayerFollower
from park_ros.nodes.common.sharing import Uplink
from park_ros.topics import filter_image_topics

MAX_POLL_PERIOD_S = 0.1
PROJECTION_PERIOD_S = 2.0


class _CameraEndpoint:
    """One camera's subscription or video feed, and its publishers."""

    def __init__(self, node: SuiteNode, name: str, classifier: OccupancyClassifier) -> None:
        self._node = node
        self._name = name
        self._uplink = Uplink(node, f"{node.get_fully_qualified_name()}/{name}", qos.SHARED_BY_CAMERA)
        self._image_publisher = node.create_publisher(ImageMessage, f"{name}/states", qos.DEBUG_IMAGE)
        self.source = LotCameraSource(node.settings, name, classifier, self._uplink.source, MAX_SIGHTINGS)
        self.needs_subscription = bool(self.source.settings.topic)
        self._fault_timer = FaultTimer()
        self._pending_messages = WorkQueue(node, f"skipped an image of {name}", self._process_message, depth=1)
        self._feed: LiveFeed | None = None
        self._period_s = 1 / self.source.settings.rate_hz
        node.create_steady_timer(SAVE_PERIOD_S, self.source.save_background)
        if self.source.settings.video:
            node.create_steady_timer(min(MAX_POLL_PERIOD_S, self._period_s / 2), self._poll_feed)

    def set_active(self, is_active: bool) -> None:
        """Open or close the camera's video feed, if it has one."""
        self._fault_timer = FaultTimer()
        self._pending_messages.clear()
        if is_active and self.source.settings.video:
            self._feed = LiveFeed(self.source.settings.video, self._period_s)
        elif self._feed:
            self._feed.close()

    def subscribe_to_images(self, image_types: dict[str, str]) -> None:
        """Subscribe to the camera's topic if `image_types`, by topic, includes it."""
        topic = self._node.resolve_input_topic(self.source.settings.topic)
        if topic in image_types:
            message_class = get_message_class(image_types[topic])
            self._node.create_guarded_subscription(message_class, topic, self._on_image, qos.SENSOR)
            self.needs_subscription = False

    def get_diagnostic(self) -> Diagnostic:
        """Return the camera's status. Each of its faults means that the hub receives no states from it."""
        faults = [*self.source.get_problems(time.monotonic()), *self._uplink.problems]
        status = self._fault_timer.report_fault("; ".join(faults), time.monotonic())
        return merge_diagnostics(Diagnostic(figures=self.source.get_statistics(), part=self._name), status)

    def _on_image(self, message: Message) -> None:
        self._pending_messages.add_item(message)

    def _process_message(self, message: Message) -> None:
        if self.source.is_image_due(time.monotonic()):
            stamp_ns = select_stamp(convert_stamp(message.header.stamp), self._node.get_time_ns())
            self._process_image(decode_image_message(message), stamp_ns)

    def _poll_feed(self) -> None:
        try:
            if self._feed and (image := self._feed.pop_image()) is not None:
                self._process_image(image, self._node.get_time_ns())
        except InputError as error:
            self.source.record_error(error)

    def _process_image(self, image: Image, stamp_ns: int) -> None:
        view, observations = self.source.process_image(image, stamp_ns, time.monotonic())
        for observation in observations:
            self._uplink.send_observation(observation)
        if self._image_publisher.get_subscription_count():
            header = self._node.messages.build_header(self._name, stamp_ns)
            self._image_publisher.publish(self._node.messages.build_image(view.draw_states(), header))


class LotCameraNode(SuiteNode):
    """Serves all cameras under `lot_cameras` with one classifier."""

    def __init__(self) -> None:
        super().__init__("lot_camera")
        cv2.setNumThreads(self.settings.detector.threads)
        if not self.settings.lot_cameras:
            raise InputError("the parameters name no camera under lot_cameras")
        self._classifier = OccupancyClassifier(self.settings)
        self._cameras = []
        for name in self.settings.lot_cameras:
            try:
                self._cameras.append(_CameraEndpoint(self, name, self._classifier))
            except InputError as error:
                raise InputError(f"lot_cameras.{name}: {error}") from error
        self.create_steady_timer(DISCOVERY_PERIOD_S, self._discover_topics)
        if any(camera.source.follows_layer for camera in self._cameras):
            self._layer = LayerFollower(self, self._subscribe_to_hub)
            self.create_steady_timer(PROJECTION_PERIOD_S, self._project_layer)

    def list_runtime_parameters(self) -> Collection[str]:
        """Return the classifier's threshold."""
        return ("occupancy.vacant_confidence",)

    def on_settings_change(self, previous: Settings) -> None:
        """Apply the new threshold."""
        self._classifier.vacant_confidence = self.settings.occupancy.vacant_confidence

    def on_activity_change(self) -> None:
        """Open or close the video feeds."""
        for camera in self._cameras:
            camera.set_active(self.is_active)

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the node's own diagnostic, followed by one per camera."""
        return [Diagnostic(), *(camera.get_diagnostic() for camera in self._cameras)]

    def destroy_node(self) -> None:
        """Save the cameras' backgrounds, and destroy the node."""
        for camera in self._cameras:
            self.guard_callback("cannot save a camera's background", camera.source.save_background)()
        super().destroy_node()

    def _subscribe_to_hub(
        self, message_type: type, topic: str, callback: Callable[[Message], None], profile: QoSProfile
    ) -> ManagedSubscription:
        return self.create_guarded_subscription(message_type, self.resolve_hub_topic(topic), callback, profile)

    def _project_layer(self) -> None:
        if self._layer.is_current:
            for camera in self._cameras:
                camera.source.update_slots(self._layer.slots)

    def _discover_topics(self) -> None:
        """Subscribe to image topics once they are published, since their types are unknown until then."""
        if cameras := [camera for camera in self._cameras if camera.needs_subscription]:
            image_types = filter_image_topics({topic: types[0] for topic, types in self.get_topic_names_and_types()})
            for camera in cameras:
                camera.subscribe_to_images(image_types)


def main() -> None:
    """Run the node."""
    run_node(LotCameraNode)


if __name__ == "__main__":
    main()
