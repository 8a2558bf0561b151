"""Parks with Autoware's routing API. Run it with `python3 examples/autoware_client.py`.

It sets routes and requests stop mode. It never engages: an operator does that after each new route.
"""

from autoware_adapi_v1_msgs.msg import RouteState
from autoware_adapi_v1_msgs.srv import ChangeOperationMode, ClearRoute, SetRoutePoints
from geometry_msgs.msg import PoseStamped
from park_client import ParkClient, run_client
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from valet_parking.action import Park

RETRY_PERIOD_S = 0.5


class AutowareClient(ParkClient):
    """Sets a route if there is none, and changes it otherwise. If that is refused, it stops and starts afresh."""

    def __init__(self, **node_options: object) -> None:
        """`node_options` are passed to `Node`."""
        super().__init__("autoware_park_client", **node_options)
        self._set_client = self.create_client(SetRoutePoints, "/api/routing/set_route_points")
        self._change_client = self.create_client(SetRoutePoints, "/api/routing/change_route_points")
        self._clear_client = self.create_client(ClearRoute, "/api/routing/clear_route")
        self._stop_client = self.create_client(ChangeOperationMode, "/api/operation_mode/change_to_stop")
        self._route_state = RouteState.UNKNOWN
        self._unsent: SetRoutePoints.Request | None = None
        self._is_refused = False
        self._call: Future | None = None
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(RouteState, "/api/routing/state", self._on_route_state, latched)
        self.create_timer(RETRY_PERIOD_S, self._send_route)

    def select_slot_pose(self, feedback: Park.Feedback) -> PoseStamped:
        """Return the goal pose: Autoware's freespace planner plans the whole manoeuvre."""
        return PoseStamped(header=feedback.choice.header, pose=feedback.choice.goal)

    def drive_to(self, target: PoseStamped) -> None:
        """Route to `target` as soon as the routing state allows."""
        self._unsent = SetRoutePoints.Request(header=target.header, goal=target.pose)
        self._send_route()

    def stop_vehicle(self) -> None:
        """Request stop mode. Autoware refuses to clear a route while the vehicle drives along it."""
        self._unsent = None
        self._stop_client.call_async(ChangeOperationMode.Request())

    def _on_route_state(self, message: RouteState) -> None:
        self._route_state = message.state

    def _send_route(self) -> None:
        request, state = self._unsent, self._route_state
        if request is None or (self._call and not self._call.done()):
            return
        if state == RouteState.ARRIVED or (state == RouteState.SET and self._is_refused):
            self._call = self._clear_client.call_async(ClearRoute.Request())
        elif state in (RouteState.UNSET, RouteState.SET):
            client = self._set_client if state == RouteState.UNSET else self._change_client
            self._call = client.call_async(request)
            self._call.add_done_callback(lambda response: self._on_response(request, response))

    def _on_response(self, request: SetRoutePoints.Request, response: Future) -> None:
        status = response.result().status
        self._is_refused = not status.success
        if self._is_refused:
            self.get_logger().warning(f"Autoware has refused the route: {status.message}")
            self._stop_client.call_async(ChangeOperationMode.Request())
        elif request is self._unsent:
            self._unsent = None


if __name__ == "__main__":
    run_client(AutowareClient)
