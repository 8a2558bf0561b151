"""A vehicle's true motion along a route, and what faulty odometry reports of it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats

STEP_S = 0.05
MAX_ACCELERATION_M_PER_S2 = 0.8
MAX_LATERAL_ACCELERATION_M_PER_S2 = 0.6


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses at ascending times."""

    times_s: Floats  # (N,)
    poses: Floats  # (N, 3): x, y and a yaw that is not wrapped

    def interpolate_pose(self, time_s: float) -> Floats:
        """Return (x, y, yaw) at `time_s`, or at the nearer end."""
        return np.array([np.interp(time_s, self.times_s, column) for column in self.poses.T])


@dataclass(frozen=True)
class OdometryFaults:
    """The first four fields are the true values of the `localisation` settings of the same names."""

    latency_s: float = 0.0
    distance_scale: float = 1.0
    yaw_scale: float = 1.0
    yaw_bias_deg_per_s: float = 0.0
    noise_per_root_m: float = 0.0  # of the distance in metres; the yaw has a tenth of it, in radians
    jitter_s: float = 0.0  # the standard deviation of each stamp's error
    yaw_jump_deg: float = 0.0  # once, a third of the way

    @classmethod
    def draw_random(cls, random: Generator) -> "OdometryFaults":
        """Draw each fault uniformly from its range."""
        return cls(
            latency_s=random.uniform(-2, 2),
            distance_scale=random.uniform(0.92, 1.08),
            yaw_scale=random.uniform(0.94, 1.06),
            yaw_bias_deg_per_s=random.uniform(-0.2, 0.2),
            noise_per_root_m=random.uniform(0, 0.02),
            jitter_s=random.uniform(0, 0.03),
            yaw_jump_deg=random.uniform(-5, 5),
        )


def drive_route(route: Floats, random: Generator, speed_range_m_per_s: tuple[float, float] = (0.6, 2.5)) -> Trajectory:
    """Drive along `route` (N, 2) from a standstill, at a random speed that changes every few seconds."""
    steps = np.diff(route, axis=0)
    lengths_m = np.hypot(*steps.T)
    wrapped_yaws = np.arctan2(steps[:, 1], steps[:, 0])
    yaws = np.unwrap(wrapped_yaws)
    distances_m = np.cumsum(lengths_m)
    speed_limits = np.sqrt(MAX_LATERAL_ACCELERATION_M_PER_S2 * lengths_m / (np.abs(np.gradient(yaws)) + 1e-9))
    travelled_m = [0.0]
    speed = target_speed = 0.0
    change_s = 1.5
    while travelled_m[-1] < distances_m[-1]:
        if len(travelled_m) * STEP_S > change_s:
            target_speed = random.uniform(*speed_range_m_per_s)
            change_s += random.uniform(3, 10)
        limit = min(target_speed, speed_limits[np.searchsorted(distances_m, travelled_m[-1])])
        speed += STEP_S * max(-MAX_ACCELERATION_M_PER_S2, min(MAX_ACCELERATION_M_PER_S2, 2 * (limit - speed)))
        travelled_m.append(travelled_m[-1] + speed * STEP_S)
    poses = np.column_stack([np.interp(travelled_m, distances_m, column) for column in (*route[1:].T, yaws)])
    return Trajectory(np.arange(len(poses)) * STEP_S, poses)


def simulate_odometry(
    truth: Trajectory, faults: OdometryFaults, random: Generator, period_s: float = 0.1
) -> Trajectory:
    """Return the odometry of a forward drive, from the origin of its own frame, every `period_s`."""
    lengths_m = np.hypot(*np.diff(truth.poses[:, :2], axis=0).T)
    noise = random.normal(size=(2, len(lengths_m))) * faults.noise_per_root_m * np.sqrt(lengths_m)
    bias_rad = math.radians(faults.yaw_bias_deg_per_s) * np.diff(truth.times_s) * (lengths_m > 0)
    turns = (np.diff(truth.poses[:, 2]) - bias_rad) / faults.yaw_scale + noise[1] / 10
    turns[len(turns) // 3] += math.radians(faults.yaw_jump_deg)
    yaws = np.append(0.0, np.cumsum(turns))
    steps = (lengths_m / faults.distance_scale + noise[0]) * np.exp(1j * (yaws[1:] - turns / 2))
    positions = np.append(0j, np.cumsum(steps))
    stamps_s = np.arange(0.0, truth.times_s[-1], period_s)
    times_s = stamps_s + random.normal(size=len(stamps_s)) * faults.jitter_s
    columns = positions.real, positions.imag, yaws
    return Trajectory(stamps_s, np.column_stack([np.interp(times_s, truth.times_s, column) for column in columns]))
