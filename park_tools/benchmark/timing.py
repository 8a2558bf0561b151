"""Times functions against each other."""

import time
from collections.abc import Callable

import numpy as np

from park_tools.console import show_progress

ROUND_COUNT = 12
TIME_SLICE_S = 0.1


def measure_durations(jobs: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
    """Return the seconds of each call. The jobs are interleaved, so that a change of load affects all equally."""
    durations_s: dict[str, list[float]] = {name: [] for name in jobs}
    with show_progress("Timing", ROUND_COUNT) as advance:
        for _ in range(ROUND_COUNT):
            for name, job in jobs.items():
                deadline_s = time.perf_counter() + TIME_SLICE_S
                while (start_s := time.perf_counter()) < deadline_s:
                    job()
                    durations_s[name].append(time.perf_counter() - start_s)
            advance()
    return durations_s


def compare_with_baseline(jobs: dict[str, Callable[[], object]]) -> list[str]:
    """Return a line per job, with its median duration and its speed relative to the first job.

    The mean follows, because it includes the work that only some calls do.
    """
    durations_s = measure_durations(jobs)
    baseline_s = np.median(next(iter(durations_s.values())))
    return [
        f"{name}: {1000 * np.median(samples):.1f} ms, {baseline_s / np.median(samples):.1f} times as fast "
        f"(mean {1000 * np.mean(samples):.1f} ms)"
        for name, samples in durations_s.items()
    ]
