"""The states, tags and types of a slot. The values are the strings in files and parameters."""

from enum import StrEnum


class SlotState(StrEnum):
    """Whether a slot is free. A slot that is unseen, hidden or stale is `UNKNOWN`."""

    UNKNOWN = "unknown"
    VACANT = "vacant"
    OCCUPIED = "occupied"


class SlotTag(StrEnum):
    """A restriction on who may use a slot. A tagged slot is offered only on request."""

    ACCESSIBLE = "accessible"
    CHARGING = "charging"
    RESERVED = "reserved"
    UNPAINTED = "unpainted"  # set by the mapper, where the others are configured


class SlotType(StrEnum):
    """The orientation of a slot relative to its aisle."""

    PERPENDICULAR = "perpendicular"
    PARALLEL = "parallel"
    SLANTED = "slanted"
