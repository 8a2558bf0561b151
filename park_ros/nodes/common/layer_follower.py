"""Maintains a copy of the slot layer from the mapper's topics."""

from collections.abc import Callable, Collection
from typing import Any

from rclpy.node import Node
from valet_parking.msg import SlotArray, SlotChanges

from park_core.changes import LayerCopy
from park_core.enums import SlotState
from park_core.slot import Slot
from park_ros.conversions import Message, convert_changes, convert_slots, get_frame_id
from park_ros.nodes.common import qos


class LayerFollower:
    """Follows `slot_changes`. It subscribes to `slots` only to resynchronise, since a large layer is slow to read."""

    def __init__(
        self,
        node: Node,
        subscribe: Callable[..., Any],
        on_update: Callable[[], None] = lambda: None,
        layer: LayerCopy | None = None,
    ) -> None:
        """`subscribe` has the signature of `Node.create_subscription`. `on_update` is called after each message."""
        self._node = node
        self._subscribe = subscribe
        self._on_update = on_update
        self._layer = layer or LayerCopy()
        self._full_layer_subscription = subscribe(SlotArray, "slots", self._on_full_layer, qos.LATCHED)
        subscribe(SlotChanges, "slot_changes", self._on_changes, qos.CHANGES)

    @property
    def frame(self) -> str:
        """The layer's frame, or an empty string before the first message."""
        return self._layer.frame

    @property
    def slots(self) -> Collection[Slot]:
        """The layer's slots. There are none unless the copy is current."""
        return self._layer.slots.values()

    @property
    def is_current(self) -> bool:
        """Whether the copy has every update that the mapper has published."""
        return self._layer.is_current

    def is_vacant(self, slot_id: int) -> bool:
        """Return whether the layer has a vacant slot with `slot_id`."""
        return slot_id in self._layer.slots and self._layer.slots[slot_id].state is SlotState.VACANT

    def _on_full_layer(self, message: Message) -> None:
        if not self._layer.is_current:
            self._layer.take_whole(message.number, convert_slots(message))
            self._layer.frame = get_frame_id(message)
            self._on_update()

    def _on_changes(self, message: Message) -> None:
        self._layer.take(convert_changes(message))
        self._layer.frame = get_frame_id(message)
        if self._layer.is_current and self._full_layer_subscription:
            self._node.destroy_subscription(self._full_layer_subscription)
            self._full_layer_subscription = None
        elif not self._layer.is_current and not self._full_layer_subscription:
            self._full_layer_subscription = self._subscribe(SlotArray, "slots", self._on_full_layer, qos.LATCHED)
        self._on_update()
