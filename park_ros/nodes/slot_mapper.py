"""The mapper node: sightings and tf in, the slot layer out. At a hub, the sightings are those of all sources."""

import time
from collections.abc import Collection

from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import Empty, UInt64
from valet_parking.msg import SightingArray

from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Slot
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_pipeline import hub, vehicle
from park_pipeline.diagnostics import Diagnostic, MappingHealth, build_source_diagnostics, merge_diagnostics
from park_pipeline.sharing import ObservationThrottle
from park_ros.conversions import UPDATES_SUFFIX, Message, add_obstacle_message, convert_observation
from park_ros.nodes.common import qos
from park_ros.nodes.common.adaptive_subscription import AdaptiveSubscription
from park_ros.nodes.common.base import SuiteNode, run_node
from park_ros.nodes.common.layer_publisher import LayerPublisher
from park_ros.nodes.common.pose_publisher import EchoFilteringBuffer, PosePublisher
from park_ros.nodes.common.sharing import Uplink, subscribe_to_sources
from park_ros.nodes.common.site_services import SiteServices
from park_ros.nodes.common.view_publisher import ViewPublisher

HEARTBEAT_PERIOD_S = 0.5
MAX_CLOCK_MISMATCH_S = 10.0
GRID_QUEUE_DEPTH = 2
GRID_UPDATE_QUEUE_DEPTH = 100  # unlike a full grid, an update is not replaced by the next one
VEHICLE_VIEW_PERIOD_S = 0.1
HUB_VIEW_PERIOD_S = 2.0
HUB_BATCH_PERIOD_S = 0.2
MAX_HUB_BATCH_DURATION_S = 0.2


class VehicleMapper:
    """Fuses the vehicle's own `detections`, and shares them with a hub if `site.namespace` names one."""

    runtime_parameters = (
        "mapper.min_sightings",
        "mapper.stale_after_s",
        "mapper.obstacle_from",
        "mapper.obstacle_timeout_s",
    )

    def __init__(self, node: SuiteNode, site: SiteMap) -> None:
        self._node = node
        self._transforms = EchoFilteringBuffer()
        self._stage = vehicle.build_mapping_stage(node.settings, self._transforms, site)
        self._publisher = LayerPublisher(node, self._stage)
        self._publisher.enable_keepout_mask()
        ViewPublisher(node, self._get_view, VEHICLE_VIEW_PERIOD_S)
        PosePublisher(node, self._stage.source, self._transforms)
        self._detections_topic = node.resolve_topic_name("detections")
        self._health = MappingHealth(time.monotonic())
        self._throttle = ObservationThrottle()
        self._uplink = Uplink(node, node.get_fully_qualified_name()) if node.settings.site.namespace else None
        node.follow_transforms(self._transforms, self._fuse_observations)
        node.create_guarded_subscription(SightingArray, "detections", self._on_detections, qos.STREAM)
        node.create_guarded_subscription(UInt64, "parked_slot", self._on_parked_slot, qos.LATCHED)
        if self._stage.veto:
            topic = node.settings.mapper.obstacle_topic
            AdaptiveSubscription(node, OccupancyGrid, topic, self._on_obstacles, GRID_QUEUE_DEPTH)
            AdaptiveSubscription(
                node, OccupancyGridUpdate, topic, self._on_obstacles, GRID_UPDATE_QUEUE_DEPTH, UPDATES_SUFFIX
            )

    def apply_settings(self, settings: Settings) -> None:
        """Use the `runtime_parameters` of `settings` from now on."""
        self._stage.site.map.apply_settings(settings.mapper)
        if self._stage.veto:
            self._stage.veto.apply_settings(settings.mapper)

    def reset_health(self) -> None:
        """Start the timeouts of the diagnostics again."""
        self._health = MappingHealth(time.monotonic())

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the status of the layer, the localiser, the obstacle veto and the link to the hub."""
        layer, localiser, veto = self._publisher.get_diagnostic(), self._stage.source, self._stage.veto
        problems = [
            *localiser.warnings,
            *self._transforms.list_faults(self._node.settings.frames.base),
        ]
        if veto and (inhibition := veto.check_grid_age(self._node.get_time_ns())):
            problems.append(inhibition.reason)
        if self._uplink:
            problems += self._uplink.problems
        if abs(latency_s := self._publisher.latency_s) > MAX_CLOCK_MISMATCH_S:
            problems.append(f"images are stamped {latency_s:.0f} s before this node's time; a bag needs use_sim_time")
        inputs = self._health.build_diagnostic(
            self._node.count_publishers(self._detections_topic) > 0, time.monotonic()
        )
        return [merge_diagnostics(inputs, layer, Diagnostic(problems, localiser.get_figures()))]

    def _get_view(self) -> tuple[Collection[Slot], str, Pose | None]:
        latest = self._stage.latest_observation
        return self._stage.site.map.layer.slots.values(), self._stage.source.frame, latest.viewpoint if latest else None

    def _on_detections(self, message: Message) -> None:
        self._stage.source.add_observation(convert_observation(message))
        self._health.last_received_s = time.monotonic()
        self._fuse_observations()

    def _on_parked_slot(self, message: Message) -> None:
        assert self._stage.parked_marker
        self._stage.parked_marker.slot_id = message.data

    def _on_obstacles(self, message: Message) -> None:
        assert self._stage.veto
        add_obstacle_message(self._stage.veto, message, self._node.get_time_ns())
        self._publisher.publish_changes()

    def _fuse_observations(self) -> None:
        for update in self._stage.fuse_observations(self._node.get_time_ns()):
            self._publisher.publish_update(update)
            if update.observation:
                self._health.last_fused_s = time.monotonic()
                self._share_observation(update.observation)

    def _share_observation(self, observation: Observation) -> None:
        if self._uplink is None or observation.frame != self._node.settings.frames.map:
            return
        if shared_observation := self._throttle.throttle_observation(observation):
            self._uplink.send_observation(shared_observation)


class HubMapper:
    """Fuses the `source_sightings` of all vehicles and lot cameras, in batches."""

    runtime_parameters = ("mapper.min_sightings", "mapper.stale_after_s")

    def __init__(self, node: SuiteNode, site: SiteMap) -> None:
        transforms = TransformBuffer()
        self._node = node
        self._stage = hub.build_mapping_stage(node.settings, transforms, site)
        self._publisher = LayerPublisher(node, self._stage)
        ViewPublisher(node, lambda: (site.map.layer.slots.values(), self._stage.source.frame, None), HUB_VIEW_PERIOD_S)
        node.follow_static_transforms(transforms)
        subscribe_to_sources(node, self._stage.source.queues)
        node.create_steady_timer(HUB_BATCH_PERIOD_S, self._fuse_batch)

    def apply_settings(self, settings: Settings) -> None:
        """Use the `runtime_parameters` of `settings` from now on."""
        self._stage.site.map.apply_settings(settings.mapper)

    def reset_health(self) -> None:
        """Do nothing: a hub has no input that must arrive."""

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the status of the layer, followed by that of each active source."""
        sources = build_source_diagnostics(self._stage.source.queues, self._node.get_time_ns())
        return [self._publisher.get_diagnostic(), *sources]

    def _fuse_batch(self) -> None:
        deadline_s = time.monotonic() + MAX_HUB_BATCH_DURATION_S
        for update in self._stage.fuse_observations(self._node.get_time_ns()):
            self._publisher.publish_update(update)
            if time.monotonic() > deadline_s:
                break
        self._publisher.publish_changes()


class SlotMapperNode(SuiteNode):
    """Opens the site, and maps it as a vehicle or as its hub."""

    def __init__(self) -> None:
        super().__init__("slot_mapper")
        heartbeat_publisher = self.create_publisher(Empty, "mapper_heartbeat", qos.HEARTBEAT)
        self.create_steady_timer(HEARTBEAT_PERIOD_S, lambda: heartbeat_publisher.publish(Empty()))
        if self._mapper_class is VehicleMapper:
            SiteServices(self, self._switch_site)
        self._site = _open_site(self.settings)
        self._permanent_entities = self.list_entities()
        self._mapper = self._mapper_class(self, self._site)

    def list_runtime_parameters(self) -> Collection[str]:
        """Return the mapper's thresholds."""
        return self._mapper_class.runtime_parameters

    def on_settings_change(self, previous: Settings) -> None:
        """Apply the new thresholds."""
        self._mapper.apply_settings(self.settings)

    def on_activity_change(self) -> None:
        """Keep the layer, but do not count the time in standby as a fault."""
        self._mapper.reset_health()

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the mapper's diagnostics."""
        return self._mapper.get_diagnostics()

    def destroy_node(self) -> None:
        """Commit and close the site file, and destroy the node."""
        self._site.close()
        super().destroy_node()

    @property
    def _mapper_class(self) -> type[HubMapper] | type[VehicleMapper]:
        return HubMapper if self.settings.site.hub else VehicleMapper

    def _switch_site(self, settings: Settings) -> None:
        """Start again on the site of `settings`. If the current site cannot be saved or that one opened, stay."""
        self._site.commit()
        previous_site, self._site = self._site, _open_site(settings)
        self.guard_callback("cannot close the previous site file", previous_site.close)()
        self.replace_settings(settings)
        self.destroy_entities_except(self._permanent_entities)  # which also deletes their latched messages
        self._mapper = self._mapper_class(self, self._site)


def _open_site(settings: Settings) -> SiteMap:
    start_time_ns = time.time_ns()  # as the first sequence number, it makes a restart show as a gap
    return SiteMap(settings, settings.writes_site, start_time_ns, start_time_ns=start_time_ns)


def main() -> None:
    """Run the node."""
    run_node(SlotMapperNode)


if __name__ == "__main__":
    main()
