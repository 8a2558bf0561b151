"""Settings of the slot map."""

from pydantic import Field

from park_core.settings.section import Section


class Mapper(Section):
    """The `mapper` section: fusion of sightings into slots, and the obstacle veto."""

    min_sightings: int = Field(
        default=3,
        ge=1,
        description="Views before a slot is published. Three times as many while driving, below a confidence of 0.75.",
    )
    match_distance_m: float = Field(
        default=1.0,
        gt=0,
        description="Entrances within this distance are the same slot. Keep it under half a slot's width.",
    )
    stale_after_s: float = Field(
        default=120.0, gt=0, description="A slot's state turns `unknown` this long after its last view."
    )
    floor_height_m: float = Field(default=3.0, gt=1, description="The height of one floor, for numbering floors.")
    obstacle_topic: str = Field(default="", description="An `OccupancyGrid` that can veto `vacant`. Empty: none.")
    obstacle_from: int = Field(
        default=65, ge=1, le=100, description="Its minimum value for an obstacle. Use 100 for an inflated costmap."
    )
    obstacle_timeout_s: float = Field(
        default=3.0, gt=0, le=86_400, description="No slot is offered while the newest grid is older than this."
    )
    find_unpainted: bool = Field(
        default=False,
        description="Map gaps between parked vehicles as slots. The tag `unpainted` in `predictor.tags` implies it.",
    )
