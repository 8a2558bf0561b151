"""A statistical model of the detector: noisy sightings of a garage's slots, without rendering an image."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.slot import Observation, Outline, Sighting
from park_tools.simulator.driving.garage import Garage

VIEW_CENTRE_M = np.array([1.4, 0.0, 0.0])
VIEW_HALF_SIZE_M = 6.4
FOOTPRINT = VIEW_CENTRE_M + VIEW_HALF_SIZE_M * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])
STATE_RANGE_M = 5.5  # farther slots are unknown


@dataclass(frozen=True)
class SightingModel:
    """The detector's errors. The defaults are of the size seen on real surround views."""

    noise_factor: float = 0.7  # a corner's standard deviation, as a share of the sighting's `sigma_m`
    distortion_m: float = 0.25  # the radial error at the edge of the view, which repeats in every view
    miss_probability: float = 0.1
    ghost_probability: float = 0.05  # per view
    false_occupied_probability: float = 0.03
    view_scale: float = 1.0  # the true values of the `localisation` settings
    view_offset_m: tuple[float, float] = (0.0, 0.0)

    def simulate_view(self, garage: Garage, pose: Floats, stamp_ns: int, random: Generator) -> Observation:
        """Return what a vehicle at `pose` (x, y, yaw) sees, in `base_link`."""
        corners = Pose.planar(*pose).inverse().apply(garage.corners)
        is_seen = (np.abs(corners[:, :2] - VIEW_CENTRE_M) < VIEW_HALF_SIZE_M).all(axis=(1, 2))
        is_seen &= random.random(len(corners)) >= self.miss_probability
        corners, is_vacant = corners[is_seen], garage.is_vacant[is_seen]
        if len(corners) and random.random() < self.ghost_probability:
            corners = np.concatenate([corners, corners[:1] + np.append(random.uniform(-2, 2, 2), 0.0)])
            is_vacant = np.append(is_vacant, False)
        ranges_m = np.linalg.norm(corners[:, :2].mean(axis=1) - VIEW_CENTRE_M, axis=1)
        corners = (self._perturb_corners(corners, random) - (*self.view_offset_m, 0.0)) / self.view_scale
        sightings = []
        for outline, range_m, vacant in zip(corners, ranges_m.tolist(), is_vacant.tolist(), strict=True):
            state = SlotState.OCCUPIED
            if range_m > STATE_RANGE_M:
                state = SlotState.UNKNOWN
            elif vacant and random.random() >= self.false_occupied_probability:
                state = SlotState.VACANT
            sightings.append(Sighting(Outline(outline), state, 0.9, 0.9, float(_compute_sigma_m(np.array(range_m)))))
        footprint = (FOOTPRINT - (*self.view_offset_m, 0.0)) / self.view_scale
        return Observation(stamp_ns, "base_link", "simulator", Pose.planar(), footprint, tuple(sightings))

    def _perturb_corners(self, corners: Floats, random: Generator) -> Floats:
        """Move each side of each slot (N, 4, 3) by the error of its entrance corner, which neighbours share."""
        offsets = corners[:, :2].reshape(-1, 3) - VIEW_CENTRE_M
        ranges_m = np.linalg.norm(offsets, axis=1, keepdims=True)
        errors = random.normal(size=offsets.shape) * (1, 1, 0) * self.noise_factor * _compute_sigma_m(ranges_m)
        errors -= self.distortion_m * offsets * ranges_m**2 / VIEW_HALF_SIZE_M**3
        if len(offsets):
            errors = errors[(np.linalg.norm(offsets[:, None] - offsets, axis=-1) < 1e-3).argmax(axis=1)]
        corner_errors = errors.reshape(-1, 2, 3)[:, [0, 1, 1, 0]]
        return np.asarray(corners + corner_errors)


def _compute_sigma_m(ranges_m: Floats) -> Floats:
    return np.asarray(0.03 + 0.002 * ranges_m**2)
