"""The free-space grid: fusion, corrections, storage, messages and export."""

import json
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
import shapely
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.correction import Correction
from park_core.errors import InputError
from park_core.free_space import FREE, OBSTACLE, UNKNOWN, FreeSpaceGrid, join_tiles
from park_core.pose import Pose
from park_core.settings import Settings
from park_io.export import export_layer
from park_io.lanelet2 import OsmMap
from park_io.site_map import SiteMap, read_any_free_space, write_layer
from park_perception.free_space import FreeSpaceMap, free_space_map
from park_ros.conversions import FreeSpaceFollower, FreeSpaceMessages, Messages, get_bag_message_class

from support.builders import make_outline, to_ns
from support.surfaces import Block, DrawnDrive

WALL = Block(-20, -4.0, 20, -3.0)
PILLAR = Block(1.0, 2.0, 1.6, 2.6)


def sample_grid(free_space, *points, z=0.0):
    grid = free_space.build_local_grid(np.array([*points[0], z]), 60)
    return grid.sample_points(np.array(points, float)).tolist()


def map_aisle(*blocks, site=None, outlines=()):
    drive = DrawnDrive(list(outlines), view_size_m=12.8, site=site)
    drive.pass_along(blocks, -5, 5)
    return drive


def test_only_the_near_edge_is_an_obstacle_and_other_views_fill_in_a_shadow():
    free_space = map_aisle(WALL, PILLAR).mapper.free_space
    assert sample_grid(free_space, (0, 0), (0, -3.05), (0, -3.6), (0, -5)) == [FREE, OBSTACLE, UNKNOWN, UNKNOWN]
    assert sample_grid(free_space, (1.3, 2.05), (1.3, 5), (3, 3), (40, 0)) == [OBSTACLE, FREE, FREE, UNKNOWN]


def test_walking_person_leaves_no_trace_and_a_removed_obstacle_fades():
    drive = map_aisle(PILLAR)
    for step in range(25):
        person = Block(-3 + 0.25 * step, -2.5, -2.7 + 0.25 * step, -2.2)
        drive.add_observation(drive.draw_view([person] if step < 20 else [], Pose.planar(0.3 * (step % 2))))
    assert join_tiles(drive.mapper.free_space.build_tiles()).cells.max() == FREE


@pytest.mark.parametrize("offset_m", [0.0, 5e6])
def test_grid_follows_a_correction_from_its_stamp_on(offset_m):
    drive, origin = DrawnDrive([], view_size_m=12.8), Pose.planar(offset_m, -offset_m)
    for start_m in (0, 30):
        pillar = Block(start_m + 1.0, 2.0, start_m + 1.6, 2.6)
        since_ns = drive.stamp_ns + 1
        for x in np.arange(start_m - 2, start_m + 1, 0.3):
            drive.add_observation(drive.draw_view([pillar], Pose.planar(x)).transformed(origin, "map"))
    free_space, transform = drive.mapper.free_space, Pose.planar(0.5, -8, 0.2)
    free_space.apply_correction(Correction.from_transform(origin @ transform @ origin.inverse(), since_ns))
    points = np.array([(1.3, 2.05, 0), transform.apply(np.array([31.3, 2.05, 0])), (31.3, 2.05, 0)])
    assert sample_grid(free_space, *origin.apply(points)[:, :2]) == [OBSTACLE, OBSTACLE, FREE]


def test_oldest_submaps_become_fixed_without_changing_the_grid(monkeypatch):
    expected = join_tiles(map_aisle(WALL).mapper.free_space.build_tiles())
    monkeypatch.setattr(free_space_map, "MAX_SUBMAP_COUNT", 1)
    free_space = map_aisle(WALL).mapper.free_space
    for transform in (Pose.planar(1), Pose.planar(-1)):
        free_space.apply_correction(Correction.from_transform(transform))
    assert np.mean(join_tiles(free_space.build_tiles()).cells != expected.cells) < 0.002


def test_floors_are_separate_and_a_stored_site_is_hidden_until_the_vehicle_is_localised():
    free_space = FreeSpaceMap(3.0, map_aisle(WALL).mapper.free_space.build_tiles())
    assert free_space.build_local_grid(np.array([0, 0, 3.0]), 60) is None
    free_space.apply_correction(Correction(hides_stored_slots=True))
    assert sample_grid(free_space, (0, 0)) == [UNKNOWN]
    free_space.apply_correction(Correction.from_transform(Pose.planar(0, 2)))
    assert sample_grid(free_space, (0, 0), (0, -3.05)) == [FREE, OBSTACLE]


def test_site_keeps_the_grid_and_an_older_bag_does_not_replace_it(tmp_path):
    path = tmp_path / "site.db"
    site_settings = Settings().updated({"site.file": str(path)})
    for start_s, blocks in [(1000, [PILLAR]), (0, [])]:
        with closing(SiteMap(site_settings, writable=True, atomic=True)) as site:
            drive = DrawnDrive([], view_size_m=12.8, site=site)
            drive.stamp_ns = to_ns(start_s)
            drive.pass_along(blocks, -5, 5)
            site.record_observation(drive.outputs[-1])
            site.commit_run()
        assert sample_grid(SiteMap(site_settings, writable=False).free_space, (1.3, 2.05), (0, 0)) == [OBSTACLE, FREE]
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE free_space SET cells = x'00' WHERE x = 0 AND y = 0")
    site = SiteMap(site_settings, writable=False)
    assert "skipped 1 free-space tiles" in site.warnings[0]
    assert sample_grid(site.free_space, (1.3, 2.05), (-1, -1)) == [UNKNOWN, FREE]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(-300, 300), st.integers(-300, 300), st.integers(0, 2**32 - 1))
def test_tiles_and_messages_reproduce_any_grid(column, row, seed):
    random, messages = np.random.default_rng(seed), Messages(get_bag_message_class)
    encoder, follower = FreeSpaceMessages(messages, 3.0), FreeSpaceFollower(3.0)
    cells = random.choice([UNKNOWN, FREE, OBSTACLE], random.integers(2, 200, 2)).astype(np.int8)
    topics = []
    for stamp_ns, value in enumerate((FREE, OBSTACLE)):
        cells = cells.copy()
        cells[-1, 1:] = value
        grid = FreeSpaceGrid(-1, column, row, cells)
        topic, message = encoder.encode_grid(grid, messages.build_header("map", stamp_ns), False)
        topics.append(topic)
        copy = follower.add_message(message)
        assert (copy.floor, copy.first_column, copy.first_row) == (-1, column, row)
        assert np.array_equal(copy.cells, cells)
    assert topics == ["free_space", "free_space_updates"]
    assert encoder.encode_grid(grid, messages.build_header("map", 2), False) is None
    points = grid.origin + random.uniform(-2, 22, (200, 2))
    assert np.array_equal(join_tiles(grid.split_into_tiles()).sample_points(points), grid.sample_points(points))


def test_export_has_the_map_and_a_lot_on_free_ground_only(tmp_path):
    drive = map_aisle(WALL, Block(-3.0, 1.6, -2.0, 2.2), outlines=[make_outline(0, y=2.5)])
    tiles, path = drive.mapper.free_space.build_tiles(), tmp_path / "slots.json"
    write_layer(path, "map", drive.slot_map.slots(drive.stamp_ns), tiles)
    export_layer(path, tmp_path / "out", Settings(), None, None)
    metadata = yaml.safe_load((tmp_path / "out/free_space.yaml").read_text())
    image = cv2.imread(str(tmp_path / "out" / metadata["image"]), cv2.IMREAD_GRAYSCALE)
    occupancy, grid = 1 - image[::-1] / 255, join_tiles(tiles)
    is_known = [occupancy > metadata["occupied_thresh"], occupancy < metadata["free_thresh"]]
    assert np.array_equal(np.select(is_known, [OBSTACLE, FREE], UNKNOWN), grid.cells)
    assert metadata["origin"][:2] == pytest.approx(grid.origin)
    osm_map = OsmMap(tmp_path / "out/slots.osm", None)
    lot = shapely.union_all([shapely.Polygon(osm_map.get_points(way)) for way in osm_map.find_ways("parking_lot")])
    assert shapely.contains_xy(lot, [1, 1, 1, 1, -2.5], [7, 0, -2.5, -3.5, 1.9]).tolist() == [True] * 3 + [False] * 2

    document = json.loads(path.read_text())
    for cells, text in [("AAAA", "cannot be decompressed"), ("%", "is not a slots.json")]:
        document["free_space"][0]["cells"] = cells
        path.write_text(json.dumps(document))
        with pytest.raises(InputError, match=text):
            read_any_free_space(path)
