"""History files: column roles, ids, units and missing values."""

import unicodedata

import pytest

from support.histories import build_csv, get_free_counts


@pytest.mark.parametrize(
    ("text", "facts", "expected"),
    [
        (build_csv("lot,Occupancy (%),capacity", "a,95,400", "a,50,400"), {}, [20, 200]),
        (build_csv("lot,occupancy,capacity", "a,95 %,400", "a,50%,400"), {}, [20, 200]),
        (build_csv("lot,occupancy,capacity", "a,0.95,400", "a,0.5,400"), {}, [20, 200]),
        (build_csv("lot,occupancy_rate,capacity", "a,95,400", "a,50,400"), {}, [20, 200]),
        (build_csv("lot,occupancy,unit,capacity", "a,95,Percent,400", "a,50,cars,400"), {}, [20, 350]),
        (build_csv("lot,pct_free", "a,5", "a,50"), {}, [5, 50]),
        (build_csv("lot,% full,free,capacity", "a,95,21,400", "a,50,201,400"), {}, [21, 201]),
        (build_csv("lot,x,capacity", "a,95,400", "a,50,400"), {"columns": {"x": "taken-percent"}}, [20, 200]),
        (build_csv("lot,free,capacity", "a,15,400", "a,FULL,400", "a,SPACES,400"), {}, [15, 0]),
        (build_csv("lot,occupied,capacity", "a,15,400", "a,Full,400"), {}, [385, 0]),
        (build_csv("lot,count,status", "a,15,available", "a,20,available"), {"counts": "free"}, [15, 20]),
        (build_csv("lot,free,capacity", "a,184,400", "a,-1,400", "a,9999,400", "a,999,400"), {}, [184]),
        (build_csv("lot,occupied,capacity", "a,216,400", "a,-1,400", "a,65535,400"), {}, [184]),
        (build_csv("lot,free", "a,184", "a,-1", "a,9999", "a,190"), {}, [184, 190]),
        (build_csv("lot,free,capacity", "a,2,400", "a,-1,400", "a,-3,400", "a,404,400"), {}, [2, 0, 0, 400]),
        (build_csv("lot,free,capacity", "a,990,1200", "a,999,1200"), {}, [990, 999]),
        (build_csv("lot,free,capacity", "a,5,400", "a,3e38,3e38", "a,1e300,400", "a,0,1e-300"), {}, [5]),
        (build_csv("lot,free,state", "a,142,open", "a,0,nodata", "a,142,Offline", "a,0,closed"), {}, [142, 0]),
        (build_csv("lot,free,state", "a,142,unknown", "a,0,unknown"), {}, [142]),
        (build_csv("lot,free,valid", "a,142,true", "a,7,false"), {}, [142]),
        (build_csv("lot,free,trend", "a,5,up", "a,9,down", "a,7,up", "a,8,down", "a,6,up"), {}, [5, 9, 7, 8, 6]),
        (build_csv("lot,free,level", "a,5,low", "a,90,high"), {}, [5, 90]),
        (build_csv("lot,free", "a,5", "a,9") + "2052-05-13 09:00,a,7\n", {}, [5, 9]),
        (build_csv("lot,free,capacity", "a,5,400") + "2024-05-13 09:00,a,12", {}, [5]),
    ],
)
def test_units_words_and_missing_values(read_text, text, facts, expected):
    assert get_free_counts(read_text(text, **facts)) == {"a": expected}


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (build_csv("_id,facility,free", "1,a,50", "2,b,7", "3,a,52", "4,b,8", rows_per_time=2), {}),
        (build_csv("garagecode,free", "a,50", "b,7", "a,52", "b,8"), {}),
        (build_csv("deck,free", "a,50", "b,7", "a,52", "b,8"), {"columns": {"deck": "id"}}),
        (build_csv("id,name,free", "a,A St,50", "b,B St,7", "a,A St,52", "b,B St,8"), {}),
        (build_csv("weekday,a,b", "Mon,50,7", "Mon,52,8"), {"counts": "free"}),
        ("time,a,b\n2024-05-13 08:00,50,7\ntime,b,a\n2024-05-13 08:30,8,52\n", {"counts": "free"}),
    ],
)
def test_the_id_column_is_found(read_text, text, facts):
    assert get_free_counts(read_text(text, **facts)) == {"a": [50, 52], "b": [7, 8]}


def test_lots_of_a_wide_table_may_be_named_like_roles(read_text):
    history = read_text(build_csv("Garage,Station,Free Parking", "68,11,5", "60,12,6"), counts="free")
    assert get_free_counts(history) == {"Garage": [68, 60], "Station": [11, 12], "Free Parking": [5, 6]}


def test_levels_are_separate_series(read_text):
    history = read_text(build_csv("lot,level,free", "a,1,4", "a,2,124", "a,1,5", "a,2,120", rows_per_time=2))
    assert get_free_counts(history) == {"a/1": [4, 5], "a/2": [124, 120]}
    assert get_free_counts(read_text(build_csv("slot,floor,free", "7,1,1", "7,2,0"))) == {"7/1": [1], "7/2": [0]}


def test_ids_are_merged_by_unicode_form_and_not_by_case(read_text):
    history = read_text(build_csv("lot,free", "Süd,5", f"{unicodedata.normalize('NFD', 'Süd')},6", "SÜD,7"))
    assert get_free_counts(history) == {"Süd": [5, 6], "SÜD": [7]}
    assert "'Süd' and 'SÜD' differ only in case" in history.notes[-1]


def test_slots_keep_their_ids_and_accept_words(read_text):
    history = read_text("time,007,NA\n2024-05-13 08:00,Vacant,OCCUPIED")
    assert history.of_slots
    assert get_free_counts(history) == {"007": [1], "NA": [0]}
