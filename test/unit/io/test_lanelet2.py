"""Reading Lanelet2 maps, and the exported lots and file set. These tests do not need the lanelet2 library."""

import json
import resource
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
import yaml
from hypothesis import given
from hypothesis import strategies as st

from park_core.enums import SlotType
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_io.export import export_layer
from park_io.lanelet2 import Georeference, OsmMap, read_spaces
from park_io.site_map import write_layer

from support.builders import OCCUPIED, ROOT, angles, make_slot

ORIGIN = {"latitude": 48.1873, "longitude": 11.5402, "altitude": 500.0}
NODE_DEG = (48.19, 11.55)


def write_map(path, spaces=(), lanes=(), lots=(), pose=None, space_width_m=2.5):
    """Write a local map. A space is two points, a lane is two bounds, and a lot is a polygon."""
    root = ElementTree.Element("osm")

    def add_element(name, tags, **attributes):
        element = ElementTree.SubElement(root, name, id=str(len(root) + 1), **attributes)
        for key, value in tags.items():
            ElementTree.SubElement(element, "tag", k=key, v=str(value))
        return element

    def add_way(points, **tags):
        points = (pose or Pose.planar()).apply(np.array([(*point, 0)[:3] for point in points], float))
        nodes = [add_element("node", {"local_x": x, "local_y": y, "ele": z}, lat="", lon="") for x, y, z in points]
        way = add_element("way", tags)
        way.extend([ElementTree.Element("nd", ref=node.get("id")) for node in nodes])
        return way.get("id")

    for space in spaces:
        add_way(space, type="parking_space", width=space_width_m)
    for lot in lots:
        add_way(lot, type="parking_lot")
    for bounds in lanes:
        way_ids = [add_way(bound, type="line_thin") for bound in bounds]
        lanelet = add_element("relation", {"type": "lanelet", "subtype": "road"})
        for role, way_id in zip(("left", "right"), way_ids, strict=True):
            ElementTree.SubElement(lanelet, "member", type="way", role=role, ref=way_id)
    ElementTree.ElementTree(root).write(path)
    return path


def make_row(entrance_y, rear_y):
    return [[(x, entrance_y), (x, rear_y)] for x in (0, 2.6, 5.2, 7.8)]


def make_lane(y, z=0):
    return [[(-10, y + 1.5, z), (30, y + 1.5, z)], [(30, y - 1.5, z), (-10, y - 1.5, z)]]


SCENES = {
    "lane": {"spaces": make_row(3, 8), "lanes": [make_lane(0)]},
    "closer lane": {"spaces": make_row(3, 8), "lanes": [make_lane(0), make_lane(14)]},
    "lane on another floor": {"spaces": make_row(3, 8), "lanes": [make_lane(-2), make_lane(10, z=3)]},
    "back to back": {"spaces": make_row(3, 8) + make_row(13.4, 8.4)},
    "facing rows": {"spaces": make_row(3, 8) + make_row(-3, -8)},
    "lot": {"spaces": make_row(3, 8), "lots": [[(-2, -3), (12, -3), (12, 8.5), (-2, 8.5)]]},
    "lane beside the row": {
        "spaces": make_row(3, 8),
        "lanes": [make_lane(0), [[(-2, -5), (-2, 20)], [(-5, -5), (-5, 20)]]],
    },
}


@given(st.sampled_from(list(SCENES)), angles, st.lists(st.sampled_from([1, -1]), min_size=8, max_size=8))
def test_entrance_is_independent_of_the_drawing_direction(tmp_path_factory, name, yaw, directions):
    scene = SCENES[name]
    pose = Pose.planar(4e4, 5e4, yaw)
    drawn = [space[::direction] for space, direction in zip(scene["spaces"], directions, strict=False)]
    path = write_map(tmp_path_factory.mktemp("map") / "map.osm", **scene | {"spaces": drawn}, pose=pose)
    outlines = [outline.transformed(pose.inverse()) for outline in read_spaces(path, None)]
    assert all(outline.is_counter_clockwise for outline in outlines)
    midpoints = [outline.entrance.mean(axis=0) for outline in outlines]
    assert np.allclose(midpoints, [space[0] for space in scene["spaces"]], atol=1e-6)


def test_row_without_other_cues_follows_its_majority(tmp_path):
    first, *others = make_row(3, 8)
    outlines = read_spaces(write_map(tmp_path / "map.osm", [first[::-1], *others]), None)
    assert np.allclose([outline.entrance[:, 1] for outline in outlines], 3)


def test_spaces_along_a_lane_are_parallel_slots(tmp_path):
    spaces = [[(0, 3), (6, 3)], [(12, 3), (6, 3)]]
    for outline in read_spaces(write_map(tmp_path / "map.osm", spaces, [make_lane(0)]), None):
        assert outline.type is SlotType.PARALLEL
        assert np.allclose(outline.entrance[:, 1], 1.75)


def write_geodetic_map(directory, **info):
    """Write a space that starts at `NODE_DEG`, with local tags that a stated projection must override."""
    tags = '<tag k="local_x" v="1"/><tag k="local_y" v="{}"/><tag k="ele" v="500"/>'
    nodes = [
        f'<node id="{index + 1}" lat="{NODE_DEG[0] + index * 5e-5}" lon="{NODE_DEG[1]}">{tags.format(5 * index)}</node>'
        for index in range(2)
    ]
    way = '<way id="3"><nd ref="1"/><nd ref="2"/><tag k="type" v="parking_space"/><tag k="width" v="2.5"/></way>'
    (directory / "map.osm").write_text(f"<osm>{''.join(nodes)}{way}</osm>")
    (directory / "map_projector_info.yaml").write_text(yaml.safe_dump({"vertical_datum": "WGS84", **info}))
    return directory / "map.osm"


# The expected points are from the lanelet2 library and, for TransverseMercator, from PyGeodesy.
@pytest.mark.parametrize(
    ("info", "expected_point"),
    [
        ({"projector_type": "LocalCartesianUTM", "map_origin": ORIGIN}, (718.3461, 324.1995, 500)),
        ({"projector_type": "LocalCartesian", "map_origin": ORIGIN}, (728.6961, 300.2938, 499.9514)),
        ({"projector_type": "TransverseMercator", "map_origin": ORIGIN}, (728.3476, 300.1501, 500)),
        (
            {"projector_type": "TransverseMercator", "map_origin": ORIGIN, "scale_factor": 1.0},
            (728.6391, 300.2702, 500),
        ),
        ({"projector_type": "MGRS", "mgrs_grid": "32UPU"}, (89512.1377, 40562.6049, 500)),
        ({"projector_type": "MGRS", "mgrs_grid": "54SUE"}, (89512.1377, 40562.6049, 500)),
        ({"projector_type": "Local"}, (1, 0, 500)),
    ],
)
def test_projector_info_determines_the_map_frame(tmp_path, info, expected_point):
    path = write_geodetic_map(tmp_path, **info)
    origins_deg = [None]
    if "map_origin" in info:
        origins_deg.append((ORIGIN["latitude"], ORIGIN["longitude"]))
    for origin_deg in origins_deg:
        point = read_spaces(path, origin_deg)[0].corners[:2].mean(axis=0)
        assert point == pytest.approx(expected_point, abs=2e-3)
        geodetic = OsmMap(path, origin_deg).georeference.to_degrees(point[None])[0]
        assert geodetic[:2] == pytest.approx(NODE_DEG, abs=1e-8)


@pytest.mark.parametrize(
    ("grid", "position_deg"),
    [("54SUE", (35.68, 139.76)), ("56HLH", (-33.86, 151.21)), ("18TWL", (40.69, -74.04)), ("4QFJ", (21.31, -157.86))],
)
def test_mgrs_grid_names_its_square(grid, position_deg):
    assert Georeference.from_mgrs_grid(grid).translation == Georeference.from_mgrs(position_deg).translation


@pytest.mark.parametrize(
    ("info", "expected_message"),
    [
        ({"projector_type": "Mercator"}, "projector_type"),
        ({"projector_type": "LocalCartesian"}, "needs map_origin"),
        ({"projector_type": "MGRS", "mgrs_grid": "99"}, "mgrs_grid is '99'"),
        ({"projector_type": "LocalCartesianUTM", "map_origin": ORIGIN | {"latitude": 139.0}}, "map_origin.latitude"),
    ],
)
def test_invalid_projector_info_is_refused(tmp_path, info, expected_message):
    with pytest.raises(InputError, match=f"map_projector_info.yaml: .*{expected_message}"):
        read_spaces(write_geodetic_map(tmp_path, **info), None)


def export_slots(directory, slots, merge=None):
    write_layer(directory / "slots.json", "map", slots)
    export_layer(directory / "slots.json", directory / "out", Settings(), merge, None)
    return {path.name: path.read_bytes() for path in (directory / "out").iterdir() if path.is_file()}


def read_lots(directory):
    osm_map = OsmMap(directory / "out" / "slots.osm", None)
    return shapely.union_all([shapely.Polygon(osm_map.get_points(way)) for way in osm_map.find_ways("parking_lot")])


ROW = [make_slot(index + 1, 2.5 * index) for index in range(4)]
TWO_FLOORS = [make_slot(1, 0, OCCUPIED), replace(make_slot(2, 0, z=3.0), floor=1)]


def test_lot_of_a_single_row_covers_only_its_apron(tmp_path):
    export_slots(tmp_path, ROW)
    assert read_lots(tmp_path).bounds == pytest.approx((0, 2, 10, 8), abs=0.2)


def test_lot_reaches_the_facing_row_or_the_lane(tmp_path):
    facing = [make_slot(index + 10, 2.5 * (index + 1), y=-3, width=-2.5, reach=(0, -5)) for index in range(4)]
    export_slots(tmp_path, ROW + facing)
    assert read_lots(tmp_path).contains(shapely.box(0, -8, 10, 8))
    assert read_lots(tmp_path).area < 170
    export_slots(tmp_path, ROW, write_map(tmp_path / "map.osm", lanes=[make_lane(-1)]))
    assert read_lots(tmp_path).contains(shapely.box(0, -2.5, 10, 8))
    assert not read_lots(tmp_path).intersects(shapely.MultiPoint([(5, -3), (12, 2)]))


def test_lot_excludes_an_island_that_it_surrounds(tmp_path):
    slots = [*ROW[:2], make_slot(3, 8), make_slot(4, 10.5)]
    rear = [make_slot(index + 10, 2.5 * (index + 1), y=13, width=-2.5, reach=(0, -5)) for index in range(5)]
    export_slots(tmp_path, slots + rear, write_map(tmp_path / "map.osm", lanes=[make_lane(0)]))
    assert not read_lots(tmp_path).contains(shapely.Point(6.5, 5))


def test_space_has_the_planner_margin_once(tmp_path):
    export_slots(tmp_path, [make_slot(1, 0, width=2.2), make_slot(2, 5)])
    widths = ElementTree.parse(tmp_path / "out" / "slots.osm").findall("way/tag[@k='width']")
    assert [float(tag.get("v")) for tag in widths] == pytest.approx([1.85 + 0.5, 2.5], abs=0.011)


def test_export_removes_the_files_of_floors_that_it_no_longer_has(tmp_path):
    single = export_slots(tmp_path, ROW)
    names = export_slots(tmp_path, TWO_FLOORS).keys()
    assert {name for name in names if "floor" not in name} == {"slots.osm", "slots.geojson"}
    assert export_slots(tmp_path, ROW) == single


@pytest.mark.parametrize("name", ["slots.osm", "slots.geojson", "docks.yaml", "keepout.pgm", "keepout_floor_1.yaml"])
def test_a_users_file_stops_the_whole_export(tmp_path, name):
    before = export_slots(tmp_path, ROW) | {name: b"edited"}
    (tmp_path / "out" / name).write_bytes(b"edited")
    with pytest.raises(InputError, match=name):
        export_slots(tmp_path, TWO_FLOORS)
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").glob("*.*") if path.is_file()} == before


def test_a_failed_write_keeps_the_previous_export(tmp_path):
    before = export_slots(tmp_path, ROW)
    write_layer(tmp_path / "slots.json", "map", TWO_FLOORS)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            export_layer(tmp_path / "slots.json", tmp_path / "out", Settings(), None, None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir() if path.is_file()} == before


def test_merge_keeps_comments_in_their_positions(tmp_path):
    text = write_map(tmp_path / "map.osm", lanes=[make_lane(0)]).read_text()
    text = "<!-- Licence © -->\n<?editor v?>\n" + text.replace("<relation", "<!-- lane --><relation") + "<!-- end -->"
    (tmp_path / "map.osm").write_text(text, encoding="utf-8")
    merged = export_slots(tmp_path, ROW, tmp_path / "map.osm")["slots.osm"].decode()
    assert "?>\n<!-- Licence © -->\n<?editor v?>\n<osm>" in merged
    assert "<!-- lane -->\n  <relation" in merged
    assert merged.endswith("</osm>\n<!-- end -->\n")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("<osm>" + "<a>" * 5000 + "</a>" * 5000 + "</osm>", "more than 32 deep"),
        ('<?xml version="1.0" encoding="unknown"?><osm/>', "not readable XML"),
        ('<osm><node id="1" lat="nan" lon="1"/></osm>', "node 1 has lat=nan"),
    ],
    ids=["nesting", "encoding", "latitude"],
)
def test_invalid_map_is_refused(tmp_path, text, expected_message):
    (tmp_path / "map.osm").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        export_slots(tmp_path, ROW, tmp_path / "map.osm")


def test_nav2_example_inflates_and_fully_refreshes_the_mask_in_both_costmaps():
    example = yaml.safe_load((ROOT / "config" / "nav2.yaml").read_text())
    vehicle = Settings().vehicle
    for name, mask_layer in (("global_costmap", "keepout_filter"), ("local_costmap", "keepout_layer")):
        costmap = example[name][name]["ros__parameters"]
        assert costmap["plugins"].index(mask_layer) < costmap["plugins"].index("inflation_layer")
        assert costmap["rolling_window"]
        assert costmap[costmap["plugins"][0]]["plugin"] == "nav2_costmap_2d::StaticLayer"
        footprint = np.array(json.loads(costmap["footprint"]))
        assert np.ptp(footprint, axis=0) == pytest.approx([vehicle.length_m, vehicle.width_m])
        assert costmap["inflation_layer"]["inflation_radius"] >= np.linalg.norm(footprint, axis=1).max()
    docking = example["docking_server"]["ros__parameters"]
    assert (docking["dock_backwards"], docking["parking_slot"]["dock_direction"]) == (True, "backward")
