"""The base class of all nodes: settings, diagnostics, topic names and tf."""

import time
from collections.abc import Callable, Collection
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage

from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_pipeline.diagnostics import Diagnostic, merge_diagnostics, summarise_parts
from park_ros.conversions import Message, Messages, add_pose
from park_ros.environment import NAMESPACE
from park_ros.nodes.common import qos
from park_ros.nodes.common.base.lifecycle import ManagedNode
from park_ros.nodes.common.base.parameters import NodeParameters, read_settings
from park_ros.topics import (
    filter_own_topics,
    find_odometry,
    get_tf_topics,
    get_topic_parameters,
    resolve_configured_topics,
    to_absolute_topic,
)

SIM_TIME_PREFIX = "sim_time/"
DIAGNOSTICS_PERIOD_S = 1.0
PROBLEM_LOG_PERIOD_S = 10.0
DISCOVERY_PERIOD_S = 0.5


class SuiteNode(ManagedNode):
    """A node with typed `settings` and diagnostics. An exception in a callback is reported, and the node continues."""

    def __init__(self, name: str) -> None:
        super().__init__(name, NAMESPACE)
        self.settings = read_settings(self)
        self.messages = Messages()
        self._node_parameters = NodeParameters(
            self, self.settings, self.list_runtime_parameters(), self._adopt_settings
        )
        self._resolved_names: dict[str, str] = {}
        self._resolved_settings = self.settings
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", qos.STREAM)
        self.create_steady_timer(DIAGNOSTICS_PERIOD_S, self._publish_diagnostics, in_standby=True)

    def list_runtime_parameters(self) -> Collection[str]:
        """Return the names of the parameters that can be set at run time. All others are read-only."""
        return ()

    def on_settings_change(self, previous: Settings) -> None:
        """Apply `settings`, in which a run-time parameter differs from `previous`."""

    def replace_settings(self, settings: Settings) -> None:
        """Replace `settings` and the parameters that show them. It does not call `on_settings_change`."""
        self.settings = settings
        self._node_parameters.replace_settings(settings)

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the active node's own diagnostic, followed by those of its parts."""
        return [Diagnostic()]

    def get_time_ns(self) -> int:
        """Return the ROS time."""
        return int(self.get_clock().now().nanoseconds)

    def resolve_hub_topic(self, name: str) -> str:
        """Return the hub's topic or service `name`: in `site.namespace`, or else in this node's own namespace."""
        namespace = self.settings.site.namespace
        return f"{to_absolute_topic(namespace)}/{name}" if namespace else name

    def resolve_hub_input(self, name: str) -> str:
        """Return the topic or service on which to write to the hub. On simulated time it has `SIM_TIME_PREFIX`.

        A hub on real time does not offer those names, so a played bag can neither feed it nor lease its slots.
        """
        return self.resolve_hub_topic(SIM_TIME_PREFIX + name if self.settings.use_sim_time else name)

    def list_hub_inputs(self, name: str) -> list[str]:
        """Return the names under which this node, as a hub, offers the topic or service `name`."""
        return [name, SIM_TIME_PREFIX + name] if self.settings.use_sim_time else [name]

    def resolve_input_topic(self, name: str) -> str:
        """Return the configured topic `name`, remapped and absolute.

        A relative name is in the node's namespace, unless it has a publisher only at the root.
        """
        candidates = [self.resolve_topic_name(name), self.resolve_topic_name(to_absolute_topic(name))]
        return str(next(filter(self.count_publishers, candidates), candidates[0]))

    def discover_topics(self) -> tuple[dict[str, str], Settings]:
        """Return the type of each topic in the graph, and the settings with their input topics resolved.

        With `site.namespace`, other vehicles' topics are omitted.
        """
        types = {topic: type_names[0] for topic, type_names in self.get_topic_names_and_types()}
        names = [*self.settings.cameras.topics, *get_topic_parameters(self.settings).values()]
        resolved_names = {name: self.resolve_input_topic(name) for name in names}
        if resolved_names != self._resolved_names:
            self._resolved_settings = resolve_configured_topics(self.settings, resolved_names.__getitem__)
            self._resolved_names = resolved_names
        if self.settings.site.namespace:
            types = filter_own_topics(types, self.get_namespace(), self._resolved_settings)
        return types, self._resolved_settings

    def follow_static_transforms(self, buffer: TransformBuffer, on_update: Callable[[], None] = lambda: None) -> None:
        """Feed `buffer` from `tf_static`, and call `on_update` after each message."""
        _, topic = get_tf_topics(self.settings)
        callback = partial(self._on_pose, buffer, on_update, topic)
        self.create_guarded_subscription(TFMessage, topic, callback, qos.STATIC_TRANSFORMS)

    def follow_transforms(self, buffer: TransformBuffer, on_update: Callable[[], None] = lambda: None) -> None:
        """Feed `buffer` from `tf` and `tf_static`, and from an `Odometry` topic if tf does not give the pose."""
        on_pose = partial(self._on_pose, buffer, on_update)
        follows_odometry = False

        def discover_odometry() -> None:
            nonlocal follows_odometry
            if follows_odometry or buffer.get_moving_parents(self.settings.frames.base):
                return
            if topic := find_odometry(*self.discover_topics()):
                self.create_guarded_subscription(Odometry, topic, partial(on_pose, topic), qos.ODOMETRY)
                follows_odometry = True

        tf_topic, _ = get_tf_topics(self.settings)
        self.follow_static_transforms(buffer, on_update)
        self.create_guarded_subscription(TFMessage, tf_topic, partial(on_pose, tf_topic), qos.STREAM)
        self.create_steady_timer(DISCOVERY_PERIOD_S, discover_odometry)

    def _on_pose(self, buffer: TransformBuffer, on_update: Callable[[], None], topic: str, message: Message) -> None:
        add_pose(buffer, topic, message, self.settings.frames.base, self.get_time_ns())
        on_update()

    def _adopt_settings(self, settings: Settings) -> None:
        previous = self.settings
        self.settings = settings
        self.guard_callback("cannot apply a parameter", self.on_settings_change)(previous)

    def _publish_diagnostics(self) -> None:
        try:
            own, *parts = self.get_diagnostics() if self.is_active else [Diagnostic()]
        except Exception as error:  # the timer's guard would report it to no one
            self.report_error("cannot collect diagnostics", error)
            own, parts = Diagnostic(), []
        recent = Diagnostic(self.recent_errors.get_messages(time.monotonic()))
        own = merge_diagnostics(own, recent, summarise_parts(parts))
        if own.errors:
            self.get_logger().error(own.message, throttle_duration_sec=PROBLEM_LOG_PERIOD_S)
        elif own.problems:
            self.get_logger().warning(own.message, throttle_duration_sec=PROBLEM_LOG_PERIOD_S)
        header = self.messages.build_header("", self.get_time_ns())
        statuses = [self._build_status(diagnostic) for diagnostic in (own, *parts)]
        self._diagnostics_publisher.publish(DiagnosticArray(header=header, status=statuses))

    def _build_status(self, diagnostic: Diagnostic) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if diagnostic.problems else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if diagnostic.errors else level,
            name=self.get_fully_qualified_name() + (f": {diagnostic.part}" if diagnostic.part else ""),
            message=diagnostic.message or ("OK" if self.is_active else "standby"),
            hardware_id=diagnostic.part,
            values=[KeyValue(key=key, value=f"{value:.10g}") for key, value in diagnostic.figures.items()],
        )
