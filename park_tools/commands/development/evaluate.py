"""`park eval`, for the detector, traces, surfaces, lot cameras and forecasts."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.commands import forecast as histories
from park_tools.commands.options import Config, load_command_settings, print_warning
from park_tools.console import console
from park_tools.extras import SIMULATOR, TRAINING, require_extra

if TYPE_CHECKING:
    from park_core.history import History

DETECTOR_PANEL = "For the detector"
FORECAST_PANEL = "For a history"
HISTORY_SUFFIXES = {".csv", ".tsv", ".db"}
REFERENCE_VEHICLE_BOX = (159, 128, 225, 255)  # in the 384 x 384 frames of the reference drives


def evaluate(
    truth: Annotated[
        Path | None,
        Argument(
            help="A label file, a ps2.0 directory, a drive's reference, free-ground masks, a lot's states or a history."
        ),
    ] = None,
    other_paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[PATH]...",
            help="The trace.jsonl or the directory of surfaces to score. With --from: more files of the history.",
        ),
    ] = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write images of the mistakes, or plots.")] = None,
    config: Config = None,
    layout: Annotated[Path | None, Option(metavar="FILE", help="Score a lot camera with this layout.")] = None,
    vehicle_box: Annotated[
        tuple[int, int, int, int],
        Option(
            metavar="LEFT TOP RIGHT BOTTOM", min=0, help="For surfaces: the vehicle's pixels, which are not scored."
        ),
    ] = REFERENCE_VEHICLE_BOX,
    by_group: Annotated[
        bool, Option("--by-group", help="Also print a line per slot type and tag.", rich_help_panel=DETECTOR_PANEL)
    ] = False,
    by_distance: Annotated[
        bool,
        Option("--pair-by-distance", help="Baseline: ignore the affinity vectors.", rich_help_panel=DETECTOR_PANEL),
    ] = False,
    compare: Annotated[
        bool,
        Option(
            "--compare-pairings",
            help="Score each pairing method on the comparison model.",
            rich_help_panel=DETECTOR_PANEL,
        ),
    ] = False,
    raw_lots: Annotated[
        int,
        Option(
            min=0,
            max=10_000,
            help="Without TRUTH: score the raw-image detector by range, in this many simulated car parks.",
            rich_help_panel=DETECTOR_PANEL,
        ),
    ] = 0,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Score forecasts from this time on.", rich_help_panel=FORECAST_PANEL),
    ] = None,
    keep: Annotated[
        float, Option(min=0.001, max=1, help="Fraction of the readings to use.", rich_help_panel=FORECAST_PANEL)
    ] = 1.0,
    networks: Annotated[
        bool, Option(help="For lots: train four networks as baselines.", rich_help_panel=FORECAST_PANEL)
    ] = True,
    horizons: histories.Horizons = None,
    by_zone: histories.ByZone = False,
    columns: histories.Columns = None,
    encoding: histories.Encoding = "utf-8",
    counts: histories.Counts = None,
    day_first: histories.DayFirst = None,
    decimal: histories.Decimal = None,
    time_zone: histories.TimeZone = None,
    capacities: histories.Capacities = None,
    holiday_region: histories.HolidayRegion = "",
) -> None:
    """Score the detector, a trace, surfaces, a lot camera or the forecasts, as JSON."""
    if (truth is None) != (raw_lots > 0):
        raise InputError("give either TRUTH or --raw-lots")
    if compare and (by_distance or draw):
        raise InputError("--compare-pairings takes neither --pair-by-distance nor --draw")
    if truth is None:
        _evaluate_raw_detector(raw_lots, config)
    elif compare:
        _compare_pairings(truth, config, by_group)
    elif start:
        start_s = histories.parse_local_time(start, "--from")
        paths = [truth, *(other_paths or [])]
        history = histories.load_history(
            paths, by_zone, encoding, counts, day_first, decimal, time_zone, capacities, columns, holiday_region
        )
        _evaluate_forecasts(history, horizons or histories.get_default_horizons(history), start_s, networks, keep, draw)
    elif HISTORY_SUFFIXES & {suffix.lower() for suffix in truth.suffixes}:
        raise InputError("to score forecasts, give the start of the test with --from")
    elif other_paths:
        if len(other_paths) > 1 or layout:
            raise InputError("give one trace or one directory of surfaces after the truth, without --layout")
        _evaluate_output(truth, other_paths[0], vehicle_box)
    elif layout:
        from park_tools.evaluation.lot_cameras import evaluate_lot

        print(json.dumps(evaluate_lot(truth, layout, load_command_settings(config), draw, print_warning)))
    else:
        _evaluate_detector(truth, config, draw, by_group, by_distance)


def _evaluate_raw_detector(lot_count: int, config: Path | None) -> None:
    from park_perception.raw_detector import RawDetector

    with require_extra(SIMULATOR):
        from park_tools.evaluation.raw_detector import evaluate_raw_detector, simulate_frames

    detector = RawDetector(load_command_settings(config).detector)
    print(*map(json.dumps, evaluate_raw_detector(detector, simulate_frames(lot_count))), sep="\n")


def _compare_pairings(labels: Path, config: Path | None, by_group: bool) -> None:
    from park_io.labels import Dataset
    from park_tools.evaluation.pairing import compare_pairings

    for record in compare_pairings(Dataset(labels), load_command_settings(config), by_group, print_warning):
        print(json.dumps(record))


def _evaluate_output(truth: Path, output: Path, vehicle_box: tuple[int, int, int, int]) -> None:
    if truth.is_dir():
        from park_tools.evaluation.surface import evaluate_surfaces

        print(json.dumps(evaluate_surfaces(truth, output, vehicle_box, print_warning)))
    else:
        from park_tools.evaluation.trace import evaluate_trace

        print(json.dumps(evaluate_trace(truth, output)))


def _evaluate_forecasts(
    history: "History", horizons_min: list[float], start_s: float, use_networks: bool, keep: float, draw: Path | None
) -> None:
    import numpy as np

    from park_tools.forecasting.compare import BASELINES, compare_methods

    methods = dict(BASELINES)
    if use_networks and not history.of_slots:
        if find_spec("torch"):
            from park_tools.training.lot_baselines import get_network_methods

            methods |= get_network_methods()
        else:
            console.print(f"The four networks are left out; {TRAINING}")
    with require_extra(TRAINING):
        for record in compare_methods(history, 60 * np.array(horizons_min), start_s, methods, keep, draw):
            print(json.dumps(record))


def _evaluate_detector(labels: Path, config: Path | None, draw: Path | None, by_group: bool, by_distance: bool) -> None:
    from park_io.labels import Dataset
    from park_perception.detector import SlotDetector, pair_by_distance, pair_marks
    from park_tools.evaluation.detector import evaluate_detector

    settings = load_command_settings(config)
    pairing = pair_by_distance if by_distance else pair_marks
    detector = SlotDetector(settings.detector, pairing, vehicle=settings.vehicle)
    for group, score in evaluate_detector(detector, Dataset(labels), draw, by_group, print_warning).items():
        metrics = score.compute_metrics()
        print(json.dumps({"group": group, **metrics} if by_group else metrics))
