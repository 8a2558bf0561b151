"""The view and the configuration that `park inspect` and `park calibrate` write."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from park_core.geometry import compute_lengths
from park_core.settings import Settings
from park_io.config import write_parameters
from park_io.images import write_image
from park_io.output_files import check_replaceable
from park_perception.calibration import SeamMismatch
from park_perception.camera import Camera
from park_perception.detector import SlotDetector
from park_perception.view import ImageSet, ViewBuilder
from park_tools.inspection.drawing import draw_inspection

VEHICLE_PARAMETERS = ("vehicle.length_m", "vehicle.width_m", "vehicle.rear_overhang_m")


class InspectionOutputs:
    """Checks on construction that its files in `directory` may be written. An existing `config.yaml` is kept."""

    def __init__(self, directory: Path) -> None:
        self._view_path = directory / "view.png"
        self._config_path = directory / "config.yaml"
        if self._config_path.exists():
            self._config_path = directory / "config.new.yaml"
        check_replaceable(self._view_path, self._config_path)

    def write_view(
        self, image_set: ImageSet, cameras: Sequence[Camera], seams: Sequence[SeamMismatch], settings: Settings
    ) -> None:
        """Draw the view that `cameras` give of `image_set`, with its slots and `seams`."""
        view = ViewBuilder(settings).build_view(replace(image_set, cameras=cameras))
        detections = SlotDetector(settings.detector).detect(view)
        cameras = [camera for camera in cameras if camera.name in image_set.images]
        images = [image_set.images[camera.name] for camera in cameras]
        write_image(self._view_path, draw_inspection(detections, cameras, images, seams))
        print(f"Wrote {self._view_path}, with {len(detections.sightings)} slots in view")
        entrances = [sighting.outline.entrance for sighting in detections.sightings]
        if entrances:
            width_m = np.median(compute_lengths(np.diff(entrances, axis=1)))
            print(f"Their median entrance width is {width_m:.1f} m. If the real one differs, the scale is wrong")

    def write_config(self, settings: Settings) -> None:
        """Write the given parameters of `settings`, and the vehicle's size."""
        all_parameters = settings.to_parameters()
        parameters = {name: all_parameters[name] for name in VEHICLE_PARAMETERS}
        write_parameters(self._config_path, parameters | settings.to_parameters(only_given=True))
        reason = "" if self._config_path.name == "config.yaml" else ", since config.yaml exists"
        print(f"Wrote {self._config_path}{reason}")
