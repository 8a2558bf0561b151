"""Lot counts in, lot forecasts out. Counts are stored beside the site file, and loaded again at start-up."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.history import LotCount, validate_lot_count
from park_core.settings import Settings
from park_io.site_map import append_count, find_recent_counts_files, read_counts_file
from park_predict.lot_forecast import LotForecast, LotForecaster

MAX_CLOCK_LEAD_S = 60.0
MIN_SAVE_INTERVAL_S = 270.0
MAX_NEW_LOTS = 200  # per run, for external counts and for floors separately


class LotCountPipeline:
    """Validates, stores and forecasts the counts of external lots and of the site's own floors."""

    def __init__(self, settings: Settings) -> None:
        self._time_zone = settings.site.time_zone
        self._site_file = Path(settings.site.file) if settings.site.file else None
        self._saves_counts = settings.writes_site
        self._forecaster = LotForecaster(self._time_zone, settings.site.holiday_region)
        self._new_external_lots: set[str] = set()
        self._new_floors: set[str] = set()
        self._last_saved_s: dict[str, float] = {}  # by lot
        self._warnings: dict[str, str] = {}  # by the operation that failed
        if self._site_file:
            self._load_counts(self._site_file)

    @property
    def warnings(self) -> list[str]:
        """The current problems with stored counts and floor counts, for diagnostics."""
        return list(self._warnings.values())

    def add_count(self, count: LotCount, now_ns: int) -> None:
        """Add an external count. A stamp that is zero or in the future is replaced by `now_ns`.

        Raise `InputError` if the count is invalid, or if its lot exceeds `MAX_NEW_LOTS`.
        """
        now_s = now_ns / NS_PER_S
        if not 0 < count.time_s < now_s + MAX_CLOCK_LEAD_S:
            count = replace(count, time_s=now_s)
        self._accept_count(count, self._new_external_lots)

    def add_floor_counts(self, counts: Iterable[LotCount]) -> None:
        """Add the counts of the site's own floors. A count that is rejected becomes a warning."""
        self._warnings.pop("floor", None)
        for count in counts:
            try:
                self._accept_count(count, self._new_floors)
            except InputError as error:
                self._warnings["floor"] = str(error)

    def pop_forecasts(self) -> list[LotForecast]:
        """Train on one batch of queued readings, and return the forecasts for its counts. Call it periodically."""
        return self._forecaster.pop_forecasts()

    def _load_counts(self, site_file: Path) -> None:
        for path in find_recent_counts_files(site_file):
            try:
                self._forecaster.load_history(read_counts_file(path, self._time_zone))
            except OSError as error:
                self._warnings["load"] = f"cannot read {path}: {error.strerror}"

    def _accept_count(self, count: LotCount, new_lots: set[str]) -> None:
        validate_lot_count(count)
        if not self._forecaster.has_lot(count.lot):
            if len(new_lots) >= MAX_NEW_LOTS:
                raise InputError(f"lot '{count.lot}' is ignored: the limit is {MAX_NEW_LOTS} new lots per run")
            new_lots.add(count.lot)
        if self._forecaster.add_count(count):
            self._save_count(count)

    def _save_count(self, count: LotCount) -> None:
        is_due = count.time_s - self._last_saved_s.get(count.lot, -math.inf) >= MIN_SAVE_INTERVAL_S
        if not (self._site_file and self._saves_counts and is_due):
            return
        try:
            append_count(self._site_file, count, self._time_zone)
        except OSError as error:
            self._warnings["save"] = f"cannot save a count beside {self._site_file}: {error.strerror}"
        else:
            self._last_saved_s[count.lot] = count.time_s
            self._warnings.pop("save", None)
