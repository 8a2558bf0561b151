"""The servers of the actions `park` and `leave`."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from valet_parking.action import Leave, Park

from park_core.errors import InputError
from park_pipeline.diagnostics import describe_error
from park_pipeline.pipeline import PredictionStage
from park_predict.mission import MissionError, Outcome, Progress, SlotSelector
from park_ros.conversions import (
    FREE_SPACE_TOPIC,
    FREE_SPACE_UPDATES_TOPIC,
    FreeSpaceFollower,
    Message,
    build_leave_feedback_fields,
    build_park_feedback_fields,
    build_result_fields,
    convert_park_goal,
    convert_pick_up,
    get_frame_id,
)
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode

FEEDBACK_PERIOD_S = 0.2  # a change of phase, or a release, is sent at once


class _SteppedActionServer(ActionServer):
    """A server whose goals stay executing until `finish_goal`.

    An execute callback would have to await the outcome, and `EventsExecutor` keeps polling a waiting coroutine.
    """

    def __init__(self, node: SuiteNode, action_type: Any, name: str, on_goal: Callable[..., None]) -> None:
        super().__init__(
            node,
            action_type,
            name,
            lambda _: action_type.Result(),
            handle_accepted_callback=partial(on_goal, self),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def notify_execute(self, goal_handle: ServerGoalHandle, execute_callback: object) -> None:
        """Do nothing: `finish_goal` supplies the result."""

    def finish_goal(self, handle: ServerGoalHandle, outcome: Outcome) -> None:
        """Move the goal to its terminal state, and send its result."""
        if outcome.error is MissionError.NONE:
            handle.succeed()
        elif outcome.error is MissionError.CANCELLED:
            handle.canceled()
        else:
            handle.abort()
        result = self.action_type.Result(**build_result_fields(outcome))
        super().notify_execute(handle, lambda _: result)


@dataclass
class _ActiveGoal:
    server: _SteppedActionServer
    handle: ServerGoalHandle
    reported_state: tuple[int, int] | None = None  # the phase and the release count
    reported_s: float = -math.inf


class MissionServer:
    """Runs one goal at a time on the stage's selector, and feeds its router the free-space grid.

    It also publishes the goal's route on `route`, for viewers.
    """

    def __init__(self, node: SuiteNode, stage: PredictionStage[SlotSelector]) -> None:
        self._node = node
        self._stage = stage
        self._goal: _ActiveGoal | None = None
        self._free_space = FreeSpaceFollower(node.settings.mapper.floor_height_m)
        self._route_publisher = node.create_publisher(Path, "route", qos.LATCHED)
        node.create_guarded_subscription(OccupancyGrid, FREE_SPACE_TOPIC, self._on_free_space, qos.LATCHED)
        node.create_guarded_subscription(OccupancyGridUpdate, FREE_SPACE_UPDATES_TOPIC, self._on_free_space, qos.STREAM)
        self._servers = [
            _SteppedActionServer(node, Park, "park", self._on_goal),
            _SteppedActionServer(node, Leave, "leave", self._on_goal),
        ]

    def check_cancellation(self) -> None:
        """End the active goal if its client has cancelled it."""
        if self._goal and self._goal.handle.is_cancel_requested:
            self.end_goal(Outcome(MissionError.CANCELLED, "the client has cancelled the goal"))

    def publish_progress(self, progress: Progress) -> None:
        """Send `progress` as the active goal's feedback, and end the goal if it has an outcome."""
        goal, now_s = self._goal, time.monotonic()
        if goal is None:
            return
        state = progress.phase.value, len(progress.releases)
        if state != goal.reported_state or now_s - goal.reported_s >= FEEDBACK_PERIOD_S:
            goal.reported_state, goal.reported_s = state, now_s
            messages = self._node.messages
            header = messages.build_header(self._stage.layer.frame, self._node.get_time_ns())
            if goal.server.action_type is Park:
                feedback = Park.Feedback(**build_park_feedback_fields(messages, progress, header))
            else:
                feedback = Leave.Feedback(**build_leave_feedback_fields(messages, progress, header))
            goal.handle.publish_feedback(feedback)
            self._route_publisher.publish(feedback.route)
        if progress.outcome:
            self.end_goal(progress.outcome)

    def end_goal(self, outcome: Outcome) -> None:
        """Stop the mission and end the active goal with `outcome`, if there is one."""
        self._stage.policy.stop_mission()
        self._resolve_goal(outcome)

    def _resolve_goal(self, outcome: Outcome) -> None:
        if self._goal:
            self._goal.server.finish_goal(self._goal.handle, outcome)
            self._goal = None
            header = self._node.messages.build_header(self._stage.layer.frame, self._node.get_time_ns())
            self._route_publisher.publish(Path(header=header))

    def _on_goal(self, server: _SteppedActionServer, handle: ServerGoalHandle) -> None:
        """Every goal is accepted, because a rejection carries no reason. An invalid one leaves the active one alone."""
        handle.execute()
        if not self._node.is_active:
            server.finish_goal(handle, Outcome(MissionError.PREEMPTED, "the predictor is not active"))
            return
        start_mission = self._start_park if server.action_type is Park else self._start_leave
        try:
            start_mission(handle.request)
        except InputError as error:
            server.finish_goal(handle, Outcome(MissionError.INVALID_GOAL, str(error)))
        except Exception as error:
            self._node.report_error("cannot start a mission", error)
            server.finish_goal(handle, Outcome(MissionError.INTERNAL_ERROR, describe_error(error)))
        else:
            self._resolve_goal(Outcome(MissionError.PREEMPTED, "a newer goal has replaced this one"))
            self._goal = _ActiveGoal(server, handle)

    def _start_park(self, goal: Message) -> None:
        frame_pose = self._stage.policy.get_frame_pose(get_frame_id(goal.destination), "destination")
        request = convert_park_goal(goal, frame_pose, self._node.settings.vehicle)
        self._stage.policy.start_parking(request, goal.slot_id, self._node.get_time_ns())

    def _start_leave(self, goal: Message) -> None:
        frame_pose = self._stage.policy.get_frame_pose(get_frame_id(goal.pick_up), "pick_up")
        self._stage.policy.start_leaving(convert_pick_up(goal, frame_pose))

    def _on_free_space(self, message: Message) -> None:
        self._stage.predictor.ranker.router.grid = self._free_space.add_message(message)
