"""The role and the unit that a column's heading suggests."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import lru_cache

# Each role's standard headings, without case, spaces and punctuation.
HEADINGS = {
    "time": "time timestamp datetime lastupdated lastupdate updated stamp",
    "date": "date day",
    "year": "year",
    "month": "month",
    "hour": "hour hr hourofday",
    "minute": "minute",
    "offset": "timezone tz utcoffset",
    "arrival": "arrival arrivaltime arrived start starttime",
    "departure": "departure departuretime departed end endtime",
    "slot": "slot slotid bay bayid space spaceid spot spotid streetmarker",
    "lot": "lot lotid lotname carpark parking garage systemcodenumber",
    "id": "id name",
    "level": "level floor storey",
    "zone": "zone block area",
    "free": "free vacant available freeplaces freespaces",
    "taken": "occupied occupancy taken",
    "state": "state status",
    "value": "count value places spaces",
    "unit": "unit units uom",
    "capacity": "capacity total",
    "ignore": "",
}
STANDARD_ROLES = {heading: role for role, headings in HEADINGS.items() for heading in headings.split()}
TIME_ROLES = ("time", "date", "year", "month", "hour", "minute", "offset", "arrival", "departure")
ID_ROLES = ("slot", "lot", "id")
READING_ROLES = ("free", "taken", "state", "value")

_NOUN = (
    "(?:(?:space|place|spot|slot|bay|lot|stall|car|vehicle)s?|count|parking|number|num|nb|no|of|current|now|total|is)"
)
_FREE = "free|vacant|available|avail|availability|empty|unoccupied|remaining|vacancy|vacancies"
_TAKEN = "occupied|occupancy|taken|used|inuse|parked|present|presence|utili[sz]ation|full"
_ID_SUFFIX = "(?:id|name|code|number|no|key|ref)"
_TIME_SUFFIX = "(?:date|time|stamp|at|utc|local)*"
# Compound headings, such as `spaces_available` or `Facility Name`. The first pattern that matches applies.
COMPOUND_PATTERNS = [
    ("arrival", rf"(?:parking|session)?(?:arrival|arrived|start|started|entry|entered|checkin){_TIME_SUFFIX}"),
    ("departure", rf"(?:parking|session)?(?:departure|departed|end|ended|exit|exited|checkout){_TIME_SUFFIX}"),
    ("time", r".*(?:time|timestamp|updated?|(?:created|recorded|measured|observed)(?:at)?)(?:at|utc|gmt|local|m?s)?"),
    ("time", r"ts|epoch|(?:date)?time(?:stamp)?(?:utc|gmt)\d+"),
    ("date", r".*date"),
    ("free", rf"{_NOUN}*(?:{_FREE}){_NOUN}*"),
    ("taken", rf"{_NOUN}*(?:{_TAKEN}){_NOUN}*"),
    ("capacity", rf"(?:max)?{_NOUN}*capacity{_NOUN}*|(?:total|max|maximum){_NOUN}+|{_NOUN}+total"),
    ("value", r"(?:vehicle|car)(?:s|count)"),
    ("state", r".*(?:status|state)(?:description|text|code)?"),
    ("slot", rf"(?:parking)?(?:slot|bay|space|spot|stall|sensor|device|kerbside){_ID_SUFFIX}?"),
    ("id", rf"(?:parking|carpark|garage|lot|facility|site|location|station|structure){{1,2}}{_ID_SUFFIX}?"),
]
PERCENT_WORDS = re.compile(r"%|percent(?:age)?|pct|(?<![a-z])perc(?![a-z])")
RATIO_WORDS = re.compile(r"rate|ratio|fraction|share|proportion")
MAX_HEADING_LENGTH = 60  # a longer heading has no role, which also bounds the time for matching


class Unit(StrEnum):
    """The unit of a column of readings."""

    UNSTATED = "unstated"
    COUNT = "count"
    PERCENT = "percent"
    FRACTION = "fraction"
    RATIO = "ratio"  # a percentage or a fraction


class Priority(IntEnum):
    """The evidence for a role. The lowest value wins."""

    EXPLICIT = 0
    STANDARD = 1
    COMPOUND = 2


@dataclass(frozen=True)
class Meaning:
    """A column's role, which is a key of `HEADINGS` or empty, and its unit."""

    role: str
    unit: Unit
    priority: Priority


def normalise_text(text: str) -> str:
    """Return `text` without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def validate_role(text: str) -> str:
    """Return the role that `text` names, as `ROLE` or `ROLE-UNIT`. A standard heading stands for its role."""
    name, _, unit = text.lower().replace("_", "-").partition("-")
    role = STANDARD_ROLES.get(name, name)
    units = (Unit.COUNT, Unit.PERCENT, Unit.FRACTION) if role in ("free", "taken", "value") else ()
    if role not in HEADINGS or (unit and unit not in units):
        raise ValueError(
            f"'{text}' is not a role; expected one of {', '.join(HEADINGS)}. "
            "free and taken may end in -count, -percent or -fraction"
        )
    return f"{role}-{unit}" if unit else role


def find_explicit_heading(name: str, headings: list[str]) -> str | None:
    """Return the one of `headings` that `name` in `--column` refers to, or None."""
    if name in headings:
        return name
    matches = [heading for heading in headings if normalise_text(heading) == normalise_text(name)]
    return matches[0] if len(matches) == 1 else None


def interpret_headings(headings: list[str], explicit_roles: Mapping[str, str]) -> dict[str, Meaning]:
    """Return the meaning of each of `headings`. `explicit_roles` holds validated roles by heading."""
    meanings = {heading: _interpret_heading(heading) for heading in headings}
    for name, explicit_role in explicit_roles.items():
        if heading := find_explicit_heading(name, headings):
            role, _, unit = explicit_role.partition("-")
            meanings[heading] = Meaning(role, Unit(unit) if unit else meanings[heading].unit, Priority.EXPLICIT)
    return meanings


@lru_cache(maxsize=4096)
def _interpret_heading(heading: str) -> Meaning:
    text = unicodedata.normalize("NFKC", heading).casefold()
    unit = Unit.PERCENT if PERCENT_WORDS.search(text) else Unit.UNSTATED
    if role := STANDARD_ROLES.get(normalise_text(text)):
        return Meaning(role, unit, Priority.STANDARD)
    if len(text) <= MAX_HEADING_LENGTH:
        name = normalise_text(PERCENT_WORDS.sub("", text))
        name_without_ratio = RATIO_WORDS.sub("", name)
        for role, pattern in COMPOUND_PATTERNS:
            if re.fullmatch(pattern, name):
                return Meaning(role, unit, Priority.COMPOUND)
            if role in ("free", "taken") and re.fullmatch(pattern, name_without_ratio):
                return Meaning(role, Unit.RATIO if unit is Unit.UNSTATED else unit, Priority.COMPOUND)
    return Meaning("", unit, Priority.COMPOUND)
