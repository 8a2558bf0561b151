"""A queue of readings that are trained on in small batches, so that a long history does not block a node."""

from collections import deque
from collections.abc import Callable, Iterator

from park_core.history import Readings

BLOCK_OVERHEAD = 50  # the fixed cost of a block, in readings


class TrainingQueue:
    """Passes queued readings to `train`, in the blocks that `split` makes: by default, snapshots.

    It is truthy while readings are queued.
    """

    def __init__(
        self,
        train: Callable[[Readings], None],
        readings_per_batch: int,
        split: Callable[[Readings], Iterator[Readings]] = Readings.group_by_time,
    ) -> None:
        self._split = split
        self._train = train
        self._readings_per_batch = readings_per_batch
        self._block_iterators: deque[Iterator[Readings]] = deque()

    def __bool__(self) -> bool:
        return bool(self._block_iterators)

    def enqueue_readings(self, readings: Readings) -> None:
        """Append `readings`, which are in time order."""
        self._block_iterators.append(self._split(readings))

    def process_batch(self) -> None:
        """Train on the oldest blocks, up to about `readings_per_batch` readings."""
        budget = self._readings_per_batch
        while self._block_iterators and budget > 0:
            block = next(self._block_iterators[0], None)
            if block is None:
                self._block_iterators.popleft()
            else:
                self._train(block)
                budget -= len(block) + BLOCK_OVERHEAD
