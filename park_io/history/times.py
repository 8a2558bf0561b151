"""Dates and times in the formats of common exports."""

import re
import unicodedata
import warnings
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from park_core.arrays import Floats, Indices, Mask
from park_core.errors import InputError
from park_core.history import DAY_S, HOUR_S
from park_io.history.cells import Column, combine_columns
from park_io.history.facts import Facts

VALID_YEARS = (1971, 2200)  # a date outside this range is a placeholder, such as 1900-01-01
SPREADSHEET_EPOCH_DAYS = 25_569  # the serial number of 1970-01-01
MIN_UNIX_TIME = 1e8
COMPACT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by length
UTC_NAMES = ("Z", "UTC", "GMT", "UT")
# Offsets in hours. The abbreviations of --time-zone take precedence, since some are ambiguous.
ZONE_OFFSETS_H = {
    "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3,
    "AST": -4, "ADT": -3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "AKST": -9, "AKDT": -8, "HST": -10, "SAST": 2, "IST": 5.5, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9,
    "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip

PLAIN_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T](?!24)\d\d:\d\d(:\d\d(\.\d+)?)?", re.ASCII)
ZONED_TIME = re.compile(
    r"(?P<time>.*?(?:\d:\d\d(?::\d\d)?|\dT\d{4,6})(?:[.,]\d+)?(?:\s*[AaPp]\.?[Mm]\.?)?+)\s*"
    r"(?P<name>[A-Z]{1,5}|z|utc)?\s*(?:(?P<sign>[-+\u2212])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?:\s+[A-Z]{2,5})?)?"
    r"\s*(?:\(.*\)|\[.*\])?(?P<year>\s\d{4})?"
)
END_OF_DAY = re.compile(r"(?<![\d:])24(?=:00(?!:(?!00)))")
DATE = re.compile(r"\d[./-]\s?\d+[./-]\s?\d|\d.*[A-Za-z]{3}|[A-Za-z]{3}.*\d")
DOTTED_CLOCK = re.compile(r"(?<=\d{4} )(\d\d?)[.h](\d\d)(?:\.(\d\d))?$")
DAY_AND_MONTH = r"^\D*(\d{1,2})[./-]\s?(\d{1,2})[./-]\s?\d{2,4}(?!\d)"
CLOCK = re.compile(
    r"\d\d?(?:[:h]\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[AaPp]\.?[Mm]\.?)?\s*[A-Z]{0,5}(?:[-+][\d:]+)?|\s*[AaPp][Mm])"
    r"|\d{1,4}(?:\.0)?"
)
UTC_HEADING = re.compile(r"(?:utc|gmt)(?!\s*[-+]\d)", re.IGNORECASE)
MAX_TIME_LENGTH = 100


def is_date(text: str) -> bool:
    """Return whether `text` resembles a date, with or without a time of day."""
    text = unicodedata.normalize("NFKC", text[:MAX_TIME_LENGTH])
    if number := re.fullmatch(r"(\d+)(?:[.,]\d+)?([eE]\+?\d+|T\d+.*)?", text):
        return bool(number[2]) or int(number[1]) > SPREADSHEET_EPOCH_DAYS
    return bool(DATE.search(text)) and not is_time_of_day(text)


def is_time_of_day(text: str) -> bool:
    """Return whether `text` resembles a time of day without a date, or a number of hours."""
    return bool(CLOCK.fullmatch(unicodedata.normalize("NFKC", text)))


def join_date_and_time(dates: Column, times: Column, facts: Facts) -> Column:
    """Return the column of `dates` at the times of day in `times`, which may be hours or numbers such as 0830."""
    day_s = _parse_texts(dates, facts)[0] // DAY_S * DAY_S
    iso_dates = _convert_to_datetimes(day_s).strftime("%Y-%m-%d").fillna("").tolist()
    has_minutes = any(re.fullmatch(r"\d{3,4}", text) for text in times.sample)

    def join_cells(date: str, time: str) -> str:
        if number := re.fullmatch(r"(\d{1,4})(?:\.0)?", time):
            hours, minutes = divmod(int(number[1]), 100) if has_minutes else (int(number[1]), 0)
            time = f"{hours:02d}:{minutes:02d}"
        return f"{date} {time.replace('h', ':')}" if date and time else ""

    return combine_columns(replace(dates, texts=iso_dates), times, join_cells)


def parse_times(column: Column, series_indices: Indices, facts: Facts) -> tuple[Floats, Floats]:
    """Return the Unix times and the local times (N,) of `column` in seconds, or NaN where a cell is not a time.

    In the repeated hour at the end of daylight saving time, a series' first reading at a time is the earlier one.
    """
    written_s, offsets_s, is_utc = _parse_texts(column, facts)
    if UTC_HEADING.search(column.heading):
        is_utc |= np.isnan(offsets_s)
    is_utc &= np.isfinite(written_s)
    if is_utc.any() and not facts.time_zone:
        example = column.texts[int(is_utc.argmax())]
        raise InputError(f"times such as '{example}' in '{column.heading}' are in UTC: give the site's --time-zone")
    unix_s = (written_s - np.where(is_utc, 0, offsets_s))[column.codes]
    written_s = written_s[column.codes]
    is_naive = np.isnan(unix_s)
    if not facts.time_zone:
        return np.where(is_naive, written_s, unix_s), written_s
    is_first = ~pd.DataFrame({"series": series_indices, "time": written_s}).duplicated().to_numpy()
    localised = _convert_to_datetimes(written_s).tz_localize(
        facts.time_zone, ambiguous=is_first, nonexistent=pd.Timedelta(hours=1)
    )
    unix_s = np.where(is_naive, _convert_to_seconds(localised.tz_convert(None)), unix_s)
    local_times = _convert_to_datetimes(unix_s).tz_localize("UTC").tz_convert(facts.time_zone).tz_localize(None)
    return unix_s, np.where(is_naive, written_s, _convert_to_seconds(local_times))


def format_times(local_s: Floats) -> list[str]:
    """Return the local times `local_s` (N,) as `YYYY-MM-DD hh:mm:ss`, with microseconds if any time has them."""
    codes, distinct_s = pd.factorize(local_s)
    fraction_format = ".%f" if np.any(distinct_s % 1) else ""
    texts = _convert_to_datetimes(distinct_s).strftime(f"%Y-%m-%d %H:%M:%S{fraction_format}")
    return list(texts.to_numpy(object)[codes])


def _parse_texts(column: Column, facts: Facts) -> tuple[Floats, Floats, Mask]:
    """Return for each distinct text its time as written, its UTC offset or NaN, and whether it is in UTC."""
    texts = list(column.texts)
    offsets_s = np.full(len(texts), np.nan)
    is_utc, is_end_of_day = np.zeros((2, len(texts)), bool)
    numbers = {}
    zone_offsets_s = _get_zone_offsets_s(facts.time_zone)
    for index, raw_text in enumerate(texts):
        if PLAIN_ISO_TIME.fullmatch(raw_text):
            continue
        text = unicodedata.normalize("NFKC", raw_text) if len(raw_text) <= MAX_TIME_LENGTH else ""
        if re.fullmatch(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?", text, re.ASCII):
            numbers[index] = text.replace(",", ".")
            texts[index] = ""
            continue
        text = DOTTED_CLOCK.sub(lambda match: ":".join(filter(None, match.groups())), text)
        text, offsets_s[index], is_utc[index] = _split_zone(text, zone_offsets_s)
        texts[index], is_end_of_day[index] = END_OF_DAY.subn("00", text, count=1)
    written_s = _parse_naive_times(texts, facts.day_first) + is_end_of_day * DAY_S
    if numbers:
        written_s[list(numbers)], is_utc[list(numbers)] = _parse_numeric_times(list(numbers.values()))
    first_s, last_s = (pd.Timestamp(year, 1, 1).timestamp() for year in VALID_YEARS)
    return np.where((written_s >= first_s) & (written_s < last_s), written_s, np.nan), offsets_s, is_utc


def _get_zone_offsets_s(time_zone: str) -> dict[str, float]:
    offsets_s = {name: offset_h * HOUR_S for name, offset_h in ZONE_OFFSETS_H.items()}
    for month in (1, 7) if time_zone else ():
        time = datetime(datetime.now().year, month, 15, tzinfo=ZoneInfo(time_zone))
        if (name := time.tzname()) and (offset := time.utcoffset()) is not None:
            offsets_s[name] = offset.total_seconds()
    return offsets_s


def _split_zone(text: str, zone_offsets_s: dict[str, float]) -> tuple[str, float, bool]:
    """Return `text` without its zone, the zone's UTC offset in seconds or NaN, and whether it is UTC."""
    match = ZONED_TIME.fullmatch(text)
    if not match or not (match["name"] or match["sign"]):
        return text, np.nan, False
    naive_text = match["time"] + (match["year"] or "")
    if match["sign"]:
        offset_s = int(match["hours"]) * HOUR_S + int(match["minutes"] or 0) * 60
        return naive_text, offset_s if match["sign"] == "+" else -offset_s, False
    if match["name"].upper() in UTC_NAMES:
        return naive_text, 0.0, True
    if match["name"] not in zone_offsets_s:
        raise InputError(f"'{text}' has the unknown time zone '{match['name']}': give the site's --time-zone")
    return naive_text, zone_offsets_s[match["name"]], False


def _parse_numeric_times(texts: list[str]) -> tuple[Floats, Mask]:
    """Parse compact dates, spreadsheet serial numbers, and Unix times in s, ms, us or ns. Also mark the Unix times."""
    numbers = np.array(texts, float).clip(max=1e20)
    is_unix = numbers > MIN_UNIX_TIME
    units_per_s = np.select([numbers > 1e17, numbers > 1e14, numbers > 1e11], [1e9, 1e6, 1e3], 1)
    serial_s = ((numbers - SPREADSHEET_EPOCH_DAYS) * DAY_S).round()
    seconds = np.where(is_unix, (numbers / units_per_s).round(6), serial_s)
    for length, time_format in COMPACT_FORMATS.items():
        rows = [row for row, text in enumerate(texts) if len(text) == length and text.isdigit() and "197" < text < "21"]
        is_end_of_day = np.array([texts[row][8:10] == "24" for row in rows], bool)
        digits = [re.sub(r"(?<=^\d{8})24", "00", texts[row]) for row in rows]
        compact_s = _convert_to_seconds(pd.to_datetime(digits, format=time_format, errors="coerce"))
        if length != 10 or np.isfinite(compact_s).all():  # ten digits can also be a Unix time from 2032 on
            seconds[rows] = compact_s + is_end_of_day * DAY_S
            is_unix[rows] = False
    return seconds, is_unix


def _parse_naive_times(texts: list[str], day_first: bool | None) -> Floats:
    iso_times = pd.to_datetime(pd.Index(texts, dtype=object), format="ISO8601", errors="coerce", utc=True)
    seconds = _convert_to_seconds(iso_times.tz_convert(None))
    rows = [row for row in np.flatnonzero(np.isnan(seconds)).tolist() if is_date(texts[row])]
    others = pd.Series([texts[row] for row in rows], dtype=object)
    if day_first is None:
        day_first = _infer_day_first(others)
    is_year_first = others.str.match(r"\d{4}").to_numpy(bool)
    for selection, is_day_first in ((is_year_first, False), (~is_year_first, day_first)):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(others[selection], format="mixed", dayfirst=is_day_first, errors="coerce", utc=True)
        seconds[np.array(rows, int)[selection]] = _convert_to_seconds(pd.DatetimeIndex(times).tz_convert(None))
    return seconds


def _infer_day_first(texts: "pd.Series[str]") -> bool:
    first, second = texts.str.extract(DAY_AND_MONTH).astype(float).to_numpy().T
    day_first, month_first = bool((first > 12).any()), bool((second > 12).any())
    depends_on_order = np.isfinite(first) & (first != second)
    if day_first == month_first and depends_on_order.any():
        example = texts[depends_on_order].iloc[0]
        raise InputError(f"'{example}' may have the day or the month first: give --day-first or --month-first")
    return day_first


def _convert_to_datetimes(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime((seconds * 1e6).round(), unit="us"))


def _convert_to_seconds(times: pd.DatetimeIndex) -> Floats:
    elapsed = times.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(elapsed / np.timedelta64(1, "s"))
