"""A user's edits and the mosaic in the site file, with and without a mapper that holds it."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from park_core.correction import Correction
from park_core.enums import SlotTag
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_io.site_map import MOSAIC_TILE_PX, EditRecord, SiteFile, read_any_layer, read_layer, save_edits, write_layer
from park_predict.choice import Request
from park_predict.predictor import Predictor

from support.builders import make_outline, observe_states, to_ns
from support.sites import observe_slot, open_site, read_rows, read_states, write_format_1

MOVED, ADDED = make_outline(20.25).corners, make_outline(40).corners
EDITS = [
    EditRecord(id=1, tags={"reserved"}),
    EditRecord(id=2, deleted=True),
    EditRecord(id=3, corners=MOVED.tolist(), locked=True),
    EditRecord(corners=ADDED[[1, 0, 3, 2]].tolist(), locked=True),  # clockwise
]


def observe_slots(site, start_s):
    for index in range(3):
        observe_slot(site, 10 * index, start_s + 3 * index)


def assert_edited(slots):
    tagged, moved, added = slots
    assert (tagged.id, tagged.tags, moved.id) == (1, (SlotTag.RESERVED,), 3)
    np.testing.assert_allclose([moved.outline.corners, added.outline.corners], [MOVED, ADDED], atol=1e-4)


def save_through_mapper(site, path, edits):
    with ThreadPoolExecutor() as executor:
        saving = executor.submit(save_edits, path, edits, 60)
        while wait([saving], 0.02).not_done:
            site.commit()
        saving.result()


@pytest.fixture
def path(tmp_path):
    with open_site(tmp_path / "site.db") as site:
        observe_slots(site, 100)
    return tmp_path / "site.db"


@pytest.mark.parametrize("start_s", [0, 200], ids=["older", "newer"])
@pytest.mark.parametrize("atomic", [False, True])
def test_edits_survive_later_drives(path, atomic, start_s):
    save_edits(path, EDITS)
    for _ in range(2):
        with open_site(path, atomic=atomic) as site:
            observe_slots(site, start_s)
            assert_edited(site.map.slots(0))
            site.commit_run()
        assert_edited(read_any_layer(path, Settings())[1])


def test_running_mapper_applies_edits_and_keeps_them(path):
    with open_site(path) as site:
        save_through_mapper(site, path, EDITS)
        assert_edited(read_any_layer(path, Settings())[1])
        observe_slots(site, 200)
        assert_edited(site.map.slots(0))
    assert_edited(read_any_layer(path, Settings())[1])
    assert read_rows(path, "pending_edits") == []


def test_slot_deleted_during_its_first_drive_follows_a_loop_closure(tmp_path):
    path = tmp_path / "site.db"
    with open_site(path) as site:
        observe_slot(site, 0, 100)
        site.commit()
        save_through_mapper(site, path, [EditRecord(id=1, deleted=True)])
        site.map.apply_correction(Correction.from_transform(Pose.planar(5)))
        site.commit()
    with open_site(path) as site:
        observe_slot(site, 5, 200)
        assert site.map.slots(0) == []


@pytest.mark.parametrize(("atomic", "expected_message"), [(False, "did not apply the edits"), (True, "by a replay")])
def test_save_that_the_writer_cannot_take_changes_nothing(path, atomic, expected_message):
    rows = read_rows(path, "slots")
    with open_site(path, atomic=atomic) as site:
        with pytest.raises(InputError, match=expected_message):
            save_edits(path, EDITS, timeout_s=0.05)
        site.commit()
        site.commit_run()
    assert read_rows(path, "slots") == rows


def test_edit_of_an_unknown_slot_refuses_the_whole_save(path):
    with pytest.raises(InputError, match="has no slot 9"):
        save_edits(path, [*EDITS, EditRecord(id=9, deleted=True)])
    assert list(read_states(path)) == [1, 2, 3]


def test_format_1_is_migrated_by_an_edit(tmp_path):
    path = write_format_1(tmp_path / "site.db")
    ((slot_id, state),) = read_states(path).items()
    with closing(SiteFile(path)) as file:
        assert file.mosaic.list_keys() == []
    save_edits(path, [EditRecord(id=slot_id, tags={"charging"})])
    (slot,) = read_any_layer(path, Settings())[1]
    assert (slot.id, slot.last_state, slot.tags) == (slot_id, state, (SlotTag.CHARGING,))


def test_tags_reach_slots_json_and_a_predictor_that_is_already_running(path):
    predictor = Predictor(Settings())

    def rank_slots(slots, **fields):
        observe_states(predictor.update, 110, {slot.id: slot.last_state for slot in slots})
        return {choice.slot.id for choice in predictor.rank(slots, to_ns(111), Request(count=9, **fields))}

    with open_site(path) as site:
        assert rank_slots(site.map.slots(to_ns(111))) == {1, 2, 3}
        save_through_mapper(site, path, EDITS[:1])
        write_layer(path.with_name("slots.json"), "map", site.map.slots(to_ns(111)))
    _, slots = read_layer(path.with_name("slots.json"))
    assert rank_slots(slots) == {2, 3}
    assert rank_slots(slots, tags=[SlotTag.RESERVED], only_tagged=True) == {1}


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({}, "a new slot has no corners"),
        ({"id": 1, "tags": ["unpainted"]}, "expected accessible, charging, reserved"),
        ({"corners": make_outline(0, width=0.4).corners.tolist()}, "a side is 0.40 m long"),
        ({"corners": make_outline(2e8).corners.tolist()}, "expected at most 1e"),
        ({"corners": [(0, 0, 0), (3, 0, 0), (1, 1, 0), (0, 5, 0)]}, "not convex"),
        ({"corners": [(np.nan, 0, 0)] * 4}, "finite"),
    ],
)
def test_invalid_edit_is_refused(fields, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        EditRecord(**fields)


def test_mosaic_keeps_the_newest_view_of_each_pixel(path):
    for start_s, level, first_row, end_row in [(300, 60, 0, 100), (200, 120, 0, 200), (400, 180, 50, 80)]:
        tile = np.zeros((MOSAIC_TILE_PX, MOSAIC_TILE_PX, 4), np.uint8)
        tile[first_row:end_row] = level, level, level, 255
        with open_site(path, atomic=True) as site:
            observe_slot(site, 0, start_s)
            site.record_mosaic([((0, -1, 2), tile)])
            site.commit_run()
    with closing(SiteFile(path)) as file:
        (key,) = file.mosaic.list_keys()
        image = cv2.imdecode(np.frombuffer(file.mosaic.read_tile(key)[1], np.uint8), cv2.IMREAD_UNCHANGED)
    assert image[[20, 65, 150], 9, 0].tolist() == pytest.approx([60, 180, 120], abs=4)
    assert image[[20, 250], 9, 3].tolist() == [255, 0]
