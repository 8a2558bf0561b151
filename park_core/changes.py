"""Incremental updates of the slot layer, and a copy of the layer that is maintained from them."""

from collections import deque
from dataclasses import dataclass

from park_core.slot import Slot

CHANGE_HISTORY_DEPTH = 1000  # covers the interval between two full layers
WHOLE_LAYER_S_PER_SLOT = 0.002


@dataclass(frozen=True)
class Changes:
    """One incremental update of the layer."""

    number: int  # the sequence number: one more than that of the previous update
    slots: list[Slot]  # new or changed
    removed: list[int]  # slot ids


def compute_layer_period_s(slot_count: int, min_period_s: float) -> float:
    """Return the period of a message about all slots. It grows with `slot_count`, so that the CPU load does not."""
    return max(min_period_s, slot_count * WHOLE_LAYER_S_PER_SLOT)


class LayerCopy:
    """A copy of the layer, from one full layer and the `Changes` that follow it.

    The copy is empty while the sequence numbers do not connect the two: after a lost update, and after the mapper
    has restarted with higher or lower numbers. The next full layer restores it.
    """

    def __init__(self) -> None:
        self.slots: dict[int, Slot] = {}
        self.frame = ""  # the layer's frame, as set by the caller
        self._number: int | None = None
        self._history: deque[Changes] = deque(maxlen=CHANGE_HISTORY_DEPTH)  # consecutive numbers
        self._unconfirmed_layer: tuple[int, list[Slot]] | None = None  # a full layer that no update has followed yet

    @property
    def is_current(self) -> bool:
        """Whether `slots` equals the mapper's layer, as far as the sequence numbers show."""
        return self._number is not None

    def clear(self) -> None:
        """Empty the copy until the next full layer."""
        self._number, self.slots, self._unconfirmed_layer = None, {}, None
        self._history.clear()

    def take_whole(self, number: int, slots: list[Slot]) -> None:
        """Replace the copy by a full layer that includes all updates up to `number`."""
        self._unconfirmed_layer = number, slots
        self._number, self.slots = number, {slot.id: slot for slot in slots}
        for changes in self._history:
            if changes.number > number:
                self._apply_changes(changes)

    def take(self, changes: Changes) -> None:
        """Apply the next update. Updates must be passed in the order in which they were published."""
        if self._history and changes.number == self._history[-1].number:
            return
        if self._history and changes.number != self._history[-1].number + 1:
            self._history.clear()
        self._history.append(changes)
        if self._unconfirmed_layer and changes.number - self._unconfirmed_layer[0] in (0, 1):
            self.take_whole(*self._unconfirmed_layer)
        else:
            # An update older than the full layer is either latched history or from a restarted mapper. Only
            # history goes on to reach the full layer's number, so the copy is empty until then.
            self._apply_changes(changes)

    def _apply_changes(self, changes: Changes) -> None:
        if self._number is None or changes.number != self._number + 1:
            self._number, self.slots = None, {}
            return
        self._number, self._unconfirmed_layer = changes.number, None
        self.slots.update((slot.id, slot) for slot in changes.slots)
        for slot_id in changes.removed:
            self.slots.pop(slot_id, None)
