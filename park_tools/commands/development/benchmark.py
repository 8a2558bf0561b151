"""Commands that measure the suite in simulation, and its speed."""

import json
from collections.abc import Callable
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from park_ros.environment import isolate_domain
from park_tools.commands.options import Config, Seed, load_command_settings
from park_tools.extras import BENCHMARK, SIMULATOR, require_extra, require_ros


def trial(
    slots: Annotated[int, Option(min=4, max=250, help="Approximate number of slots in the garage.")] = 200,
    laps: Annotated[int, Option(min=0, help="Number of laps. Occupancy changes between laps.")] = 10,
    approaches: Annotated[int, Option(min=0, help="How many slots to reverse into.")] = 10,
    episodes: Annotated[int, Option(min=0, help="Closed-loop episodes of the Park action.")] = 0,
    obstacles: Annotated[int, Option(min=0, help="Passes and entries with an obstacle anywhere in the slot.")] = 0,
    gaps: Annotated[int, Option(min=0, help="Passes of an unpainted gap, or of an opening that is none.")] = 0,
    rendered: Annotated[
        bool, Option("--rendered", help="Run the detector on rendered cameras in episodes, obstacles and gaps.")
    ] = False,
    searches: Annotated[int, Option(min=0, help="Searches of a known site that is 95% full.")] = 0,
    loops: Annotated[int, Option(min=0, help="Loops on faulty odometry, each with a restart in its site.")] = 0,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Score the map and the final approach in simulation, with pose noise. Prints a JSON object for each."""
    with require_extra(SIMULATOR):
        from park_tools.evaluation.gap_trials import score_gap_trials
        from park_tools.evaluation.obstacle_trials import score_obstacle_trials
        from park_tools.evaluation.parking_trials import run_parking_trial
        from park_tools.evaluation.search_trials import run_search_trial
        from park_tools.evaluation.trials import run_approach_trial, run_lap_trial
        from park_tools.simulator.driving.localisation_trial import run_localisation_trial

    settings = load_command_settings(config)
    if laps:
        print(json.dumps(run_lap_trial(settings, slots, laps, seed)), flush=True)
    if approaches:
        print(json.dumps(run_approach_trial(settings, approaches, seed)), flush=True)
    if episodes:
        print(json.dumps(run_parking_trial(settings, episodes, seed, rendered)), flush=True)
    if obstacles:
        print(json.dumps(score_obstacle_trials(settings, obstacles, seed, rendered)), flush=True)
    if gaps:
        print(json.dumps(score_gap_trials(settings, gaps, seed, rendered)), flush=True)
    if loops:
        print(json.dumps(run_localisation_trial(range(seed, seed + loops))), flush=True)
    if searches:
        print(json.dumps(run_search_trial(settings, searches, seed)))


class Part(StrEnum):
    """The benchmarks that `park bench` can run."""

    FRAME = "frame"
    LOCALISATION = "localisation"
    LOT = "lot"
    FORECAST = "forecast"
    REPLAY = "replay"
    LIVE = "live"
    SCALE = "scale"
    HUB = "hub"
    SOAK = "soak"


ROS_PARTS = {Part.LIVE, Part.SCALE, Part.HUB, Part.SOAK}


def bench(
    parts: Annotated[
        list[Part] | None, Argument(help="Default: all but soak, and without ROS only the first five.")
    ] = None,
    minutes: Annotated[
        float, Option(min=0.1, help="Duration of the soak test, which loops a bag and measures memory.")
    ] = 30,
    config: Config = None,
) -> None:
    """Time frames against published networks, the forecasts, a replay, the live nodes, and large sites."""
    settings = load_command_settings(config)
    if not parts:
        excluded_parts = {Part.SOAK} if find_spec("rclpy") else ROS_PARTS
        parts = [part for part in Part if part not in excluded_parts]
    with require_extra(SIMULATOR):
        from park_tools.benchmark.clip import Clip
    with require_extra(BENCHMARK):
        from park_tools.benchmark import forecasts, frame, localisation, lot, replay

        if ROS_PARTS.intersection(parts):
            require_ros()
            isolate_domain()
            from park_tools.benchmark import hub, live, scale

    clip = Clip()
    benchmarks: dict[Part, Callable[[], list[str]]] = {
        Part.FRAME: lambda: frame.time_frame(clip, settings),
        Part.LOCALISATION: localisation.time_localisation,
        Part.LOT: lambda: lot.time_lot_camera(clip, settings),
        Part.FORECAST: lambda: forecasts.time_forecasts(clip, settings),
        Part.REPLAY: lambda: replay.time_replay(clip),
        Part.LIVE: lambda: live.time_live(clip),
        Part.SCALE: lambda: scale.time_scale(),
        Part.HUB: lambda: hub.time_hub(),
        Part.SOAK: lambda: live.run_soak_test(clip, minutes),
    }
    for part in parts:
        print(*benchmarks[part](), sep="\n", flush=True)
