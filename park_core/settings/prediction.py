"""Settings of the forecasts and the choice of a slot."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from park_core.enums import SlotTag
from park_core.settings.section import Section

MAX_DURATION_S = 86_400
Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
# A ROS parameter cannot hold None, so an empty list unsets the point.
OptionalPoint = Annotated[tuple[Coordinate, Coordinate] | None, BeforeValidator(lambda v: None if v == [] else v)]


class Predictor(Section):
    """The `predictor` section: forecast horizons, the terms of the ranking cost, and the vehicle's own request."""

    horizons_s: tuple[Annotated[PositiveFloat, Field(le=MAX_DURATION_S)], ...] = Field(
        default=(30.0, 60.0, 300.0, 900.0), min_length=1, max_length=32, description="How far ahead to forecast."
    )
    speed_m_per_s: float = Field(default=2.0, ge=0.01, description="Driving speed, for estimating arrival times.")
    deceleration_m_per_s2: float = Field(default=1.5, ge=0.01, description="Braking, for the stopping distance.")
    reaction_s: float = Field(
        default=0.3, ge=0, le=60, description="Time from a new goal until braking starts, for the stopping distance."
    )
    wasted_trip_s: float = Field(
        default=60.0, ge=0, description="Cost of finding a slot taken. A higher value prefers slots that stay vacant."
    )
    floor_change_s: float = Field(default=45.0, ge=0, description="Driving time added for each floor up or down.")
    destination_m: OptionalPoint = Field(
        default=None, description="The point (x, y) that passengers walk to, for the published choice. Unset: none."
    )
    tags: tuple[SlotTag, ...] = Field(default=(), description="The published choice may use slots with these tags.")
    manoeuvre: Literal["reverse_in", "nose_in"] = Field(default="reverse_in", description="`reverse_in` or `nose_in`.")
    input_timeout_s: float = Field(
        default=1.0, gt=0, description="The choice is withdrawn after this long without a view."
    )
