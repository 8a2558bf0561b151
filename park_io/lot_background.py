"""Stores what a lot camera has learned of its slots, as one NumPy array."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from park_core.errors import InputError
from park_io.output_files import check_replaceable, stage_output
from park_perception.lot_camera import APPEARANCE, MAX_APPEARANCE_COUNT, LotBackground

SAVE_PERIOD_S = 600.0  # while images keep arriving


def open_background(path: Path) -> LotBackground:
    """Return the background at `path`, or a new one. Raise `InputError` if it cannot be read, or not saved later."""
    background = _read_background(path) if path.is_file() and path.stat().st_size else LotBackground()
    check_replaceable(path)
    return background


def write_background(path: Path, background: LotBackground) -> None:
    """Write `background` to `path` atomically."""
    with stage_output(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, background.export_appearances())


def _read_background(path: Path) -> LotBackground:
    problem = f"{path} is damaged, or is not a lot camera's background; remove it, or name another file"
    try:
        appearances = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call, unused-ignore]
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(problem) from error
    if appearances.dtype != APPEARANCE or appearances.ndim != 1:
        raise InputError(problem)
    if len(appearances) > MAX_APPEARANCE_COUNT:
        raise InputError(f"{path} holds {len(appearances)} appearances; the maximum is {MAX_APPEARANCE_COUNT}")
    return LotBackground(np.array(appearances))
