"""The markers that RViz draws."""

import numpy as np
import pytest

from park_core.pose import Pose
from park_core.settings import Settings
from park_predict.choice import Choice, NoChoice
from park_predict.manoeuvre import plan_manoeuvre
from park_predict.predictor import Forecast
from park_ros.conversions import Markers, Messages, get_bag_message_class
from park_ros.environment import FOCUS_FRAME, VIEW_FRAME

from support.builders import OCCUPIED, make_slot

SLOTS = [make_slot(1, 1000), make_slot(2, 1002.5, OCCUPIED), make_slot(3, 1005)]


def create_markers(**parameters):
    return Markers(Messages(get_bag_message_class), Settings().updated(parameters))


def select_markers(array, namespace):
    return [marker for marker in array.markers if marker.ns == namespace]


def get_points(marker):
    origin = marker.pose.position
    return np.array([(origin.x + point.x, origin.y + point.y) for point in marker.points])


def test_each_slot_has_one_figure_and_a_missing_goal_is_explained():
    forecast = Forecast((10.0, 60.0), {slot.id: np.array([0.99, slot.id / 10]) for slot in SLOTS})
    array = create_markers().build_forecast_markers(SLOTS, forecast, NoChoice("no camera"), "odom", Pose.planar(990))
    assert [marker.text for marker in select_markers(array, "forecasts")] == ["10%", "20%", "30%"]
    (status,) = select_markers(array, "status")
    assert (status.text, status.pose.position.x) == ("No goal: no camera", 990)


def test_the_manoeuvre_is_drawn_as_the_footprints_at_the_staging_and_goal_poses():
    slot, vehicle = SLOTS[0], Settings().vehicle
    choice = Choice(slot, plan_manoeuvre(vehicle, slot.outline, False, 0.0), 1.0, 1.0, 1.0)
    array = create_markers().build_forecast_markers(SLOTS, Forecast((), {}), choice, "odom")
    staging, goal = get_points(select_markers(array, "manoeuvre")[0]).reshape(2, 8, 2)
    assert goal.mean(axis=0) == pytest.approx(slot.outline.centre[:2])
    assert np.ptp(staging, axis=0) == pytest.approx([vehicle.width_m, vehicle.length_m])


def test_entrances_are_drawn():
    (entrances,) = select_markers(create_markers().build_slot_markers(SLOTS, "odom"), "entrances")
    assert get_points(entrances) == pytest.approx(np.concatenate([slot.outline.corners[:2, :2] for slot in SLOTS]))


def test_vehicle_is_drawn_in_the_layer_frame_with_its_heading_and_path():
    markers = create_markers()
    for y in (-500, 0, 1, 2):  # the first step is a localisation jump
        array = markers.build_vehicle_markers(SLOTS, "odom", Pose.planar(0, y, np.pi / 2))
    assert {marker.header.frame_id for marker in array.markers} == {"odom"}
    assert len({(marker.ns, marker.id) for marker in array.markers}) == len(array.markers)
    assert select_markers(array, "heading")[0].pose.orientation.z == pytest.approx(np.sin(np.pi / 4))
    assert set(get_points(select_markers(array, "path")[0])[:, 1]) == {0, 1, 2}
    assert {"vacant", "occupied", "unknown"} < {marker.text for marker in select_markers(array, "legend")}


@pytest.mark.parametrize(("pose", "expected_x"), [(Pose.planar(7), 7), (None, SLOTS[1].outline.centre[0])])
def test_view_follows_the_vehicle_or_else_the_slots(pose, expected_x):
    transforms = create_markers().build_view_frames(SLOTS, "odom", pose).transforms
    assert {(item.header.frame_id, item.child_frame_id): item.transform.translation.x for item in transforms} == {
        ("odom", VIEW_FRAME): 0,
        ("odom", FOCUS_FRAME): expected_x,
    }
