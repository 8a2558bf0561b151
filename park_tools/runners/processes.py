"""Runs the nodes as child processes, where `ros2 launch` is missing."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.config import write_parameters
from park_ros.environment import (
    NAMESPACE,
    RESTART_DELAY_S,
    STATE_DIRECTORY_VARIABLE,
    RestartPolicy,
    build_node_environment,
    build_node_parameters,
    get_node_names,
)
from park_tools.console import console

STOP_TIMEOUT_S = 10.0
POLL_PERIOD_S = 0.2
PR_SET_PDEATHSIG = 1


def start_child_process(command: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
    """Start a process that gets SIGTERM when the calling thread ends, even by SIGKILL. `options` go to `Popen`."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(command, preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM), **options)


class Suite:
    """The node processes of one vehicle or hub."""

    def __init__(self, settings: Settings, ros_arguments: Sequence[str], parameter_directory: Path) -> None:
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._settings = settings
        self._ros_arguments = ros_arguments
        self._parameter_directory = parameter_directory
        self._start_times_s: dict[str, float] = {}

    def start_node(self, name: str) -> None:
        """Start the node `name`, with only the parameters that it needs."""
        arguments = list(self._ros_arguments)
        if parameters := build_node_parameters(self._settings, name):  # rcl rejects a file without parameters
            parameter_path = self._parameter_directory / f"{name}.yaml"
            write_parameters(parameter_path, parameters)
            arguments += ["--params-file", str(parameter_path)]
        self._start_times_s[name] = time.monotonic()
        self.processes[name] = start_child_process(
            [sys.executable, "-m", f"park_ros.nodes.{name}", "--ros-args", *arguments],
            env=os.environ
            | build_node_environment(self._settings, name)
            | {STATE_DIRECTORY_VARIABLE: str(self._parameter_directory)},
            start_new_session=True,  # so that Ctrl-C signals each node once, through `stop_nodes`
        )

    def check_processes(self) -> None:
        """Raise `InputError` if a node has exited."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise InputError(f"{name} stopped with status {process.returncode}")

    def supervise_nodes(self) -> NoReturn:
        """Restart each node that exits. Raise `InputError` when its `RestartPolicy` refuses."""
        policies = {name: RestartPolicy(name) for name in self.processes}
        while True:
            time.sleep(POLL_PERIOD_S)
            for name, policy in policies.items():
                if (exit_status := self.processes[name].poll()) is None:
                    continue
                if failure := policy.record_exit(exit_status, time.monotonic() - self._start_times_s[name]):
                    raise InputError(failure)
                console.print(f"warning: {name} stopped with status {exit_status}; restarting it", style="yellow")
                time.sleep(RESTART_DELAY_S)
                self.start_node(name)

    def stop_nodes(self) -> None:
        """Send SIGTERM to all nodes, and SIGKILL to any that outlasts `STOP_TIMEOUT_S`."""
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def start_suite(
    settings: Settings, namespace: str = NAMESPACE, log_level: str = "info", nodes: Sequence[str] = ()
) -> Iterator[Suite]:
    """Run `nodes` for the duration of the block. By default they are all that `settings` calls for."""
    ros_arguments = ["--log-level", log_level, "-r", f"__ns:=/{namespace.strip('/')}"]
    with TemporaryDirectory() as parameter_directory:
        suite = Suite(settings, ros_arguments, Path(parameter_directory))
        try:
            for name in nodes or get_node_names(settings):
                suite.start_node(name)
            yield suite
        finally:
            suite.stop_nodes()
