"""`park calibrate`: refines the cameras' poses and the base height, and writes them as a configuration."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from park_core.errors import InputError
from park_core.settings import Settings
from park_perception.calibration import (
    Alignment,
    RigFrame,
    align_seams,
    match_frames,
    measure_seams,
    refine_with_motion,
)
from park_perception.camera import Camera
from park_ros.topics import InputTopics
from park_tools.console import console
from park_tools.inspection.files import derive_camera_names
from park_tools.inspection.outputs import InspectionOutputs
from park_tools.inspection.rig_source import RigSource
from park_tools.inspection.seams import describe_worst_seam, estimate_base_height, format_mismatch, format_seam_name

FRAME_COUNT = 30
MIN_CAMERA_MATCH_COUNT = 20
MAX_MISMATCH_INCREASE_M = 0.01  # at any seam; this is the measurement's noise
MIN_SCORE_RATIO = 0.8  # of a seam's score after the refinement to that before it
SCORE_TOLERANCE = 2.0
MAX_SHIFT_M = 0.5  # of a camera along the ground; more means that the odometry or the initial rig is wrong
REPLACED_RIG_KEYS = ("position_m", "rpy_deg", "optical_quaternion_xyzw", "extrinsics", "frame")
OUTDATED_PARAMETERS = ("localisation.view_scale", "localisation.view_offset_m")  # they correct the old rig's view


def calibrate_source(path: Path, calibration_paths: list[Path], settings: Settings, output_directory: Path) -> None:
    """Write the refined rig of a bag or of still images, or the given rig if the refinement is no better.

    Raise `InputError` if a camera is unusable, or at the end if the written rig would misplace slots.
    """
    outputs = InspectionOutputs(output_directory)
    source = RigSource(path, calibration_paths, settings)
    inputs, image_set, problems = source.read_cameras()
    if problems or image_set is None:
        raise InputError(f"{path} cannot be calibrated: {problems[0]}; see `park inspect`")
    if not image_set.cameras:
        raise InputError(f"{path} has a ready-stitched view; `park calibrate` needs the cameras' own images")
    settings, cameras = source.settings, image_set.cameras
    with console.status("Refining the cameras' poses"):
        frames = source.sample_frames(image_set, FRAME_COUNT)
        aligned = align_seams(cameras, frames, settings.vehicle)
        refined = refine_with_motion(aligned, cameras, frames, settings.vehicle)
        objection = _find_objection(cameras, refined, frames, settings)
    print(f"Used {len(frames)} sets of images, with {sum(frame.step is not None for frame in frames)} odometry steps")
    if objection:
        print(f"Warning: the rig is unchanged, because {objection}")
        seams = measure_seams(cameras, aligned)
        for seam in seams:
            print(f"Seam {format_seam_name(seam)}: {format_mismatch(seam)}")
    else:
        seams = measure_seams(refined.cameras, refined)
        _print_changes(cameras, refined)
        settings = _apply_poses(settings, inputs, cameras, refined.cameras)
        cameras = refined.cameras
    outputs.write_view(image_set, cameras, seams, settings)
    outputs.write_config(settings)
    if problem := describe_worst_seam(seams):
        raise InputError(f"{problem}; check their lenses, and that each mount is right within 5° and 20 cm")


def _find_objection(cameras: Sequence[Camera], refined: Alignment, frames: list[RigFrame], settings: Settings) -> str:
    """Return why `refined` should not replace `cameras`, or ""."""
    for index, (camera, moved) in enumerate(zip(cameras, refined.cameras, strict=True)):
        constraints = [item for item in (*refined.seams, *refined.steps) if index in item.camera_indices]
        match_count = sum(len(constraint.matches) for constraint in constraints)
        if match_count < MIN_CAMERA_MATCH_COUNT:
            return (
                f"camera '{camera.name}' has {match_count} matched patches of ground, and needs "
                f"{MIN_CAMERA_MATCH_COUNT}. Record a drive over a matt floor with markings"
            )
        shift_m = math.dist(camera.pose.position[:2], moved.pose.position[:2])
        if shift_m > MAX_SHIFT_M:
            return f"camera '{camera.name}' would move by {shift_m:.2f} m, and the limit is {MAX_SHIFT_M:g} m"
    given_seams = measure_seams(cameras, match_frames(cameras, frames, settings.vehicle))
    given_scores = {seam.names: seam.score for seam in given_seams}
    for before, after in zip(measure_seams(cameras, refined), measure_seams(refined.cameras, refined), strict=True):
        is_wider = (after.median_m or 0.0) > (before.median_m or 0.0) + MAX_MISMATCH_INCREASE_M
        if is_wider or after.score < MIN_SCORE_RATIO * given_scores.get(after.names, 0.0) - SCORE_TOLERANCE:
            return f"the refined poses match worse at the seam {format_seam_name(after)}"
    return ""


def _print_changes(cameras: Sequence[Camera], refined: Alignment) -> None:
    for camera, moved in zip(cameras, refined.cameras, strict=True):
        angle_deg = np.degrees(Rotation.from_matrix(moved.pose.rotation @ camera.pose.rotation.T).magnitude())
        x, y, z = 100 * (moved.pose.position - camera.pose.position)
        print(f"Refined {camera.name}: turned by {angle_deg:.2f}°, moved by x {x:.1f}, y {y:.1f}, z {z:.1f} cm")
    for before, after in zip(measure_seams(cameras, refined), measure_seams(refined.cameras, refined), strict=True):
        previous = "" if before.median_m is None else f", from {100 * before.median_m:.0f} cm"
        print(f"Seam {format_seam_name(after)}: {format_mismatch(after)}{previous}")
    if not refined.steps:
        print("Warning: without a drive, the position, heading and scale of the rig as a whole stay as given")


def _apply_poses(
    settings: Settings, inputs: InputTopics, cameras: Sequence[Camera], refined_cameras: Sequence[Camera]
) -> Settings:
    """Return `settings` with the mounts of `refined_cameras` in place of all other sources of them."""
    base_height_m = estimate_base_height(cameras, refined_cameras, settings.vehicle)
    if base_height_m != settings.vehicle.base_height_m:
        print(f"Refined vehicle.base_height_m: {base_height_m:g} m, from {settings.vehicle.base_height_m:g} m")
    parameters = {
        name: value
        for name, value in settings.to_parameters(only_given=True).items()
        if name not in OUTDATED_PARAMETERS
        and not (name.startswith("rig.") and name.rpartition(".")[2] in REPLACED_RIG_KEYS)
    }
    parameters["vehicle.base_height_m"] = base_height_m
    derived_names = derive_camera_names(inputs.cameras)
    for camera in refined_cameras:
        name = camera.name
        if name not in settings.rig_names:  # a camera without an entry is named after its topic
            name = derived_names[camera.name]
            parameters[f"rig.{name}.topic"] = camera.name
        mount = camera.pose @ camera.rectification.inverse() if camera.rectification else camera.pose
        parameters[f"rig.{name}.position_m"] = (mount.position - (0, 0, base_height_m)).round(4).tolist()
        parameters[f"rig.{name}.optical_quaternion_xyzw"] = mount.quaternion.round(6).tolist()
    return Settings().updated(parameters)
