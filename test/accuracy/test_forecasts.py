"""Forecasts from histories: their accuracy, and their independence of later readings."""

import json

import numpy as np
import pandas as pd
import pytest

from park_io.history import read_history
from park_tools.forecasting.compare import BASELINES, compare_methods
from park_tools.simulator.datasets.histories import START, simulate_counts, simulate_stays

from support.builders import run_park, run_reference_scorer


def run_for_records(*arguments):
    return [json.loads(line) for line in run_park(*arguments).stdout.splitlines()]


def evaluate_methods(*arguments):
    records = run_for_records("eval", *arguments, "--no-networks")
    return {name: [record for record in records if record["method"] == name] for name in ("ours", *BASELINES)}


def run_backtest(table, directory, start, horizon_min):
    history_path, output_path = directory / "history.csv", directory / "out.csv"
    table.to_csv(history_path, index=False)
    run_park("backtest", history_path, "--from", start, "--horizon", horizon_min, "--out", output_path)
    return pd.read_csv(output_path, dtype={"id": str}, parse_dates=["issued"])


def test_truncating_stays_changes_no_earlier_forecast(tmp_path):
    stays = simulate_stays(40, 0.8, seed=1)
    cutoff = START + pd.Timedelta("13h2min")
    early_stays = stays[stays.arrival <= cutoff]
    early_stays = early_stays.assign(departure=early_stays.departure.where(early_stays.departure <= cutoff))
    full, truncated = (run_backtest(table, tmp_path, START, 15) for table in (stays, early_stays))
    assert truncated.issued.max() == START + pd.Timedelta("18h")
    assert "007" in set(truncated.id)
    pd.testing.assert_frame_equal(full[full.issued <= cutoff], truncated[truncated.issued <= cutoff], check_exact=True)


def test_truncating_counts_changes_no_earlier_forecast(tmp_path):
    counts = simulate_counts(3, 5, seed=1).drop(columns="capacity")
    counts["time"] += pd.to_timedelta(counts.index % 3, "s")  # each lot is read at a different time
    start = START + pd.Timedelta("2D")
    full, truncated = (run_backtest(table, tmp_path, start, 60) for table in (counts, counts[:400]))
    assert truncated.issued.tolist() == counts.time[288:400].tolist()
    pd.testing.assert_frame_equal(full[:112], truncated, check_exact=True)


@pytest.mark.parametrize("kept_share", [1, 0.1])
@pytest.mark.slow
def test_simulated_slots_beat_a_markov_chain(tmp_path, kept_share):
    simulate_stays(150, 1.8, seed=2).to_csv(tmp_path / "stays.csv", index=False)
    records = evaluate_methods(tmp_path / "stays.csv", "--from", START + pd.Timedelta("1D"), "--keep", kept_share)
    for ours, baseline in zip(records["ours"], records["Markov chain"], strict=True):
        assert ours["brier"] < baseline["brier"]
        assert ours["calibration_error"] < baseline["calibration_error"]


def test_simulated_lots_beat_the_baselines_and_the_networks_train(tmp_path, monkeypatch):
    lot_baselines = pytest.importorskip("park_tools.training.lot_baselines")
    monkeypatch.setattr(lot_baselines, "TRAINING_STEPS", 250)
    simulate_counts(6, 16, seed=2).to_csv(tmp_path / "counts.csv", index=False)
    history = read_history(tmp_path / "counts.csv")
    start_s = (START + pd.Timedelta("12D")).timestamp()
    methods = BASELINES | lot_baselines.get_network_methods()
    records = list(compare_methods(history, np.array([7200.0]), start_s, methods, 1, tmp_path))
    errors = {record["method"]: record["mae_points"] for record in records}
    assert min(errors, key=errors.get) == "ours"
    assert all(errors[name] < 0.8 * errors["persistence"] for name in lot_baselines.ENCODERS)
    assert 0.75 <= records[0]["interval_coverage"] <= 0.85
    assert {"forecasts.png", "calibration.png"} < {path.name for path in tmp_path.iterdir()}


def test_zones_are_forecast_as_lots(tmp_path):
    simulate_stays(20, 0.5, seed=3).to_csv(tmp_path / "stays.csv", index=False)
    command = ["forecast", tmp_path / "stays.csv", "--at", START + pd.Timedelta("11h")]
    slots = run_for_records(*command, "--json")
    zones = run_for_records(*command, "--json", "--by-zone")
    assert [(zone["id"], zone["capacity"]) for zone in zones] == [("zone 0", 10), ("zone 1", 10)]
    assert sum(zone["free_now"] for zone in zones) == sum(slot["state"] == "vacant" for slot in slots)
    assert "up to 120 minutes" in run_park(*command, "--by-zone", "--horizon", 180, ok=False).stderr


@pytest.mark.parametrize(
    ("name", "start", "metric", "bounds"),
    [
        ("birmingham", "2016-12-13", "mae_points", (1.11, 1.73, 2.9)),
        ("melbourne", "2014-06-12 13:00", "brier", (0.0753, 0.1314, 0.17)),
        ("ufpr04", "2013-01-01", "brier", (0.0175, 0.0365, 0.056)),
    ],
)
def test_real_histories(data, tmp_path, name, start, metric, bounds):
    history_path = data / "history" / f"{name}.csv"
    records = evaluate_methods(history_path, "--from", start)["ours"]
    for record, bound in zip(records, bounds, strict=True):
        assert record[metric] <= bound
        assert record.get("calibration_error", 0) <= 0.02
        assert 0.75 <= record.get("interval_coverage", 0.8) <= 0.85
    options = ["--from", start, "--horizon", f"{records[0]['horizon_min']:g}"]
    run_park("backtest", history_path, *options, "--out", tmp_path / "out.csv")
    reference = run_reference_scorer(data, "forecast", history_path, tmp_path / "out.csv", *options)
    assert (reference["answered"], reference["cases"]) == (1, records[0]["cases"])
    for key in reference.keys() & records[0].keys() - {"cases"}:
        assert reference[key] == pytest.approx(records[0][key], abs=6e-4 if key == "mae_points" else 1e-4)
