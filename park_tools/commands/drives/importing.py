"""`park import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.commands.options import Config, Origin, Scale, load_command_settings, print_warning

if TYPE_CHECKING:
    from park_core.settings import Settings
    from park_io.recording import FrameSequence


def import_recording(
    frames: Annotated[
        Path,
        Argument(metavar="FRAMES", help="A directory of images, a video, or a directory with one of these per camera."),
    ],
    poses: Annotated[Path, Option(metavar="FILE", help="Rows of 'time x y yaw', or TUM's 'time x y z qx qy qz qw'.")],
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="Directory for bag and config.yaml.")],
    metres_per_pixel: Scale = None,
    origin: Origin = None,
    poses_in_map: Annotated[
        bool, Option("--poses-in-map", help="The poses are in the map frame, rather than odometry.")
    ] = False,
    video_start: Annotated[
        str | None, Option(metavar="SECONDS", help="Time of a video's start on the poses' clock.")
    ] = None,
    calibration: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Raw cameras' calibration file or directory. Repeatable.")
    ] = None,
    config: Config = None,
) -> None:
    """Convert images or videos and a pose file to a bag, with a configuration for `park replay`."""
    from park_io.recording import open_frame_sequence, parse_stamp_ns, read_pose_file
    from park_tools import importing
    from park_tools.commands.drives.rig import match_cameras

    settings = load_command_settings(config, metres_per_pixel, origin)
    video_start_ns = None if video_start is None else parse_stamp_ns(video_start)
    if video_start is not None and video_start_ns is None:
        raise InputError(f"--video-start is '{video_start}'; expected seconds from 0 to 2^31")
    importing.check_output_directory(output_directory)
    trajectory = read_pose_file(poses)
    sources = _list_sources(frames)
    if len(sources) > 1 or calibration or settings.rig:
        if settings.view.metres_per_pixel:
            raise InputError(
                f"--metres-per-pixel is for one ready-stitched view, but {frames} is imported as raw cameras"
            )
        cameras = match_cameras(sources, settings)
        sequences = {name: open_frame_sequence(path, trajectory, video_start_ns) for name, path in cameras.items()}
        for path in sorted(set(sources) - set(cameras.values())):
            print_warning(f"skipped {path}, which is named after no camera of the rig")
        other_inputs = [poses, config] if config else [poses]
        settings = _configure_rig(settings, sequences, calibration or [], frames, other_inputs)
        sequences = {settings.get_rig_camera(name).topic: sequence for name, sequence in sequences.items()}
    else:
        settings = settings.updated({"view.topic": importing.VIEW_TOPIC})
        sequences = {importing.VIEW_TOPIC: open_frame_sequence(sources[0], trajectory, video_start_ns)}
        if not settings.view.metres_per_pixel:
            print_warning("the ground scale is not set, so `park replay` will need --metres-per-pixel")
    parent_frame = settings.frames.map if poses_in_map else importing.ODOMETRY_FRAME
    image_count = importing.write_recording(output_directory, sequences, trajectory, parent_frame, settings)
    for warnings in (trajectory.warnings, *(sequence.warnings for sequence in sequences.values())):
        for warning in warnings:
            print_warning(warning)
    print(
        f"Wrote {output_directory / importing.BAG_NAME}, with {image_count} images and {len(trajectory.stamps_ns)} "
        f"poses in '{parent_frame}', and {output_directory / importing.CONFIG_NAME}"
    )


def _list_sources(frames: Path) -> list[Path]:
    """Return each camera's image directory or video."""
    from park_io.images import list_image_files
    from park_io.video import is_video

    if not frames.is_dir():
        return [frames]
    entries = sorted(path for path in frames.iterdir() if not path.name.startswith("."))
    image_count = len(list_image_files(frames))
    # A few images beside the cameras' directories, such as masks, are not the recording.
    directories = [path for path in entries if path.is_dir() and len(list_image_files(path)) > image_count]
    if directories or image_count:
        return directories or [frames]
    return [path for path in entries if is_video(str(path))] or [frames]


def _configure_rig(
    settings: "Settings",
    sequences: dict[str, "FrameSequence"],
    calibration_paths: list[Path],
    frames: Path,
    other_inputs: list[Path],
) -> "Settings":
    """Return `settings` with a topic and a checked calibration for each camera in `sequences`."""
    from park_ros.topics import to_absolute_topic
    from park_tools.commands.drives.rig import apply_calibration_files, build_cameras

    sizes = {name: sequence.size for name, sequence in sequences.items()}
    is_calibrated = all(settings.get_rig_camera(name).calibration for name in sizes)
    if calibration_paths or (frames.is_dir() and not is_calibrated):
        settings = apply_calibration_files(settings, sizes, calibration_paths or [frames], other_inputs)
    build_cameras(settings, sizes)
    topics = {
        f"rig.{name}.topic": to_absolute_topic(
            settings.get_rig_camera(name).topic or f"camera/{name}/image_raw/compressed"
        )
        for name in sizes
    }
    return settings.updated({**topics, "cameras.topics": list(topics.values())})
