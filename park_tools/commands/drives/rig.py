"""Matches image sources to the cameras of a rig, for commands that have no CameraInfo and no tf."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from park_core.arrays import Image
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_io.calibration import CameraSetup
from park_io.video import redact_url
from park_perception.camera import Camera
from park_perception.view import ImageSet, View, ViewBuilder
from park_ros.topics import split_words
from park_tools.commands.options import print_warning
from park_tools.inspection.files import derive_camera_names, estimate_homography_parameters, match_calibration_files


class RigInputs:
    """Groups image or video `sources` into sets with one per camera of `settings.rig`, and stitches their frames.

    A camera's sources are those named after it, in the order given. Cameras without any are left out.
    """

    def __init__(self, sources: list[str], settings: Settings) -> None:
        self._settings = settings
        self._view_builder = ViewBuilder(settings)
        self._cameras: dict[tuple[tuple[int, int], ...], list[Camera]] = {}  # by the images' sizes
        names = settings.rig_names
        sources_by_camera: dict[str, list[str]] = {}
        for source in sources:
            name = names[0] if len(names) == 1 else find_camera_name(Path(source), settings)
            if name is None:
                raise InputError(f"{redact_url(source)} is named after none of the rig's cameras: {', '.join(names)}")
            sources_by_camera.setdefault(name, []).append(source)
        counts = {name: len(camera_sources) for name, camera_sources in sources_by_camera.items()}
        if len(set(counts.values())) > 1:
            raise InputError(f"the cameras' image counts are {counts}; expected the same count for each")
        self.camera_names = list(sources_by_camera)
        self.source_sets: list[tuple[str, ...]] = list(zip(*sources_by_camera.values(), strict=True))

    def stitch_images(self, images: Sequence[Image]) -> View:
        """Return the bird's-eye view of `images`, which are in the order of `camera_names`."""
        sizes = tuple((image.shape[1], image.shape[0]) for image in images)
        if sizes not in self._cameras:
            self._cameras[sizes] = build_cameras(self._settings, dict(zip(self.camera_names, sizes, strict=True)))
        images_by_camera = dict(zip(self.camera_names, images, strict=True))
        return self._view_builder.build_view(ImageSet(0, images_by_camera, self._cameras[sizes]))


def match_cameras(paths: list[Path], settings: Settings) -> dict[str, Path]:
    """Return, by camera name, the one of `paths` whose name contains it. Without a rig, names derive from `paths`."""
    if not settings.rig_names:
        names = derive_camera_names(path.stem for path in paths)
        matches = {re.sub(r"^(?=\d)", "camera", names[path.stem]): path for path in paths}
        if len(matches) < len(paths):
            raise InputError(f"name each of {_join_paths(paths)} after its camera, such as 'front'")
        return matches
    matches = {}
    for name in settings.rig_names:
        candidates = [path for path in paths if find_camera_name(path, settings) == name]
        if len(candidates) != 1:
            raise InputError(
                f"{len(candidates)} of {_join_paths(paths)} are named after the rig's camera '{name}'; expected 1"
            )
        matches[name] = candidates[0]
    return matches


def find_camera_name(path: Path, settings: Settings) -> str | None:
    """Return the rig's camera whose name occurs in the name of `path`, or else in its directory's name."""
    for text in (path.stem, path.absolute().parent.name):
        names = [name for name in settings.rig_names if split_words(name) <= split_words(text)]
        # 'front_left' contains 'front' and 'left'; the name that contains all the others is the match.
        for name in names:
            if all(split_words(other) <= split_words(name) for other in names):
                return name
    return None


def apply_calibration_files(
    settings: Settings, sizes: Mapping[str, tuple[int, int]], paths: list[Path], other_inputs: Iterable[Path]
) -> Settings:
    """Return `settings` with the calibration files under `paths`. `sizes` gives each camera's (width, height).

    Files that no camera uses get a warning, unless they are among the command's `other_inputs`.
    """
    topics = {name: settings.get_rig_camera(name).topic for name in sizes}
    matches = match_calibration_files(topics, paths, settings)
    for path in sorted(matches.unused_files.keys() - {path.resolve() for path in other_inputs}):
        print_warning(f"skipped {matches.unused_files[path]}")
    settings = settings.updated(matches.parameters)
    return settings.updated(estimate_homography_parameters(sizes, settings))


def build_cameras(settings: Settings, sizes: Mapping[str, tuple[int, int]]) -> list[Camera]:
    """Build a camera for each entry of `sizes`, which gives its images' (width, height), from the rig's files alone."""
    cameras = []
    for name, size in sizes.items():
        rig_camera = settings.get_rig_camera(name)
        if not rig_camera.has_intrinsics:
            raise InputError(f"camera '{name}' has no calibration file; set rig.{name}.calibration or camera_matrix")
        try:
            cameras.append(CameraSetup(name, rig_camera, settings.vehicle).build_camera(size, None, _reject_tf_lookup))
        except InputError as error:
            raise InputError(f"camera '{name}': {error}") from error
    return cameras


def _reject_tf_lookup(_frame: str) -> Pose:
    raise InputError("there is no tf to take its mount from; set its position_m and rpy_deg under rig")


def _join_paths(paths: Iterable[Path]) -> str:
    return ", ".join(path.name for path in paths)
