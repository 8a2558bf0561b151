"""Unpainted slots: which gaps are found, and who is offered them."""

from dataclasses import replace

import numpy as np
import pytest

from park_core.enums import SlotTag
from park_core.pose import Pose
from park_core.settings import Settings
from park_predict.choice import ChoiceError, Request
from park_predict.predictor import Predictor
from park_tools.evaluation.gap_trials import GAP_SCENES, OTHER_SCENES, run_gap_trial
from park_tools.evaluation.obstacle_trials import SurfaceSimulator

from support.builders import OCCUPIED, VACANT, make_outline, make_slot, to_ns
from support.surfaces import Block, DrawnDrive

CARS = [Block(-1.8, 3.0, 0.0, 7.0), Block(3.2, 3.0, 5.0, 7.0)]
REQUESTING = Settings().updated({"predictor.tags": ["unpainted"]})


@pytest.mark.parametrize("scene", GAP_SCENES + OTHER_SCENES)
def test_only_a_gap_that_fits_is_a_slot(scene):
    result = run_gap_trial(SurfaceSimulator(Settings()), scene, seed=1)
    assert (result.correct_count, result.false_count) == (int(scene in GAP_SCENES), 0)


def test_gap_is_mapped_only_on_request_and_never_over_a_painted_slot():
    assert DrawnDrive([], 12.8).pass_along(CARS, -8, 9) == []
    (painted,) = DrawnDrive([make_outline(0.3, y=2.5)], 12.8, settings=REQUESTING).pass_along(CARS, -8, 9)
    assert not painted.unpainted
    assert DrawnDrive([], 12.8, settings=REQUESTING).pass_along([*CARS, Block(1.5, 4, 1.7, 4.2)], -8, 9) == []


def test_gap_becomes_occupied_and_is_removed_once_stale():
    drive = DrawnDrive([], 12.8, settings=REQUESTING)
    (slot,) = drive.pass_along(CARS, -8, 9)
    assert (slot.unpainted, slot.state) == (True, VACANT)
    assert slot.outline.centre[0] == pytest.approx(1.6, abs=0.15)
    (later,) = drive.pass_along([*CARS, Block(1.5, 4, 1.7, 4.2)], -8, 9)
    assert (later.id, later.state) == (slot.id, OCCUPIED)
    drive.stamp_ns += to_ns(121)
    assert drive.pass_along([], 30, 32) == []


def test_unpainted_slot_is_offered_only_with_its_tag():
    ranker, slots = Predictor(Settings()).ranker, [replace(make_slot(1, 8), unpainted=True)]
    assert ranker.rank_slots(slots, 0, Pose.planar(), Request()).code is ChoiceError.NO_MATCHING_SLOT
    (choice,) = ranker.rank_slots(slots, 0, Pose.planar(), Request(tags=[SlotTag.UNPAINTED]))
    assert choice.tags == (SlotTag.UNPAINTED,)
    assert np.isfinite(choice.expected_s)
