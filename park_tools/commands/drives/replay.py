"""The `park replay` command."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.commands.options import Config, Origin, Scale, load_command_settings, report_drive
from park_tools.console import show_progress

if TYPE_CHECKING:
    from park_core.settings import Settings
    from park_io.site_map import SiteMap
    from park_pipeline.drive_record import DriveRecord
    from park_ros.bag_reader import Bag

TRACE_FILE = "trace.jsonl"
OUTPUT_BAG_DIRECTORY = "outputs"
# Subdirectories for the results, where they would otherwise replace the expected map.
MISMATCH_DIRECTORY = "differing"
MATCH_DIRECTORY = "matching"


def replay(
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="A bag's directory, or an .mcap, .db3 or .bag file.")],
    out: Annotated[
        Path,
        Option(metavar="DIR", help="For slots.json and report.html; with many bags, a directory each and a summary."),
    ],
    config: Config = None,
    metres_per_pixel: Scale = None,
    origin: Origin = None,
    trace: Annotated[
        bool, Option("--trace", help="Also write the pose and the nearby slots at each view, to DIR/trace.jsonl.")
    ] = False,
    write_bag: Annotated[
        bool, Option("--write-bag", help="Also write the outputs as an MCAP bag, DIR/outputs.")
    ] = False,
    write_site: Annotated[
        bool, Option("--write-site", help="If the replay succeeds, store the map in site.file, otherwise only read.")
    ] = False,
    expect: Annotated[Path | None, Option(metavar="FILE", help="Fail if the map differs from this slots.json.")] = None,
    tolerance_m: Annotated[float, Option(min=0, help="With --expect: the largest error of an entrance corner.")] = 0.15,
    jobs: Annotated[int | None, Option(min=1, help="Number of bags to replay at once. Default: one per core.")] = None,
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="Run the bags on this Dask cluster.")] = "",
) -> None:
    """Map the slots in bags, without ROS."""
    settings = load_command_settings(config, metres_per_pixel, origin)
    if write_site and not settings.site.file:
        raise InputError("--write-site needs the parameter site.file")
    if write_site and scheduler:
        raise InputError("--write-site replays the bags one after another, so it cannot use a --scheduler")
    if len(bags) > 1 or scheduler:
        values = {
            "--config": config.absolute() if config else None,
            "--expect": expect.absolute() if expect else None,
            "--tolerance-m": tolerance_m,
            "--metres-per-pixel": metres_per_pixel,
        }
        flags = {"--trace": trace, "--write-bag": write_bag, "--write-site": write_site}
        options = [f"{name}={value}" for name, value in values.items() if value is not None]
        options += [name for name, is_set in flags.items() if is_set]
        if origin:
            options += ["--origin", *map(str, origin)]
        _replay_batch(bags, out, options, 1 if write_site else jobs, scheduler)
        return
    from park_io.output_files import check_replaceable, is_replaceable
    from park_io.site_map import SiteMap, read_layer
    from park_ros.bag_reader import open_bag
    from park_tools.evaluation.map_comparison import list_differences
    from park_tools.report.page import LAYER_FILE, REPORT_FILE

    expected_layer = read_layer(expect) if expect else None
    is_expected_in_output = expect is not None and expect.resolve() == (out / LAYER_FILE).resolve()
    report_directory = out / MATCH_DIRECTORY if is_expected_in_output and not is_replaceable(out / LAYER_FILE) else out
    with ExitStack() as stack:
        bag = stack.enter_context(open_bag(bags[0]))
        bag.find_input_topics(settings)  # fails before any file is created
        out.mkdir(parents=True, exist_ok=True)
        check_replaceable(report_directory / LAYER_FILE, report_directory / REPORT_FILE)
        site = stack.enter_context(closing(SiteMap(settings, write_site, atomic=True)))
        record = _replay_bag(bag, out, settings, site, trace, write_bag)
        differences = (
            list_differences(*expected_layer, record.frame, record.slots, tolerance_m) if expected_layer else []
        )
        if differences and is_expected_in_output:
            report_directory = out / MISMATCH_DIRECTORY
        if write_site and site.map.hides_stored_slots:
            record.warnings.append(f"{settings.site.file} is unchanged: the vehicle was never localised in that site")
        report_drive(record, report_directory)
        if differences:
            print(*differences, sep="\n")
            outcome = f"; {settings.site.file} is unchanged" if write_site else ""
            raise InputError(f"the map differs from {expect} in {len(differences)} ways{outcome}")
        if write_site:
            from park_tools.editor.background import build_mosaic_tiles

            site.record_mosaic(build_mosaic_tiles(record))
        site.commit_run()


def _replay_bag(
    bag: "Bag", output_directory: Path, settings: "Settings", site: "SiteMap", with_trace: bool, with_bag: bool
) -> "DriveRecord":
    from park_io.trace import write_trace
    from park_ros.bag_writer import write_bag
    from park_ros.replay import OutputBag, Replay

    with ExitStack() as stack:
        trace = stack.enter_context(write_trace(output_directory / TRACE_FILE)) if with_trace else None
        outputs = None
        if with_bag:
            outputs = OutputBag(stack.enter_context(write_bag(output_directory / OUTPUT_BAG_DIRECTORY)), settings)
        runner = Replay(bag, settings, site, outputs, trace)
        with show_progress(f"Replaying {bag.path.name}", bag.count_messages(runner.topics)) as advance:
            return runner.run(advance)


def _replay_batch(
    bags: list[Path], output_directory: Path, options: list[str], job_count: int | None, scheduler: str
) -> None:
    from park_tools.runners.batch_replay import SUMMARIES, replay_all

    results = replay_all(bags, output_directory, options, job_count, scheduler)
    for result in results:
        outcome = "failed: {error}" if "error" in result else "{slots} slots, {vacant} vacant"
        print(f"{result['bag']}: {outcome.format_map(result)}")
    print(f"Summary: {output_directory / SUMMARIES[1]}")
    if failed_count := sum("error" in result for result in results):
        raise InputError(f"{failed_count} of {len(results)} bags failed")
