"""The obstacle veto, from grid messages to the layer."""

from dataclasses import replace

import numpy as np
import pytest

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_pipeline.vehicle import build_mapping_stage
from park_predict.choice import ChoiceError
from park_predict.manoeuvre import Keepout
from park_ros.conversions import add_obstacle_message

from support.bags import messages
from support.builders import OCCUPIED, VACANT, make_observation, make_sighting, to_ns

SPEED_M_PER_S = 1.0
START_S = 100.0


class Mapper:
    """A vehicle that drives along x past one vacant slot, whose centre is at (1.25, 5.5)."""

    def __init__(self):
        settings = Settings().updated({"mapper.obstacle_topic": "/grid"})
        self.transforms, self.time_s = TransformBuffer(), START_S
        self.stage = build_mapping_stage(settings, self.transforms, SiteMap(settings, writable=False))

    def add_views(self, count):
        for _ in range(count):
            self.time_s += 0.25
            pose = Pose.planar(SPEED_M_PER_S * (self.time_s - START_S))
            self.transforms.add_transform("map", "base_link", to_ns(self.time_s), pose)
            view = make_observation(self.time_s, make_sighting(0)).transformed(pose.inverse(), "base_link")
            self.stage.source.add_observation(replace(view, viewpoint=Pose.planar()))
            (update,) = self.stage.fuse_observations(to_ns(self.time_s))
        return update

    def add_message(self, message):
        add_obstacle_message(self.stage.veto, message, to_ns(self.time_s))
        self.stage.advance_time(to_ns(self.time_s))

    def get_state(self):
        (slot,) = self.stage.site.map.layer.slots.values()
        return slot.state


def make_grid(stamp_s, obstacle_x=None, frame="map", background=0):
    grid = messages.build_keepout(
        Keepout(np.array([-5.0, 0.0]), np.zeros((100, 100), bool)), messages.build_header(frame, to_ns(stamp_s))
    )
    grid.info.resolution = 0.1
    cells = np.full((100, 100), background, np.int8)
    if obstacle_x is not None:
        cells[55, round(10 * (obstacle_x + 5))] = 100
    return replace(grid, data=cells.ravel())


def make_update(stamp_s, value, x=62, y=55):
    header = messages.build_header("map", to_ns(stamp_s))
    return messages.create_message(
        "map_msgs/msg/OccupancyGridUpdate", header=header, x=x, y=y, width=2, height=1, data=[value, value]
    )


def test_slots_are_inhibited_until_a_grid_arrives_and_again_when_it_times_out():
    mapper = Mapper()
    inhibition = mapper.add_views(4).inhibition
    assert inhibition.code is ChoiceError.NO_OBSTACLE_GRID
    assert inhibition.reason == "no current obstacle grid on /grid: none has arrived"
    mapper.add_message(make_grid(mapper.time_s, frame="lidar"))
    assert "lidar" in mapper.add_views(1).inhibition.reason
    mapper.add_message(make_grid(mapper.time_s))
    assert mapper.add_views(12).inhibition is None
    assert "mapper.obstacle_timeout_s" in mapper.add_views(1).inhibition.reason


def test_a_grid_from_before_the_first_view_blocks_a_slot_as_soon_as_it_is_mapped():
    mapper = Mapper()
    mapper.add_message(make_grid(START_S, obstacle_x=1.2))
    states = [slot.state for _ in range(5) if (update := mapper.add_views(1)).changes for slot in update.changes.slots]
    assert set(states) == {OCCUPIED}


@pytest.mark.parametrize("has_stamps", [True, False])
def test_updates_block_and_clear_a_slot_and_keep_the_grid_current(has_stamps):
    mapper = Mapper()
    mapper.add_message(make_grid(START_S - 60))
    assert mapper.add_views(4).inhibition
    for value, expected_state in ((100, OCCUPIED), (0, VACANT)):
        mapper.add_message(make_update(mapper.time_s if has_stamps else 0, value))
        assert mapper.get_state() is expected_state
        assert mapper.add_views(1).inhibition is None


def test_an_update_older_than_the_full_grid_does_not_clear_it():
    mapper = Mapper()
    mapper.add_views(4)
    mapper.add_message(make_grid(mapper.time_s, obstacle_x=1.2))
    mapper.add_message(make_update(mapper.time_s - 1, 0))
    assert mapper.get_state() is OCCUPIED


@pytest.mark.parametrize("age_s", [2.0, -2.0])
def test_a_grid_in_the_vehicles_frame_is_positioned_by_its_stamp(age_s):
    mapper = Mapper()
    mapper.add_views(10)
    stamp_s = mapper.time_s - age_s
    mapper.add_message(make_grid(stamp_s, 1.2 - SPEED_M_PER_S * (stamp_s - START_S), "base_link"))
    mapper.add_views(8)
    assert mapper.get_state() is OCCUPIED


def test_cells_without_information_do_not_clear_a_slot():
    mapper = Mapper()
    mapper.add_views(4)
    mapper.add_message(make_grid(mapper.time_s, obstacle_x=1.2))
    for background, expected_state in ((50, OCCUPIED), (-1, OCCUPIED), (1, VACANT)):
        mapper.add_message(make_grid(mapper.time_s, background=background))
        assert mapper.get_state() is expected_state


def test_malformed_grids_and_updates_are_refused():
    mapper, grid = Mapper(), make_grid(START_S)
    with pytest.raises(InputError, match="before any full grid"):
        mapper.add_message(make_update(START_S, 0))
    mapper.add_message(grid)
    for message, expected_text in (
        (make_update(START_S, 0, x=99), "exceeds the 100 x 100 grid"),
        (make_update(START_S, 0, x=-5), "exceeds the 100 x 100 grid"),
        (replace(grid, data=grid.data[:7]), "has 7 values; expected 10000"),
        (replace(grid, info=replace(grid.info, resolution=1e-30)), "resolution is 1e-30"),
    ):
        with pytest.raises(InputError, match=expected_text):
            mapper.add_message(message)
