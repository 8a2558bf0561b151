"""Commands that forecast from a history, and the options that describe a history file."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.console import console

if TYPE_CHECKING:
    from park_core.history import History

FORMAT_PANEL = "What the file may not state"
MAX_HORIZON_MIN = 1440
SLOT_HORIZONS_MIN = [5.0, 15.0, 30.0]
LOT_HORIZONS_MIN = [30.0, 60.0, 120.0]


class CountKind(StrEnum):
    """What the numbers of a history count."""

    FREE = "free"
    TAKEN = "taken"


HistoryFiles = Annotated[
    list[Path], Argument(metavar="HISTORY...", help="Stays, slot readings or lot counts, or one site file.")
]
Horizons = Annotated[
    list[float] | None,
    Option(
        "--horizon",
        metavar="MINUTES",
        min=0,
        max=MAX_HORIZON_MIN,
        help="May be repeated. Default: 5, 15 and 30 for slots; 30, 60 and 120 for lots.",
    ),
]
ByZone = Annotated[bool, Option("--by-zone", help="Count each zone's slots, and forecast it as a lot.")]
Encoding = Annotated[str, Option(metavar="NAME", help="Such as latin-1 or utf-16.", rich_help_panel=FORMAT_PANEL)]
Counts = Annotated[
    CountKind | None, Option(help="What its numbers count.", case_sensitive=False, rich_help_panel=FORMAT_PANEL)
]
DayFirst = Annotated[
    bool | None, Option("--day-first/--month-first", help="The order in 01/02/2024.", rich_help_panel=FORMAT_PANEL)
]
Decimal = Annotated[
    str | None, Option(metavar="SIGN", help="The decimal separator: a point or a comma.", rich_help_panel=FORMAT_PANEL)
]
TimeZone = Annotated[str | None, Option(metavar="NAME", help="Such as Europe/Berlin.", rich_help_panel=FORMAT_PANEL)]
HolidayRegion = Annotated[
    str,
    Option(
        metavar="CODE", help="Such as GB or DE-BY. Its public holidays count as Sundays.", rich_help_panel=FORMAT_PANEL
    ),
]
Capacities = Annotated[
    list[str] | None,
    Option("--capacity", metavar="N", help="Or LOT=N, which may be repeated.", rich_help_panel=FORMAT_PANEL),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="A column's role, such as time=Zeit, lot=Parkhaus, free=Frei or ignore=Note. May be repeated.",
        rich_help_panel=FORMAT_PANEL,
    ),
]


def forecast(
    paths: HistoryFiles,
    horizons: Horizons = None,
    at: Annotated[str | None, Option(metavar="TIME", help="Forecast from then. Default: its last reading.")] = None,
    by_zone: ByZone = False,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object per slot or lot.")] = False,
    columns: Columns = None,
    encoding: Encoding = "utf-8",
    counts: Counts = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    time_zone: TimeZone = None,
    capacities: Capacities = None,
    holiday_region: HolidayRegion = "",
) -> None:
    """Forecast each slot or lot of a history."""
    from park_tools.forecasting.listing import build_forecast_records, print_forecast_table

    at_s = parse_local_time(at, "--at") if at else None
    history = load_history(
        paths, by_zone, encoding, counts, day_first, decimal, time_zone, capacities, columns, holiday_region
    )
    records = build_forecast_records(history, horizons or get_default_horizons(history), at_s)
    if as_json:
        print(*map(json.dumps, records), sep="\n")
    else:
        print_forecast_table(records)


def backtest(
    paths: HistoryFiles,
    start: Annotated[str, Option("--from", metavar="TIME", help="Local time, such as '2024-03-31 13:00'.")],
    horizon: Annotated[float, Option(metavar="MINUTES", min=0, max=MAX_HORIZON_MIN, help="How far ahead.")],
    out: Annotated[Path, Option(metavar="FILE", help="The CSV to write: id, issued and the free share.")],
    by_zone: ByZone = False,
    columns: Columns = None,
    encoding: Encoding = "utf-8",
    counts: Counts = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    time_zone: TimeZone = None,
    capacities: Capacities = None,
    holiday_region: HolidayRegion = "",
) -> None:
    """Forecast from every reading of a history, without using any later reading."""
    import numpy as np

    from park_io.history import format_times
    from park_io.output_files import check_replaceable
    from park_tools.forecasting.backtest import backtest as run_backtest
    from park_tools.forecasting.backtest_csv import write_backtest

    start_s = parse_local_time(start, "--from")
    for path in paths:
        if out.is_file() and out.samefile(path):
            raise InputError(f"--out would overwrite the history {path}")
    check_replaceable(out)
    history = load_history(
        paths, by_zone, encoding, counts, day_first, decimal, time_zone, capacities, columns, holiday_region
    )
    readings = history.readings[history.readings.local_s >= start_s]
    if not len(readings):
        last_time = format_times(history.readings.local_s[-1:])[0]
        console.print(f"warning: --from is after the last reading, at {last_time}", style="yellow")
    write_backtest(out, history, readings, run_backtest(history, np.array([60 * horizon]), start_s)[:, 0])
    console.print(f"Wrote {len(readings)} forecasts to {out}")


def get_default_horizons(history: "History") -> list[float]:
    """Return the default horizons for `history`, in minutes."""
    return SLOT_HORIZONS_MIN if history.of_slots else LOT_HORIZONS_MIN


def parse_local_time(text: str, option: str) -> float:
    """Return the ISO 8601 time `text`, the value of `option`, in seconds since 1970 on the local clock."""
    import pandas as pd

    time = pd.to_datetime(text.strip(), format="ISO8601", errors="coerce")
    if pd.isna(time) or time.tz:
        raise InputError(f"{option} takes a local time such as 2024-03-31 or '2024-03-31 13:00', not '{text}'")
    return float(time.timestamp())


def load_history(
    paths: Path | Sequence[Path],
    by_zone: bool,
    encoding: str,
    counts: CountKind | None,
    day_first: bool | None,
    decimal: str | None,
    time_zone: str | None,
    capacities: list[str] | None,
    columns: list[str] | None = None,
    holiday_region: str = "",
) -> "History":
    """Read the history in `paths` with the values of the command-line options, and print its warnings."""
    from pydantic import ValidationError

    from park_io.history import Facts, read_history
    from park_tools.forecasting.backtest import aggregate_by_zone

    paths = [paths] if isinstance(paths, Path) else paths
    options = {
        "encoding": encoding,
        "counts": counts.value if counts else None,
        "day_first": day_first,
        "decimal": decimal,
        "time_zone": time_zone or "",
        "holiday_region": holiday_region,
        "capacity": {lot.strip(): size for lot, _, size in (text.rpartition("=") for text in capacities or ())},
        "columns": _parse_column_roles(columns or []),
    }
    try:
        facts = Facts.model_validate(options)
    except ValidationError as error:
        first_error = error.errors()[0]
        option = str(first_error["loc"][0]).replace("_", "-").replace("columns", "column")
        raise InputError(f"--{option}: {first_error['msg'].removeprefix('Value error, ')}") from error
    history = read_history(paths, facts)
    prefix = f"{paths[0].name}: " if len(paths) == 1 else ""
    for note in history.notes:
        console.print(f"warning: {prefix}{note}", style="yellow")
    if by_zone and not history.of_slots:
        raise InputError(f"--by-zone needs a history of slots, but {paths[0]} has lot counts")
    return aggregate_by_zone(history) if by_zone else history


def _parse_column_roles(assignments: list[str]) -> dict[str, str]:
    """Convert `ROLE=NAME` texts to a role per column name."""
    roles: dict[str, str] = {}
    for assignment in assignments:
        role, separator, name = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"--column is '{assignment}'; expected ROLE=NAME, such as free=Frei")
        if roles.setdefault(name, role.lower()) != role.lower():
            raise InputError(f"--column gives '{name}' two roles, {roles[name]} and {role}; expected one")
    return roles
