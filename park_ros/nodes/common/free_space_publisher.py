"""Publishes the free-space grid around the vehicle: latched in full, and as updates in between."""

import math
import time

from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid

from park_core.free_space import FreeSpaceGrid
from park_ros.conversions import FREE_SPACE_TOPIC, FREE_SPACE_UPDATES_TOPIC, FreeSpaceMessages, Message
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode

FULL_GRID_PERIOD_S = 5.0  # the longest for which a late subscriber lacks earlier updates


class FreeSpacePublisher:
    """The publishers of `free_space` and `free_space_updates`."""

    def __init__(self, node: SuiteNode) -> None:
        self._messages = FreeSpaceMessages(node.messages, node.settings.mapper.floor_height_m)
        self._publishers = {
            FREE_SPACE_TOPIC: node.create_publisher(OccupancyGrid, FREE_SPACE_TOPIC, qos.LATCHED),
            FREE_SPACE_UPDATES_TOPIC: node.create_publisher(OccupancyGridUpdate, FREE_SPACE_UPDATES_TOPIC, qos.STREAM),
        }
        self._full_grid_s = -math.inf
        self._unlatched: tuple[FreeSpaceGrid, Message] | None = None  # the newest grid, if it was sent as an update

    def publish_grid(self, grid: FreeSpaceGrid | None, header: Message) -> None:
        """Publish a new `grid`. Call it periodically without one too, so that the latched grid catches up."""
        is_full_due = time.monotonic() - self._full_grid_s >= FULL_GRID_PERIOD_S
        if grid is None:
            if self._unlatched is None or not is_full_due:
                return
            grid, header = self._unlatched
        if encoded := self._messages.encode_grid(grid, header, is_full_due):
            topic, message = encoded
            self._publishers[topic].publish(message)
            self._unlatched = grid, header
            if topic == FREE_SPACE_TOPIC:
                self._full_grid_s = time.monotonic()
                self._unlatched = None
