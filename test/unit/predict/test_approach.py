"""The chosen slot in the odometry frame, while odometry drifts and the vehicle hides the slot's marks."""

import math
from dataclasses import replace

import numpy as np
import pytest

from park_core.pose import Pose
from park_predict.manoeuvre import ApproachTracker

from support.builders import make_observation, make_sighting, make_slot

CHOSEN = make_slot(2, 2.5)


def approach_slot(visible_ids, drift_per_step, layer_from_truth=None):
    """See three slots from 10 poses, and then only `visible_ids` from 20 more while the odometry drifts.

    Return the error of the chosen slot's entrance relative to the vehicle, and the reported sigma.
    """
    tracker, odom_from_truth = ApproachTracker(), Pose.planar()
    for step in range(30):
        is_entering = step >= 10
        slot_ids = visible_ids if is_entering else (1, 2, 3)
        sightings = [make_sighting(2.5 * (slot_id - 1), slot_id=slot_id) for slot_id in slot_ids]
        view = make_observation(step / 2, *sightings, x=step / 4 - 3)
        if is_entering:
            odom_from_truth = drift_per_step @ odom_from_truth
        view = replace(view, odom_frame="odom", odom_viewpoint=odom_from_truth @ view.viewpoint)
        tracker.add_observation(view.transformed(layer_from_truth, "map") if is_entering and layer_from_truth else view)
    outline, sigma_m, view = tracker.compute_approach(CHOSEN.id, CHOSEN)
    assert view.frame == "odom"
    return np.linalg.norm(outline.corners - odom_from_truth.apply(CHOSEN.outline.corners), axis=1)[:2].max(), sigma_m


def test_hidden_slot_follows_its_neighbours_corners():
    drift_per_step = Pose.planar(0.015, 0.02, 0.002)
    blind_error_m, _ = approach_slot((), drift_per_step)
    error_m, sigma_m = approach_slot((1, 3), drift_per_step)
    assert error_m < blind_error_m / 4
    assert error_m < sigma_m < 0.2


def test_sigma_covers_the_drift_when_no_slot_is_in_view():
    error_m, sigma_m = approach_slot((), Pose.planar(0.01, 0.01))
    assert error_m == pytest.approx(20 * math.hypot(0.01, 0.01))
    assert error_m < sigma_m


@pytest.mark.parametrize("visible_ids", [(), (1, 2, 3)])
def test_jump_of_the_layer_does_not_move_the_approach(visible_ids):
    error_m, _ = approach_slot(visible_ids, Pose.planar(), Pose.planar(1.5, -0.8, 0.05))
    assert error_m < 1e-9
