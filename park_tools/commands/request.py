"""`park request`: sends a goal to the running nodes."""

import math
from typing import Annotated

from typer import Option

from park_core.enums import SlotTag, SlotType
from park_core.errors import InputError
from park_ros.environment import NAMESPACE
from park_tools.extras import require_ros


def request(
    slot: Annotated[int, Option(metavar="ID", min=0, max=2**63 - 1, help="Park in this slot. 0: the best one.")] = 0,
    nose_in: Annotated[
        bool | None, Option("--nose-in/--reverse-in", help="The manoeuvre. Default: as configured.")
    ] = None,
    slot_types: Annotated[list[SlotType] | None, Option("--type", help="An acceptable type. May be repeated.")] = None,
    tags: Annotated[
        list[SlotTag] | None, Option("--tag", help="Also use slots with this tag. May be repeated.")
    ] = None,
    leave: Annotated[
        tuple[float, float, float] | None,
        Option(metavar="X Y YAW", help="Leave instead, to this pick-up pose in metres and degrees."),
    ] = None,
    frame: Annotated[str, Option(help="The frame of --leave.")] = "map",
    namespace: Annotated[str, Option(help="Namespace of the nodes.")] = NAMESPACE,
) -> None:
    """Ask the running nodes to guide the vehicle into a slot or out of it, and print the progress. Ctrl-C cancels."""
    if leave and (slot or nose_in is not None or slot_types or tags):
        raise InputError("--leave cannot be combined with --slot, --nose-in, --reverse-in, --type or --tag")
    if leave and not all(map(math.isfinite, leave)):
        raise InputError(f"--leave is {leave}; expected three finite numbers")
    require_ros()
    from valet_parking.action import Leave, Park

    from park_core.pose import Pose
    from park_pipeline.mission_log import MissionLog, describe_parked_report
    from park_ros.conversions import MANOEUVRE_CODES, TYPE_CODES, Message, Messages, convert_feedback
    from park_ros.nodes.clients.client import check_namespace, open_client_node
    from park_ros.nodes.clients.mission_client import open_goal

    check_namespace(namespace)
    log, messages = MissionLog(), Messages()

    def print_feedback(feedback: Message) -> None:
        for line in log.describe_changes(convert_feedback(feedback)):
            print(line, flush=True)

    if leave:
        pose = Pose.planar(leave[0], leave[1], math.radians(leave[2]))
        goal = Leave.Goal(pick_up=messages.build_stamped_pose(pose, messages.build_header(frame, 0)))
    else:
        goal = Park.Goal(
            slot_id=slot,
            manoeuvre=MANOEUVRE_CODES[nose_in],
            types=[TYPE_CODES[slot_type] for slot_type in slot_types or ()],
            tags=[tag.value for tag in tags or ()],
        )
    action_type, name = (Leave, "leave") if leave else (Park, "park")
    with (
        open_client_node("request", namespace) as node,
        open_goal(node, action_type, name, goal, print_feedback) as active_goal,
    ):
        outcome = active_goal.wait_for_outcome()
    if outcome.error:
        raise InputError(f"the goal has failed with {outcome.error.name} ({outcome.error.value}): {outcome.message}")
    print(describe_parked_report(outcome.report) if outcome.report else "At the pick-up pose.")
