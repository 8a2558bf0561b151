"""Runs slow work outside subscription callbacks."""

from collections import deque
from collections.abc import Callable

from park_ros.nodes.common.base.lifecycle import ManagedNode


class WorkQueue[Item]:
    """Holds the newest `depth` items, and processes each after the events that the executor has queued before it.

    The executor queues one event per message, also for a message that DDS has since dropped. Callbacks that are
    slower than their topic would therefore delay the node's timers and services without bound.
    """

    def __init__(self, node: ManagedNode, context: str, process: Callable[[Item], None], depth: int) -> None:
        """An exception of `process` is reported under `context`."""
        self._node = node
        self._process = node.guard_callback(context, process)
        self._items: deque[Item] = deque(maxlen=depth)
        self._is_scheduled = False

    def add_item(self, item: Item) -> Item | None:
        """Queue `item`. Return the older item that it displaces, if any."""
        displaced = self._items[0] if len(self._items) == self._items.maxlen else None
        self._items.append(item)
        self._schedule_task()
        return displaced

    def clear(self) -> None:
        """Discard the queued items."""
        self._items.clear()

    def _schedule_task(self) -> None:
        if self._items and not self._is_scheduled:
            self._is_scheduled = True
            self._node.executor.create_task(self._process_item)

    def _process_item(self) -> None:
        self._is_scheduled = False
        if self._items:
            self._process(self._items.popleft())
        self._schedule_task()
