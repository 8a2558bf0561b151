"""The distance between the positions that two cameras give to the same ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats
from park_core.geometry import compute_lengths
from park_perception.calibration.refinement import Alignment
from park_perception.camera import Camera

MAX_MISMATCH_M = 0.3  # beyond it, the two cameras' sightings of one mark no longer agree
MIN_CERTAIN_SCORE = 15.0  # one parked car or reflection can match up to about this score
MIN_MATCH_COUNT = 4
MIN_RAY_SLOPE = 0.02  # a ray that points higher is treated as meeting the ground 50 camera heights away


@dataclass(frozen=True, eq=False)
class SeamMismatch:
    """N patches of ground that the two cameras of `names` both see."""

    names: tuple[str, str]
    points: Floats  # (N, 2) in metres: where the first camera puts each patch
    offsets: Floats  # (N, 2): from there to where the second does. For a straight line, only across that line
    score: float  # the total score of the seam's matches

    @property
    def median_m(self) -> float | None:
        """The median length of the offsets, or None if there are too few of them."""
        return float(np.median(compute_lengths(self.offsets))) if len(self.points) >= MIN_MATCH_COUNT else None

    @property
    def is_certain(self) -> bool:
        """Whether enough ground matches to rule out a chance alignment."""
        return self.score >= MIN_CERTAIN_SCORE

    @property
    def is_failing(self) -> bool:
        """Whether the mismatch is certain, and above `MAX_MISMATCH_M`."""
        return self.is_certain and (self.median_m or 0.0) > MAX_MISMATCH_M


def measure_seams(cameras: Sequence[Camera], alignment: Alignment) -> list[SeamMismatch]:
    """Return the mismatch at each seam of `cameras`, for the pixels that `alignment` has matched under its own poses.

    Only the nearer half of each seam's patches is used. The mismatch grows with range, and far sightings weigh little.
    """
    mismatches = []
    for seam in alignment.seams:
        first, second = seam.camera_indices
        matches = seam.matches
        known_offsets = np.einsum("nij,nik,nk->nj", matches.axes, matches.axes, matches.offsets)
        points = _transfer_points(matches.points, alignment.cameras[first], cameras[first])
        others = _transfer_points(matches.points + known_offsets, alignment.cameras[second], cameras[second])
        midpoint = (cameras[first].pose.position + cameras[second].pose.position)[:2] / 2
        nearest = compute_lengths(matches.points - midpoint).argsort()[: (len(matches) + 1) // 2]
        names = cameras[first].name, cameras[second].name
        mismatches.append(SeamMismatch(names, points[nearest], (others - points)[nearest], matches.total_score))
    return mismatches


def _transfer_points(points: Floats, source: Camera, target: Camera) -> Floats:
    """Return where `target` puts the pixels that `source` puts at the ground `points` (N, 2)."""
    rays = np.pad(points, ((0, 0), (0, 1))) - source.pose.position
    rays = rays @ (target.pose.rotation @ np.linalg.inv(source.pose.rotation)).T
    descents: Floats = np.maximum(-rays[:, 2], MIN_RAY_SLOPE * compute_lengths(rays))
    return np.asarray(target.pose.position[:2] + rays[:, :2] * (target.pose.position[2] / descents)[:, None])
