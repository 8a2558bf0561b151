"""Scores the map over simulated laps, and the final approach into a slot."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState, SlotType
from park_core.geometry import normalise_vectors
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Slot
from park_predict.choice import Choice, Request
from park_predict.manoeuvre import plan_manoeuvre
from park_tools.console import show_progress
from park_tools.evaluation.map_comparison import FOUND_WITHIN_M, compute_entrance_error_m, pair_slots
from park_tools.evaluation.states import compute_ratio
from park_tools.simulator.driving.vehicle import SimulatedVehicle
from park_tools.simulator.scene.layout import Bay, Layout, generate_garage_layout, with_straddling_cars

STEP_M = 0.4
AISLE_M_PER_SLOT = 1.65
TURNOVER_PROBABILITY = 0.3  # that a bay changes its state between laps
STRADDLE_PROBABILITY = 0.02
SCORED_BEHIND_M = 3.0  # a pass is scored once the vehicle is this far beyond the slot
TURN_RADIUS_M = 4.0
LOCALISATION_JUMP = Pose.planar(1.5, -0.8, 0.05)
APPROACH_METRICS = ("entrance_cm", "heading_deg", "goal_sideways_cm", "goal_lengthways_cm")


def run_lap_trial(settings: Settings, slot_count: int, lap_count: int, seed: int) -> dict[str, float | None]:
    """Drive up and down a garage whose occupancy changes between laps, and return the map's metrics."""
    random = np.random.default_rng(seed)
    layout = generate_garage_layout(slot_count * AISLE_M_PER_SLOT + 6, SlotType.PERPENDICULAR, random)
    vehicle = SimulatedVehicle(settings, random)
    positions_m = np.arange(-2, layout.length_m + 2, STEP_M)
    counts = Counter[str]()
    first_ids: dict[int, int] = {}
    with show_progress("Driving laps", lap_count * len(positions_m)) as advance:
        for lap in range(lap_count):
            direction = -1 if lap % 2 else 1
            layout = _apply_turnover(layout, random)
            lap_layout = with_straddling_cars(layout, STRADDLE_PROBABILITY, random)
            vehicle.enter_garage(lap_layout, seed)
            truths = [_build_true_slot(index, bay) for index, bay in enumerate(lap_layout.bays)]
            unscored = sorted(truths, key=lambda truth: -direction * truth.outline.centre[0])
            for x in positions_m[::direction]:
                slots = vehicle.move_to(Pose.planar(x, 0.4 * np.sin(x / 4 + lap), 0 if direction > 0 else np.pi))
                while unscored and direction * (x - unscored[-1].outline.centre[0]) > SCORED_BEHIND_M:
                    _score_pass(unscored.pop(), slots, counts, first_ids)
                advance()
            false_slots = [slot for truth, slot in pair_slots(truths, slots) if slot and not truth]
            counts["false_slot_passes_vacant"] += sum(slot.last_state is SlotState.VACANT for slot in false_slots)
            vehicle.now_ns += 10 * NS_PER_S
    return {**_compute_map_metrics(truths, slots), **counts}


def run_approach_trial(settings: Settings, run_count: int, seed: int) -> dict[str, float]:
    """Pass a vacant slot and reverse into it, with a localisation jump halfway. Return the worst errors."""
    errors = []
    withdrawn_count = 0
    with show_progress("Parking", run_count) as advance:
        for run in range(run_count):
            random = np.random.default_rng([seed, run])
            layout = generate_garage_layout(24, SlotType.PERPENDICULAR, random)
            vehicle = SimulatedVehicle(settings, random)
            row = layout.rows[run % 2]
            target = row.bays[2] = Bay(row.bays[2].outline, None)
            goal = plan_manoeuvre(settings.vehicle, target.outline, nose_in=False, approach_yaw=0).goal
            vehicle.enter_garage(layout, seed + run)
            passing_poses, reversing_poses = _plan_approach_path(goal, row.side)
            for pose in passing_poses:
                slots = vehicle.move_to(pose)
            _, slot = pair_slots([_build_true_slot(0, target)], slots)[0]
            other_ids = {other.id for other in slots if other is not slot}
            for step, pose in enumerate(reversing_poses):
                vehicle.localisation_error = LOCALISATION_JUMP if step >= len(reversing_poses) // 2 else Pose.planar()
                request = Request(nose_in=False, exclude=other_ids, held_id=slot.id if slot else 0)
                ranking = vehicle.predictor.rank(vehicle.move_to(pose), vehicle.now_ns, request)
                if slot and isinstance(ranking, list) and ranking[0].slot.id == slot.id:
                    choice = vehicle.predictor.compute_approach(ranking[0], slot.id)[0]
                    errors.append(_compute_approach_errors(choice, target, goal))
                else:
                    withdrawn_count += 1
            advance()
    metrics: dict[str, float] = {"frames": len(errors), "withdrawn": withdrawn_count}
    for name, values in zip(APPROACH_METRICS, zip(*errors, strict=True), strict=False):
        metrics[f"worst_{name}"] = round(max(values), 2)
    return metrics


def _build_true_slot(slot_id: int, bay: Bay) -> Slot:
    is_straddled = bay.straddled_corner is not None
    return Slot(slot_id, bay.outline, bay.state, bay.state, 0, 1.0, 0.0, badly_parked=is_straddled)


def _apply_turnover(layout: Layout, random: Generator) -> Layout:
    def sample_bay(bay: Bay) -> Bay:
        if random.random() < TURNOVER_PROBABILITY:
            return Bay(bay.outline, None if bay.occupant else "car")
        return bay

    left, right = (replace(row, bays=list(map(sample_bay, row.bays))) for row in layout.rows)
    return Layout(layout.length_m, (left, right))


def _score_pass(truth: Slot, slots: list[Slot], counts: Counter[str], first_ids: dict[int, int]) -> None:
    _, slot = pair_slots([truth], slots)[0]
    state = slot.state if slot else SlotState.UNKNOWN
    is_flagged = bool(slot and slot.badly_parked)
    counts["passes"] += 1
    counts["right_state"] += state is truth.state
    counts["false_vacant"] += state is SlotState.VACANT and truth.state is not state
    counts["id_switches"] += bool(slot and first_ids.setdefault(truth.id, slot.id) != slot.id)
    counts["badly_parked"] += truth.badly_parked
    counts["flagged_rightly"] += is_flagged and truth.badly_parked
    counts["flagged_wrongly"] += is_flagged and not truth.badly_parked


def _compute_map_metrics(truths: list[Slot], slots: list[Slot]) -> dict[str, float | None]:
    pairs = [(truth, slot) for truth, slot in pair_slots(truths, slots) if truth and slot]
    errors = [(compute_entrance_error_m(truth, slot), slot.sigma_m) for truth, slot in pairs]
    hits = [(error_m, sigma_m) for error_m, sigma_m in errors if error_m <= FOUND_WITHIN_M]
    return {
        "slots": len(truths),
        "slot_recall": compute_ratio(len(hits), len(truths)),
        "slot_precision": compute_ratio(len(hits), len(slots)),
        "entrance_error_cm": compute_ratio(100 * sum(error_m for error_m, _ in hits), len(hits), digits=2),
        "within_two_sigma": compute_ratio(sum(bool(error_m <= 2 * sigma_m) for error_m, sigma_m in hits), len(hits)),
    }


def _plan_approach_path(goal: Pose, side: int) -> tuple[list[Pose], list[Pose]]:
    """Return poses along the aisle past the slot, and poses that reverse through a quarter circle to `goal`."""
    goal_x, goal_y, _ = goal.position
    lane_y = -side * 0.3
    turn_x = goal_x + TURN_RADIUS_M
    passing = [Pose.planar(x, lane_y) for x in np.arange(goal_x - 8, turn_x, STEP_M)]
    turning = [
        Pose.planar(
            turn_x - TURN_RADIUS_M * np.sin(angle), lane_y + side * TURN_RADIUS_M * (1 - np.cos(angle)), -side * angle
        )
        for angle in np.linspace(0, np.pi / 2, 24)
    ]
    straight = [Pose.planar(goal_x, y, goal.yaw) for y in np.linspace(turning[-1].position[1], goal_y, 12)]
    return passing, turning + straight


def _compute_approach_errors(choice: Choice, bay: Bay, goal: Pose) -> tuple[float, ...]:
    """Return the errors in the order of `APPROACH_METRICS`."""
    outline = choice.slot.outline
    entrance_error_m = float(np.linalg.norm((outline.entrance - bay.outline.entrance).mean(axis=0)))
    cosine = np.clip(normalise_vectors(outline.reach) @ normalise_vectors(bay.outline.reach), -1, 1)
    lengthways_m, sideways_m, _ = (goal.inverse() @ choice.manoeuvre.goal).position.tolist()
    return 100 * entrance_error_m, float(np.degrees(np.arccos(cosine))), 100 * abs(sideways_m), 100 * abs(lengthways_m)
