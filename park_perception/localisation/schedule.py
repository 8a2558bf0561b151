"""Selects the views at which calibration, matching and optimisation run, so that most views cost little."""

from park_core.arrays import NS_PER_S

VIEWS_PER_STEP = 3
MIN_PERIOD_NS = 3 * NS_PER_S // 10
MAX_PERIOD_NS = 45 * NS_PER_S // 100


class BackgroundSchedule:
    """A step is due at every third view, but within `MIN_PERIOD_NS` and `MAX_PERIOD_NS` of the previous one."""

    def __init__(self) -> None:
        self._step_stamp_ns = 0
        self._view_count = 0  # since the latest step

    def count_view(self, stamp_ns: int, is_forced: bool) -> bool:
        """Count the view at `stamp_ns`, and return whether a step is due at it."""
        self._view_count += 1
        period_ns = MIN_PERIOD_NS if self._view_count >= VIEWS_PER_STEP else MAX_PERIOD_NS
        if abs(stamp_ns - self._step_stamp_ns) < period_ns and not is_forced:
            return False
        self._view_count = 0
        self._step_stamp_ns = stamp_ns
        return True
