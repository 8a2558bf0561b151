"""History files that list arrivals and departures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_io.history.stays import convert_stays_to_readings

from support.histories import list_rows


@pytest.mark.parametrize(
    ("heading", "present", "absent"),
    [("Vehicle Present", "True", "False"), ("status", "occupied", "vacant"), ("x", "Present", "Unoccupied")],
)
def test_vacant_intervals_are_not_stays(read_text, heading, present, absent):
    stays = ["1,2024-05-13 08:00,2024-05-13 09:00", "1,2024-05-13 11:00,2024-05-13 12:00"]
    intervals = [f"{stays[0]},{present}", f"1,2024-05-13 09:00,2024-05-13 11:00,{absent}", f"{stays[1]},{present}"]
    expected = list_rows(read_text("\n".join(["slot,arrival,departure", *stays])))
    assert list_rows(read_text("\n".join([f"slot,start,end,{heading}", *intervals]))) == expected


def test_a_stay_with_one_date_may_cross_midnight(read_text):
    history = read_text("bay,date,start,end\n1,2024-05-13,23:00,01:00\n1,2024-05-14,08:00,09:00\n")
    states = {time[5:16]: free for _, time, free, _ in list_rows(history)}
    assert (states["05-14 00:55"], states["05-14 01:00"]) == (0, 1)


@pytest.mark.parametrize("departure_year", [2024, 2052])
def test_a_stay_with_a_mistyped_year_is_skipped(read_text, departure_year):
    text = "slot,arrival,departure\n" + "".join(f"{slot},2024-05-13 08:00,2024-05-13 09:00\n" for slot in range(5))
    history = read_text(f"{text}1,2052-05-13 10:00,{departure_year}-05-13 11:00\n")
    assert "such as 2052-05-13 10:00" in history.notes[0]
    assert list_rows(history) == list_rows(read_text(text))


def test_stays_are_not_sampled_in_a_gap_of_the_recording(read_text):
    history = read_text("slot,arrival,departure\n1,2024-05-13 08:00,\n1,2052-05-13 08:00,\n")
    assert len(history.readings) == 2 * (10 * 12 + 1)


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 9000), st.integers(0, 4000) | st.just(np.inf)), min_size=1))
def test_a_slot_is_free_when_no_stay_covers_the_time(stays):
    rows = [(slot, 0, float(start_s), float(start_s), float(start_s + length_s)) for slot, start_s, length_s in stays]
    readings = convert_stays_to_readings(
        pd.DataFrame(rows, columns=["series", "zone", "time_s", "local_s", "departure_s"])
    )
    assert readings.time_s.max() >= 18 * 3600
    for reading in readings[readings.time_s < 14_000].itertuples():
        is_covered = any(
            slot == reading.series and start_s <= reading.time_s < end_s for slot, _, start_s, _, end_s in rows
        )
        assert reading.free == (not is_covered)
        assert reading.since_s <= reading.time_s
