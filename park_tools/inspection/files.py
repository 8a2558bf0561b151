"""Matches calibration files to cameras by their names."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import ALL_CAMERAS, Settings
from park_io.calibration import CameraSetup, read_calibration, read_extrinsics
from park_ros.topics import split_words

CALIBRATION_SUFFIXES = (".yaml", ".yml", ".xml", ".json", ".txt", ".npy")
SIDES = {"front", "rear", "left", "right"}
MAX_FILES = 10_000
TRIAL_METRES_PER_PIXEL = 0.001  # any scale that keeps a mount within its limits


class FileMatches(NamedTuple):
    """The result of `match_calibration_files`."""

    parameters: dict[str, object]
    unused_files: dict[Path, str]  # with the reason, which begins with the path


def list_files(paths: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files in `paths`, and those with one of `suffixes` below its directories. Hidden ones are omitted."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path.resolve(strict=True))
            continue
        for file in sorted(path.rglob("*")):
            is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.suffix.lower() in suffixes and file.is_file() and not is_hidden:
                files.append(file.parent.resolve() / file.name)
    if len(files) > MAX_FILES:
        raise InputError(f"there are {len(files)} files to search, and the limit is {MAX_FILES}; give a subdirectory")
    return files


def derive_camera_names(labels: Iterable[str]) -> dict[str, str]:
    """Return a camera name for each topic or file name: its side, or else the words that distinguish it."""
    words_by_label = {label: split_words(label) for label in labels}
    shared_words = set.intersection(*words_by_label.values()) if len(words_by_label) > 1 else set()

    def join_words(words: set[str]) -> str:
        return "_".join(sorted(words)) or "camera"

    names = {label: join_words(words & SIDES or words - shared_words) for label, words in words_by_label.items()}
    if len(set(names.values())) == len(names):
        return names
    return {label: join_words(words - shared_words) for label, words in words_by_label.items()}


def match_calibration_files(topics: Mapping[str, str], paths: list[Path], settings: Settings) -> FileMatches:
    """Assign the files under `paths` to cameras. `topics` has each camera's topic, or "". Existing settings are kept.

    Raise `InputError` if an unreadable file is listed in `paths`, or is the only one named after a camera.
    """
    all_files = list_files(paths, CALIBRATION_SUFFIXES)
    files = [file for file in all_files if file.suffix != ".npy" or file.stem[-1] not in "DHdh"]  # read along with K
    parameters: dict[str, object] = {}
    errors: dict[Path, InputError] = {}
    used_files = set()
    for name, topic in topics.items():
        words = split_words(name)
        named_files = [file for file in files if words <= split_words(file.stem)]
        named_files = named_files or [file for file in files if words <= split_words(file.parent.name)]
        matches: dict[str, list[Path]] = {"calibration": [], "extrinsics": []}
        for file in named_files or files:
            try:
                calibration = read_calibration(file, name, topic)
            except InputError as error:
                if not _is_extrinsics_file(file):
                    errors[file] = error
                elif named_files:
                    matches["extrinsics"].append(file)
                continue
            if named_files or calibration.pose or len(topics) == 1:
                matches["calibration"].append(file)
        config = settings.get_rig_camera(name)
        if not (matches["calibration"] or config.has_intrinsics):
            _raise_first_error(named_files, errors)
        is_configured = {
            "calibration": config.has_intrinsics,
            "extrinsics": bool(config.extrinsics or config.optical_quaternion_xyzw),
        }
        for key, candidates in matches.items():
            used_files.update(candidates)
            if candidates and not is_configured[key]:
                if len(candidates) > 1:
                    raise InputError(
                        f"both {candidates[0]} and {candidates[1]} fit camera '{name}': set rig.{name}.{key}"
                    )
                parameters |= {f"rig.{name}.{key}": str(candidates[0]), f"rig.{name}.topic": topic or None}
    unused_files = [file for file in files if file not in used_files]
    _raise_first_error([path.resolve() for path in paths if path.resolve() in unused_files], errors)
    no_match = f"its name matches none of the cameras {', '.join(topics)}"
    return FileMatches(parameters, {file: str(errors.get(file, f"{file}: {no_match}")) for file in unused_files})


def estimate_homography_parameters(sizes: Mapping[str, tuple[int, int]], settings: Settings) -> dict[str, object]:
    """Return the scale and centre of the ground image that all homographies share, or {} if they share none.

    `sizes` has each camera's (width, height). The front and rear cameras are assumed to be at the bumpers.
    """
    pixels, headings = {}, {}
    for name in sizes.keys() & {"front", "rear"}:
        config = settings.get_rig_camera(name)
        trial_config = config.model_copy(update={"centre_px": (0, 0), "metres_per_unit": TRIAL_METRES_PER_PIXEL})
        setup = CameraSetup(name, trial_config, settings.vehicle)
        is_unplaced = config.centre_px is None and config.position_m is None
        if is_unplaced and setup.calibration and setup.calibration.homography is not None:
            pose = setup.build_camera(sizes[name], None, lambda _: Pose.planar()).pose
            pixels[name] = (
                np.array([0, settings.vehicle.centre_ahead_m]) - pose.position[1::-1]
            ) / TRIAL_METRES_PER_PIXEL
            headings[name] = pose.rotation[0, 2]
    if len(pixels) < 2 or not headings["front"] > 0 > headings["rear"]:
        return {}
    scale = settings.get_rig_camera("front").metres_per_unit
    if scale == 1:
        scale = round(settings.vehicle.length_m / float(np.linalg.norm(pixels["front"] - pixels["rear"])), 5)
    centre = (pixels["front"] + pixels["rear"]) / 2
    return {f"rig.{ALL_CAMERAS}.metres_per_unit": scale, f"rig.{ALL_CAMERAS}.centre_px": centre.round(1).tolist()}


def _is_extrinsics_file(path: Path) -> bool:
    try:
        read_extrinsics(path)
    except InputError:
        return False
    return True


def _raise_first_error(files: Iterable[Path], errors: Mapping[Path, InputError]) -> None:
    for file in files:
        if file in errors:
            raise errors[file]
