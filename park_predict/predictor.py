"""Forecasts for a slot layer, and the ranking of its slots."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.history import LotCount
from park_core.pose import Pose
from park_core.settings import MAX_LATENCY_S, Settings, Vehicle
from park_core.slot import Observation, Sighting, Slot
from park_predict.choice import Choice, ChoiceError, NoChoice, Request, SlotRanker
from park_predict.manoeuvre import ApproachTracker, MotionEstimator, plan_manoeuvre
from park_predict.slot_forecast import SlotForecaster

# A floor is counted if at least this share of its slots was seen within this time.
MIN_COUNTED_SHARE = 0.8
MAX_COUNTED_AGE_S = 600.0
MAX_FAR_SIGHTINGS = 300
OWN_START_RADIUS_M = 1.0  # a request that starts this near to the vehicle starts at its speed


@dataclass(frozen=True)
class Forecast:
    """The probability that each slot is vacant at each horizon."""

    horizons_s: Sequence[float]
    probabilities: dict[int, list[float]]  # by slot id, one value per horizon


class Predictor:
    """Learns how slots turn over from mapped observations, and ranks the slots of a layer."""

    def __init__(self, settings: Settings, for_hub: bool = False) -> None:
        """With `for_hub`, `ranker` applies a hub's rules for which slots count as vacant."""
        self._for_hub = for_hub
        self.reset_site(settings)

    def reset_site(self, settings: Settings) -> None:
        """Discard all that is known about the slots, whose ids belong to one site, and adopt `settings`."""
        self.availability = SlotForecaster(settings.site.time_zone, settings.site.holiday_region)
        self.ranker = SlotRanker(settings, self.availability, self._for_hub)
        self.settings = settings.predictor
        self.motion = MotionEstimator()
        self.vehicle = settings.vehicle
        self._base_frame = settings.frames.base
        self._approach_tracker = ApproachTracker()
        self.far_sightings: deque[tuple[int, Sighting]] = deque(maxlen=MAX_FAR_SIGHTINGS)  # with stamps, oldest first
        self.latest_observation: Observation | None = None
        self._received_ns = 0

    def apply_settings(self, settings: Settings) -> None:
        """Use the `predictor` and `tags` sections of `settings` from now on."""
        self.settings = settings.predictor
        self.ranker.apply_settings(settings)

    def update(self, observation: Observation, now_ns: int | None = None, received_ns: int | None = None) -> None:
        """Learn from the vehicle's own `observation`, in the layer's frame and with slot ids.

        With `now_ns`, the observation may be older than earlier ones. `predictor.input_timeout_s` counts from
        `received_ns`, which defaults to the observation's stamp.
        """
        self.availability.add_observation(observation, now_ns)
        self._approach_tracker.add_observation(observation)
        self.motion.add_observation(observation)
        if self.latest_observation and self.latest_observation.frame != observation.frame:
            self.far_sightings.clear()
        self.far_sightings.extend((observation.stamp_ns, sighting) for sighting in observation.far_sightings)
        self.latest_observation = observation
        self._received_ns = observation.stamp_ns if received_ns is None else received_ns

    def forecast(self, slots: Collection[Slot], now_ns: int) -> Forecast:
        """Return the forecast for `slots` at `predictor.horizons_s` after `now_ns`."""
        slot_ids = [slot.id for slot in slots]
        horizons_s = self.settings.horizons_s
        rows = self.availability.predict_free_probability(slot_ids, now_ns, np.array(horizons_s))
        return Forecast(horizons_s, dict(zip(slot_ids, rows.tolist(), strict=True)))

    def estimate_floor_counts(self, slots: Collection[Slot], now_ns: int) -> list[LotCount]:
        """Return the expected number of vacant slots on each floor of which enough slots were seen recently."""
        ids_by_floor = defaultdict(list)
        for slot in slots:
            ids_by_floor[slot.floor].append(slot.id)
        counts = []
        for floor, slot_ids in sorted(ids_by_floor.items()):
            if np.mean(self.availability.get_ages_s(slot_ids, now_ns) < MAX_COUNTED_AGE_S) >= MIN_COUNTED_SHARE:
                free = float(self.availability.predict_free_probability(slot_ids, now_ns, np.zeros(1)).sum())
                counts.append(LotCount(f"floor {floor}", now_ns // NS_PER_S, round(free, 1), len(slot_ids)))
        return counts

    def build_own_request(self, now_ns: int, held_id: int = 0) -> Request | NoChoice:
        """Return the configured request from the vehicle's current pose, or `NoChoice` if no view is current."""
        settings, latest = self.settings, self.latest_observation
        if latest is None:
            return NoChoice("no view has been mapped yet", ChoiceError.NO_CURRENT_VIEW)
        # A current view's stamp may be off by up to MAX_LATENCY_S, which the localiser corrects for.
        stamp_age_s = abs(now_ns - latest.stamp_ns) / NS_PER_S - MAX_LATENCY_S
        if max(abs(now_ns - self._received_ns) / NS_PER_S, stamp_age_s) > settings.input_timeout_s:
            reason = f"no view is stamped within {settings.input_timeout_s:g} s of now"
            return NoChoice(reason, ChoiceError.NO_CURRENT_VIEW)
        destination = None if settings.destination_m is None else np.array([*settings.destination_m, 0.0])
        nose_in = settings.manoeuvre == "nose_in"
        request = Request(latest.viewpoint, destination, self.vehicle, nose_in, tags=settings.tags, held_id=held_id)
        return replace(request, speed_m_per_s=self.motion.speed_m_per_s)

    def get_frame_pose(self, frame: str) -> Pose | None:
        """Return the pose of the vehicle's or the odometry's `frame` in the layer's, as of the latest view.

        It is None for any other frame, and before the first view.
        """
        latest = self.latest_observation
        if latest and frame == self._base_frame:
            return latest.viewpoint
        if latest and latest.odom_viewpoint and frame == latest.odom_frame:
            return latest.viewpoint @ latest.odom_viewpoint.inverse()
        return None

    def rank(self, slots: Collection[Slot], now_ns: int, request: Request) -> list[Choice] | NoChoice:
        """Return up to `request.count` of `slots`, best first. There are none unless a view is current."""
        own_request = self.build_own_request(now_ns)
        if isinstance(own_request, NoChoice):
            return own_request
        start = request.start or own_request.start
        assert start
        assert own_request.start
        if math.dist(start.position, own_request.start.position) < OWN_START_RADIUS_M:
            request = replace(request, speed_m_per_s=own_request.speed_m_per_s)
        return self.ranker.rank_slots(slots, now_ns, start, request)

    def choose(self, slots: Collection[Slot], now_ns: int, held_id: int = 0) -> Choice | NoChoice:
        """Return the best slot for the configured request. `held_id` is the id of the previous choice."""
        request = self.build_own_request(now_ns, held_id)
        ranking = request if isinstance(request, NoChoice) else self.rank(slots, now_ns, request)
        return ranking if isinstance(ranking, NoChoice) else ranking[0]

    def compute_approach(self, choice: Choice, own_id: int, vehicle: Vehicle | None = None) -> tuple[Choice, str, int]:
        """Return `choice` in the odometry frame, the name of that frame, and the stamp of the latest view.

        `own_id` is the id of the slot in the vehicle's own layer, or 0 if it has none. `vehicle` defaults to the
        settings. The vehicle faces the same way as at the goal of `choice`.
        """
        outline, sigma_m, view = self._approach_tracker.compute_approach(own_id, choice.slot)
        outline = outline.with_depth_of(choice.slot.outline)
        assert self.latest_observation
        goal_yaw = choice.manoeuvre.goal.yaw + view.viewpoint.yaw - self.latest_observation.viewpoint.yaw
        manoeuvre = plan_manoeuvre(
            vehicle or self.vehicle, outline, choice.manoeuvre.nose_in, goal_yaw, choice.slot.clearance
        )
        approach = replace(choice, slot=replace(choice.slot, outline=outline, sigma_m=sigma_m), manoeuvre=manoeuvre)
        return approach, view.frame, view.stamp_ns
