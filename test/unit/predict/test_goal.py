"""Goal, dock and staging poses, and whether the vehicle fits a slot."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import Outline
from park_predict.manoeuvre import fits_slot, plan_manoeuvre

from support.builders import angles, make_outline


@given(angles, st.booleans(), st.sampled_from([(2.5, (0, 5)), (3.5, (4, 4))]))
def test_the_goal_centres_the_footprint(yaw, nose_in, shape):
    width_m, reach = shape
    map_from_aisle = Pose.planar(4e5, 5e6, yaw)
    outline = Outline(map_from_aisle.apply(make_outline(0, width=width_m, reach=reach).corners))
    manoeuvre = plan_manoeuvre(Vehicle(), outline, nose_in, 0.0)
    goal = manoeuvre.goal
    assert np.allclose(goal.apply(np.array([Vehicle().centre_ahead_m, 0, 0])), outline.centre, rtol=0, atol=1e-6)
    assert goal.rotation[:2, 0] @ outline.reach == pytest.approx(np.linalg.norm(outline.reach) * (1 if nose_in else -1))
    assert manoeuvre.dock.rotation[:2, 0] @ outline.reach > 0
    footprint = np.array([[x, y, 0] for x in (-0.95, 3.65) for y in (-0.92, 0.92)])
    staged_footprint = (map_from_aisle.inverse() @ manoeuvre.staging).apply(footprint)
    assert 1.5 < staged_footprint[:, 1].max() < 3, "in the aisle, near the entrance"
    assert (goal.inverse() @ manoeuvre.staging).position[1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("approach_yaw", "expected_yaw"), [(0.3, 0), (3.0, np.pi)])
def test_a_parallel_goal_keeps_the_direction_of_travel(approach_yaw, expected_yaw):
    manoeuvre = plan_manoeuvre(Vehicle(), make_outline(0, width=6, reach=(0, 2.3)), False, approach_yaw)
    assert abs(manoeuvre.goal.yaw) == pytest.approx(expected_yaw)


def test_fit_is_measured_between_the_separators():
    assert fits_slot(Vehicle(), make_outline(0))
    assert not fits_slot(Vehicle(), make_outline(0, width=2.5, reach=(4, 4)))
    assert not fits_slot(Vehicle(), make_outline(0, width=4.8, reach=(0, 2.3)))
