"""Refines a rig from coarse to fine: project the images, match patches, adjust the poses, and repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_perception.calibration.adjustment import Constraint, adjust_poses
from park_perception.calibration.ground_images import GroundProjector, RigFrame
from park_perception.calibration.matching import match_patches
from park_perception.camera import Camera


class Level(NamedTuple):
    """One scale of the search. Lengths are in its pixels, which are `reduction` times 3 cm wide."""

    reduction: int
    patch_px: int
    stride_px: int
    radius_px: int


WIDE = Level(2, 15, 6, 14)
NARROW = Level(2, 15, 6, 6)
FINE = Level(1, 24, 10, 6)
SEAM_SCHEDULE = (WIDE, WIDE, NARROW, NARROW, FINE)
MOTION_SCHEDULE = (NARROW, FINE, FINE)
HEIGHT_OFFSETS_M = (-0.4, -0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
STEP_COUNTS = (1, 5)  # the vehicle turns further in several steps, which locates the rig relative to the rear axle
MIN_MOVING_FRAME_COUNT = 8
ALIGNMENT_FRAME_COUNT = 9
HEIGHT_SEARCH_FRAME_COUNT = 3
MIN_CAMERA_HEIGHT_M = 0.1
MIN_SCORE_GAIN = 1.1  # by which other poses must correlate better than the given ones to be preferred
MIN_SCORE_MARGIN = 10.0  # reflections and single lines can be aligned by chance up to about this score


@dataclass(frozen=True, eq=False)
class Alignment:
    """`cameras` with refined poses, and the matches that remain between them."""

    cameras: Sequence[Camera]
    seams: Sequence[Constraint]  # one for each pair of cameras that see common ground
    steps: Sequence[Constraint] = ()

    @property
    def score(self) -> float:
        """The sum of the squared correlations of all matches at the seams."""
        return sum(seam.matches.total_score for seam in self.seams)


def align_seams(cameras: Sequence[Camera], frames: Sequence[RigFrame], vehicle: Vehicle) -> Alignment:
    """Return the poses under which the overlaps of `frames` correlate best, or else `cameras` themselves."""
    frames = frames[:: max(1, len(frames) // ALIGNMENT_FRAME_COUNT)]
    rigid_cameras = list(map(_make_rigid, cameras))
    best = match_frames(cameras, frames, vehicle)
    for offset_m in dict.fromkeys([0.0, _search_height_offset(rigid_cameras, frames, vehicle)]):
        moved = _raise_cameras(rigid_cameras, offset_m)
        for level in SEAM_SCHEDULE:
            moved = adjust_poses(moved, rigid_cameras, match_frames(moved, frames, vehicle, level).seams)
        candidate = match_frames(moved, frames, vehicle)
        if candidate.score > best.score * MIN_SCORE_GAIN + MIN_SCORE_MARGIN:
            best = candidate
    return best


def refine_with_motion(
    alignment: Alignment, initial_cameras: Sequence[Camera], frames: Sequence[RigFrame], vehicle: Vehicle
) -> Alignment:
    """Refine `alignment` with the seams and the frames' odometry steps.

    The steps give the rig's heading and scale, and its position if the vehicle turns.
    """
    rigid_cameras = list(map(_make_rigid, initial_cameras))
    cameras, steps = list(map(_make_rigid, alignment.cameras)), alignment.steps
    for level in MOTION_SCHEDULE:
        matched = match_frames(cameras, frames, vehicle, level, with_steps=True)
        steps = matched.steps
        cameras = adjust_poses(cameras, rigid_cameras, [*matched.seams, *steps])
    return replace(match_frames(cameras, frames, vehicle), steps=steps)


def match_frames(
    cameras: Sequence[Camera],
    frames: Sequence[RigFrame],
    vehicle: Vehicle,
    level: Level = FINE,
    with_steps: bool = False,
) -> Alignment:
    """Match the seams of `frames` under the poses of `cameras`, and `with_steps` also consecutive frames."""
    projectors = [GroundProjector(camera, vehicle, level.reduction) for camera in cameras]
    images = [np.array([projector.project_image(frame) for frame in frames]) for projector in projectors]
    seam_images = images
    if sum(frame.step is not None for frame in frames) >= MIN_MOVING_FRAME_COUNT:
        # This removes the vehicle's body, and dirt on the lens. Between frames, the mean's ghost would bias a match.
        seam_images = [stack - stack.mean(axis=0) for stack in images]
    grid = projectors[0].grid
    seams = []
    for first, second in combinations(range(len(cameras)), 2):
        overlap = projectors[first].is_visible & projectors[second].is_visible
        if overlap.sum() >= 2 * level.patch_px**2:
            pairs = list(zip(seam_images[first], seam_images[second], strict=True))
            matches = match_patches(pairs, overlap, grid, level.patch_px, level.stride_px, level.radius_px)
            seams.append(Constraint((first, second), matches))
    steps = list(_match_steps(projectors, images, frames, level)) if with_steps else []
    return Alignment(cameras, seams, steps)


def _match_steps(
    projectors: Sequence[GroundProjector], images: Sequence[Floats], frames: Sequence[RigFrame], level: Level
) -> Iterator[Constraint]:
    """Match each camera's images over each of `STEP_COUNTS`."""
    for start, step_count in product(range(len(frames)), STEP_COUNTS):
        steps = [frame.step for frame in frames[start + 1 : start + 1 + step_count] if frame.step]
        if len(steps) < step_count:
            continue
        motion = reduce(Pose.__matmul__, reversed(steps))
        for index, projector in enumerate(projectors):
            pair = images[index][start], projector.move_image(images[index][start + step_count], motion)
            overlap = projector.is_visible & projector.move_mask(motion)
            matches = match_patches(
                [pair], overlap, projector.grid, level.patch_px, 2 * level.stride_px, level.radius_px
            )
            yield Constraint((index, index), matches, start, steps)


def _search_height_offset(cameras: Sequence[Camera], frames: Sequence[RigFrame], vehicle: Vehicle) -> float:
    """Return the best common change of height. A wrong base height displaces the ground beyond any patch search."""
    sample = frames[:: max(1, len(frames) // HEIGHT_SEARCH_FRAME_COUNT)]
    lowest_m = min(camera.pose.position[2] for camera in cameras)
    scores = {
        offset_m: match_frames(_raise_cameras(cameras, offset_m), sample, vehicle, NARROW).score
        for offset_m in HEIGHT_OFFSETS_M
        if lowest_m + offset_m >= MIN_CAMERA_HEIGHT_M
    }
    return max(scores, key=scores.__getitem__)


def _raise_cameras(cameras: Sequence[Camera], offset_m: float) -> list[Camera]:
    return [replace(camera, pose=Pose.planar(z=offset_m) @ camera.pose) for camera in cameras]


def _make_rigid(camera: Camera) -> Camera:
    """Return `camera` with the nearest true rotation, since a pose from a homography also has scale and shear."""
    left, _, right = np.linalg.svd(camera.pose.rotation)
    return replace(camera, pose=Pose(left @ right, camera.pose.position))
