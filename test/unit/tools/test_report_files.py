"""The summary of a drive, and the files that a report may replace."""

import pytest

from park_core.errors import InputError
from park_core.settings import Settings
from park_pipeline.drive_record import DriveRecord
from park_tools.report.page import check_report_directory, summarise_drive, write_report
from park_tools.runners.batch_replay import replay_all

from support.builders import OCCUPIED, VACANT, make_observation, make_sighting, make_slot, to_ns


def make_record(occupied_from_s):
    """The choice moves from slot 1 to slot 2 at 10 s."""
    record = DriveRecord("drive", Settings(), slots=[make_slot(1, 0, OCCUPIED), make_slot(2, 2.5)])
    for seconds in range(20):
        state = OCCUPIED if seconds >= occupied_from_s else VACANT
        record.add_observation(make_observation(seconds, make_sighting(0, state, slot_id=1), x=seconds))
    record.chosen.extend([(to_ns(1), 1), (to_ns(10), 2)])
    return record


@pytest.mark.parametrize(("occupied_from_s", "expected"), [(10, True), (11, False)])
def test_slot_is_called_taken_only_if_occupied_when_the_choice_left_it(occupied_from_s, expected):
    summary = summarise_drive(make_record(occupied_from_s))
    assert ("At 10.0 s the choice left slot 1, which is taken, for slot 2." in summary) == expected


@pytest.mark.parametrize("name", ["slots.json", "report.html"])
def test_report_replaces_only_its_own_files(tmp_path, name):
    for _ in range(2):
        write_report(tmp_path, make_record(10))
    (tmp_path / name).write_text("the user's")
    with pytest.raises(InputError, match=name):
        check_report_directory(tmp_path)
    with pytest.raises(InputError, match=name):
        write_report(tmp_path, make_record(10))
    assert (tmp_path / name).read_text() == "the user's"


@pytest.mark.parametrize("name", ["summary.json", "summary.html"])
def test_batch_replay_refuses_a_foreign_summary_before_it_starts(tmp_path, name):
    (tmp_path / name).write_text("the user's")
    with pytest.raises(InputError, match=name):
        replay_all([tmp_path / "a", tmp_path / "b"], tmp_path, [], 1, "")
    assert [path.name for path in tmp_path.iterdir()] == [name]
