"""Decides which frames the detector processes, from the vehicle's speed and the frame rate."""

import math

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer

SPEED_INTERVAL_NS = NS_PER_S // 4


class FrameGate:
    """Applies `cameras.max_speed_m_per_s` and `cameras.max_rate_hz` of `settings`, which may be replaced."""

    def __init__(self, settings: Settings, transforms: TransformBuffer) -> None:
        self.settings = settings
        self.speed_m_per_s = 0.0  # at the last frame; 0 while tf has no pose
        self.speeding_count = 0  # frames that were rejected for the vehicle's speed
        self._transforms = transforms
        self._previous_stamp_ns = 0
        self._due_ns = -math.inf

    @property
    def is_speeding(self) -> bool:
        """Whether the vehicle was above `cameras.max_speed_m_per_s` at the last frame."""
        return 0 < self.settings.cameras.max_speed_m_per_s < self.speed_m_per_s

    def accept_frame(self, stamp_ns: int) -> bool:
        """Return whether to process the frame with `stamp_ns`. Call it once for each frame."""
        self.speed_m_per_s = self._estimate_speed(stamp_ns)
        if self.is_speeding:
            self.speeding_count += 1
            return False
        rate_hz = self.settings.cameras.max_rate_hz
        if not rate_hz or stamp_ns < self._previous_stamp_ns:  # time steps back when a bag restarts
            self._due_ns = -math.inf
        self._previous_stamp_ns = stamp_ns
        if stamp_ns < self._due_ns:
            return False
        if rate_hz:
            # Half a period of credit, so that jitter costs no frame of a camera that runs at exactly the limit.
            period_ns = NS_PER_S / rate_hz
            self._due_ns = max(self._due_ns, stamp_ns - period_ns / 2) + period_ns
        return True

    def _estimate_speed(self, stamp_ns: int) -> float:
        """Return the lower speed of two consecutive intervals, since a jump of the pose falls into only one."""
        base_frame = self.settings.frames.base
        distances_m = []
        latest_ns = min([stamp_ns, *self._transforms.get_stamps(base_frame)[-1:]])  # the poses may lag
        for end_ns in (latest_ns, latest_ns - SPEED_INTERVAL_NS):
            motion = self._transforms.compute_motion(base_frame, end_ns - SPEED_INTERVAL_NS, end_ns)
            distances_m.append(float(np.linalg.norm(motion.position)) if motion else 0.0)
        return min(distances_m) * NS_PER_S / SPEED_INTERVAL_NS
