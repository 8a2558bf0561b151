"""Settings that override the quality of service of a node's topics."""

from typing import Annotated, Literal

from pydantic import Field

from park_core.settings.section import Section

MAX_DEPTH = 1_000_000
DurationNs = Annotated[int, Field(ge=0, lt=2**63)]


class QosPolicies(Section):
    """The overridable policies of one publisher or subscription, as ROS names them. None keeps the node's own."""

    history: Literal["keep_last", "keep_all"] | None = None
    depth: int | None = Field(default=None, ge=1, le=MAX_DEPTH)
    reliability: Literal["reliable", "best_effort"] | None = None
    durability: Literal["volatile", "transient_local"] | None = None
    deadline: DurationNs | None = None
    liveliness: Literal["system_default", "automatic", "manual_by_topic"] | None = None
    liveliness_lease_duration: DurationNs | None = None
    lifespan: DurationNs | None = None


QosOverrides = dict[Annotated[str, Field(pattern=r"^/")], dict[Literal["publisher", "subscription"], QosPolicies]]
