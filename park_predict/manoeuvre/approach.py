"""Tracks the slots around the vehicle in the odometry frame, so that the chosen one follows the newest views."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from park_core.arrays import NS_PER_S, Floats
from park_core.fusion import MotionGate, OutlineMean, compute_position_weight
from park_core.geometry import compute_lengths
from park_core.pose import Pose
from park_core.slot import Observation, Outline, Sighting, Slot
from park_core.transform_buffer import RESTART_NS

MAX_WEIGHT = 10.0
SETTLED_WEIGHT = 3.0
OUTLIER_M = 0.08
TRACK_TIMEOUT_NS = 30 * NS_PER_S
DRIFT_SIGMAS_PER_ROOT_M = np.array([0.08, 0.08, 0.01])  # of the odometry's x, y and yaw
TYPICAL_INNOVATION_M = 0.08  # the mean offset of a view's corners, with odometry that drifts that much
INNOVATION_MEMORY_VIEWS = 8
MAX_REGISTERED_SIGMA_M = 0.12  # less precise sightings do not correct the drift
SIGMA_GROWTH_PER_M = 20.0  # the distortion of a distant corner repeats in every view
STEP_SIGMAS = 5.0  # an offset this large, shared by several slots, is a step of the pose
TIMING_SIGMA_S = 0.1  # of the latency and of the odometry's stamps
MIN_DISTORTION_SIGMA_M = 0.04  # of the view, which no averaging removes
DISTORTION_SIGMA_PER_M2 = 0.007  # of the entrance's squared range
MAX_DISTORTION_RANGE_M = 6.0


class Approach(NamedTuple):
    """The chosen slot and the latest view, in the odometry frame, or in the layer's if there is none."""

    outline: Outline
    sigma_m: float  # of the entrance corners, relative to the vehicle
    view: Observation


@dataclass
class _LocalTrack:
    mean: OutlineMean
    last_seen_ns: int


class ApproachTracker:
    """Averages each slot in a local frame, and estimates the odometry's drift from that frame with every slot in view.

    The chosen slot therefore follows its neighbours' corners while the vehicle hides its own. It never depends on
    the layer's frame, so a jump of the localisation does not move it.
    """

    def __init__(self) -> None:
        self._tracks: dict[int, _LocalTrack] = {}  # by slot id
        self._local_from_odom = Pose.planar()
        self._covariance = np.zeros((3, 3))  # of the vehicle's x, y and yaw in the local frame
        self._position: Floats | None = None  # in the odometry frame, at the latest fused view
        self._innovation_m2 = TYPICAL_INNOVATION_M**2
        self._speed_m_per_s = 0.0
        self._motion_gate = MotionGate()
        self._latest: Observation | None = None
        self._chosen_id = 0

    def add_observation(self, observation: Observation) -> None:
        """Fuse `observation`, which is in the layer's frame and has slot ids."""
        previous, self._latest = self._latest, observation
        now_ns, odom_viewpoint = observation.stamp_ns, observation.odom_viewpoint
        if previous and (previous.odom_frame != observation.odom_frame or now_ns < previous.stamp_ns - RESTART_NS):
            self._tracks.clear()
            self._position = None
        elif previous and previous.odom_viewpoint and odom_viewpoint and now_ns > previous.stamp_ns:
            distance_m = math.dist(odom_viewpoint.position, previous.odom_viewpoint.position)
            self._speed_m_per_s += (distance_m * NS_PER_S / (now_ns - previous.stamp_ns) - self._speed_m_per_s) / 3
        if odom_viewpoint is None or not self._motion_gate.accept_viewpoint(odom_viewpoint):
            return
        odom_from_layer = odom_viewpoint @ observation.viewpoint.inverse()
        usable = [
            sighting
            for sighting in observation.sightings
            if sighting.slot_id in self._tracks and sighting.sigma_m <= MAX_REGISTERED_SIGMA_M
        ]
        # Odometry that has agreed with the views so far is trusted more, but only while they can confirm it.
        noise_share = min(1.0, self._innovation_m2 / TYPICAL_INNOVATION_M**2) ** 2 if usable else 1.0
        self._predict_drift(odom_viewpoint.position, noise_share)
        self._correct_drift(usable, odom_from_layer, odom_viewpoint.position)
        local_from_layer = self._local_from_odom @ odom_from_layer
        for sighting in observation.sightings:
            self._update_track(sighting, sighting.outline.transformed(local_from_layer), now_ns)
        self._tracks = {
            slot_id: track
            for slot_id, track in self._tracks.items()
            if now_ns - track.last_seen_ns < TRACK_TIMEOUT_NS or slot_id == self._chosen_id
        }

    def compute_approach(self, slot_id: int, mapped: Slot) -> Approach:
        """Locate the slot that has `slot_id` in the vehicle's own layer. `mapped` serves until it has been seen."""
        view = self._latest
        assert view
        self._chosen_id = slot_id
        if view.odom_viewpoint is None:
            return Approach(mapped.outline, mapped.sigma_m, view)
        odom_from_layer = view.odom_viewpoint @ view.viewpoint.inverse()
        outline, sigma_m = mapped.outline.transformed(odom_from_layer), mapped.sigma_m
        if track := self._tracks.get(slot_id):
            outline, sigma_m = track.mean.outline.transformed(self._local_from_odom.inverse()), track.mean.sigma_m
        range_m = math.dist(outline.corners[:2].mean(axis=0), view.odom_viewpoint.position)
        drift_variance = self._covariance[:2, :2].trace() + range_m**2 * self._covariance[2, 2]
        distortion_m = MIN_DISTORTION_SIGMA_M + DISTORTION_SIGMA_PER_M2 * min(range_m, MAX_DISTORTION_RANGE_M) ** 2
        sigma_m = math.hypot(sigma_m, math.sqrt(drift_variance), distortion_m, self._speed_m_per_s * TIMING_SIGMA_S)
        return Approach(outline, sigma_m, view.transformed(odom_from_layer, view.odom_frame))

    def _predict_drift(self, position: Floats, noise_share: float) -> None:
        if self._position is None or not self._tracks:
            self._covariance = np.zeros((3, 3))
        else:
            step = self._local_from_odom.rotation @ (position - self._position)
            jacobian = np.array([[1, 0, -step[1]], [0, 1, step[0]], [0, 0, 1]])
            noise = np.diag(noise_share * DRIFT_SIGMAS_PER_ROOT_M**2 * math.hypot(*step))
            self._covariance = jacobian @ self._covariance @ jacobian.T + noise
        self._position = position

    def _correct_drift(self, usable: list[Sighting], odom_from_layer: Pose, position: Floats) -> None:
        """A Kalman update of the vehicle's pose in the local frame, from the sighted corners of tracked slots."""
        if not usable:
            return
        means = [self._tracks[sighting.slot_id].mean for sighting in usable]
        corners = np.concatenate([sighting.outline.corners[:2] for sighting in usable])
        points = (self._local_from_odom @ odom_from_layer).apply(corners)[:, :2]
        residuals = np.concatenate([mean.outline.entrance for mean in means]) - points
        variances = np.repeat(
            [_inflate_sigma(entry.sigma_m) ** 2 + mean.sigma_m**2 for entry, mean in zip(usable, means, strict=True)], 2
        )
        if len(usable) > 1:
            innovation = np.average(residuals, axis=0, weights=1 / variances)
            self._innovation_m2 += (float(innovation @ innovation) - self._innovation_m2) / INNOVATION_MEMORY_VIEWS
        covariance = self._covariance
        offset_m2 = float(np.square(residuals).sum(axis=1).min())
        if len(usable) > 1 and offset_m2 > STEP_SIGMAS**2 * variances.min():
            covariance = covariance + np.diag([offset_m2, offset_m2, offset_m2 / 25])
        # Beside the body the detector guesses at marks, so a corner far from its prediction weighs less.
        variances *= 1 + np.square(residuals).sum(axis=1) / (variances + covariance[:2, :2].trace())
        centre = self._local_from_odom.apply(position)
        jacobian = np.zeros((len(points), 2, 3))
        jacobian[:, :, :2] = np.eye(2)
        jacobian[:, :, 2] = (points - centre[:2])[:, ::-1] * (-1, 1)
        rows = jacobian.reshape(-1, 3)
        weighted_rows = rows.T / variances.repeat(2)
        self._covariance = np.linalg.solve(np.eye(3) + covariance @ weighted_rows @ rows, covariance)
        x, y, yaw = self._covariance @ weighted_rows @ residuals.ravel()
        about_vehicle = Pose.planar(centre[0] + x, centre[1] + y, yaw) @ Pose.planar(-centre[0], -centre[1])
        self._local_from_odom = about_vehicle @ self._local_from_odom

    def _update_track(self, sighting: Sighting, outline: Outline, now_ns: int) -> None:
        track = self._tracks.setdefault(sighting.slot_id, _LocalTrack(OutlineMean(outline), now_ns))
        weight = compute_position_weight(sighting)
        if track.mean.weight > SETTLED_WEIGHT:
            error_m = float(compute_lengths(outline.entrance - track.mean.outline.entrance).max())
            weight /= 1 + (error_m / OUTLIER_M) ** 2
        track.mean.add_outline(outline, weight, MAX_WEIGHT)
        track.last_seen_ns = now_ns


def _inflate_sigma(sigma_m: float) -> float:
    return sigma_m * max(1.0, SIGMA_GROWTH_PER_M * sigma_m)
