"""The predictor node: sightings and the slot layer in; forecasts, the chosen slot and its poses out."""

import math
import time
from collections.abc import Callable, Collection
from functools import partial

from std_msgs.msg import Empty
from valet_parking.msg import ForecastArray, LotForecast, SightingArray
from valet_parking.msg import LotCount as LotCountMessage
from valet_parking.srv import ChooseSlot
from visualization_msgs.msg import MarkerArray

from park_core.arrays import NS_PER_S
from park_core.changes import compute_layer_period_s
from park_core.errors import InputError
from park_core.history import LotCount
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_pipeline import hub, vehicle
from park_pipeline.diagnostics import Diagnostic, MapperWatchdog, describe_error, merge_diagnostics
from park_pipeline.goal_log import GoalLog
from park_pipeline.interfaces import MapUpdate
from park_pipeline.lot_counts import LotCountPipeline
from park_pipeline.pipeline import CHOICE_PERIOD_S, FORECAST_PERIOD_S
from park_pipeline.site_predictor import load_site_history
from park_pipeline.site_switch import TAG_PARAMETERS
from park_predict.choice import Choice, ChoiceError, NoChoice
from park_predict.mission import Guidance, MissionError, Outcome
from park_ros.conversions import (
    Markers,
    Message,
    convert_inhibition,
    convert_observation,
    convert_request,
    convert_stamp,
    get_frame_id,
)
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode, run_node
from park_ros.nodes.common.guidance_publisher import GuidancePublisher
from park_ros.nodes.common.layer_follower import LayerFollower
from park_ros.nodes.common.lease_client import LeaseClient
from park_ros.nodes.common.mission_server import MissionServer
from park_ros.nodes.common.site_services import follow_site

SERVICE_NAME = "choose_slot"
FLOOR_COUNT_PERIOD_S = 60.0
IN_STANDBY = NoChoice("the predictor is not active", ChoiceError.INACTIVE)
RANKING_PARAMETERS = (
    "predictor.speed_m_per_s",
    "predictor.wasted_trip_s",
    "predictor.floor_change_s",
    "predictor.manoeuvre",
    *TAG_PARAMETERS,
)

type StageMethod = Callable[[int, float], Guidance]  # takes the ROS time in nanoseconds and the steady time in seconds


class VehicleRole:
    """Holds and publishes the vehicle's choice, and leases it from a hub if `site.namespace` names one."""

    lease_s = 0.0
    runtime_parameters = (*RANKING_PARAMETERS, "predictor.destination_m", "predictor.tags", "predictor.input_timeout_s")

    def __init__(self, node: SuiteNode) -> None:
        self.stage = vehicle.build_prediction_stage(node.settings, leases_from_hub=bool(node.settings.site.namespace))
        self.service_names = [SERVICE_NAME]
        self._node = node
        self._publisher = GuidancePublisher(node)
        self._missions = MissionServer(node, self.stage)
        self._goal_log = GoalLog()
        self._lease_client = LeaseClient(node, self.stage.policy.lease) if self.stage.policy.lease else None

    @property
    def choice(self) -> Choice | NoChoice:
        """The vehicle's current choice."""
        return self.stage.policy.choice

    def get_diagnostic(self) -> Diagnostic:
        """Return why slots are withheld, or why the choice is not leased."""
        choice, warnings = self.choice, self.stage.policy.warnings
        if isinstance(choice, NoChoice) and choice.code is ChoiceError.INTERNAL_ERROR:
            return Diagnostic(warnings, errors=["no slot can be chosen"])
        if isinstance(choice, NoChoice) and choice.code is ChoiceError.NO_CURRENT_VIEW:
            return Diagnostic([choice.reason, *warnings])
        return Diagnostic(warnings)

    def withdraw_choice(self, reason: NoChoice) -> None:
        """Offer no slot until the next choice, which is then made afresh."""
        self.run_step(lambda now_ns, _: self.stage.policy.withdraw_choice(reason, now_ns))

    def end_mission(self, reason: NoChoice) -> None:
        """Preempt the active goal of `park` or `leave`, if there is one, and withdraw the choice."""
        self._missions.end_goal(Outcome(MissionError.PREEMPTED, reason.reason))
        self.withdraw_choice(reason)

    def get_frame_pose(self, frame: str) -> Pose:
        """Return the pose of a request's `frame` in the layer's frame, or raise `InputError`."""
        return self.stage.policy.get_frame_pose(frame, "start")

    def check_layer(self) -> NoChoice | None:
        """Return None: a vehicle's selector refuses by itself when the mapper's views stop."""
        return None

    def run_step(self, method: StageMethod) -> None:
        """Call `method` and publish its guidance. If it fails, withdraw the choice, so that no stale one is latched."""
        now_ns = self._node.get_time_ns()
        self._missions.check_cancellation()
        try:
            guidance = method(now_ns, time.monotonic())
        except Exception as error:
            self._node.report_error("cannot choose a slot", error)
            reason = NoChoice(describe_error(error), ChoiceError.INTERNAL_ERROR)
            guidance = self.stage.policy.withdraw_choice(reason, now_ns)
            self._missions.end_goal(Outcome(MissionError.INTERNAL_ERROR, reason.reason))
        self._publisher.publish_guidance(guidance, self.stage.layer.frame)
        if guidance.progress:
            self._missions.publish_progress(guidance.progress)
        if change := self._goal_log.describe_change(guidance, self.stage.layer.slots.values()):
            self._node.get_logger().info(change)
        if self._lease_client and guidance.lease_request:
            self._lease_client.send_request(guidance.lease_request)


class HubRole:
    """Leases slots to the vehicles that ask, in the hub's frame or in any frame that is fixed to it."""

    choice = None
    runtime_parameters = (*RANKING_PARAMETERS, "mapper.stale_after_s")

    def __init__(self, node: SuiteNode) -> None:
        self.stage = hub.build_prediction_stage(node.settings, time.monotonic())
        self.lease_s = node.settings.site.lease_s
        self.transforms = TransformBuffer()
        self.service_names = node.list_hub_inputs(SERVICE_NAME)
        self._node = node
        node.follow_static_transforms(self.transforms)

    def get_diagnostic(self) -> Diagnostic:
        """Return the number of unexpired leases."""
        return Diagnostic(figures={"leases": len(self.stage.policy.leases.get_holders(time.monotonic()))})

    def withdraw_choice(self, reason: NoChoice) -> None:
        """Do nothing: a hub holds no choice, and its leases expire."""

    def end_mission(self, reason: NoChoice) -> None:
        """Do nothing: a hub offers no actions."""

    def get_frame_pose(self, frame: str) -> Pose:
        """Return the pose of a request's `frame` in the layer's frame, or raise `InputError`."""
        layer_frame = self.stage.layer.frame
        if frame == layer_frame:
            return Pose.planar()
        if not self.transforms.are_connected(frame, layer_frame):
            raise InputError(f"the start must be given in '{layer_frame}', not in '{frame}'")
        return self.transforms.lookup_transform(layer_frame, frame)

    def check_layer(self) -> NoChoice | None:
        """Return why requests cannot be answered, or None if the copy of the layer is current."""
        if self.stage.layer.is_current and self._node.count_publishers("slot_changes"):
            return None
        return NoChoice("the hub's mapper is not running", ChoiceError.NO_LAYER)

    def run_step(self, method: StageMethod) -> None:
        """Call `method`. A hub's guidance is always empty."""
        method(self._node.get_time_ns(), time.monotonic())


class AvailabilityPredictorNode(SuiteNode):
    """Forecasts slots and lots, and answers `choose_slot`, for a vehicle or for a hub."""

    def __init__(self) -> None:
        super().__init__("availability_predictor")
        self._role = self._role_class(self)
        self._stage = self._role.stage
        self._stage.layer.frame = self.settings.frames.map
        self._lots = LotCountPipeline(self.settings)
        self._markers = Markers(self.messages, self.settings)
        self._forecast_published_s = -math.inf
        self._forecast_publisher = self.create_publisher(ForecastArray, "forecasts", qos.LATCHED)
        self._marker_publisher = self.create_publisher(MarkerArray, "forecast_markers", qos.LATCHED)
        self._lot_forecast_publisher = self.create_publisher(LotForecast, "lot_forecasts", qos.CHANGES)
        on_layer_update = partial(self._apply_update, MapUpdate())
        LayerFollower(self, self.create_guarded_subscription, on_layer_update, self._stage.layer)
        self.create_guarded_subscription(SightingArray, "sightings", self._on_sightings, qos.SIGHTINGS)
        self.create_guarded_subscription(LotCountMessage, "lot_counts", self._on_lot_count, qos.STREAM)
        for service_name in self._role.service_names:
            self.create_service(ChooseSlot, service_name, self._on_request)
        self.create_steady_timer(CHOICE_PERIOD_S, self._advance_time)
        self.create_steady_timer(CHOICE_PERIOD_S, self._publish_lot_forecasts)
        self.create_steady_timer(FORECAST_PERIOD_S, self._publish_forecast)
        self.create_steady_timer(FLOOR_COUNT_PERIOD_S, self._count_floors)
        self._watchdog = MapperWatchdog(time.monotonic())
        self.create_guarded_subscription(Empty, "mapper_heartbeat", self._on_heartbeat, qos.HEARTBEAT)
        if self._role_class is VehicleRole:
            follow_site(self, self._on_site_switch)
        if not self.settings.autostart:
            self._role.withdraw_choice(IN_STANDBY)

    def list_runtime_parameters(self) -> Collection[str]:
        """Return the parameters of the ranking and of the vehicle's own request."""
        return self._role_class.runtime_parameters

    def on_settings_change(self, previous: Settings) -> None:
        """Rank by the new settings. A new destination also ends the preference for the held slot."""
        self._stage.predictor.apply_settings(self.settings)
        if self.settings.predictor.destination_m != previous.predictor.destination_m:
            self._role.withdraw_choice(NoChoice("predictor.destination_m has changed", ChoiceError.CHOICE_CHANGED))

    def on_activity_change(self) -> None:
        """In standby, withdraw the choice and discard the copy of the layer, which is no longer updated."""
        self._watchdog = MapperWatchdog(time.monotonic())
        if not self.is_active:
            self._role.end_mission(IN_STANDBY)
            self._stage.layer.clear()
            self.guard_callback("cannot withdraw the forecasts", self._publish_forecast)()

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the status of the mapper, the choice or the leases, the lot counts, and training on history."""
        mapper = self._watchdog.build_diagnostic(time.monotonic())
        figures = {"recalling": float(bool(self._stage.predictor.availability.backlog))}
        return [merge_diagnostics(mapper, Diagnostic(self._lots.warnings, figures), self._role.get_diagnostic())]

    @property
    def _role_class(self) -> type[HubRole] | type[VehicleRole]:
        return HubRole if self.settings.site.hub else VehicleRole

    def _on_heartbeat(self, message: Message) -> None:
        self._watchdog.last_heartbeat_s = time.monotonic()

    def _on_site_switch(self) -> None:
        self._role.end_mission(NoChoice("the site has changed", ChoiceError.CHOICE_CHANGED))
        self._stage.predictor.reset_site(self.settings)
        self._lots = LotCountPipeline(self.settings)
        load_site_history(self._stage.predictor, self.settings.site)

    def _apply_update(self, update: MapUpdate) -> None:
        self._role.run_step(partial(self._stage.update_guidance, update))

    def _advance_time(self) -> None:
        self._role.run_step(self._stage.advance_time)

    def _on_sightings(self, message: Message) -> None:
        self._apply_update(MapUpdate(observation=convert_observation(message), inhibition=convert_inhibition(message)))

    def _on_request(self, request: Message, response: Message) -> Message:
        frame = get_frame_id(request.start) or self._stage.layer.frame
        header = self.messages.build_header(frame, self.get_time_ns())
        ranking: list[Choice] | NoChoice
        try:
            if refusal := self._role.check_layer() if self.is_active else IN_STANDBY:
                ranking = refusal
            else:
                ranking = self._rank_slots(request, frame)
                response.lease_s = self._role.lease_s
        except InputError as error:
            ranking = NoChoice(str(error), ChoiceError.INVALID_REQUEST)
        except Exception as error:
            self.report_error("cannot answer choose_slot", error)
            ranking = NoChoice(describe_error(error), ChoiceError.INTERNAL_ERROR)
        if isinstance(ranking, NoChoice):
            response.choice = self.messages.build_choice(ranking, header)
        else:
            response.ranking = [self.messages.build_choice(choice, header) for choice in ranking]
            response.choice = response.ranking[0]
        return response

    def _rank_slots(self, message: Message, frame: str) -> list[Choice] | NoChoice:
        """Answer a `ChooseSlot` request that is given in `frame`, with choices in that frame."""
        frame_pose = self._role.get_frame_pose(frame)
        request = convert_request(message, frame, frame_pose, self.settings.vehicle)
        ranking = self._stage.policy.rank_slots(request, message.holder, self.get_time_ns(), time.monotonic())
        if isinstance(ranking, NoChoice):
            return ranking
        return [choice.transformed(frame_pose.inverse()) for choice in ranking]

    def _publish_forecast(self) -> None:
        slots, frame, now_ns = self._stage.layer.slots.values(), self._stage.layer.frame, self.get_time_ns()
        if time.monotonic() - self._forecast_published_s < compute_layer_period_s(len(slots), 0):
            return
        forecast = self._stage.compute_forecast(now_ns)
        self._forecast_published_s = time.monotonic()
        header = self.messages.build_header(frame, now_ns)
        self._forecast_publisher.publish(self.messages.build_forecast(forecast, header))
        if self._marker_publisher.get_subscription_count():
            latest = self._stage.predictor.latest_observation
            pose = latest.viewpoint if latest else None
            markers = self._markers.build_forecast_markers(slots, forecast, self._role.choice, frame, pose)
            self._marker_publisher.publish(markers)

    def _on_lot_count(self, message: Message) -> None:
        count = LotCount(message.lot, convert_stamp(message.header.stamp) / NS_PER_S, message.free, message.capacity)
        self._lots.add_count(count, self.get_time_ns())
        self._publish_lot_forecasts()

    def _count_floors(self) -> None:
        slots = self._stage.layer.slots.values()
        self._lots.add_floor_counts(self._stage.predictor.estimate_floor_counts(slots, self.get_time_ns()))

    def _publish_lot_forecasts(self) -> None:
        for forecast in self._lots.pop_forecasts():
            self._lot_forecast_publisher.publish(self.messages.build_lot_forecast(forecast))


def main() -> None:
    """Run the node."""
    run_node(AvailabilityPredictorNode)


if __name__ == "__main__":
    main()
