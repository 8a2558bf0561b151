"""History files that are ambiguous, invalid or too large."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_io.history import Facts, read_history, table

from support.histories import CLEAN, build_csv, get_free_counts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,North\n2024-05-13 08:00,5", "--counts free or taken"),
        ("time,lot,free\n01/02/2024 08:00,a,5", "--day-first or --month-first"),
        ("time;lot;free\n2024-05-13 08:00;a;1,234", "--decimal"),
        ("time,lot,occupied\n2024-05-13 08:00,a,5", "--capacity 'a=N'"),
        ("time,lot,free\n2024-05-13T08:00Z,a,5", "--time-zone"),
        ("time,lot,free\n2024-05-13 08:00 XYZT,a,5", "unknown time zone 'XYZT'"),
        ("time,lot,frei\n2024-05-13 08:00,a,5", "--column free=NAME.*'frei'"),
        ("when,lot,free\n1,2,3", "--column time=NAME.*when,lot,free"),
        ("time,lot,free\nsoon,a,3", "no readable time in 'time', such as: soon"),
        ("time,lot,free\n", "no readings"),
        ("time,lot,free,free\n2024-05-13 08:00,a,3,4", "two columns are named 'free'"),
        (build_csv("lot,free,available", "a,5,6"), "'free', 'available' are all candidates"),
        (build_csv("deck,free", "a,5", "b,6", rows_per_time=2), "--column 'id=deck'"),
        (build_csv("deck,free", "a,5", "b,60", "a,6", "b,61"), "--column 'id=deck'"),
        (build_csv("deck,free,total", *(["a,5,9"] * 5 + ["b,6,90"]) * 4), "--column 'id=deck'"),
        (build_csv("Haus,Frei", "a,5", "b,60", "a,6", "b,61"), "--column 'id=Haus'"),
        (build_csv("lot,kind,free", "a,permit,5", "a,public,6", rows_per_time=2), "--column 'level=kind'"),
        (build_csv("lot,kind,free,total", *["a,permit,5,9", "a,public,60,90"] * 3), "--column 'level=kind'"),
        (build_csv("lot,free", "a,5", "a,6", rows_per_time=2), "'a' has differing rows for 2024-05-13 08:00"),
        (build_csv("lot,slot,free", "a,1,1", "b,1,0"), "--column 'level=lot'"),
        (build_csv("lot,free,status", "a,50,open", "a,0,Störung"), "'Störung' in the column 'status'"),
        (build_csv("lot,status", "a,available", "a,full"), "'status' has no counts"),
        (build_csv("lot,occupancy,capacity", "a,95,40", "a,80,40"), "taken-percent=occupancy"),
        (build_csv("lot,occupancy %,capacity", "a,0.95,40", "a,0.8,40"), "taken-fraction=occupancy %"),
        ("lot,start,end,occupied\na,2024-05-13 08:00,2024-05-13 09:00,55\n", "--column time=NAME"),
        ("lot,arrival,departure\na,2024-05-13 08:00,2024-05-13 09:00\n", "--column slot=NAME"),
        (CLEAN.strip() + "time,lot,capacity,free\n2024-05-14 08:00,North,2000,5", "header starts in the middle"),
        (
            "slot,start,end,x\n" + "".join(f"1,2024-05-13 0{n}:00,2024-05-13 0{n + 1}:00,{n % 2}\n" for n in range(4)),
            "one of 'x' may tell whether a vehicle was present",
        ),
        (
            "slot,arrival,departure\n"
            + "".join(f"{n},{2020 + n // 144}-{n // 12 % 12 + 1}-15,\n" for n in range(144))
            + "".join(f"{n},2020-01-15,\n" for n in range(144, 300)),
            "the limit is 10,000,000",
        ),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_an_unknown_role_or_heading_is_refused(read_text):
    with pytest.raises(InputError, match="--column names 'Frei', but the columns are 'time', 'lot'"):
        read_text(CLEAN, columns={"Frei": "free"})
    with pytest.raises(ValueError, match="'spare' is not a role"):
        Facts(columns={"free": "spare"})


def test_invalid_rows_are_counted(read_text):
    text = build_csv("lot,free,capacity", *["a,5,2000"] * 60, "a,-4,2000", "a,n/a,2000")
    history = read_text(text + "2024-05-13 08:00,a,5,2000\n2024-05-13 08:30,a,6,2000\nlater,a,5,2000\n1,2,3,4,5")
    assert get_free_counts(history) == {"a": [5] * 60 + [0]}
    assert [note.split()[0] for note in history.notes] == ["1"] * 6


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_LINES", "MAX_CELLS", "MAX_DISTINCT_CELLS", "MAX_LINE_LENGTH"])
def test_size_limits_apply_after_decompression(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(table, limit, 20)
    (path := tmp_path / "history.csv.gz").write_bytes(gzip.compress(build_csv("lot,free", *["a,5"] * 30).encode()))
    with pytest.raises(InputError, match="exceeds the limit of 20 "):
        read_history(path)


HEADING_POOL = [
    "time",
    "date",
    "hour",
    "lot",
    "slot",
    "_id",
    "level",
    "free",
    "occupied",
    "status",
    "capacity",
    "start",
    "end",
    "x",
    "Garage",
    "free(%)",
]


CELL_POOL = ["", "0", "1", "7", "-1", "0.5", "5%", "a", "FULL", "nodata", "08:00", "2024-05-13", "2024-05-14 09:00"]


@given(st.lists(st.sampled_from(HEADING_POOL), min_size=1, max_size=5, unique=True), st.randoms(use_true_random=False))
def test_any_table_is_read_or_refused_on_one_line(tmp_path_factory, headings, random):
    pools = [CELL_POOL[-2:], *(random.sample(CELL_POOL, 2) for _ in headings)]
    rows = [[random.choice(["timestamp", "arrival"]), *headings], *([*map(random.choice, pools)] for _ in range(4))]
    (path := tmp_path_factory.getbasetemp() / "random.csv").write_text("\n".join(map(",".join, rows)))
    try:
        readings = read_history(path, Facts(counts="free")).readings
    except InputError as error:
        message = str(error)
    else:
        message = ""
        assert ((readings.share >= 0) & (readings.share <= 1)).all()
        assert (np.diff(readings.time_s) >= 0).all()
    assert "\n" not in message
