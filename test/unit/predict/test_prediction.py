"""The slot forecaster, and the files of the priors."""

from dataclasses import replace

import numpy as np
import pytest

from park_core.errors import InputError
from park_predict.learning import FeatureSchema, load_prior, save_prior
from park_predict.slot_forecast import SlotForecaster, SlotModel
from park_predict.slot_forecast.model import CURVE_COUNT, compute_change_curves
from park_predict.slot_forecast.recalibration import Recalibrator

from support.builders import OCCUPIED, UNKNOWN, VACANT, observe_states, to_ns


def test_forecasts_converge_to_one_share_from_either_state():
    forecaster = SlotForecaster()
    observe_states(forecaster.add_observation, 0, {1: VACANT, 2: OCCUPIED, 3: UNKNOWN})
    free, taken, unseen = forecaster.predict_free_probability([1, 2, 3], to_ns(1), np.array([0, 60, 900, 1e7]))
    assert free[0] > 0.95 > 0.05 > taken[0]
    assert (np.diff(free[:3]) < 0).all()
    assert (np.diff(taken[:3]) > 0).all()
    assert [taken[-1], *unseen] == pytest.approx([free[-1]] * 5)


@pytest.mark.parametrize(("rate_per_s", "free_share"), [(1 / 120, 0.3), (1 / 600, 0.7), (1 / 7200, 0.5)])
def test_turnover_is_learned_from_irregular_passes(rate_per_s, free_share):
    random = np.random.default_rng(0)
    forecaster = SlotForecaster()
    time_s = 0.0
    is_free = random.random(20) < free_share
    for gap_s in random.uniform(20, 400, 400):
        time_s += gap_s
        is_free = random.random(20) < free_share + (is_free - free_share) * np.exp(-rate_per_s * gap_s)
        states = {slot_id: VACANT if free else OCCUPIED for slot_id, free in enumerate(is_free)}
        observe_states(forecaster.add_observation, time_s, states)
    forecast = forecaster.predict_free_probability(range(20), to_ns(time_s), np.array([300.0]))[:, 0]
    expected = free_share + (is_free - free_share) * np.exp(-rate_per_s * 300)
    assert np.abs(forecast - expected).mean() < 0.06


def test_a_slot_with_high_turnover_has_a_lower_probability():
    forecaster = SlotForecaster()
    for index in range(41):
        states = {1: VACANT, 2: OCCUPIED if index % 4 in (1, 2) else VACANT}
        observe_states(forecaster.add_observation, 100 * index, states)
    stable, changing = forecaster.predict_free_probability([1, 2], to_ns(4001), np.array([300.0]))[:, 0]
    assert stable > changing + 0.15


def test_the_slot_gradient_is_that_of_the_log_loss():
    outputs = np.random.default_rng(0).normal(size=(2, CURVE_COUNT + 1))
    targets = np.array([[600.0, 1], [60, 0]])
    gaps_s, has_changed = targets.T

    def compute_loss(logits):
        weights = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        change_probability = (weights[:, :CURVE_COUNT] * compute_change_curves(gaps_s)).sum(axis=1)
        return -np.log(np.where(has_changed, change_probability, 1 - change_probability) + 1e-3)

    slopes = [
        (compute_loss(outputs + 1e-6 * basis) - compute_loss(outputs)) / 1e-6 for basis in np.eye(CURVE_COUNT + 1)
    ]
    assert SlotModel.TASK.compute_gradient(outputs, targets) == pytest.approx(np.transpose(slopes), abs=1e-4)


def test_a_prior_for_other_features_is_refused(tmp_path):
    task = replace(SlotModel.TASK, features=FeatureSchema({"age": (), "rate": ("site", "zone")}))
    save_prior(tmp_path / "prior.npy", task, np.arange(3.0))
    assert load_prior(tmp_path / "prior.npy", task).tolist() == [0, 1, 2]
    reordered_task = replace(task, features=FeatureSchema({"age": (), "rate": ("zone", "site")}))
    with pytest.raises(InputError, match=r"input_names has 'rate\[site\]'; expected 'rate\[zone\]'"):
        load_prior(tmp_path / "prior.npy", reordered_task)


def test_recalibration_halves_a_bias_of_one_state_only():
    random = np.random.default_rng(0)
    recalibrator = Recalibrator()
    states, elapsed_s, probabilities = np.arange(100) % 2, np.full(100, 3600.0), np.full(100, 0.2)
    for time_s in range(0, 12 * 3600, 300):
        has_changed = random.random(100) < np.where(states, 0.35, 0.2)
        recalibrator.add_outcomes(time_s, states, elapsed_s, probabilities, has_changed)
    from_occupied, from_free = recalibrator.calibrate_probabilities(states, elapsed_s, probabilities)[:2]
    assert from_occupied == pytest.approx(0.2, abs=0.02)
    assert (0.2 + 0.35) / 2 < from_free < 0.35
    assert recalibrator.calibrate_probabilities(states, 0 * elapsed_s, 0 * probabilities).max() == 0
