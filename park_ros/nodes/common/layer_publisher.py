"""Publishes the mapping stage's output: sightings, layer changes, the full layer, markers and the keepout mask."""

import math
import time

from nav_msgs.msg import OccupancyGrid
from rclpy.publisher import Publisher
from valet_parking.msg import SightingArray, SlotArray, SlotChanges
from visualization_msgs.msg import MarkerArray

from park_core.arrays import NS_PER_S
from park_core.changes import Changes, compute_layer_period_s
from park_core.errors import InputError
from park_pipeline.diagnostics import Diagnostic, FaultTimer, merge_diagnostics
from park_pipeline.interfaces import MapUpdate, ObservationSource
from park_pipeline.pipeline import MappingStage
from park_predict.manoeuvre import build_local_keepout_mask
from park_ros.conversions import LayerMessages, Markers, Message
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode
from park_ros.nodes.common.free_space_publisher import FreeSpacePublisher

LAYER_PERIOD_S = 0.2
VISUALISATION_PERIOD_S = 0.5
COMMIT_PERIOD_S = 1.0


class LayerPublisher[Source: ObservationSource]:
    """Publishes the layer of `stage`, ages it while no observation arrives, and commits it to the site file."""

    def __init__(self, node: SuiteNode, stage: MappingStage[Source]) -> None:
        self.latency_s = 0.0  # from the last observation's stamp to its publication
        self._node = node
        self._stage = stage
        self._layer = stage.site.map.layer
        self._layer_messages = LayerMessages(node.messages, self._layer.number)
        self._markers = Markers(node.messages, node.settings)
        self._last_published: dict[Publisher, tuple[int, float]] = {}  # the layer's number, and the steady time
        self._commit_error = ""
        self._commit_fault_timer = FaultTimer()
        self._sighting_publisher = node.create_publisher(SightingArray, "sightings", qos.SIGHTINGS)
        self._change_publisher = node.create_publisher(SlotChanges, "slot_changes", qos.CHANGES)
        self._layer_publisher = node.create_publisher(SlotArray, "slots", qos.LATCHED)
        self._marker_publisher = node.create_publisher(MarkerArray, "slot_markers", qos.LATCHED)
        self._free_space_publisher = FreeSpacePublisher(node) if stage.ground_mapper else None
        self.publish_update(MapUpdate(Changes(self._layer.number, [], [])))  # tells followers of a restart
        node.create_steady_timer(LAYER_PERIOD_S, self._publish_layer, in_standby=True)  # so that states go stale
        node.create_steady_timer(COMMIT_PERIOD_S, self._commit_site, in_standby=True)

    def enable_keepout_mask(self) -> None:
        """Also publish `keepout_mask`, around the viewpoint of the latest observation."""
        publisher = self._node.create_publisher(OccupancyGrid, "keepout_mask", qos.LATCHED)

        def publish_keepout_mask() -> None:
            latest = self._stage.latest_observation
            if latest and publisher.get_subscription_count() and self._claim_period(publisher, VISUALISATION_PERIOD_S):
                slots, vehicle = self._layer.slots.values(), self._node.settings.vehicle
                mask = build_local_keepout_mask(slots, latest.viewpoint, vehicle)
                publisher.publish(self._node.messages.build_keepout(mask, self._build_header()))

        self._node.create_steady_timer(LAYER_PERIOD_S, publish_keepout_mask)

    def get_diagnostic(self) -> Diagnostic:
        """Return the layer's size, the latency, and any problem with the site file."""
        figures = {"slots": len(self._layer.slots), "latency_s": round(self.latency_s, 4)}
        storage = self._commit_fault_timer.report_fault(self._commit_error, time.monotonic())
        return merge_diagnostics(Diagnostic(self._stage.site.warnings, figures), storage)

    def publish_update(self, update: MapUpdate) -> None:
        """Publish the changes of `update`, and then its observation."""
        if update.changes:
            self._change_publisher.publish(self._layer_messages.build_changes(update.changes, self._build_header()))
        if update.observation:
            message = self._node.messages.build_observation(update.observation, update.inhibition)
            self._sighting_publisher.publish(message)
            self.latency_s = (self._node.get_time_ns() - update.observation.stamp_ns) / NS_PER_S

    def publish_changes(self) -> None:
        """Advance the stage to the current time, and publish what has changed."""
        update = self._stage.advance_time(self._node.get_time_ns())
        self.publish_update(update)
        if self._free_space_publisher:
            self._free_space_publisher.publish_grid(update.free_space, self._build_header())

    def _build_header(self) -> Message:
        return self._node.messages.build_header(self._stage.source.frame, self._node.get_time_ns())

    def _publish_layer(self) -> None:
        self.publish_changes()
        if self._claim_period(self._layer_publisher, 0):
            self._layer_publisher.publish(self._layer_messages.build_full_layer(self._build_header()))
        publisher = self._marker_publisher
        if publisher.get_subscription_count() and self._claim_period(publisher, VISUALISATION_PERIOD_S):
            publisher.publish(self._markers.build_slot_markers(self._layer.slots.values(), self._stage.source.frame))

    def _claim_period(self, publisher: Publisher, min_period_s: float) -> bool:
        """Return whether the layer has changed and the period of `publisher` is over. If so, start the next period."""
        number, published_s = self._last_published.get(publisher, (-1, -math.inf))
        period_s = compute_layer_period_s(len(self._layer.slots), min_period_s)
        if number == self._layer.number or time.monotonic() - published_s < period_s:
            return False
        self._last_published[publisher] = self._layer.number, time.monotonic()
        return True

    def _commit_site(self) -> None:
        try:
            self._stage.site.commit()
            self._commit_error = ""
        except InputError as error:
            self._commit_error = f"cannot save, and will try again: {error}"
