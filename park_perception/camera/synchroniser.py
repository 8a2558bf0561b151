"""Groups camera images by stamp, and continues when a camera stops, lags or runs at another rate."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

MAX_OPEN_GROUPS = 3  # the number of frames that a camera may lag before the others continue without it
WINDOW_PERIODS = 0.9  # below 1, so that a camera's next image never replaces a dropped one
STAMP_COUNT = 10


@dataclass
class Group[Item]:
    """Images of about the same time, by camera. `stamp_ns` is that of the first to arrive."""

    stamp_ns: int
    items: dict[str, Item]


@dataclass
class FrameTiming:
    """The latest stamps of one camera, and the frame period that follows from them."""

    stamps: deque[int] = field(default_factory=lambda: deque(maxlen=STAMP_COUNT))
    period_ns: int = 0  # 0 until it is known
    dropped_count: int = 0  # images missing between the stamps

    def add_stamp(self, stamp_ns: int) -> None:
        """Record the stamp of the camera's next image."""
        if self.period_ns and self.stamps:
            self.dropped_count += max(round((stamp_ns - self.stamps[-1]) / self.period_ns) - 1, 0)
        self.stamps.append(stamp_ns)
        if len(self.stamps) > 1:
            self.period_ns = median_low(end - start for start, end in pairwise(self.stamps))

    def is_due(self, stamp_ns: int, window_ns: float) -> bool:
        """Return whether one of the next `MAX_OPEN_GROUPS` images is expected within `window_ns` of `stamp_ns`."""
        if not (self.period_ns and self.stamps):
            return not self.stamps or self.stamps[-1] < stamp_ns
        expected_stamps = (self.stamps[-1] + count * self.period_ns for count in range(1, MAX_OPEN_GROUPS + 1))
        return any(abs(expected_ns - stamp_ns) <= window_ns for expected_ns in expected_stamps)


class Synchroniser[Item]:
    """Closes a group as soon as no other camera is expected to join it."""

    def __init__(self, cameras: Iterable[str], max_skew_ns: int) -> None:
        self.timings = {camera: FrameTiming() for camera in cameras}
        self._max_skew_ns = max_skew_ns
        self._open_groups: list[Group[Item]] = []  # in the order of their stamps
        self._timed_out_cameras: set[str] = set()

    def add_item(self, camera: str, stamp_ns: int, item: Item) -> list[Group[Item]]:
        """Add an image of `camera`. Return the groups that it closes, oldest first."""
        stamps = self.timings[camera].stamps
        if stamps and stamp_ns < stamps[-1]:  # a bag has restarted
            self._open_groups.clear()
            for timing in self.timings.values():
                timing.stamps.clear()
        self.timings[camera].add_stamp(stamp_ns)
        periods_ns = [timing.period_ns for timing in self.timings.values() if timing.period_ns]
        window_ns = min([self._max_skew_ns, *(WINDOW_PERIODS * period_ns for period_ns in periods_ns)])
        self._timed_out_cameras.discard(camera)
        self._find_or_open_group(camera, stamp_ns, window_ns).items[camera] = item
        groups = self._open_groups
        if len(groups) > MAX_OPEN_GROUPS:
            self._timed_out_cameras = self.timings.keys() - {name for group in groups for name in group.items}
        closed_count = max(len(groups) - MAX_OPEN_GROUPS, 0)
        for index, group in enumerate(groups):
            if self._is_complete(group, window_ns):
                closed_count = max(closed_count, index + 1)
        self._open_groups = groups[closed_count:]
        return groups[:closed_count]

    def _find_or_open_group(self, camera: str, stamp_ns: int, window_ns: float) -> Group[Item]:
        candidates = [
            group
            for group in self._open_groups
            if abs(group.stamp_ns - stamp_ns) <= window_ns and camera not in group.items
        ]
        if candidates:
            return min(candidates, key=lambda group: abs(group.stamp_ns - stamp_ns))
        new_group = Group[Item](stamp_ns, {})
        self._open_groups.append(new_group)
        self._open_groups.sort(key=lambda group: group.stamp_ns)
        return new_group

    def _is_complete(self, group: Group[Item], window_ns: float) -> bool:
        missing_cameras = self.timings.keys() - group.items.keys() - self._timed_out_cameras
        return not any(self.timings[name].is_due(group.stamp_ns, window_ns) for name in missing_cameras)
