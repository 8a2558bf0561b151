"""Settings of the localiser."""

from typing import Annotated

from pydantic import Field

from park_core.settings.section import Section

MAX_LATENCY_S = 2.0

OffsetM = Annotated[float, Field(ge=-5, le=5)]


class Localisation(Section):
    """Localisation against the slots. An unset calibration value is estimated while driving."""

    correct_odometry: bool = Field(
        default=True, description="Where tf has no `frames.map`, estimate it from the slots. False: map in `odom`."
    )
    publish_tf: bool = Field(default=True, description="Publish that estimate on tf. Turn off if another node will.")
    latency_s: float | None = Field(
        default=None,
        ge=-MAX_LATENCY_S,
        le=MAX_LATENCY_S,
        description="An image's stamp minus its exposure time on the pose source's clock. Unset: estimated.",
    )
    distance_scale: float | None = Field(
        default=None, ge=0.5, le=2, description="True distance per odometry distance. Unset: estimated."
    )
    yaw_scale: float | None = Field(
        default=None, ge=0.5, le=2, description="True rotation per odometry rotation. Unset: estimated."
    )
    yaw_bias_deg_per_s: float | None = Field(
        default=None, ge=-5, le=5, description="Added to the odometry's yaw rate while moving. Unset: estimated."
    )
    view_scale: float | None = Field(
        default=None, ge=0.5, le=2, description="True length per length in the view. Unset: estimated."
    )
    view_offset_m: tuple[OffsetM, OffsetM] | None = Field(
        default=None, description="The true (x, y) of the view's origin in the vehicle's frame. Unset: estimated."
    )
