"""Replays many bags, each in a process of its own, so that a crash affects only one."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from park_core.enums import SlotState
from park_core.errors import InputError
from park_io.output_files import check_replaceable, write_output
from park_tools.console import show_progress
from park_tools.extras import CLUSTER, require_extra
from park_tools.report.templates import render_template
from park_tools.runners.processes import POLL_PERIOD_S, start_child_process

SUMMARIES = "summary.json", "summary.html"
CONNECT_TIMEOUT_S = 10

type Result = dict[str, Any]
type ReplayFunction = Callable[[str, str, list[str]], Result]


def replay_all(
    bags: list[Path], output_directory: Path, options: list[str], jobs: int | None, scheduler: str
) -> list[Result]:
    """Replay each bag into a subdirectory of `output_directory`, write `SUMMARIES`, and return a result per bag.

    `options` are passed to `park replay`. It runs `jobs` times at once, or on the Dask cluster at `scheduler`.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    json_path, html_path = (output_directory / name for name in SUMMARIES)
    check_replaceable(json_path, html_path)
    results: list[Result] = []
    with _open_executor(jobs, scheduler) as (executor, replay), show_progress("Replaying", len(bags)) as advance:
        results_by_future = {}
        for bag, name in zip(bags, _assign_directory_names(bags), strict=True):
            results.append({"bag": str(bag), "folder": name})
            future = executor.submit(replay, str(bag.absolute()), str(output_directory.absolute() / name), options)
            results_by_future[future] = results[-1]
        for future in as_completed(results_by_future):
            if error := future.exception():
                results_by_future[future]["error"] = f"the worker failed: {error!r}"
            else:
                results_by_future[future] |= future.result()
            advance()
    write_output(json_path, json.dumps({"bags": results}, indent=1) + "\n")
    write_output(html_path, render_template("summary.html.jinja", results=results))
    return results


def replay_bag(bag: str, output_directory: str, options: list[str], cancelled: Event | None = None) -> Result:
    """Run `park replay` on one bag until it ends or `cancelled` is set. Return its slot counts or its error."""
    start_s = time.monotonic()
    command = [sys.executable, "-m", "park_tools", "replay", bag, "--out", output_directory, *options]
    exit_status, stderr = _run_process(command, cancelled)
    lines = stderr.splitlines()
    warnings = [line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")]
    result: Result = {"seconds": round(time.monotonic() - start_s, 1), "warnings": warnings}
    if exit_status > 0 and lines:
        return result | {"error": lines[-1].removeprefix("park: ")}
    if exit_status:
        return result | {"error": f"park replay stopped with status {exit_status}"}
    slots = json.loads(Path(output_directory, "slots.json").read_bytes())["slots"]
    state_counts = Counter(slot["state"] for slot in slots)
    return result | {"slots": len(slots)} | {state.value: state_counts[state.value] for state in SlotState}


def _run_process(command: list[str], cancelled: Event | None) -> tuple[int, str]:
    """Return the exit status and the standard error of `command`, which gets SIGTERM once `cancelled` is set."""
    process = start_child_process(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,  # so that Ctrl-C signals it once, through `cancelled`
    )
    while not (cancelled and cancelled.is_set()):
        with suppress(subprocess.TimeoutExpired):
            _, stderr = process.communicate(timeout=POLL_PERIOD_S)
            return process.returncode, stderr
    process.terminate()
    _, stderr = process.communicate()
    return process.returncode, stderr


def _assign_directory_names(bags: list[Path]) -> list[str]:
    """Return each bag's name, with a numeric suffix where needed to be unique on a case-insensitive file system."""
    names = []
    used_names = set(SUMMARIES)
    for bag in bags:
        name = base_name = bag.resolve().name or "bag"
        suffix = 1
        while name.casefold() in used_names:
            suffix += 1
            name = f"{base_name}_{suffix}"
        used_names.add(name.casefold())
        names.append(name)
    return names


@contextmanager
def _open_executor(jobs: int | None, scheduler: str) -> Iterator[tuple[Executor, ReplayFunction]]:
    """Yield an executor and the function to submit to it. Local replays are stopped when the block ends."""
    if not scheduler:
        cancelled = Event()
        executor = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
        try:
            yield executor, partial(replay_bag, cancelled=cancelled)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            cancelled.set()
            executor.shutdown()
        return
    with require_extra(CLUSTER):
        from distributed import Client
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler} within {CONNECT_TIMEOUT_S} s") from error
    with client:
        yield client.get_executor(pure=False), replay_bag
