"""Commands that use the ROS graph."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from park_core.errors import InputError
from park_ros.environment import DEMO_PARAMETERS, HUB_NAMESPACE, NAMESPACE, isolate_domain
from park_tools.commands.options import BagPath, Config, Origin, Rate, Scale, load_command_settings, report_drive
from park_tools.console import console
from park_tools.extras import SIMULATOR, require_extra, require_ros

DEMO_DIRECTORY = Path("out/demo")
DELIVERY_WAIT_S = 0.5  # for the last messages of a bag to reach their subscribers


def run(
    config: Config = None,
    bag: Annotated[Path | None, Option(help="Play this bag through the nodes, then stop.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="With --bag: write slots.json and report.html.")] = None,
    rate: Rate = 1.0,
    metres_per_pixel: Scale = None,
    origin: Origin = None,
    use_sim_time: Annotated[bool, Option("--use-sim-time", help="Run on /clock, as for `park play`.")] = False,
    hub: Annotated[
        bool, Option("--hub", help="Start a site's hub and its lot cameras, not a vehicle's nodes.")
    ] = False,
    namespace: Annotated[
        str, Option(help=f"Namespace of the nodes. Default: {NAMESPACE}, or {HUB_NAMESPACE} for a hub.")
    ] = "",
) -> None:
    """Start the nodes, where `ros2 launch` is missing."""
    settings = load_command_settings(config, metres_per_pixel, origin)
    settings = settings.updated({"use_sim_time": use_sim_time or None, "site.hub": hub or None})
    if not namespace:
        namespace = HUB_NAMESPACE if settings.site.hub else NAMESPACE
    if out and not bag:
        raise InputError("--out needs --bag")
    if bag and settings.site.hub:
        raise InputError("--bag plays a vehicle's bag; for a hub, use --use-sim-time and `park play`")
    require_ros()
    from park_io.calibration import check_rig
    from park_io.site_map import SiteMap
    from park_perception.detector import SlotDetector
    from park_ros.nodes.clients.client import check_namespace
    from park_tools.report.page import check_report_directory
    from park_tools.runners.live_replay import run_on_bag
    from park_tools.runners.processes import start_suite

    check_namespace(namespace)
    # Load the files that the nodes need, so that an invalid one gives a one-line error before any process starts.
    SlotDetector(settings.detector)
    check_rig(settings)
    SiteMap(settings, writable=False)
    if out:
        check_report_directory(out)
    if bag:
        report_drive(run_on_bag(bag, settings, rate, namespace), out)
        return
    with start_suite(settings, namespace) as suite:
        console.print(f"Starting {', '.join(suite.processes)}. Ctrl-C stops them.")
        suite.supervise_nodes()


def play(
    bag: BagPath,
    rate: Rate = 1.0,
    loop: Annotated[bool, Option("--loop", help="Start again at the end.")] = False,
    topic: Annotated[list[str] | None, Option(help="Play only this topic. May be repeated.")] = None,
    wait_s: Annotated[float, Option(min=0, help="How long to wait for a subscriber before starting.")] = 10.0,
) -> None:
    """Play a bag, with its time on /clock, where `ros2 bag` is missing."""
    require_ros()
    from park_ros.bag_reader import open_bag
    from park_ros.nodes.clients.client import open_client_node
    from park_ros.nodes.clients.player import Player
    from park_tools.runners.live_replay import play_with_progress

    with open_bag(bag) as opened_bag, open_client_node("park_play") as node:
        player = Player(node, opened_bag, topic or ())
        with console.status("Waiting for a subscriber"):
            player.wait_for_subscribers(wait_s)
        play_with_progress(player, opened_bag, rate)
        while loop:
            play_with_progress(player, opened_bag, rate)
        node.spin_for_duration(DELIVERY_WAIT_S)
        for loss in opened_bag.losses:
            console.print(f"warning: {loss}", style="yellow")
    console.print(f"Played {bag}")


def demo(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help=f"For the report. Default: {DEMO_DIRECTORY}, unless attached."),
    ] = None,
    rate: Rate = 1.0,
    config: Config = None,
    attach: Annotated[
        bool, Option("--attach", help="Start no nodes: drive those of `park run --use-sim-time`, in this ROS domain.")
    ] = False,
    namespace: Annotated[str, Option(help="Namespace of the nodes.")] = NAMESPACE,
) -> None:
    """Let the three nodes guide a simulated car through an unknown garage and into a slot."""
    settings = load_command_settings(config).updated(DEMO_PARAMETERS)
    require_ros()
    import rich

    from park_ros.nodes.clients.client import check_namespace, open_client_node
    from park_tools.report.page import check_report_directory
    from park_tools.runners.processes import start_suite

    with require_extra(SIMULATOR):
        from park_tools.evaluation.demo_score import build_demo_table, describe_true_result
        from park_tools.runners.demo import DemoRunner

    check_namespace(namespace)
    output_directory = out if out or attach else DEMO_DIRECTORY
    if output_directory:
        check_report_directory(output_directory)
    console.print("Simulating a car with four fisheye cameras, drifting odometry and late images")
    with ExitStack() as stack:
        suite = None
        if not attach:
            isolate_domain()
            site_file = Path(stack.enter_context(TemporaryDirectory()), "demo.sqlite")  # its ids start at 1
            node_settings = settings.updated({"site.file": str(site_file), "site.write_on_sim_time": True})
            suite = stack.enter_context(start_suite(node_settings, namespace, log_level="error"))
        node = stack.enter_context(open_client_node("park_demo", namespace))
        runner = DemoRunner(node, settings, rate, suite.check_processes if suite else lambda: None)
        runner.run_demo()
    result = runner.episode.compute_result()
    rich.print(build_demo_table(runner.episode, runner.record))
    print(describe_true_result(result))
    report_drive(runner.record, output_directory)
    if not result.is_parked:
        raise InputError(f"the simulated car has not parked: {result.failure}")
    console.print(f"Played {runner.record.name}")
