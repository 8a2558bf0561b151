"""The CSV file that `park backtest` writes."""

import csv
import re
from pathlib import Path

from park_core.arrays import Floats
from park_core.history import History, Readings
from park_io.history import format_times
from park_io.output_files import stage_output

ROWS_PER_CHUNK = 100_000
# A spreadsheet evaluates a cell that starts with one of these signs. An id such as -1 or -2B is not a formula.
FORMULA_START = re.compile(r"(?![-+]\d[\w.]*$)\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
# In some locales, a spreadsheet also starts a new cell at these characters.
FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=[;\t])(?=\s*[-+=@])")


def escape_formula(text: str) -> str:
    """Return `text`, with an apostrophe before any part that a spreadsheet would evaluate."""
    text = FORMULA_AFTER_SEPARATOR.sub("'", text)
    return f"'{text}" if FORMULA_START.match(text) else text


def write_backtest(path: Path, history: History, readings: Readings, quantiles: Floats) -> None:
    """Write a row `id,issued,free` for each of the N `readings`, atomically. Lots also get `low,high`.

    `quantiles` (N, 3) holds the 10%, 50% and 90% quantiles of the free share.
    """
    ids = [escape_formula(name) for name in history.names]
    issued = format_times(readings.local_s)
    quantile_columns = {"free": 1} if history.of_slots else {"free": 1, "low": 0, "high": 2}
    with stage_output(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "issued", *quantile_columns])
        for start in range(0, len(readings), ROWS_PER_CHUNK):
            rows = slice(start, start + ROWS_PER_CHUNK)
            row_ids = [ids[index] for index in readings.series_indices[rows].tolist()]
            shares = quantiles[rows, list(quantile_columns.values())].round(6).T.tolist()
            writer.writerows(zip(row_ids, issued[rows], *shares, strict=True))
