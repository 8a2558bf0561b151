"""Describes the progress of a `Park` or `Leave` goal in words."""

import math

from park_predict.choice import Choice
from park_predict.mission import ParkedReport, Progress


class MissionLog:
    """Compares each progress with the previous one."""

    def __init__(self) -> None:
        self._state = ""
        self._release_count = 0

    def describe_changes(self, progress: Progress) -> list[str]:
        """Return a line for each new release, and one if the phase, the slot or the reason for having none is new."""
        lines = [f"released: {reason}" for reason in progress.releases[self._release_count :]]
        self._release_count = len(progress.releases)
        state, choice, details = progress.phase.name.lower(), progress.choice, []
        if isinstance(choice, Choice):
            state += f": slot {choice.slot.id}"
            details.append("goal ({:.2f}, {:.2f})".format(*choice.manoeuvre.goal.position))
        elif choice.reason:
            state += f": {choice.reason}"
        if progress.route:
            details.append(f"about {progress.remaining_s:.0f} s left")
        if state != self._state:
            self._state = state
            lines.append(", ".join([state, *details]))
        return lines


def describe_parked_report(report: ParkedReport) -> str:
    """Return two sentences on the final offset and the clearances."""
    return (
        f"Parked in slot {report.slot_id}: {report.longitudinal_offset_m:+z.2f} m forward, "
        f"{report.lateral_offset_m:+z.2f} m left and {math.degrees(report.yaw_offset_rad):+z.1f}° from the goal. "
        f"Clearance: {report.front_clearance_m:.2f} m front, {report.rear_clearance_m:.2f} m rear, "
        f"{report.left_clearance_m:.2f} m left, {report.right_clearance_m:.2f} m right."
    )
