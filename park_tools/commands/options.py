"""Options and console output that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_tools.console import console

if TYPE_CHECKING:
    from park_core.settings import Settings
    from park_pipeline.drive_record import DriveRecord

BagPath = Annotated[Path, Argument(metavar="BAG", help="A bag's directory, or an .mcap, .db3 or .bag file.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="ROS parameters file.")]
Scale = Annotated[float | None, Option(metavar="M", help="Ground scale of a ready-stitched view.")]
Origin = Annotated[
    tuple[float, float] | None, Option(metavar="U V", help="Pixel of base_link in that view. Default: the centre.")
]
Seed = Annotated[int, Option(min=0, help="Random seed. The same seed gives the same result.")]
Rate = Annotated[float, Option(min=0.01, max=100, help="Playback speed, relative to real time.")]


def load_command_settings(
    config: Path | None, metres_per_pixel: float | None = None, origin: tuple[float, float] | None = None
) -> "Settings":
    """Load the configuration file, if any. `metres_per_pixel` and `origin` override its values."""
    from park_io.config import load_settings

    return load_settings(config).updated({"view.metres_per_pixel": metres_per_pixel, "view.origin_px": origin})


def print_warning(text: str) -> None:
    """Print a one-line warning to standard error."""
    console.print(f"warning: {text}", style="yellow")


def report_drive(record: "DriveRecord", output_directory: Path | None) -> None:
    """Print a drive's warnings and summary, and write its report if there is an `output_directory`."""
    from park_tools.report.page import summarise_drive, write_report

    for warning in record.warnings:
        print_warning(warning)
    print(*summarise_drive(record), sep="\n")
    if output_directory:
        print(f"Report: {write_report(output_directory, record)}")
