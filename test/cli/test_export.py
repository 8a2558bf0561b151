"""`park export`, read back with the libraries that its users have."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import shapely
import yaml
from hypothesis import given
from hypothesis import strategies as st

from park_core.pose import Pose
from park_core.settings import Vehicle
from park_io.lanelet2 import Georeference, read_spaces
from park_io.site_map import write_layer
from park_predict.manoeuvre import plan_manoeuvre

from support.bags import assert_true_map, replay_bag
from support.builders import OCCUPIED, ROOT, UNKNOWN, make_slot, run_park

lanelet2 = pytest.importorskip("lanelet2", reason="needs the lanelet2 library")

ORIGIN = (35.68, 139.76)
SLOTS = [
    make_slot(1, 0),
    make_slot(2, 2.5, OCCUPIED),
    make_slot(3, 5, UNKNOWN, width=1.9),
    make_slot(4, 20, width=6, reach=(0, 2.3)),
    make_slot(5, 30, width=3.5, reach=(4, 4)),
]


def run_export(directory, *options, slots=SLOTS, frame="map"):
    write_layer(directory / "slots.json", frame, slots)
    run_park("export", directory / "slots.json", "--out", directory / "out", *options)
    return directory / "out"


def create_projector(origin):
    return lanelet2.projection.UtmProjector(lanelet2.io.Origin(*origin))


def load_map(path, origin):
    lanelet_map, errors = lanelet2.io.loadRobust(str(path), create_projector(origin))
    assert not errors
    return lanelet_map


def filter_by_type(layer, element_type):
    return [item for item in layer if "type" in item.attributes and item.attributes["type"] == element_type]


def get_coordinates(points):
    return np.array([(point.x, point.y) for point in points])


def write_road(path, origin):
    points = [[lanelet2.core.Point3d(lanelet2.core.getId(), x, y, 0) for x in (-5, 40)] for y in (2, -2)]
    left, right = (lanelet2.core.LineString3d(lanelet2.core.getId(), side) for side in points)
    road = lanelet2.core.Lanelet(lanelet2.core.getId(), left, right, lanelet2.core.AttributeMap({"subtype": "road"}))
    lanelet2.io.write(str(path), lanelet2.core.createMapFromLanelets([road]), create_projector(origin))


def read_elements(path):
    return {
        (item.tag, *sorted(item.items()), *(tuple(sorted(child.items())) for child in item))
        for item in ElementTree.parse(path).getroot()
    }


@given(st.floats(-79, 83), st.floats(-179, 179), st.floats(-500, 500), st.floats(-500, 500))
def test_georeferencing_agrees_with_lanelet2(latitude, longitude, x, y):
    georeference = Georeference.from_origin((latitude, longitude))
    point = np.array([[x, y, 0]])
    geodetic = georeference.to_degrees(point)
    expected = create_projector((latitude, longitude)).forward(lanelet2.core.GPSPoint(*geodetic[0]))
    assert np.allclose([expected.x, expected.y, 0], point, atol=1e-4)
    assert np.allclose(georeference.to_metres(geodetic), point, atol=1e-4)


@pytest.mark.parametrize("origin", [None, ORIGIN])
def test_spaces_and_their_lot_hold_the_footprint_and_its_margin(tmp_path, origin):
    lanelet_map = load_map(
        run_export(tmp_path, *(["--origin-deg", *origin] if origin else [])) / "slots.osm", origin or (0, 0)
    )
    spaces = {
        int(way.attributes["valet_parking:id"]): way
        for way in filter_by_type(lanelet_map.lineStringLayer, "parking_space")
    }
    lots = [shapely.Polygon(get_coordinates(lot)) for lot in filter_by_type(lanelet_map.polygonLayer, "parking_lot")]
    for slot in SLOTS:
        way = spaces[slot.id]
        space = shapely.LineString(get_coordinates(way)).buffer(float(way.attributes["width"]) / 2, cap_style="flat")
        assert len(way) == 2
        assert get_coordinates(way)[0, 1] <= get_coordinates(way)[1, 1] + 1e-3, "the entrance comes first"
        assert any(lot.contains_properly(space) for lot in lots)
        for nose_in in (True, False):
            padded = [[x, y, 0] for x, y in ((-1.2, -1.175), (3.9, -1.175), (3.9, 1.175), (-1.2, 1.175))]
            assert space.contains(
                shapely.Polygon(plan_manoeuvre(Vehicle(), slot.outline, nose_in, 0).goal.apply(np.array(padded)))
            )


def test_merging_leaves_the_map_untouched_and_a_second_merge_adds_nothing(tmp_path):
    write_road(tmp_path / "road.osm", ORIGIN)
    merged = run_export(tmp_path, "--merge", tmp_path / "road.osm", "--origin-deg", *ORIGIN) / "slots.osm"
    assert read_elements(tmp_path / "road.osm") < read_elements(merged)
    once = merged.rename(tmp_path / "once.osm")
    twice = run_export(tmp_path, "--merge", once) / "slots.osm"  # the origin now follows from the nodes' tags
    for lanelet_map in (load_map(once, ORIGIN), load_map(twice, ORIGIN)):
        (road,) = lanelet_map.laneletLayer
        spaces = filter_by_type(lanelet_map.lineStringLayer, "parking_space")
        assert np.allclose(get_coordinates(road.leftBound), [[-5, 2], [40, 2]], atol=1e-3)
        assert np.allclose(
            sorted(get_coordinates(way).mean(axis=0).tolist() for way in spaces),
            [s.outline.centre[:2] for s in SLOTS],
            atol=2e-3,
        )
    assert len(read_elements(twice)) == len(read_elements(once))


def test_a_map_without_local_tags_is_in_mgrs(tmp_path):
    write_road(tmp_path / "road.osm", ORIGIN)
    utm = lanelet2.projection.UtmProjector(lanelet2.io.Origin(*ORIGIN), False, False).forward(
        lanelet2.core.GPSPoint(*ORIGIN, 0)
    )
    moved = replace(SLOTS[0], outline=SLOTS[0].outline.transformed(Pose.planar(utm.x % 1e5, utm.y % 1e5)))
    merged = run_export(tmp_path, "--merge", tmp_path / "road.osm", slots=[moved]) / "slots.osm"
    (space,) = filter_by_type(load_map(merged, ORIGIN).lineStringLayer, "parking_space")
    assert np.allclose(get_coordinates(space).mean(axis=0), SLOTS[0].outline.centre[:2], atol=2e-3)


def test_millimetres_survive_at_utm_values_and_names_stay_text(tmp_path):
    far = [replace(slot, outline=slot.outline.transformed(Pose.planar(500_000.001, 5_400_000.002))) for slot in SLOTS]
    frame = 'utm: "<32>"'
    out = run_export(tmp_path, slots=far, frame=frame)
    assert np.allclose(
        [o.corners for o in read_spaces(out / "slots.osm", None)], [s.outline.corners for s in far], rtol=0, atol=1e-3
    )
    features = json.loads((out / "slots.geojson").read_text())["features"]
    assert features[0]["geometry"]["coordinates"][0][0] == [500_000.001, 5_400_003.002]
    dock = yaml.safe_load((out / "docks.yaml").read_text())["docks"]["slot_1"]
    assert (dock["frame"], dock["pose"][0]) == (frame, 500_001.251)


def test_nav2_gets_the_docks_that_fit_and_a_mask_of_what_is_not_vacant(tmp_path):
    out = run_export(tmp_path, "--origin-deg", *ORIGIN)
    docks, example = (yaml.safe_load(path.read_text()) for path in (out / "docks.yaml", ROOT / "config" / "nav2.yaml"))
    assert list(docks["docks"]) == ["slot_1", "slot_2", "slot_5"]
    assert docks["docks"]["slot_1"]["pose"] == pytest.approx([1.25, 5.5 + 1.35, np.pi / 2], abs=1e-3)
    plugin = example["docking_server"]["ros__parameters"][docks["docks"]["slot_1"]["type"]]
    assert [value for key, value in plugin.items() if "translation" in key or "rotation" in key] == [0] * 5
    metadata = yaml.safe_load((out / "keepout.yaml").read_text())
    mask = cv2.imread(str(out / metadata["image"]), cv2.IMREAD_GRAYSCALE)[::-1]
    columns, rows = (
        ((np.array([s.outline.centre for s in SLOTS]) - metadata["origin"]) / metadata["resolution"]).astype(int).T[:2]
    )
    assert mask[rows, columns].tolist() == [255, 0, 0, 255, 255]
    ring = json.loads((out / "slots.geojson").read_text())["features"][0]["geometry"]["coordinates"][0]
    assert np.allclose(ring, ORIGIN[::-1], atol=1e-3)
    assert shapely.LinearRing(ring).is_ccw


def test_a_drawn_maps_spaces_seed_the_layer_whichever_way_they_point(drive, tmp_path):
    run_park("export", drive.truth, "--out", tmp_path)
    tree = ElementTree.parse(tmp_path / "slots.osm")
    for number, way in enumerate(tree.findall("way")):
        links = way.findall("nd")[:: 1 if number % 2 else -1]
        way[:] = links + [tag for tag in way.findall("tag") if not tag.get("k").startswith("valet")]
        for width in way.findall("tag[@k='width']"):
            width.set("v", "2.4")
    tree.write(tmp_path / "drawn.osm")
    slots = replay_bag(drive.bag, {"site.lanelet2": str(tmp_path / "drawn.osm")}).slots
    assert_true_map(drive, slots)
    assert [slot.id for slot in slots] == list(range(1, len(slots) + 1))
