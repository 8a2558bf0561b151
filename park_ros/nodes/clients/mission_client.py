"""Sends one goal of `park` or `leave`, and follows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.action import ActionClient

from park_core.errors import InputError
from park_predict.mission import Outcome
from park_ros.conversions import Message, convert_result
from park_ros.nodes.clients.client import ClientNode

RESPONSE_TIMEOUT_S = 10.0


class ActiveGoal:
    """A goal of the action `name` that its server has accepted. Feedback arrives while `node` spins."""

    def __init__(
        self, node: ClientNode, action_type: Any, name: str, goal: Message, on_feedback: Callable[[Message], None]
    ) -> None:
        self._node = node
        self._name = name
        self._client = ActionClient(node, action_type, name)
        self._wait_for_server(self._client.server_is_ready)
        accepted = self._client.send_goal_async(goal, lambda message: on_feedback(message.feedback))
        self._wait_for_server(accepted.done)
        self._handle = accepted.result()
        self._result = self._handle.get_result_async()

    def get_outcome(self) -> Outcome | None:
        """Return how the goal has ended, or None while it runs. Raise `InputError` if the server has gone."""
        self._wait_for_server(lambda: self._result.done() or self._client.server_is_ready())
        return convert_result(self._result.result().result) if self._result.done() else None

    def wait_for_outcome(self) -> Outcome:
        """Spin until the goal has ended."""
        while (outcome := self.get_outcome()) is None:
            self._node.spin_until(self._result.done, RESPONSE_TIMEOUT_S / 10)
        return outcome

    def cancel_goal(self) -> None:
        """Cancel the goal, unless it has ended."""
        if not self._result.done() and self._client.server_is_ready():
            self._node.spin_until(self._handle.cancel_goal_async().done, RESPONSE_TIMEOUT_S)

    def _wait_for_server(self, condition: Callable[[], object]) -> None:
        if not self._node.spin_until(condition, RESPONSE_TIMEOUT_S):
            name = self._node.resolve_topic_name(self._name)
            raise InputError(f"no action server answers at {name}; is `park run` running?")


@contextmanager
def open_goal(
    node: ClientNode, action_type: Any, name: str, goal: Message, on_feedback: Callable[[Message], None]
) -> Iterator[ActiveGoal]:
    """Send `goal`, and cancel it if the block ends before it does."""
    active_goal = ActiveGoal(node, action_type, name, goal, on_feedback)
    try:
        yield active_goal
    finally:
        active_goal.cancel_goal()
