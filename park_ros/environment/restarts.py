"""Decides whether a node process that has exited is started again."""

import os

START_FAILURE_STATUS = os.EX_CONFIG  # a node's exit status when its parameters or files prevent it from starting
RESTART_DELAY_S = 1.0
MIN_STABLE_UPTIME_S = 30.0
MAX_SHORT_RUNS = 5


class RestartPolicy:
    """Restarts one node, unless it reports that it cannot start or keeps exiting soon after it starts."""

    def __init__(self, node_name: str) -> None:
        self._node_name = node_name
        self._short_run_count = 0

    def record_exit(self, exit_status: int, uptime_s: float) -> str | None:
        """Count an exit. Return why the node must not be restarted, or None if it should be."""
        if exit_status == START_FAILURE_STATUS:
            return f"{self._node_name} could not start (exit status {exit_status})"
        self._short_run_count = self._short_run_count + 1 if uptime_s < MIN_STABLE_UPTIME_S else 0
        if self._short_run_count >= MAX_SHORT_RUNS:
            return (
                f"{self._node_name} exited within {MIN_STABLE_UPTIME_S:g} s of its start {MAX_SHORT_RUNS} times "
                f"in a row (exit status {exit_status})"
            )
        return None
