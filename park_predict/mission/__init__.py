"""Slot selection over time, the missions `Park` and `Leave`, and leases between vehicles."""

from park_predict.mission.guidance import Approach, DockPoseGate, Guidance, SelectionPolicy
from park_predict.mission.hub_selector import HubSelector
from park_predict.mission.leases import NO_RESPONSE, HeldLease, LeaseRenewer, LeaseTable, find_matching_slot
from park_predict.mission.park import MANOEUVRE_S
from park_predict.mission.parked import ParkedReport, find_slot_at
from park_predict.mission.progress import MissionError, Outcome, Phase, Progress
from park_predict.mission.search import SearchPlanner
from park_predict.mission.selector import SlotSelector

__all__ = [
    "MANOEUVRE_S",
    "NO_RESPONSE",
    "Approach",
    "DockPoseGate",
    "Guidance",
    "HeldLease",
    "HubSelector",
    "LeaseRenewer",
    "LeaseTable",
    "MissionError",
    "Outcome",
    "ParkedReport",
    "Phase",
    "Progress",
    "SearchPlanner",
    "SelectionPolicy",
    "SlotSelector",
    "find_matching_slot",
    "find_slot_at",
]
