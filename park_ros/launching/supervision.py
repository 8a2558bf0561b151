"""Restarts the suite's processes and reports their failures, without stopping a launch that includes the suite."""

import time
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from launch import Action, LaunchContext
from launch.actions import EmitEvent, RegisterEventHandler
from launch.event_handlers import OnProcessExit, OnProcessStart
from launch.events.process import ProcessExited, ProcessStarted, ShutdownProcess
from launch.logging import get_logger

from park_core.errors import InputError
from park_ros.environment import PACKAGE, RestartPolicy


def report_failure(context: LaunchContext, message: str) -> None:
    """Log `message` and make the launch's eventual exit status 1. Raising would shut down every process instead."""
    get_logger(PACKAGE).error(message)
    context.asyncio_loop.call_exception_handler({"message": f"{PACKAGE} has stopped"})


def report_errors(create_actions: Callable[..., list[Action]]) -> Callable[..., list[Action]]:
    """Decorate a callback whose last argument is the launch context, so that bad input becomes `report_failure`."""

    @wraps(create_actions)
    def create_actions_or_report(*arguments: Any) -> list[Action]:
        try:
            return create_actions(*arguments)
        except (InputError, OSError) as error:
            report_failure(arguments[-1], str(error))
            return []

    return create_actions_or_report


class Supervisor:
    """A group of processes that stop together when one of them fails permanently."""

    def __init__(self) -> None:
        self._processes: list[Action] = []
        self._start_times_s: dict[Action, float] = {}
        self._has_failed = False

    def add_node(self, process: Action, name: str) -> list[Action]:
        """Return the actions that run `process`, which has `respawn=True`, until its `RestartPolicy` refuses."""
        self._processes.append(process)
        on_exit = partial(self._on_node_exit, RestartPolicy(name))
        return [
            RegisterEventHandler(OnProcessStart(target_action=process, on_start=self._on_start)),
            RegisterEventHandler(OnProcessExit(target_action=process, on_exit=on_exit)),
            process,
        ]

    def add_required_process(self, process: Action, name: str) -> list[Action]:
        """Return the actions that run `process` once, and stop the group if its exit status is not 0."""
        self._processes.append(process)
        on_exit = partial(self._on_required_exit, name)
        return [RegisterEventHandler(OnProcessExit(target_action=process, on_exit=on_exit)), process]

    def add_optional_process(self, process: Action) -> list[Action]:
        """Return the actions that run `process` once, whatever its exit status."""
        self._processes.append(process)
        return [process]

    def _on_start(self, event: ProcessStarted, context: LaunchContext) -> None:
        self._start_times_s[event.action] = time.monotonic()

    def _on_node_exit(self, policy: RestartPolicy, event: ProcessExited, context: LaunchContext) -> list[Action]:
        failure = policy.record_exit(event.returncode, time.monotonic() - self._start_times_s[event.action])
        return self._stop_group(context, failure) if failure else []

    def _on_required_exit(self, name: str, event: ProcessExited, context: LaunchContext) -> list[Action]:
        return self._stop_group(context, f"{name} stopped with status {event.returncode}") if event.returncode else []

    def _stop_group(self, context: LaunchContext, failure: str) -> list[Action]:
        if self._has_failed or context.is_shutdown:
            return []
        self._has_failed = True
        report_failure(context, failure)
        return [EmitEvent(event=ShutdownProcess(process_matcher=lambda process: process in self._processes))]
