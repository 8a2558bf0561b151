"""Exact parsing of decimal time stamps."""

import re
from decimal import Decimal

from park_core.arrays import NS_PER_S

MAX_STAMP_NS = (1 << 31) * NS_PER_S  # builtin_interfaces/Time has 32-bit signed seconds
MIN_UNIX_TIME_S = 10**8  # March 1973; below it, a time counts from an arbitrary origin
NS_PER_UNIT = {"s": NS_PER_S, "ms": 10**6, "us": 10**3, "ns": 1}


def parse_stamp_ns(text: str, unit: str = "") -> int | None:
    """Return the decimal number `text` in nanoseconds, or None if it is no valid ROS time.

    `unit` is a key of `NS_PER_UNIT`. Without one, the number is in seconds, unless it is only in range as a Unix time
    in milliseconds, microseconds or nanoseconds.
    """
    if not re.fullmatch(r"\+?(\d{1,20}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?", text):
        return None
    for candidate_unit in [unit] if unit else NS_PER_UNIT:
        stamp_ns = round(Decimal(text) * NS_PER_UNIT[candidate_unit])
        if stamp_ns < MAX_STAMP_NS:
            is_plausible = unit or candidate_unit == "s" or stamp_ns >= MIN_UNIX_TIME_S * NS_PER_S
            return stamp_ns if is_plausible else None
    return None


def format_time_range(first_ns: int, last_ns: int) -> str:
    """Return a time range in seconds, for messages."""
    return f"{first_ns / NS_PER_S:.3f} to {last_ns / NS_PER_S:.3f} s"
