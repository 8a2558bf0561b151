"""The identity of series: equivalent ids, and checks that one id does not mix several slots or lots."""

import re
import unicodedata

import numpy as np
import pandas as pd

from park_core.arrays import Floats, Indices
from park_core.errors import InputError
from park_io.history.cells import Column, is_number

INVISIBLE_CHARACTERS = re.compile("[\x00\u00ad\u200b\u200e\u200f\u2060\ufeff]")
CALENDAR_WORD = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|[ap]m", re.IGNORECASE)
NO_NAME = 0  # the index of the empty name


class NameIndex:
    """Numbers names. Those that differ only in Unicode form or spacing are one, with the first spelling."""

    def __init__(self) -> None:
        self.names = [""]
        self._indices = {"": NO_NAME}

    def index_column(self, column: Column) -> Indices:
        """Return the index (N,) of each cell of `column`, and add the new names."""
        return column.map_cells(self._add_name, np.int32)

    def find_name(self, name: str) -> int | None:
        """Return the index of `name`, or None."""
        return self._indices.get(_normalise_name(name))

    def _add_name(self, name: str) -> int:
        index = self._indices.setdefault(_normalise_name(name), len(self.names))
        if index == len(self.names):
            self.names.append(name)
        return index


def describe_case_variants(names: list[str]) -> str | None:
    """Return a warning if two of `names` differ only in case."""
    spellings: dict[str, str] = {}
    for name in names:
        other = spellings.setdefault(_normalise_name(name).casefold(), name)
        if other != name:
            return f"ids such as '{other}' and '{name}' differ only in case, and are kept separate"
    return None


def check_interleaved_series(
    column: Column, series_indices: Indices, time_s: Floats, values: Floats, capacity: Floats, has_id: bool
) -> None:
    """Raise `InputError` if the unused `column` tells apart several series that would be read as one.

    Such a column alternates between consecutive readings, and each of its values has its own capacity or a smoother
    course of `values`. All arrays have shape (N,).
    """
    if not 2 <= column.distinct_count <= len(column) / 2 or column.is_mostly(CALENDAR_WORD.fullmatch):
        return
    rows = pd.DataFrame({"series": series_indices, "code": column.codes, "value": values, "capacity": capacity})
    rows = rows.iloc[np.argsort(time_s, kind="stable")]
    steps = rows.groupby("series").diff().dropna(subset="code").abs()
    switches = steps[steps.code > 0]
    switch_rate = len(switches) / max(len(steps), 1)
    if switch_rate <= 0.5 and (has_id or len(switches) < 3 * column.distinct_count):
        return
    own_steps = rows.groupby(["series", "code"]).diff().abs()
    is_split = (switches.capacity > 0).mean() > 0.5 and (own_steps.capacity > 0).mean() < 0.1
    if not has_id:
        is_smoother = own_steps.value.mean() < (0.5 if switch_rate > 0.5 else 0.1) * switches.value.mean()
        is_numeric = column.is_mostly(is_number)
        is_derived = is_numeric and rows.groupby("code").value.nunique().max() == 1
        is_split = is_split or (is_smoother and not is_derived) or (switch_rate > 0.9 and not is_numeric)
    if is_split:
        role = "level" if has_id else "id"
        raise InputError(
            f"the column '{column.heading}' alternates between rows, as if it named several lots or slots: "
            f"give --column '{role}={column.heading}' or --column 'ignore={column.heading}'"
        )


def _normalise_name(name: str) -> str:
    return " ".join(INVISIBLE_CHARACTERS.sub("", unicodedata.normalize("NFC", name)).split())
