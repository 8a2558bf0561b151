"""Settings of the site and its hub."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from park_core.settings.section import Namespace, Section, SlotReference
from park_core.settings.validation import validate_time_zone
from park_core.site_calendar import validate_holiday_region


class Site(Section):
    """Where the site's map is stored, and how its hub is reached."""

    file: str = Field(default="", description="The site's SQLite file, created if missing. Empty: nothing is stored.")
    write_on_sim_time: bool = Field(default=False, description="Write to `file` even with `use_sim_time`.")
    lanelet2: str = Field(default="", description="A Lanelet2 map whose parking spaces initialise an empty site.")
    origin_deg: tuple[Annotated[float, Field(ge=-80, le=84)], Annotated[float, Field(ge=-180, le=180)]] | None = Field(
        default=None, description="Latitude and longitude of the map frame's origin, with UTM's axes."
    )
    time_zone: Annotated[str, AfterValidator(validate_time_zone)] = Field(
        default="", description="The site's time zone, such as `Europe/Berlin`. Empty: this machine's."
    )
    holiday_region: Annotated[str, AfterValidator(validate_holiday_region)] = Field(
        default="",
        description="An ISO 3166 code, such as `GB` or `DE-BY`. Its public holidays are forecast as Sundays.",
    )
    namespace: Namespace = Field(
        default="", description="Namespace of the hub to send sightings to and lease slots from. Empty: no hub."
    )
    hub: bool = Field(default=False, description="These nodes are the site's hub. `site.launch.py` sets it.")
    trusted_network: bool = Field(
        default=False,
        description="Let every machine on the network write to the hub. False: only its own machine, or SROS 2 peers.",
    )
    lease_s: float = Field(default=10.0, ge=3, le=600, description="How long the hub's leases last unless renewed.")


class Tags(Section):
    """Slots that are offered only to requests that name their tag."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    accessible: tuple[SlotReference, ...] = Field(
        default=(), description='Slots, each as its id in `site.file` or as a point in it: `"X Y"` or `"X Y Z"`.'
    )
    charging: tuple[SlotReference, ...] = Field(default=(), description="Slots with a charger, in the same form.")
    reserved: tuple[SlotReference, ...] = Field(default=(), description="Reserved slots, in the same form.")
