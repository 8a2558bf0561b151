"""Routes that respect walls and one-way lanes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.free_space import FREE, OBSTACLE, UNKNOWN, FreeSpaceGrid
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_io.lanelet2 import read_lanes
from park_predict.choice import ChoiceError, Request
from park_predict.predictor import Predictor
from park_predict.routing import Router

from support.builders import make_slot


def build_hall():
    """Return free ground from (0, -20) to (40, 10), inside walls."""
    cells = np.pad(np.full((298, 398), FREE, np.int8), 1, constant_values=OBSTACLE)
    return FreeSpaceGrid(0, 0, -200, cells)


def rank_slots(slots, start, grid=None, lanes=()):
    ranker = Predictor(Settings()).ranker
    ranker.router.grid, ranker.router.lanes = grid, lanes
    return ranker.rank_slots(slots, 0, start, Request(count=9))


@settings(max_examples=10)
@given(st.integers(100, 300), st.integers(10, 240))
def test_a_route_passes_a_wall_through_its_opening(wall_column, opening_row):
    router = Router(Vehicle())
    router.grid = build_hall()
    router.grid.cells[:, wall_column] = OBSTACLE
    router.grid.cells[opening_row : opening_row + 50, wall_column] = FREE
    route = router.compute_routes([], Pose.planar(4), 0).trace_route(np.array([36.0, 0.0]))
    crossing = route.points[np.abs(route.points[:, 0] - wall_column / 10).argmin()]
    assert crossing[1] == pytest.approx(opening_row / 10 - 17.5, abs=1.5)


def test_a_wall_lengthens_the_trip_and_a_slot_behind_it_or_without_room_is_not_offered():
    slots, start, grid = [make_slot(1, 30)], Pose.planar(10), build_hall()
    assert rank_slots(slots, start, grid)[0].arrival_s == pytest.approx(10.6, abs=1.5)
    grid.cells[60:, 200] = OBSTACLE
    assert rank_slots(slots, start, grid)[0].arrival_s > 18
    grid.cells[:, 200] = OBSTACLE
    assert rank_slots(slots, start, grid).code is ChoiceError.NO_ROUTE
    grid = build_hall()
    grid.cells[195, 280:350] = OBSTACLE
    assert rank_slots(slots, Pose.planar(29, 1.2), grid).code is ChoiceError.NO_ROUTE


def test_small_obstacles_are_avoided_but_close_no_aisle():
    grid, target = build_hall(), np.array([36.0, 0.0])
    grid.cells[::15, 200] = OBSTACLE
    for gap_rows, expected_y in ((slice(0), 0), (slice(230, 280), 5)):
        router = Router(Vehicle())
        router.grid = grid
        grid.cells[gap_rows, 200] = FREE
        points = router.compute_routes([], Pose.planar(4), 0).trace_route(target).points
        assert points[np.abs(points[:, 0] - 20).argmin(), 1] == pytest.approx(expected_y, abs=1.5)


def select_frontier(router, now_ns):
    drivable_map = router.compute_routes([], Pose.planar(4), now_ns).map
    return drivable_map.select_frontier_points(lambda points: np.ones(len(points), bool), 6.0)


def test_frontiers_are_the_open_edges_of_the_free_ground():
    router = Router(Vehicle())
    router.grid = build_hall()
    assert not len(select_frontier(router, 0))
    router.grid.cells[100:160, -1] = UNKNOWN
    (frontier_point,) = select_frontier(router, 10**10)
    assert frontier_point == pytest.approx([39.75, -7], abs=0.6)


def write_loop(path, one_way_tag):
    """Write four lanelets that run counter-clockwise, with y = 0 eastward. Some ways list their nodes backward."""
    inner, outer = [(0, 3), (40, 3), (40, 15), (0, 15)], [(-6, -3), (46, -3), (46, 21), (-6, 21)]
    elements = [
        f'<node id="{index}" lat="" lon=""><tag k="local_x" v="{x}"/><tag k="local_y" v="{y}"/></node>'
        for index, (x, y) in enumerate(inner + outer, start=1)
    ]
    for side in range(4):
        for way_id, first, step in ((10 + side, 1, (-1, 1)[side % 2]), (20 + side, 5, (-1, 1)[side // 2])):
            nodes = "".join(f'<nd ref="{first + corner % 4}"/>' for corner in (side, side + 1)[::step])
            elements.append(f'<way id="{way_id}">{nodes}</way>')
        elements.append(
            f'<relation id="{30 + side}"><member type="way" role="left" ref="{10 + side}"/>'
            f'<member type="way" role="right" ref="{20 + side}"/><tag k="type" v="lanelet"/>{one_way_tag}</relation>'
        )
    path.write_text(f"<osm>{''.join(elements)}</osm>")
    return path


@pytest.mark.parametrize(("one_way_tag", "expected_ids"), [("", [2, 1]), ('<tag k="one_way" v="no"/>', [1, 2])])
def test_a_one_way_lane_puts_a_slot_behind_the_vehicle_a_lap_away(tmp_path, one_way_tag, expected_ids):
    lanes = read_lanes(write_loop(tmp_path / "loop.osm", one_way_tag), None)
    slots = [make_slot(1, 5), make_slot(2, 35)]
    assert [choice.slot.id for choice in rank_slots(slots, Pose.planar(16), lanes=lanes)] == expected_ids
