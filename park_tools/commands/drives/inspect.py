"""`park inspect` and `park calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from park_tools.commands.options import Config, Origin, Scale, load_command_settings

Source = Annotated[Path, Argument(metavar="BAG", help="A bag, or a directory with one still image per camera.")]
OutputDirectory = Annotated[Path, Option(metavar="DIR", help="Directory for config.yaml and view.png.")]
CalibrationPaths = Annotated[
    list[Path] | None, Option(metavar="PATH", help="A calibration file, or a directory of them. May be repeated.")
]


def inspect(
    source: Source,
    out: OutputDirectory = Path("inspection"),
    calibration: CalibrationPaths = None,
    config: Config = None,
    metres_per_pixel: Scale = None,
    origin: Origin = None,
) -> None:
    """List what a bag contains and lacks, check its cameras' seams, and write a configuration and a view."""
    from park_tools.inspection.inspect import inspect_source

    inspect_source(source, calibration or [], load_command_settings(config, metres_per_pixel, origin), out)


def calibrate(
    source: Source,
    out: OutputDirectory = Path("calibration"),
    calibration: CalibrationPaths = None,
    config: Config = None,
) -> None:
    """Refine the cameras' poses and the base height from a short drive, and write them as a configuration."""
    from park_tools.inspection.calibrate import calibrate_source

    calibrate_source(source, calibration or [], load_command_settings(config), out)
