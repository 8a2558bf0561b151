"""Parks with Nav2. THIS MOVES THE VEHICLE. Run it with `python3 examples/nav2_client.py`."""

from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from park_client import ParkClient, run_client
from rclpy.action import ActionClient
from rclpy.task import Future
from valet_parking.action import Park


class Nav2Client(ParkClient):
    """Sends the staging pose and then the goal pose to `navigate_to_pose`, where a new goal preempts the last."""

    def __init__(self, **node_options: object) -> None:
        """`node_options` are passed to `Node`."""
        super().__init__("nav2_park_client", **node_options)
        self._navigator = ActionClient(self, NavigateToPose, "navigate_to_pose")
        self._navigation: Future | None = None

    def select_slot_pose(self, feedback: Park.Feedback) -> PoseStamped:
        """Return the end of the route: the staging pose while driving, and the goal pose while entering."""
        return feedback.route.poses[-1]

    def drive_to(self, target: PoseStamped) -> None:
        """Send `target` to the navigator."""
        self._navigation = self._navigator.send_goal_async(NavigateToPose.Goal(pose=target))

    def stop_vehicle(self) -> None:
        """Cancel the last navigation goal, as soon as the navigator has answered it."""
        if self._navigation:
            self._navigation.add_done_callback(_cancel_navigation)


def _cancel_navigation(response: Future) -> None:
    if response.result().accepted:
        response.result().cancel_goal_async()


if __name__ == "__main__":
    run_client(Nav2Client)
