"""Benchmarks of forecasts and choices relative to a detector frame, and of a backtest's scaling with its history."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Sighting, Slot
from park_predict.predictor import Predictor
from park_tools.benchmark.clip import Clip
from park_tools.benchmark.frame import build_frame_jobs
from park_tools.benchmark.sites import build_outline, simulate_observation
from park_tools.benchmark.timing import compare_with_baseline
from park_tools.simulator.datasets.histories import START, simulate_counts, simulate_stays

SLOT_COUNT = 1000
PASS_TIMES_S = (0, 600, 1200)


def time_forecasts(clip: Clip, settings: Settings) -> list[str]:
    """Return the report lines of the forecast, choice and backtest benchmarks."""
    return [
        *_time_predictor(clip, settings),
        _time_backtest_scaling("100 slots' stays", partial(simulate_stays, 100, seed=0), 2, 20),
        _time_backtest_scaling("30 lots' counts", partial(simulate_counts, 30, seed=0), 10, 100),
    ]


def _time_predictor(clip: Clip, settings: Settings) -> list[str]:
    cv2.setNumThreads(0)
    predictor = Predictor(settings)
    states = [SlotState.VACANT, SlotState.OCCUPIED] * (SLOT_COUNT // 2)
    slots = [Slot(index + 1, build_outline(index), state, state, 0, 1, 0.05) for index, state in enumerate(states)]
    sightings = tuple(Sighting(slot.outline, slot.state, 0.9, 0.9, 0.05, slot.id) for slot in slots)
    observation = simulate_observation(Pose.planar(5), 0, np.random.default_rng(0))
    for time_s in PASS_TIMES_S:
        predictor.update(replace(observation, sightings=sightings, stamp_ns=time_s * NS_PER_S))
    now_ns = PASS_TIMES_S[-1] * NS_PER_S
    baseline_name, baseline_job = next(iter(build_frame_jobs(clip, settings).items()))
    jobs: dict[str, Callable[[], object]] = {
        baseline_name: baseline_job,
        f"All horizons for {SLOT_COUNT} slots": partial(predictor.forecast, slots, now_ns),
        "The choice among them": partial(predictor.choose, slots, now_ns),
    }
    return compare_with_baseline(jobs)


def _time_backtest_scaling(
    description: str, simulate_history: Callable[[int], pd.DataFrame], short_days: int, long_days: int
) -> str:
    short_s = _time_backtest(simulate_history(short_days))
    long_s = _time_backtest(simulate_history(long_days))
    return (
        f"Backtest of {description}: {short_s:.1f} s for {short_days} days, {long_s:.1f} s for {long_days}: "
        f"{long_s / short_s:.1f} times as long"
    )


def _time_backtest(history: pd.DataFrame) -> float:
    """Return the wall time of `park backtest` on `history` in seconds, including its start-up."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "history.csv")
        history.to_csv(path, index=False)
        options = [f"--from={START}", "--horizon=30", f"--out={directory}/out.csv"]
        start_s = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "park_tools", "backtest", path, *options], check=True, capture_output=True
        )
        return time.perf_counter() - start_s
