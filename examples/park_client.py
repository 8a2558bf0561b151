"""The part that both example clients share: it sends one `Park` goal, and turns its feedback into planner goals."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from valet_parking.action import Park

FEEDBACK_TIMEOUT_S = 1.0
RESPONSE_TIMEOUT_S = 2.0
MIN_GOAL_STEP_M = 0.15  # planners restart on every goal, so smaller corrections are not sent
MIN_SEARCH_STEP_M = 2.0


class ParkClient(Node, ABC):
    """Commands a planner through `drive_to` and `stop_vehicle`. It stops the vehicle whenever there is no route."""

    def __init__(self, name: str, **node_options: object) -> None:
        """`node_options` are passed to `Node`."""
        super().__init__(name, **node_options)
        self.result: Park.Result | None = None
        self._target: PoseStamped | None = None
        self._goal_response: Future | None = None
        self._park_client = ActionClient(self, Park, "/parking/park")
        self._watchdog = self.create_timer(FEEDBACK_TIMEOUT_S, self._on_silence)

    @abstractmethod
    def select_slot_pose(self, feedback: Park.Feedback) -> PoseStamped:
        """Return the pose to drive to while there is a committed slot."""

    @abstractmethod
    def drive_to(self, target: PoseStamped) -> None:
        """Replace the planner's goal by `target`."""

    @abstractmethod
    def stop_vehicle(self) -> None:
        """Withdraw the planner's goal."""

    def cancel_parking(self) -> Future | None:
        """Stop the vehicle, and return the pending cancellation of the `Park` goal, if it is still running."""
        self._set_target(None, 0.0)
        if self.result or not (self._goal_response and self._goal_response.done()):
            return None
        return self._goal_response.result().cancel_goal_async()

    def _on_silence(self) -> None:
        self._set_target(None, 0.0)
        if self._goal_response is None and self._park_client.server_is_ready():
            self._goal_response = self._park_client.send_goal_async(Park.Goal(), self._on_feedback)
            self._goal_response.add_done_callback(
                lambda response: response.result().get_result_async().add_done_callback(self._on_result)
            )

    def _on_feedback(self, message: Park.Impl.FeedbackMessage) -> None:
        feedback = message.feedback
        self._watchdog.reset()
        if self.result or not feedback.route.poses:
            self._set_target(None, 0.0)
        elif feedback.choice.available:
            self._set_target(self.select_slot_pose(feedback), MIN_GOAL_STEP_M)
        else:
            self._set_target(feedback.route.poses[-1], MIN_SEARCH_STEP_M)

    def _on_result(self, response: Future) -> None:
        self.result = response.result().result
        self._set_target(None, 0.0)
        self.get_logger().info(self.result.error_msg or f"parked in slot {self.result.slot_id}")

    def _set_target(self, target: PoseStamped | None, min_step_m: float) -> None:
        previous = self._target
        if target and (previous is None or math.dist(_get_xy(target), _get_xy(previous)) > min_step_m):
            self._target = target
            self.drive_to(target)
        elif previous and target is None:
            self._target = None
            self.stop_vehicle()


def run_client(create_client: Callable[[], ParkClient]) -> None:
    """Run a client until its goal ends. Ctrl-C stops the vehicle and cancels the goal."""
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # rclpy's handler would shut down before that
    client = create_client()
    try:
        while client.result is None:
            rclpy.spin_once(client, timeout_sec=0.1)
    except KeyboardInterrupt:
        pass
    finally:
        cancellation = client.cancel_parking() or Future()
        rclpy.spin_until_future_complete(client, cancellation, timeout_sec=RESPONSE_TIMEOUT_S)
        rclpy.shutdown()


def _get_xy(stamped: PoseStamped) -> tuple[float, float]:
    return stamped.pose.position.x, stamped.pose.position.y
