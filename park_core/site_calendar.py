"""The weekday whose demand a date follows. A public holiday counts as a Sunday."""

from collections.abc import Container
from datetime import date

EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
EPOCH_WEEKDAY = 3
SUNDAY = 6


class SiteCalendar:
    """The calendar of `holiday_region`, an ISO 3166 code such as `GB` or `DE-BY`. An empty one has no holidays.

    Raise `ValueError` if the region is unknown.
    """

    def __init__(self, holiday_region: str = "") -> None:
        self._holidays = _load_holidays(holiday_region) if holiday_region else ()

    def get_effective_weekday(self, day: int) -> int:
        """Return the weekday of the local date `day`, in days since 1970. Monday is 0."""
        ordinal = EPOCH_ORDINAL + day
        if 1 <= ordinal <= date.max.toordinal() and date.fromordinal(ordinal) in self._holidays:
            return SUNDAY
        return (day + EPOCH_WEEKDAY) % 7


def validate_holiday_region(holiday_region: str) -> str:
    """Return `holiday_region` without surrounding spaces. Raise `ValueError` if it is unknown."""
    SiteCalendar(holiday_region.strip())
    return holiday_region.strip()


def _load_holidays(holiday_region: str) -> Container[date]:
    import holidays  # only a site with a region pays for this import

    country, _, subdivision = holiday_region.upper().partition("-")
    if not (len(country) == 2 and country.isalpha() and hasattr(holidays, country)):
        raise ValueError(f"'{holiday_region}' has no known country; expected an ISO 3166 code such as GB or DE-BY")
    subdivisions = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
    if subdivision and subdivision not in subdivisions:
        expected = ", ".join([country, *(f"{country}-{name}" for name in subdivisions.values())])
        raise ValueError(f"'{holiday_region}' has no known subdivision; expected one of {expected}")
    return holidays.country_holidays(country, subdiv=subdivisions.get(subdivision))
