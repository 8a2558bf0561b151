"""`park forecast` and `park backtest`, called in this process: their options and output files."""

import csv

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from park_core.errors import InputError
from park_io.history import read_history
from park_predict.lot_forecast import LotModel
from park_tools.commands.forecast import backtest, forecast
from park_tools.forecasting.backtest import iterate_blocks
from park_tools.forecasting.compare import compare_methods


def write_history(path, names, header=("time", "lot", "free", "capacity")):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(f"2024-05-13 {time}", name, 5, 9) for time in ("08:00", "08:30") for name in names]
        csv.writer(file).writerows([header, *rows])
    return path


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    formulas = ['=HYPERLINK("a","b")', "+SUM(1)", "-2+3", "@A1"]
    ordinary_ids = ["007", "-1", "-2B", "A-1", "P+R West", "a;b", "x=1"]
    history_path = write_history(tmp_path / "history.csv", [*formulas, *ordinary_ids, "a;=1+1"])
    backtest([history_path], "2024-05-13", 30, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        ids = {row["id"] for row in csv.DictReader(file)}
    assert ids == {*ordinary_ids, *(f"'{formula}" for formula in formulas), "a;'=1+1"}


def test_a_backtest_replaces_only_its_own_output(tmp_path, monkeypatch):
    history_path, output_path = write_history(tmp_path / "history.csv", ["a"]), tmp_path / "out.csv"
    (tmp_path / "site.db").write_text("precious")
    for path in (history_path, tmp_path / "site.db"):
        with pytest.raises(InputError, match=path.name):
            backtest([history_path], "2024-05-13", 30, path)
    assert (tmp_path / "site.db").read_text() == "precious"
    for horizon in (30, 60):
        backtest([history_path], "2024-05-13", horizon, output_path)
    content = output_path.read_text()

    def fail_with_full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(csv, "writer", fail_with_full_disk)
    with pytest.raises(OSError, match="No space"):
        backtest([history_path], "2024-05-13", 15, output_path)
    assert output_path.read_text() == content


def test_plots_do_not_replace_other_files(tmp_path):
    pytest.importorskip("matplotlib")
    history = read_history(write_history(tmp_path / "history.csv", ["a"]))
    (tmp_path / "calibration.png").write_text("precious")
    with pytest.raises(InputError, match=r"calibration\.png"):
        next(compare_methods(history, np.array([1800.0]), 0, {}, 1, tmp_path))


def test_the_table_has_one_unwrapped_line_per_lot_of_all_files(tmp_path, capsys):
    names = ["[bold]:car:", "x" * 150]
    header = ("Zeit", "Haus", "Frei", "capacity")
    paths = [write_history(tmp_path / f"{index}.csv", [name], header) for index, name in enumerate(names)]
    forecast(paths, columns=["time=Zeit", "lot=Haus", "Free=Frei"])
    _, *lines = capsys.readouterr().out.splitlines()
    assert [line.split()[:5] for line in lines] == [[name, "2024-05-13", "08:30:00", "5", "free"] for name in names]


@pytest.mark.parametrize(
    ("text", "message"), [("Frei", "expected ROLE=NAME"), ("x=free", "--column: 'x' is not a role")]
)
def test_an_invalid_column_option_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        forecast([write_history(tmp_path / "history.csv", ["a"])], columns=[text])


def test_training_uses_one_blas_thread(tmp_path):
    readings = read_history(write_history(tmp_path / "history.csv", ["a"])).readings
    with threadpool_limits(2, "blas"):
        for _ in iterate_blocks(LotModel(), readings):
            assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
