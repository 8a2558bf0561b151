"""Reads the CPU time of the node processes."""

import numpy as np
import psutil

from park_core.arrays import Floats
from park_tools.runners.processes import Suite


def measure_cpu_times_s(suite: Suite) -> Floats:
    """Return the user and system time (N,) that each process has used, in the order of `suite.processes`."""
    cpu_times = [psutil.Process(process.pid).cpu_times() for process in suite.processes.values()]
    return np.array([times.user + times.system for times in cpu_times])
