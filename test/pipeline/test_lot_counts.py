"""The pipeline for lot counts: invalid counts, the limit on lots, and stored counts."""

import math
from dataclasses import replace

import numpy as np
import pytest

from park_core.errors import InputError
from park_core.history import MAX_CAPACITY, LotCount
from park_core.settings import Settings
from park_io.history import read_history
from park_io.site_map import append_count, find_recent_counts_files, read_counts_file
from park_pipeline.lot_counts import MAX_NEW_LOTS, LotCountPipeline

from support.builders import to_ns

START_S = 1_741_000_000
NOW_NS = to_ns(START_S + 10 * 86_400)
COUNT = LotCount("Süd, P1", START_S, 120, 400)


def create_pipeline(site_file=""):
    return LotCountPipeline(
        Settings().updated({"site.hub": True, "site.file": str(site_file), "site.time_zone": "UTC"})
    )


def forecast_north(pipeline, other_counts=()):
    """Add six hours of counts of the lot North, with `other_counts` in the first steps. Return its last forecast."""
    forecasts = []
    for step in range(12):
        time_s = START_S + 1800 * step
        for count in other_counts[step : step + 1]:
            pipeline.add_count(replace(count, time_s=time_s), NOW_NS)
        pipeline.add_count(LotCount("North", time_s, 300 - 10 * step, 400), NOW_NS)
        forecasts += pipeline.pop_forecasts()
    assert forecasts[-1].count.time_s == time_s
    return forecasts[-1].free


@pytest.mark.parametrize(
    ("free", "capacity"), [(3.4e38, 3.4e38), (0, 1e-300), (5, math.inf), (math.nan, 9), (-1, 9), (9, 5)]
)
def test_an_impossible_count_is_rejected(free, capacity):
    pipeline = create_pipeline()
    with pytest.raises(InputError, match="expected 0 <= free <= capacity"):
        pipeline.add_count(LotCount("South", START_S, free, capacity), NOW_NS)
    assert not pipeline.pop_forecasts()


def test_the_effect_of_a_lot_on_others_saturates_with_the_size_of_its_counts():
    """Lots share their network and the city's trend, so a valid count has some effect on other lots."""
    large, largest = (
        forecast_north(create_pipeline(), [LotCount("South", 0, size, size), LotCount("South", 0, 0, 1)] * 6)
        for size in (1000, MAX_CAPACITY)
    )
    assert largest == pytest.approx(large, abs=1)


def test_an_impossible_stored_count_does_not_change_any_forecast(tmp_path):
    append_count(tmp_path / "site.db", LotCount("South", START_S - 600, 3.4e38, 3.4e38), "UTC")
    assert np.array_equal(forecast_north(create_pipeline(tmp_path / "site.db")), forecast_north(create_pipeline()))


def test_floors_and_known_lots_are_forecast_beyond_the_limit_on_new_lots(tmp_path):
    append_count(tmp_path / "site.db", COUNT, "UTC")
    pipeline = create_pipeline(tmp_path / "site.db")
    for index in range(MAX_NEW_LOTS):
        pipeline.add_count(replace(COUNT, lot=f"lot {index}"), NOW_NS)
    with pytest.raises(InputError, match="'extra' is ignored: the limit is 200"):
        pipeline.add_count(replace(COUNT, lot="extra"), NOW_NS)
    pipeline.add_count(replace(COUNT, time_s=0), NOW_NS)
    pipeline.add_floor_counts([replace(COUNT, lot="floor 0")])
    forecasts = [forecast for _ in range(50) for forecast in pipeline.pop_forecasts()]
    assert [forecast.count.lot for forecast in forecasts[-2:]] == [COUNT.lot, "floor 0"]
    assert forecasts[-2].count.time_s == NOW_NS / 1e9
    assert not pipeline.warnings


def test_a_counts_file_that_is_cut_at_any_byte_loses_only_the_cut_row(tmp_path):
    site_file = tmp_path / "site.db"
    append_count(site_file, COUNT, "UTC")
    (path,) = find_recent_counts_files(site_file)
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        append_count(site_file, replace(COUNT, time_s=START_S + 600, free=130), "UTC")
        history = read_counts_file(path, "UTC")
        assert history.names == [COUNT.lot]
        assert history.readings.free.tolist() == ([120, 130] if length == len(content) else [130])
        assert set(history.readings.capacity) == {400}
    assert read_history(path).readings.free.tolist() == [120, 130]


@pytest.mark.parametrize("content", [b"time,lo", b"time,lot,free,capacity\n2025-03-03 11:06:40+00:00,S\xc3", bytes(99)])
def test_the_pipeline_starts_with_a_damaged_counts_file(tmp_path, content):
    (tmp_path / "site.db.counts").mkdir()
    (tmp_path / "site.db.counts" / "2025-03.csv").write_bytes(content)
    assert np.isfinite(forecast_north(create_pipeline(tmp_path / "site.db"))).all()
    assert len(read_counts_file(tmp_path / "site.db.counts" / "2025-03.csv", "UTC").readings) == 12


def test_a_failure_to_save_is_a_warning(tmp_path):
    (tmp_path / "site.db.counts").touch()
    pipeline = create_pipeline(tmp_path / "site.db")
    pipeline.add_count(COUNT, NOW_NS)
    assert len(pipeline.pop_forecasts()) == 1
    assert "cannot save a count" in pipeline.warnings[0]
