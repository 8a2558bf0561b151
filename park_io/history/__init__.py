"""Occupancy history files."""

from park_io.history.facts import Facts
from park_io.history.headings import HEADINGS
from park_io.history.reader import read_history
from park_io.history.times import format_times

__all__ = ["HEADINGS", "Facts", "format_times", "read_history"]
