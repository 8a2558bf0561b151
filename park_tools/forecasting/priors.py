"""Trains the shipped priors, on simulated sites and on the public histories before their test periods."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from park_core.arrays import Floats
from park_core.history import Readings
from park_io.history import read_history
from park_predict.learning import BATCH_SIZE, OnlineLearner, save_prior
from park_predict.lot_forecast import LotModel
from park_predict.slot_forecast import SlotModel
from park_tools.forecasting.backtest import train_model
from park_tools.forecasting.compare import subsample_readings
from park_tools.simulator.datasets.histories import simulate_passes

TEST_STARTS = {"melbourne": "2014-06-12 13:00", "ufpr04": "2013-01-01", "birmingham": "2016-12-13"}
# Each example set keeps this share of the readings, so that a prior also covers sparse histories.
SLOT_KEPT_SHARES = {"melbourne": (1.0, 1.0, 0.5, 0.12), "ufpr04": (1.0, 0.15)}
LOT_KEPT_SHARES = (1.0, 1.0, 1.0, 0.15)
SIMULATED_SITE_COUNT = 80  # they cover turnover rates that the real histories lack
SIMULATED_SET_WEIGHT = 3
TRAINING_STEPS = 1200
LEARNING_RATE = 1e-3

type ModelClass = type[SlotModel] | type[LotModel]


def write_priors(history_directory: Path) -> None:
    """Train both priors on the CSV files in `history_directory`, and replace the shipped ones."""
    training_readings = {}
    for name, start in TEST_STARTS.items():
        readings = read_history(history_directory / f"{name}.csv").readings
        training_readings[name] = readings[readings.local_s < pd.Timestamp(start).timestamp()]

    slot_sets = [
        _collect_examples(SlotModel, training_readings[name], kept_share)
        for name, kept_shares in SLOT_KEPT_SHARES.items()
        for kept_share in kept_shares
    ]
    simulated_sets = [_collect_examples(SlotModel, simulate_passes(seed), 1) for seed in range(SIMULATED_SITE_COUNT)]
    _train_prior(SlotModel, slot_sets + [np.concatenate(simulated_sets)] * SIMULATED_SET_WEIGHT)

    lot_sets = [_collect_examples(LotModel, training_readings["birmingham"], share) for share in LOT_KEPT_SHARES]
    for examples in lot_sets:
        examples[:, LotModel.TASK.features.columns["lot_id"]] = 0  # lot ids do not transfer to other cities
    _train_prior(LotModel, lot_sets)


def _collect_examples(model_class: ModelClass, readings: Readings, kept_share: float) -> Floats:
    """Return the training examples that a model extracts from `readings`, without any gradient step."""
    model = model_class(OnlineLearner(replace(model_class.TASK, replay_ratio=0)))
    train_model(model, subsample_readings(readings, kept_share, seed=1)[0])
    return model.learner.examples


def _train_prior(model_class: ModelClass, example_sets: list[Floats]) -> None:
    """Train on batches with an equal number of examples from each set, and save the weights."""
    learner = OnlineLearner(replace(model_class.TASK, prior_regularisation=1e-3, averaging_rate=0.01))
    random = np.random.default_rng(0)
    examples_per_set = 2 * BATCH_SIZE // len(example_sets)
    for _ in range(TRAINING_STEPS):
        batch = np.concatenate([random.choice(examples, examples_per_set) for examples in example_sets])
        learner.apply_gradient_step(batch, LEARNING_RATE)
    save_prior(model_class.PRIOR_PATH, model_class.TASK, learner.weights)


if __name__ == "__main__":
    write_priors(Path(sys.argv[1]))
