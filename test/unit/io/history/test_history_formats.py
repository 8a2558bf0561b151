"""History files: dialects, times, numbers and compression."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_io.history import Facts, format_times, read_history
from park_io.history.cells import Column, parse_numbers

from support.builders import run_park
from support.histories import BERLIN, CLEAN, build_csv, get_free_counts, list_rows


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (
            "Date;13.05.2024\r\nReport;;\r\n\r\nTIME;Lot;Free;Capacity\r\n"
            "13.05.2024 08:00;North;1.200,5;2.000\r\n;;;\r\n13.05.2024 14:30;North;80;2.000",
            {},
        ),
        (
            "Date\tTime\tCar park\tAvailable\tTotal\n"
            '5/13/2024\t8:00 AM\tNorth\t"1,200.5"\t2000\n5/13/24\t2:30 PM\tNorth\t80\t2000',
            {},
        ),
        (
            "lot, occupancy, capacity, timestamp\n"
            "North, 1920, 2000, 13 May 2024 14:30\nNorth, 799.5, 2000, 2024/05/13 08:00",
            {},
        ),
        (
            "time|North|South\n2024-05-13T08:00+02:00|1200.5|\n2024-05-13T14:30+02:00|80|",
            {"counts": "free", "capacity": {"": 2000}},
        ),
        (
            "time,id,count\n2024-05-13T06:00Z,North,799.5\n1715603400,North,1920",
            {"counts": "taken", "capacity": {"North": 2000}, "time_zone": "europe/berlin"},
        ),
        (
            "Facility Name,Last Updated At,Spaces Available,Total Spaces\n"
            "North,2024-05-13 08:00,1200.5,2000\nNorth,2024-05-13 14:30,80,2000",
            {},
        ),
        ("time,lot,free,occupied\n2024-05-13 08:00,North,1200.5,799.5\n2024-05-13 14:30,North,80,1920", {}),
        (
            "year,month,day,hour,minute,lot,free,total\n2024,5,13,8,0,North,1200.5,2000\n2024,5,13,14,30,North,80,2000",
            {},
        ),
        ("date,time,lot,free,total\n20240513,800,North,1200.5,2000\n20240513,1430,North,80,2000", {}),
        (
            "date,timestamp,day,lot,free,total\n"
            "2024-05-13,2024-05-13 08:00,Mon,North,1200.5,2000\n2024-05-13,2024-05-13 14:30,Mon,North,80,2000",
            {},
        ),
        ("time,tz,lot,free,total\n2024-05-13 06:00,UTC,North,1200.5,2000\n2024-05-13 12:30,UTC,North,80,2000", BERLIN),
        (CLEAN + ",North,out of date,\nLast updated,13 May\nSource,City\n", {}),
        ("time_utc,lot,free,total\n2024-05-13 06:00,North,1200.5,2000\n2024-05-13 12:30,North,80,2000", BERLIN),
        (
            "Zeit;Parkhaus;Belegt;Plätze\n13.05.2024 08:00;North;799,5;2000\n13.05.2024 14:30;North;1920;2000",
            {"columns": {"zeit": "time", "Parkhaus": "lot", "Belegt": "occupied", "Plätze": "capacity"}},
        ),
        (
            "time,lot,free,capacity\n2024-05-13 08:00,North,1200.5,2000\n"
            "\ufeffcapacity,time,free,lot\n2000,2024-05-13 14:30,80,North\n",
            {},
        ),
        (
            "time,lot,free,capacity\n2024-05-13 08:00,North,1200.5,2000\n"
            "Timestamp;Car park;Total;Occupied\n2024-05-13 14:30;North;2000;1920\n",
            {},
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_equivalent_formats_give_the_same_readings(read_text, text, facts, encoding):
    assert list_rows(read_text(text, encoding, **facts)) == list_rows(read_text(CLEAN))


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-13 24:00",
        "13.05.2024 24:00:00",
        "14.05.2024 00.00",
        "2024051400",
        "202405140000",
        "202405132400",
        "20240514T000000",
        "20240513T2200Z",
        "1715637600",
        "1715637600000",
        "1715637600000000",
        "1715637600000000000",
        "45426",
        "2024-05-14 00:00 UTC+02:00",
        "2024-05-14 00:00 GMT+2",
        "2024-05-14 00:00:00 CEST",
        "2024-05-13 18:00 EDT",
        "05/13/2024 10:00:00 PM +0000",
        "Tue May 14 00:00:00 CEST 2024",
        "Tue May 14 2024 00:00:00 GMT+0200 (Central European Summer Time)",
        "2024-05-14T00:00+02:00[Europe/Berlin]",
    ],
)
def test_time_formats(read_text, text):
    readings = read_text(f"time,lot,free\n{text},North,5\n", **BERLIN).readings
    assert readings.time_s.tolist() == [1715637600]
    assert format_times(readings.local_s) == ["2024-05-14 00:00:00"]


def test_an_offset_gives_the_unix_time_without_a_time_zone(read_text):
    readings = read_text("time,lot,free\n2024-10-27 02:30 CEST,a,5\n2024-10-27 02:30 UTC+01:00,a,6\n").readings
    assert np.diff(readings.time_s).tolist() == [3600]
    assert format_times(readings.local_s) == ["2024-10-27 02:30:00"] * 2


@pytest.mark.parametrize(
    ("day", "clock"), [("2024-03-31", "01:00 01:30 03:00 03:30"), ("2024-10-27", "01:30 02:00 02:30 02:00 02:30 03:00")]
)
def test_intervals_are_constant_across_a_daylight_saving_transition(read_text, day, clock):
    rows = "".join(f"{day} {time},a,{free},9\n" for free, time in enumerate(clock.split()))
    history = read_text(f"time,lot,free,capacity\n{rows}", **BERLIN)
    assert set(np.diff(history.readings.time_s)) == {1800}
    assert [time[11:16] for _, time, _, _ in list_rows(history)] == clock.split()
    assert len(read_text(f"time,lot,free,capacity\n{rows}").readings) == 4


def test_several_files_and_compressed_files_form_one_history(tmp_path, read_text):
    header, *rows = build_csv("lot,free", *(f"a,{free}" for free in range(2, 9))).encode().splitlines(keepends=True)
    compressors = {
        ".gz": gzip.compress,
        ".bz2": bz2.compress,
        ".xz": lzma.compress,
        ".zst": zstandard.compress,
        "": bytes,
    }
    paths = [tmp_path / f"part.csv{suffix}" for suffix in compressors]
    for path, compress, row in zip(paths, compressors.values(), rows, strict=False):
        path.write_bytes(compress(header + row + rows[0]))
    with zipfile.ZipFile(tmp_path / "rest.zip", "w") as archive:
        archive.writestr("README.txt", "Counts")
        for index in (5, 6):
            archive.writestr(f"{index}.csv", header + rows[index])
    assert get_free_counts(read_history([tmp_path / "rest.zip", *paths])) == {"a": list(range(2, 9))}
    paths[0].write_bytes(paths[0].read_bytes()[:-12])
    with pytest.raises(InputError, match=r"part\.csv\.gz: it is not a readable \.gz file"):
        read_history(paths)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_with_any_digit_grouping(hundredths, separators):
    texts = [f"{value / 100:,.2f}".translate(str.maketrans(",.", separators)) for value in hundredths]
    (numbers,) = parse_numbers([Column("free", texts, np.arange(len(texts)))], None)
    assert numbers == pytest.approx(np.divide(hundredths, 100))


def test_the_published_wide_file_works_with_the_options_that_its_errors_name(data):
    path = data / "history" / "barcelona.csv"
    with pytest.raises(InputError, match="--encoding"):
        read_history(path)
    with pytest.raises(InputError, match="--counts"):
        read_history(path, Facts(encoding="latin-1"))
    options = ["--json", "--at", "2020-01-20 08:00", "--encoding", "latin-1", "--counts", "free"]
    records = list(map(json.loads, run_park("forecast", path, *options).stdout.splitlines()))
    assert any("Sadurní" in record["id"] for record in records)
    for record in records:
        assert 0 <= record["low"][0] <= record["free"][0] <= record["high"][0] <= record["capacity"]
