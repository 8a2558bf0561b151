"""Reading and writing `slots.json`."""

import json

import pytest

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.site_map import read_any_layer, read_layer, serialise_slot, write_layer

from support.builders import (
    VACANT,
    make_slot,
)
from support.sites import read_states


def write_records(path, *changes):
    record = serialise_slot(make_slot(1, 0))
    path.write_text(json.dumps({"frame": "map", "slots": [record | change for change in changes]}))
    return path


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"id": 1}, "id 1 is used by 2 slots"),
        ({"id": 2, "last_seen_s": 1e305}, "last_seen_s"),
        ({"id": 2, "z": 3.4e38}, "slot 2: .*3.4e"),
        ({"id": 2, "corners": [[0, 0]] * 4}, "slot 2: .*no area"),
    ],
)
def test_invalid_slots_json_is_refused(tmp_path, change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_layer(write_records(tmp_path / "slots.json", {}, change))


def test_missing_ids_do_not_collide_with_given_ones(tmp_path):
    _, slots = read_layer(write_records(tmp_path / "slots.json", {"id": 0}, {"id": 1}, {"id": 0}))
    assert [slot.id for slot in slots] == [2, 1, 3]


def test_oversized_slots_json_is_refused(tmp_path):
    with (tmp_path / "slots.json").open("wb") as file:
        file.truncate(4 << 30)
    with pytest.raises(InputError, match="64 MiB"):
        read_any_layer(tmp_path / "slots.json", Settings())


def test_slots_json_replaces_only_an_earlier_output(tmp_path):
    for slot_id in (1, 2):
        write_layer(tmp_path / "slots.json", "map", [make_slot(slot_id, 0)])
    assert read_states(tmp_path / "slots.json") == {2: VACANT}
    with pytest.raises(InputError, match="not an unmodified output"):
        write_layer(write_records(tmp_path / "own.json", {}), "map", [])
