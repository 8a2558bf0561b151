"""Carries a vehicle's lease requests to the hub's `choose_slot` service."""

from rclpy.task import Future
from valet_parking.srv import ChooseSlot

from park_core.errors import InputError
from park_predict.choice import NoChoice, Request
from park_predict.mission import NO_RESPONSE, LeaseRenewer
from park_ros.conversions import convert_lease_response
from park_ros.nodes.common.base import SuiteNode


class LeaseClient:
    """Sends the requests of a `LeaseRenewer`, one at a time, and passes it the responses."""

    def __init__(self, node: SuiteNode, renewer: LeaseRenewer) -> None:
        self._node = node
        self._renewer = renewer
        self._client = node.create_client(ChooseSlot, node.resolve_hub_input("choose_slot"))
        self._pending: Future | None = None

    def send_request(self, request: Request) -> None:
        """Send `request` under the node's name, and abandon any earlier request."""
        if self._pending:
            self._client.remove_pending_request(self._pending)
            self._pending = None
        if not self._client.service_is_ready():
            self._renewer.add_response(NoChoice(NO_RESPONSE), lease_s=0.0)
            return
        header = self._node.messages.build_header(self._renewer.frame, self._node.get_time_ns())
        fields = self._node.messages.build_request_fields(request, header)
        holder = self._node.get_fully_qualified_name()
        self._pending = self._client.call_async(ChooseSlot.Request(**fields, holder=holder))
        self._pending.add_done_callback(self._node.guard_callback("skipped the hub's response", self._on_response))

    def _on_response(self, future: Future) -> None:
        response = future.result()
        if future is not self._pending:
            return
        self._pending = None
        try:
            self._renewer.add_response(*convert_lease_response(response))
        except InputError as error:
            self._renewer.add_response(NoChoice(f"the hub's response is invalid: {error}"), lease_s=0.0)
