"""Measures the time per view of the localiser and of the slot map, in a small and a large stored site."""

import numpy as np

from park_core.fusion import OutlineMean
from park_core.pose import Pose
from park_core.slot import Outline
from park_perception.slot_map import SlotMap, Track
from park_tools.simulator.driving.garage import build_garage, plan_route
from park_tools.simulator.driving.localisation_trial import SimulatedRun
from park_tools.simulator.driving.motion import OdometryFaults, drive_route

FAULTS = OdometryFaults(1.0, 1.03, 0.97, 0.1, noise_per_root_m=0.01, jitter_s=0.02)
VIEW_PERIOD_S = 0.2  # the smoother then takes every view, which it does not at higher rates
AISLE_LENGTH_M = 40.0
STORED_AISLE_COUNTS = 2, 80


def time_localisation() -> list[str]:
    """Drive one loop through an empty site, and through stored sites of two sizes. Return the lines of the report."""
    garage = build_garage(np.random.default_rng(0), 2, AISLE_LENGTH_M, "irregular")
    runs = {"an empty site": SimulatedRun(garage)}
    for aisle_count in STORED_AISLE_COUNTS:
        stored = SimulatedRun(build_garage(np.random.default_rng(0), aisle_count, AISLE_LENGTH_M, "irregular"))
        tracks = [
            Track(slot_id, OutlineMean(Outline(corners), 5.0, 5.0), confirmed=True, sighting_count=10, support=9.0)
            for slot_id, corners in enumerate(stored.garage.corners, start=1)
        ]
        stored.map = SlotMap(stored.settings.mapper, tracks)
        runs[f"a stored site of {len(tracks)} slots"] = SimulatedRun(stored.garage, previous=stored)
    return [f"Per view in {title}: {_time_loop(run)}" for title, run in runs.items()]


def _time_loop(run: SimulatedRun) -> str:
    random = np.random.default_rng(0)
    truth = drive_route(plan_route(run.garage, [0, 1, 0]), random)
    run.localiser.set_initial_pose(Pose.planar(*truth.poses[0]), 1.0, 0.1)
    run.drive_trajectory(truth, FAULTS, random, view_period_s=VIEW_PERIOD_S)
    return "; ".join(
        f"{name} {np.median(durations_ms):.2f} ms (mean {durations_ms.mean():.2f}, maximum {durations_ms.max():.0f})"
        for name, durations_ms in zip(("localiser", "slot map"), 1000 * np.array(run.durations_s).T, strict=True)
    )
