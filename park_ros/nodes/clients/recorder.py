"""Subscribes to the running suite's outputs, and stores those that a report shows."""

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from valet_parking.msg import ForecastArray, SightingArray, SlotChoice
from valet_parking.srv import ChooseSlot

from park_core.errors import InputError
from park_core.free_space import UNKNOWN, FreeSpaceGrid, TileKey
from park_pipeline.drive_record import DriveRecord
from park_predict.choice import get_slot_id
from park_ros.conversions import (
    FREE_SPACE_TOPIC,
    FREE_SPACE_UPDATES_TOPIC,
    FreeSpaceFollower,
    Message,
    convert_choice,
    convert_forecast,
    convert_observation,
    convert_stamp,
    decode_image_message,
)
from park_ros.nodes.clients.client import ClientNode
from park_ros.nodes.common import qos
from park_ros.nodes.common.layer_follower import LayerFollower

FINAL_OUTPUT_WAIT_S = 1.5  # longer than the nodes' slowest publishing period
RESPONSE_TIMEOUT_S = 10.0


class Recorder:
    """Fills `record` from the topics in the namespace of `node`."""

    def __init__(self, node: ClientNode, record: DriveRecord) -> None:
        self._node = node
        self._record = record
        self._warnings: dict[str, str] = {}  # by diagnostic status name
        self._choose_slot_client = node.create_client(ChooseSlot, "choose_slot")
        node.create_subscription(SightingArray, "sightings", self._on_sightings, qos.STREAM)
        self._layer = LayerFollower(node, node.create_subscription)
        node.create_subscription(ForecastArray, "forecasts", self._on_forecast, qos.LATCHED)
        node.create_subscription(SlotChoice, "chosen_slot", self._on_choice, qos.LATCHED)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, qos.STREAM)
        node.create_subscription(Image, "debug/ground", self._on_view, qos.DEBUG_IMAGE)
        self._free_space = FreeSpaceFollower(record.settings.mapper.floor_height_m)
        self._tiles: dict[TileKey, FreeSpaceGrid] = {}  # the grid covers only the vehicle's surroundings
        node.create_subscription(OccupancyGrid, FREE_SPACE_TOPIC, self._on_free_space, qos.LATCHED)
        node.create_subscription(OccupancyGridUpdate, FREE_SPACE_UPDATES_TOPIC, self._on_free_space, qos.STREAM)

    def is_suite_ready(self) -> bool:
        """Return whether all three nodes have been discovered."""
        has_publishers = all(self._node.count_publishers(topic) for topic in ("detections", "slots"))
        return has_publishers and bool(self._choose_slot_client.service_is_ready())

    def finish_recording(self) -> None:
        """Wait for the last layer, and request the best slot."""
        warnings = dict(self._warnings)  # copied now, since the nodes soon warn that the cameras have stopped
        self._node.spin_for_duration(FINAL_OUTPUT_WAIT_S)
        self._record.slots = sorted(self._layer.slots, key=lambda slot: slot.id)
        self._record.free_space = [tile for tile in self._tiles.values() if tile.cells.max() > UNKNOWN]
        if not self._record.views:  # the later warnings may say why
            warnings = self._warnings | warnings
        self._record.warnings += warnings.values()
        future = self._choose_slot_client.call_async(ChooseSlot.Request(held_id=get_slot_id(self._record.choice)))
        if not self._node.spin_until(future.done, RESPONSE_TIMEOUT_S):
            raise InputError(f"availability_predictor did not answer choose_slot within {RESPONSE_TIMEOUT_S:g} s")
        self._record.choice = convert_choice(future.result().choice)

    def _on_diagnostics(self, message: Message) -> None:
        for status in message.status:
            if status.level == DiagnosticStatus.OK:
                self._warnings.pop(status.name, None)
            elif status.name.startswith(self._node.get_namespace()) and not status.hardware_id:
                self._warnings[status.name] = f"{status.name}: {status.message}"

    def _on_sightings(self, message: Message) -> None:
        self._record.add_observation(convert_observation(message))

    def _on_free_space(self, message: Message) -> None:
        if grid := self._free_space.add_message(message):
            self._tiles.update((tile.tile_key, tile) for tile in grid.split_into_tiles())

    def _on_choice(self, message: Message) -> None:
        self._record.add_choice(convert_stamp(message.header.stamp), convert_choice(message))

    def _on_forecast(self, message: Message) -> None:
        self._record.forecast = convert_forecast(message)

    def _on_view(self, message: Message) -> None:
        self._record.add_image(convert_stamp(message.header.stamp), decode_image_message(message))
