"""What a map stores in its site file, and how it resumes from it."""

import pytest

from park_core.correction import Correction
from park_core.settings import Settings
from park_io.site_map import SiteMap, serialise_slot

from support.bags import replay_bag
from support.builders import (
    OCCUPIED,
    UNKNOWN,
    VACANT,
    run_park,
    to_ns,
)
from support.sites import observe_slot, open_site, read_rows, read_states, write_format_1


def test_it_resumes_with_the_same_ids_and_old_states_come_back_as_old(tmp_path):
    with open_site(tmp_path / "site.db") as site:
        observe_slot(site, 5e6)
        before = [serialise_slot(slot) for slot in site.map.slots(to_ns(3))]
    with open_site(tmp_path / "site.db") as site:
        (slot,) = site.map.slots(to_ns(500))
        assert ([serialise_slot(slot)], slot.state, slot.last_state) == (before, UNKNOWN, VACANT)
        observe_slot(site, 5e6, start_s=500)
        observe_slot(site, 5e6 + 10, start_s=503)
        assert [(slot.id, slot.state) for slot in site.map.slots(to_ns(506))] == [(1, VACANT), (2, VACANT)]
    assert len(read_rows(tmp_path / "site.db", "sightings")) == 9


def test_nothing_is_written_before_relocalisation(tmp_path):
    path = tmp_path / "site.db"
    with open_site(path) as site:
        observe_slot(site, 0)
    before = [read_rows(path, table) for table in ("site", "slots", "sightings")]
    with open_site(path) as site:
        site.map.apply_correction(Correction(hides_stored_slots=True, latency_s=0.5))
        observe_slot(site, 30, start_s=100)
        site.commit()
    assert [read_rows(path, table) for table in ("site", "slots", "sightings")] == before


def test_a_replay_writes_only_when_asked_and_a_repeat_leaves_the_history_as_it_was(drive, tmp_path):
    path, config = tmp_path / "site.db", tmp_path / "site.yaml"
    config.write_text("/**: {ros__parameters: {site.file: site.db}}")
    run_park("replay", drive.bag, "--config", config, "--out", tmp_path)
    assert not path.exists()
    run_park("replay", drive.bag, "--config", config, "--out", tmp_path, "--write-site")
    stored, history, ids = path.read_bytes(), read_rows(path, "sightings"), [row[0] for row in read_rows(path, "slots")]
    assert [slot.id for slot in replay_bag(drive.bag, {"site.file": str(path)}).slots] == ids
    assert path.read_bytes() == stored
    replay_bag(drive.bag, {"site.file": str(path)}, writable=True)
    assert [row for row in read_rows(path, "sightings") if row[0] in ids] == [row for row in history if row[0] in ids]


@pytest.mark.live
def test_nodes_on_a_played_bag_do_not_write_the_site(drive, tmp_path):
    (tmp_path / "site.yaml").write_text("/**: {ros__parameters: {site.file: site.db}}")
    run_park("run", "--bag", drive.bag, "--rate", 5, "--config", tmp_path / "site.yaml")
    assert not (tmp_path / "site.db").exists()


def test_withdrawn_slot_keeps_its_row_and_revives_after_a_restart(tmp_path):
    path = write_format_1(tmp_path / "site.db")
    with open_site(path) as site:
        observe_slot(site, 7, start_s=100, state=None, frame_count=40)
    assert (read_states(path), len(read_rows(path, "slots"))) == ({}, 1)
    with open_site(path) as site:
        observe_slot(site, 7, start_s=200)
    assert read_states(path) == {1: VACANT}


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(("x", "state"), [(0, VACANT), (0, None), (1.2, VACANT)], ids=["state", "miss", "overlap"])
def test_older_views_add_slots_but_never_replace_newer_ones(tmp_path, atomic, x, state):
    path = tmp_path / "site.db"
    with open_site(path) as site:
        observe_slot(site, 0, start_s=700_000, state=OCCUPIED)
    (before,) = read_rows(path, "slots")
    with open_site(path, atomic=atomic) as site:
        observe_slot(site, 30)
        observe_slot(site, x, start_s=10, state=state, frame_count=30)
        site.commit_run()
    assert read_states(path) == {1: OCCUPIED, 2: VACANT}
    assert read_rows(path, "slots")[0] == before


def test_restart_without_a_site_file_reuses_no_id():
    ids = []
    for start_time_ns in (None, to_ns(1_800_000_000), to_ns(1_800_000_001), to_ns(1_999_999.999)):
        site = SiteMap(Settings(), writable=True, start_time_ns=start_time_ns)
        for index in range(10):
            observe_slot(site, 10 * index)
        ids += [slot.id for slot in site.map.slots(0)]
    assert ids[:3] == [1, 2, 3]
    assert len(set(ids)) == 40
    assert max(ids) < 2**31


def test_published_id_is_reserved_before_the_first_periodic_commit(tmp_path):
    with open_site(tmp_path / "site.db") as site:
        observe_slot(site, 0)
        assert read_rows(tmp_path / "site.db", "site")[0][1] >= 1
