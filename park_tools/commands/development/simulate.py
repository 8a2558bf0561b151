"""`park simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from park_core.enums import SlotType
from park_io.output_files import check_replaceable, write_output
from park_tools.commands.options import Seed
from park_tools.console import console
from park_tools.extras import SIMULATOR, require_extra

HISTORY_SLOT_COUNT = 40
HISTORY_LOT_COUNT = 4


def simulate(
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="Output directory.")],
    seed: Seed = 0,
    length_m: Annotated[float, Option(min=12, max=400, help="Length of the garage.")] = 36.0,
    slot_type: Annotated[SlotType, Option("--slots", help="Type of its slots.")] = SlotType.PERPENDICULAR,
    image_width: Annotated[int, Option(min=320, max=1920, help="Width of each camera's images, in pixels.")] = 640,
    newcomer: Annotated[
        bool, Option("--newcomer", help="Another car takes the first vacant slot while the vehicle passes it.")
    ] = False,
    training_lots: Annotated[
        int, Option(min=0, help="Instead of a drive, write labelled bird's-eye views of this many varied car parks.")
    ] = 0,
    camera_lots: Annotated[
        int, Option(min=0, help="Instead of a drive, write fixed cameras' images and layouts of this many car parks.")
    ] = 0,
    history_days: Annotated[
        int, Option(min=0, max=365, help="Instead of a drive, write stays.csv and counts.csv for this many days.")
    ] = 0,
) -> None:
    """Drive through a simulated garage: write an MCAP bag of four fisheye cameras, its ground truth and a preview."""
    with require_extra(SIMULATOR):
        if training_lots:
            from park_tools.simulator.datasets.views import write_views

            console.print(f"Wrote {write_views(output_directory, training_lots, seed)}")
        elif history_days:
            _write_histories(output_directory, history_days, seed)
        elif camera_lots:
            from park_tools.simulator.datasets.lot_views import write_lot_views

            write_lot_views(output_directory, camera_lots, seed)
            console.print(f"Wrote {output_directory}")
        else:
            from park_tools.simulator.datasets.drive import write_drive

            drive = write_drive(output_directory, seed, length_m, slot_type, image_width, newcomer)
            console.print(f"Wrote {drive.bag}, {drive.truth} and {drive.preview}")


def _write_histories(output_directory: Path, day_count: int, seed: int) -> None:
    from park_tools.simulator.datasets.histories import simulate_counts, simulate_stays

    stays_path = output_directory / "stays.csv"
    counts_path = output_directory / "counts.csv"
    check_replaceable(stays_path, counts_path)
    write_output(stays_path, simulate_stays(HISTORY_SLOT_COUNT, day_count, seed).to_csv(index=False))
    write_output(counts_path, simulate_counts(HISTORY_LOT_COUNT, day_count, seed).to_csv(index=False))
    console.print(f"Wrote {stays_path} and {counts_path}")
