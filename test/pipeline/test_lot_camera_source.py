"""The lot camera node's policy, without ROS."""

import pytest

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.settings import Settings
from park_core.slot import Slot
from park_io.lot_background import open_background
from park_io.lot_layout import write_lot_layout
from park_perception.occupancy import OccupancyClassifier
from park_pipeline.lot_camera import CHANGE_SEND_COUNT, RESEND_PERIOD_S, LotCameraSource, select_stamp

from support.builders import OCCUPIED
from support.lots import Lot


def build_source(lot, max_sightings=100, **parameters):
    parameters = {"topic": "/image", "points": lot.points.ravel().tolist(), **parameters}
    settings = Settings().updated({f"lot_cameras.roof.{name}": value for name, value in parameters.items()})
    return LotCameraSource(settings, "roof", OccupancyClassifier(settings), "/site/roof", max_sightings)


def test_changes_are_repeated_and_all_slots_are_resent_periodically(tmp_path):
    lot = Lot()
    write_lot_layout(tmp_path / "layout.json", lot.layout)
    source = build_source(lot, max_sightings=4, layout=str(tmp_path / "layout.json"))

    def get_sent_states(image, now_s):
        _, observations = source.process_image(image, round(now_s * NS_PER_S), now_s)
        assert len({observation.stamp_ns for observation in observations}) == len(observations)
        assert all(len(observation.sightings) <= 4 for observation in observations)
        return [sighting.state for observation in observations for sighting in observation.sightings]

    image = lot.render_image()
    states = [bay.state for bay in lot.bays]
    assert [get_sent_states(image, step / 10) for step in range(5)] == [states] * CHANGE_SEND_COUNT + [[]]
    lot.occupy_bay(next(bay for bay in lot.bays if not bay.occupant))
    image = lot.render_image()
    assert [get_sent_states(image, 1 + step / 10) for step in range(5)] == [[OCCUPIED]] * CHANGE_SEND_COUNT + [[]]
    assert get_sent_states(image, RESEND_PERIOD_S) == [bay.state for bay in lot.bays]


def test_camera_without_layout_follows_the_layer_and_reports_its_health():
    lot = Lot()
    source = build_source(lot)
    image = lot.render_image()
    assert source.process_image(image, 0, 0.0)[1] == []
    assert source.get_problems(0.0) == ["the layer has no slots near this camera's points"]
    slots = [Slot(index + 1, bay.outline, bay.state, bay.state, 0, 1, 0) for index, bay in enumerate(lot.bays)]
    source.update_slots(slots)
    assert (source.is_image_due(0.5), source.is_image_due(0.95)) == (False, True)
    _, (observation,) = source.process_image(image, NS_PER_S, 1.0)
    assert [(each.slot_id, each.state) for each in observation.sightings] == [(each.id, each.state) for each in slots]
    assert source.get_statistics()["slots"] == len(slots)
    assert source.get_problems(2.0) == []
    assert source.get_problems(7.0) == ["no image has arrived within 5 s"]
    source.record_error(InputError("not a readable video"))
    assert source.get_problems(7.0) == ["not a readable video"]


def test_background_accumulates_across_restarts(tmp_path):
    lot = Lot()
    write_lot_layout(tmp_path / "layout.json", lot.layout)
    image = lot.render_image()
    for run_count in (1, 2):
        source = build_source(lot, layout=str(tmp_path / "layout.json"), background=str(tmp_path / "roof.background"))
        source.process_image(image, 0, 0.0)
        source.save_background()
        assert set(open_background(tmp_path / "roof.background").export_appearances()["sample_count"]) == {run_count}


@pytest.mark.parametrize(("stamp_s", "expected_s"), [(990, 990), (900, 1000), (1001, 1000), (0, 1000)])
def test_only_recent_stamps_are_trusted(stamp_s, expected_s):
    assert select_stamp(stamp_s * NS_PER_S, 1000 * NS_PER_S) == expected_s * NS_PER_S
