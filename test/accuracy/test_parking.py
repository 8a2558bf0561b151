"""`Park` on a real drive, and in the simulated closed loop."""

import json

import pytest

from park_core.settings import Settings
from park_io.config import load_settings
from park_io.site_map import SiteMap
from park_pipeline.vehicle import build_pipeline
from park_predict.choice import Request, get_slot_id
from park_predict.mission import MissionError
from park_ros.bag_reader import open_bag
from park_ros.replay import Replay
from park_tools.evaluation.parking_trials import run_parking_trial
from park_tools.evaluation.search_trials import TIMEOUT_S, run_search_trial

from support.in_process import invoke_park

PASSING_S = 37.0  # after the start of the drive `reverse`, when the car passes the slot that it reverses into
pytestmark = pytest.mark.slow


class MissionEndedError(Exception):
    """Stops the replay early."""


def test_a_commitment_made_in_passing_holds_until_the_real_car_has_parked(data, tmp_path, monkeypatch):
    drive = data / "odometry_drives" / "reverse"
    view = json.loads(drive.with_suffix(".json").read_text())
    scale = "--metres-per-pixel", view["metres_per_pixel"], "--origin", *view["origin"]
    invoke_park("import", drive, "--poses", drive.with_suffix(".odometry.txt"), *scale, "--out", tmp_path)
    steps, times_s = [], []

    def build_parking_pipeline(*arguments):
        pipeline = build_pipeline(*arguments)
        policy, select_slot = pipeline.prediction.policy, pipeline.prediction.policy.select_slot

        def record_progress(now_ns, steady_s):
            times_s.append(steady_s)
            if not steps and steady_s - times_s[0] >= PASSING_S:
                policy.start_parking(Request(), 0, now_ns)
            guidance = select_slot(now_ns, steady_s)
            if guidance.progress:
                steps.append(guidance.progress)
                if guidance.progress.outcome:
                    raise MissionEndedError
            return guidance

        policy.select_slot = record_progress
        return pipeline

    monkeypatch.setattr("park_ros.replay.replay.build_pipeline", build_parking_pipeline)
    settings = load_settings(tmp_path / "config.yaml")
    with open_bag(tmp_path / "bag") as bag, pytest.raises(MissionEndedError):
        Replay(bag, settings, SiteMap(settings, writable=False)).run()
    outcome = steps[-1].outcome
    assert (outcome.error, steps[-1].releases) == (MissionError.NONE, ())
    assert {get_slot_id(step.choice) for step in steps} == {outcome.report.slot_id}
    assert abs(outcome.report.lateral_offset_m) < 0.3


def test_the_simulated_car_parks_in_each_type_of_slot():
    figures = run_parking_trial(Settings(), episode_count=3, seed=0)
    assert (figures["parked"], figures["contacts"], figures["taken_slots_entered"]) == (3, 0, 0)
    assert figures["max_lateral_error_m"] <= 0.1
    assert figures["max_yaw_error_deg"] <= 1.5


def test_the_search_finds_a_slot_in_an_almost_full_site():
    assert 0 < run_search_trial(Settings(), episode_count=1, seed=0)["mean_search_s"] < TIMEOUT_S / 2
