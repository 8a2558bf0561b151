"""Field validators, and one-line formatting of pydantic's errors."""

import re
from zoneinfo import available_timezones

from pydantic import ValidationError


def format_validation_error(error: ValidationError) -> str:
    """Return the first entry of `error` as one line: the field's dotted name, the cause and, if scalar, the value."""
    entry = error.errors()[0]
    location = ".".join(map(str, entry["loc"]))
    message = entry["msg"].removeprefix("Value error, ")
    if entry["type"] != "value_error" and isinstance(entry["input"], int | float):
        message += f", but is {entry['input']}"
    return f"{location}: {message}" if location else message


def validate_time_zone(name: str) -> str:
    """Return the IANA spelling of the time zone `name`, given in any letter case. An empty name stays empty."""
    canonical_name = {zone.casefold(): zone for zone in available_timezones()}.get(name.casefold()) if name else ""
    if canonical_name is None:
        raise ValueError(f"'{name}' is no time zone, such as Europe/Berlin")
    return canonical_name


def validate_slot_reference(text: str) -> str:
    """Check that `text` is a slot id, or two or three coordinates. Return it with single spaces as separators."""
    parts = re.split(r",? +|;\s*", text.strip())
    if not (text.isdigit() or (len(parts) in (2, 3) and all(re.fullmatch(r"[-+]?\d+(\.\d*)?", p) for p in parts))):
        raise ValueError(f'"{text}" is neither a slot id nor a point such as "31.5 4.0"')
    return " ".join(parts)
