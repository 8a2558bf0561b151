"""Prints what a source contains and lacks, and writes `config.yaml` and `view.png`."""

from pathlib import Path

from park_core.errors import InputError
from park_core.settings import Settings
from park_perception.calibration import SeamMismatch, align_seams, measure_seams
from park_perception.view import ImageSet
from park_ros.bag_reader import open_bag
from park_ros.camera_input import find_fixed_frame
from park_tools.console import console
from park_tools.inspection.drive_calibration import apply_measured_calibration
from park_tools.inspection.outputs import InspectionOutputs
from park_tools.inspection.rig_source import RigSource
from park_tools.inspection.seams import describe_worst_seam, estimate_base_height, format_mismatch, format_seam_name
from park_tools.inspection.survey import Survey

SEAM_FRAME_COUNT = 9


def inspect_source(path: Path, calibration_paths: list[Path], settings: Settings, output_directory: Path) -> None:
    """Inspect a bag or a directory of still images.

    Raise `InputError` at the end if it cannot be fully mapped, or if its rig would misplace slots.
    """
    outputs = InspectionOutputs(output_directory)
    source = RigSource(path, calibration_paths, settings)
    problems = _check_pose(source.survey, source.settings) if source.survey.is_bag else []
    seams = []
    try:
        _, image_set, camera_problems = source.read_cameras()
        problems += camera_problems
        if image_set:
            if len(image_set.cameras) > 1 and not camera_problems:
                seams = _inspect_seams(source, image_set)
            outputs.write_view(image_set, image_set.cameras, seams, source.settings)
    except InputError as error:
        problems.append(str(error))
    seam_problem = describe_worst_seam(seams)
    settings = source.settings
    if source.survey.is_bag and not problems and not seam_problem:
        with open_bag(path) as bag:
            settings = apply_measured_calibration(bag, settings)
    outputs.write_config(settings)
    for problem in problems:
        print(f"Missing: {problem}")
    if problems:
        raise InputError(f"{path} cannot be fully mapped: {problems[0]}")
    if seam_problem:
        raise InputError(f"{path}: {seam_problem}; check vehicle.base_height_m, or run `park calibrate`")
    print("Check that lines are continuous across the seams, and enter your vehicle's size in the configuration.")


def _inspect_seams(source: RigSource, image_set: ImageSet) -> list[SeamMismatch]:
    """Measure and print the mismatch at each seam."""
    cameras, vehicle = image_set.cameras, source.settings.vehicle
    with console.status("Measuring the seams"):
        alignment = align_seams(cameras, source.sample_frames(image_set, SEAM_FRAME_COUNT), vehicle)
    seams = measure_seams(cameras, alignment)
    for seam in seams:
        print(f"Seam {format_seam_name(seam)}: {format_mismatch(seam)}")
    if not any(seam.is_certain for seam in seams):
        print("Warning: no seam could be verified; the floor has too little texture, or the mounts are far off")
    base_height_m = estimate_base_height(cameras, alignment.cameras, vehicle)
    if any(seam.is_failing for seam in seams) and base_height_m != vehicle.base_height_m:
        print(f"The seams suggest a vehicle.base_height_m of {base_height_m:.2f} m, not {vehicle.base_height_m:g} m")
    return seams


def _check_pose(survey: Survey, settings: Settings) -> list[str]:
    """Print the source of the pose. Return the problem if there is none."""
    base_frame, transforms = settings.frames.base, survey.transforms
    fixed_frame = find_fixed_frame(transforms, settings.frames)
    if fixed_frame is None:
        frames = ", ".join(transforms.frames) or "none"
        return [
            f"a pose: neither /tf nor a single Odometry topic moves '{base_frame}' (frames: {frames}; see frames.base)"
        ]
    odometry_frame, *outer_frames = transforms.get_moving_parents(base_frame)
    if settings.localisation.correct_odometry and not outer_frames:
        fixed_frame = settings.frames.map
    print(f"Pose: '{base_frame}' moves in '{odometry_frame}'. The map will be in '{fixed_frame}'")
    return []
