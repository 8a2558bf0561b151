"""Routes Autoware to the chosen slot, and stops the vehicle when that choice ends. See docs/autoware.md."""

import time
from collections.abc import Callable
from typing import Any

CHOICE_TIMEOUT_S = 1.0
SERVICE_TIMEOUT_S = 2.0
POLL_PERIOD_S = 0.1
STOP_SERVICE = "/api/operation_mode/change_to_stop"
CLEAR_SERVICE = "/api/routing/clear_route"
ROUTE_SERVICE = "/api/routing/set_route_points"


class GoalRelay:
    """Keeps Autoware's route equal to the choice. It never engages the vehicle.

    `call_service(name, **request_fields)` returns whether the call succeeded.
    """

    def __init__(self, call_service: Callable[..., bool]) -> None:
        self._call_service = call_service
        self._routed_slot_id = 0
        self._must_cancel = False

    def update_route(self, choice: Any, age_s: float) -> None:
        """Follow `choice`, the last `SlotChoice`, received `age_s` ago. Failed calls are retried at the next update."""
        is_valid = choice.available and choice.header.frame_id == "map" and age_s <= CHOICE_TIMEOUT_S
        slot_id = choice.slot.id if is_valid else 0
        if slot_id != self._routed_slot_id:
            self._routed_slot_id = 0
            self._must_cancel = True
        if self._must_cancel:
            # Autoware refuses to clear a route while it drives along it, and to set one before that.
            if not (self._call_service(STOP_SERVICE) and self._call_service(CLEAR_SERVICE)):
                return
            self._must_cancel = False
        if slot_id and not self._routed_slot_id:
            if self._call_service(ROUTE_SERVICE, header=choice.header, goal=choice.goal):
                self._routed_slot_id = slot_id
            else:
                self._must_cancel = True  # a call that timed out may still take effect


def main() -> None:
    """Run the relay as the node `autoware_relay`."""
    import rclpy
    from autoware_adapi_v1_msgs.srv import ChangeOperationMode, ClearRoute, SetRoutePoints
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from valet_parking.msg import SlotChoice

    rclpy.init()
    node = rclpy.create_node("autoware_relay")
    service_types = {STOP_SERVICE: ChangeOperationMode, CLEAR_SERVICE: ClearRoute, ROUTE_SERVICE: SetRoutePoints}
    clients = {name: node.create_client(service_type, name) for name, service_type in service_types.items()}
    choice = SlotChoice()
    received_s = 0.0

    def store_choice(message: Any) -> None:
        nonlocal choice, received_s
        choice = message
        received_s = time.monotonic()

    def call_service(name: str, **request_fields: Any) -> bool:
        future = clients[name].call_async(service_types[name].Request(**request_fields))
        rclpy.spin_until_future_complete(node, future, timeout_sec=SERVICE_TIMEOUT_S)
        if future.done() and future.result().status.success:
            return True
        reason = future.result().status.message if future.done() else f"no response in {SERVICE_TIMEOUT_S} s"
        node.get_logger().warning(f"{name} failed: {reason}", throttle_duration_sec=1.0)
        clients[name].remove_pending_request(future)
        return False

    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(SlotChoice, "/parking/chosen_slot", store_choice, latched)
    relay = GoalRelay(call_service)
    while rclpy.ok():
        rclpy.spin_once(node, timeout_sec=POLL_PERIOD_S)
        relay.update_route(choice, time.monotonic() - received_s)


if __name__ == "__main__":
    main()
