"""The effect of the vehicle's speed on the time to reach a slot."""

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.geometry import compute_heading_vector, rotate_left
from park_core.pose import Pose
from park_core.settings import Settings

MIN_SPEED_M_PER_S = 0.3  # a slower vehicle counts as stationary
MAX_MANOEUVRING_OVERSHOOT_M = 3.0  # a vehicle that stops within this distance may be offered the slots that it passes
AISLE_HALF_WIDTH_M = 7.0  # a slot farther to the side is in another aisle
GEAR_CHANGE_S = 3.0


def compute_stopping_distance_m(speed_m_per_s: float, settings: Settings) -> float:
    """Return the distance that the vehicle covers from a new goal until it stands, negative in reverse."""
    braking_s = abs(speed_m_per_s) / (2 * settings.predictor.deceleration_m_per_s2)
    return speed_m_per_s * (settings.predictor.reaction_s + braking_s)


def compute_overshoots(points: Floats, start: Pose, speed_m_per_s: float, settings: Settings) -> tuple[Floats, Mask]:
    """Return the delay in seconds (N,) from overshooting each of `points` (N, 2), and which are passed too fast.

    The delay is the time to drive past the point or on from `start`, to change gear, and to drive that far back.
    """
    if abs(speed_m_per_s) < MIN_SPEED_M_PER_S:
        return np.zeros(len(points)), np.zeros(len(points), bool)
    stopping_m = abs(compute_stopping_distance_m(speed_m_per_s, settings))
    direction = np.sign(speed_m_per_s) * compute_heading_vector(start.yaw)
    offsets = points - start.position[:2]
    overshoots_m = np.clip(stopping_m - offsets @ direction, 0, stopping_m)
    is_overshot = (overshoots_m > 0) & (np.abs(offsets @ rotate_left(direction)) < AISLE_HALF_WIDTH_M)
    delays_s = np.where(is_overshot, GEAR_CHANGE_S + 2 * overshoots_m / settings.predictor.speed_m_per_s, 0.0)
    return delays_s, is_overshot & (stopping_m > MAX_MANOEUVRING_OVERSHOOT_M)
