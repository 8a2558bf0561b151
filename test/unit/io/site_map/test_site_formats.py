"""The site file's formats, and files that are empty, invalid or incompatible."""

import sqlite3
from contextlib import closing

import pytest

from park_core.correction import Correction
from park_core.errors import InputError
from park_io.site_map import SiteFile

from support.builders import (
    VACANT,
    to_ns,
)
from support.sites import observe_slot, open_site, read_rows, read_states, write_format_1


@pytest.mark.parametrize(("writable", "expected_version"), [(False, 1), (True, 2)])
def test_format_1_opens_and_only_a_writer_migrates_it(tmp_path, writable, expected_version):
    path = write_format_1(tmp_path / "site.db")
    (old_row,) = read_rows(path, "slots")
    for _ in range(2):
        with open_site(path, writable) as site:
            (slot,) = site.map.slots(to_ns(3))
    assert read_rows(path, "pragma_user_version") == [(expected_version,)]
    assert read_rows(path, "slots")[0][: len(old_row)] == old_row
    assert len(read_rows(path, "sightings")) == 3
    assert (slot.id, slot.state, slot.outline.corners[2].tolist(), slot.last_seen_ns) == (
        1,
        VACANT,
        [9.5, 8, 0],
        to_ns(2),
    )


def test_migrated_site_stores_the_latency_and_ignores_an_invalid_one(tmp_path):
    path = write_format_1(tmp_path / "site.db")
    with open_site(path, writable=False) as site:
        assert site.map.latency_s is None
    with open_site(path) as site:
        site.map.apply_correction(Correction(latency_s=0.97))
    with open_site(path) as site:
        assert site.map.latency_s == 0.97
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE site SET latency_s = 'soon'")
    with open_site(path) as site:
        assert site.map.latency_s is None


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ("PRAGMA user_version = 99", "has format 99"),
        ("PRAGMA application_id = 0", "not a site file"),
        ("UPDATE site SET frame = 'utm'", "in the frame 'utm'"),
    ],
)
def test_incompatible_file_is_refused_and_unchanged(tmp_path, change, expected_message):
    path = write_format_1(tmp_path / "site.db", change)
    before = path.read_bytes()
    with pytest.raises(InputError, match=expected_message):
        SiteFile(path, "map", writable=True)
    assert path.read_bytes() == before


def test_empty_file_is_an_empty_site(tmp_path):
    path = tmp_path / "site.db"
    path.touch()
    with open_site(path, writable=False) as site:
        assert not site.map.slots(0)
    assert not path.read_bytes()
    with open_site(path) as site:
        observe_slot(site, 0)
    assert read_states(path) == {1: VACANT}


@pytest.mark.parametrize(
    "assignment",
    [
        "corners = replace(corners, '0.0]', '3.4e38]')",
        "corners = replace(corners, '7.0', 'NaN')",
        "corners = '[[0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]'",
        "corners = 'text'",
        "last_seen_ns = 9000000000000000000",
        "support = NULL",
    ],
)
def test_invalid_stored_slot_is_skipped_and_its_id_is_not_reused(tmp_path, assignment):
    path = write_format_1(tmp_path / "site.db", f"UPDATE slots SET {assignment}")
    with open_site(path) as site:
        assert "slot 1: " in site.warnings[0]
        observe_slot(site, 0, start_s=100)
    assert read_states(path) == {2: VACANT}
    with closing(SiteFile(path)) as file:
        assert [slot_id for _, slot_id, _ in file.read_states_by_step(to_ns(300), float("inf"), 10)] == [2]
