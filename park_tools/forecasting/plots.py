"""Plots of forecasts and of their calibration, for N test readings and H horizons."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from park_core.arrays import Floats
from park_core.history import Readings
from park_io.output_files import check_replaceable, stage_output
from park_tools.forecasting.scoring import compute_calibration_bins

FORECAST_FILE_NAME, CALIBRATION_FILE_NAME = "forecasts.png", "calibration.png"
MAX_SERIES = 4
MAX_READINGS_PER_SERIES = 130
MIN_CASES_PER_BIN = 20


def check_plot_paths(output_directory: Path) -> None:
    """Raise `InputError` if a plot would replace a file in `output_directory` that this package did not write."""
    check_replaceable(output_directory / FORECAST_FILE_NAME, output_directory / CALIBRATION_FILE_NAME)


def plot_forecasts(
    output_directory: Path, names: list[str], cases: Readings, horizons_s: Floats, quantiles: Floats, truth: Floats
) -> None:
    """Plot `quantiles` (N, H, 3) and `truth` (N, H) at the longest horizon, for the series that change most."""
    column = int(horizons_s.argmax())
    changes: Floats = abs(truth[:, column] - cases.share)
    total_changes = np.bincount(cases.series_indices, np.nan_to_num(changes))
    series_indices = np.argsort(-total_changes)[:MAX_SERIES]
    figure = Figure((12, 2.2 * len(series_indices) + 0.5), layout="constrained")
    figure.suptitle(f"Free share, forecast {horizons_s[column] / 60:g} minutes before")
    all_axes = figure.subplots(len(series_indices), squeeze=False)[:, 0]
    for axes, series_index in zip(all_axes, series_indices, strict=True):
        rows = np.flatnonzero((cases.series_indices == series_index) & np.isfinite(changes))[:MAX_READINGS_PER_SERIES]
        _plot_series(axes, cases.local_s[rows] + horizons_s[column], quantiles[rows, column], truth[rows, column])
        axes.set_title(names[series_index], loc="left", parse_math=False)
    figure.legend(*all_axes[-1].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    _save_figure(figure, output_directory / FORECAST_FILE_NAME)


def plot_calibration(output_directory: Path, horizons_s: Floats, forecasts: dict[str, Floats], truth: Floats) -> None:
    """Plot a reliability diagram per horizon, for each method's `forecasts` (N, H) against `truth` (N, H)."""
    figure = Figure((4.5 * len(horizons_s), 4.5), layout="constrained")
    all_axes = figure.subplots(1, len(horizons_s), squeeze=False)[0]
    for column, axes in enumerate(all_axes):
        is_known = np.isfinite(truth[:, column])
        axes.plot((0, 1), (0, 1), ":", color="grey")
        for name, forecast in forecasts.items():
            counts, forecast_sums, truth_sums = compute_calibration_bins(
                forecast[is_known, column], truth[is_known, column]
            )
            bins = counts >= MIN_CASES_PER_BIN
            axes.plot(forecast_sums[bins] / counts[bins], truth_sums[bins] / counts[bins], "o-", label=name)
        axes.set(title=f"{horizons_s[column] / 60:g} minutes", xlabel="forecast share", ylabel="observed share")
    all_axes[-1].legend()
    _save_figure(figure, output_directory / CALIBRATION_FILE_NAME)


def _save_figure(figure: Figure, path: Path) -> None:
    with stage_output(path) as temporary_path:
        figure.savefig(temporary_path)


def _plot_series(axes: Axes, local_s: Floats, quantiles: Floats, truth: Floats) -> None:
    """Plot one series. A NaN row interrupts the lines at each gap in time."""
    steps_s = np.diff(local_s)
    gap_rows = np.flatnonzero(steps_s > 4 * np.median(steps_s)) + 1 if len(steps_s) else np.zeros(0, int)
    times = np.insert(local_s, gap_rows, local_s[gap_rows]).astype("datetime64[s]")
    low, median, high, true_shares = np.insert(np.column_stack([quantiles, truth]), gap_rows, np.nan, axis=0).T
    axes.plot(times, true_shares, "k.", label="truth")
    axes.plot(times, median, label="forecast")
    if (low < high).any():
        axes.fill_between(times, low, high, alpha=0.3, label="80% interval")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
