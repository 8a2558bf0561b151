"""Converts the feedback and the results of the actions `Park` and `Leave`."""

from dataclasses import asdict, fields
from typing import Any

from park_predict.choice import NoChoice
from park_predict.mission import MissionError, Outcome, ParkedReport, Phase, Progress
from park_ros.conversions.from_parking import convert_choice
from park_ros.conversions.from_standard import Message, convert_pose
from park_ros.conversions.to_parking import Messages


def build_leave_feedback_fields(messages: Messages, progress: Progress, header: Message) -> dict[str, Any]:
    """Return the fields of `Leave.Feedback`, all of which `Park.Feedback` has too."""
    poses = [messages.build_stamped_pose(pose, header) for pose in progress.route]
    route = messages.create_message("nav_msgs/msg/Path", header=header, poses=poses)
    return {"phase": progress.phase.value, "route": route, "remaining_s": progress.remaining_s}


def build_park_feedback_fields(messages: Messages, progress: Progress, header: Message) -> dict[str, Any]:
    """Return the fields of `Park.Feedback`."""
    return build_leave_feedback_fields(messages, progress, header) | {
        "choice": messages.build_choice(progress.choice, header),
        "release_count": len(progress.releases),
        "release_reason": progress.releases[-1] if progress.releases else "",
    }


def build_result_fields(outcome: Outcome) -> dict[str, Any]:
    """Return the fields of either action's result."""
    report_fields = asdict(outcome.report) if outcome.report else {}
    return {"error_code": outcome.error.value, "error_msg": outcome.message, **report_fields}


def convert_feedback(message: Message) -> Progress:
    """Convert either action's feedback. It has only the latest release's reason, which stands in for all."""
    route = [convert_pose(entry.pose.position, entry.pose.orientation) for entry in message.route.poses]
    if not hasattr(message, "choice"):
        return Progress(Phase(message.phase), NoChoice(""), route, message.remaining_s)
    releases = [message.release_reason] * message.release_count
    return Progress(Phase(message.phase), convert_choice(message.choice), route, message.remaining_s, releases)


def convert_result(message: Message) -> Outcome:
    """Convert either action's result."""
    error, report = MissionError(message.error_code), None
    if error is MissionError.NONE and hasattr(message, "slot_id"):
        report = ParkedReport(*(getattr(message, field.name) for field in fields(ParkedReport)))
    return Outcome(error, message.error_msg, report)
