"""The options that describe a history file."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from park_core.history import MAX_CAPACITY, MIN_CAPACITY
from park_core.settings import validate_time_zone
from park_core.site_calendar import validate_holiday_region
from park_io.history.headings import validate_role

ALL_LOTS = ""


class Facts(BaseModel):
    """What a history file may not state. A field that is left unset must be evident from the file."""

    encoding: str = "utf-8"
    counts: Literal["free", "taken"] | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    time_zone: Annotated[str, AfterValidator(validate_time_zone)] = ""
    holiday_region: Annotated[str, AfterValidator(validate_holiday_region)] = ""
    capacity: dict[str, Annotated[float, Field(ge=MIN_CAPACITY, le=MAX_CAPACITY)]] = {}  # by lot, or for ALL_LOTS
    columns: dict[str, Annotated[str, AfterValidator(validate_role)]] = {}  # the role, by heading
