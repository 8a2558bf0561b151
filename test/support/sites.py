"""Opens site files, maps slots into them, and reads them back."""

import sqlite3
from contextlib import closing

from park_core.settings import Settings
from park_io.site_map import SiteMap, read_any_layer

from support.builders import (
    ROOT,
    VACANT,
    make_observation,
    make_sighting,
    to_ns,
)

FORMAT_1 = ROOT / "test" / "data" / "site_format_1.sql"


def open_site(path, writable=True, **options):
    return closing(SiteMap(Settings().updated({"site.file": str(path)}), writable, **options))


def write_format_1(path, statement=""):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(FORMAT_1.read_text() + statement)
    return path


def observe_slot(site, x, start_s=0, state=VACANT, frame_count=3):
    """Fuse and record views of the slot at `x`. With a `state` of None, the views have no sighting."""
    sightings = [] if state is None else [make_sighting(x, state)]
    for frame in range(frame_count):
        seconds = start_s + frame
        site.record_observation(site.map.update(make_observation(seconds, *sightings, x=x + frame % 3 / 3)))
        site.pop_changes(to_ns(seconds))


def read_states(path):
    return {slot.id: slot.last_state for slot in read_any_layer(path, Settings())[1]}


def read_rows(path, table):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(f"SELECT * FROM {table}").fetchall()
