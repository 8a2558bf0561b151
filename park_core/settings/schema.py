"""The root of the configuration. A test compares docs/configuration.md with the field descriptions."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import Field, ValidationError, model_validator

from park_core.errors import InputError
from park_core.settings.detection import Detector
from park_core.settings.dotted_names import flatten_parameters, nest_parameters
from park_core.settings.localisation import Localisation
from park_core.settings.lot_cameras import MAX_LOT_CAMERAS, LotCamera, Occupancy
from park_core.settings.mapping import Mapper
from park_core.settings.prediction import Predictor
from park_core.settings.qos import QosOverrides
from park_core.settings.section import RosName, Section
from park_core.settings.sensors import (
    ALL_CAMERAS,
    MAX_CAMERAS,
    Cameras,
    Frames,
    RigCamera,
    StitchedView,
    Vehicle,
)
from park_core.settings.site import Site, Tags
from park_core.settings.validation import format_validation_error

PER_CAMERA_SECTIONS: dict[str, type[Section]] = {"rig": RigCamera, "lot_cameras": LotCamera}


class Settings(Section):
    """All parameters of the nodes and of `park`, by section."""

    use_sim_time: bool = Field(default=False, description="Run on `/clock`.")
    autostart: bool = Field(default=True, description="The nodes activate themselves. False: a manager must do it.")
    qos_overrides: QosOverrides = Field(
        default={}, description="By full topic name, then `publisher` or `subscription`, then the QoS policy."
    )
    frames: Frames = Frames()
    vehicle: Vehicle = Vehicle()
    cameras: Cameras = Cameras()
    rig: dict[str, RigCamera] = Field(default={}, max_length=MAX_CAMERAS + 1)
    view: StitchedView = StitchedView()
    detector: Detector = Detector()
    mapper: Mapper = Mapper()
    localisation: Localisation = Localisation()
    site: Site = Site()
    tags: Tags = Tags()
    predictor: Predictor = Predictor()
    lot_cameras: dict[RosName, LotCamera] = Field(default={}, max_length=MAX_LOT_CAMERAS)
    occupancy: Occupancy = Occupancy()

    @model_validator(mode="after")
    def _validate_tagged_ids(self) -> "Settings":
        if not self.site.file and any(entry.isdigit() for _, entries in self.tags for entry in entries):
            raise ValueError("tags: without site.file ids change from run to run, so give points")
        return self

    @model_validator(mode="after")
    def _validate_far_cameras(self) -> "Settings":
        if self.detector.far_cameras != "none" and self.view.metres_per_pixel:
            raise ValueError(
                f"detector.far_cameras is '{self.detector.far_cameras}', which needs raw cameras, but "
                "view.metres_per_pixel selects a ready-stitched view"
            )
        return self

    @property
    def writes_site(self) -> bool:
        """Whether the live nodes write to `site.file`."""
        return not self.use_sim_time or self.site.write_on_sim_time

    @property
    def rig_names(self) -> list[str]:
        """The names of the cameras under `rig`, without the entry for all cameras."""
        return [name for name in self.rig if name != ALL_CAMERAS]

    def get_rig_camera(self, name: str, topic: str = "") -> RigCamera:
        """Return the settings of camera `name`, with defaults from `rig.all`, and `topic` if neither sets one."""
        fields: dict[str, Any] = {"topic": topic}
        for key in (ALL_CAMERAS, name):
            if key in self.rig:
                fields |= self.rig[key].model_dump(exclude_unset=True)
        return RigCamera(**fields)

    def updated(self, parameters: Mapping[str, Any]) -> "Settings":
        """Return a copy with `parameters` applied, such as `{"vehicle.width_m": 2.0}`. A value of None is ignored."""
        _check_parameter_names(parameters)
        merged = flatten_parameters(self.model_dump(exclude_unset=True))
        merged |= {name: value for name, value in parameters.items() if value is not None}
        try:
            return Settings.model_validate(nest_parameters(merged))
        except ValidationError as error:
            raise InputError(f"parameter {format_validation_error(error)}") from error

    def to_parameters(self, only_given: bool = False) -> dict[str, Any]:
        """Return ROS parameters by dotted name, without defaults if `only_given`.

        None and empty lists are left out, since a ROS parameter cannot hold them.
        """
        tree = self.model_dump(mode="json", exclude_unset=True)
        if not only_given:
            tree = self.model_dump(mode="json") | {key: tree.get(key, {}) for key in PER_CAMERA_SECTIONS}
        return {name: value for name, value in flatten_parameters(tree).items() if value not in (None, [])}


def _check_parameter_names(names: Iterable[str]) -> None:
    """Raise `InputError` for the first unknown name, and suggest the most similar known one."""
    fixed_names = list(flatten_parameters(Settings().model_dump()))
    for name in names:
        if name.startswith("qos_overrides.") and name.count(".") == 3:  # topic, entity and policy
            continue
        section_names = name.split(".")[:-1]
        camera_name = section_names[1] if len(section_names) == 2 else "CAMERA"
        known_names = fixed_names + [
            f"{key}.{camera_name}.{field}"
            for key, section in PER_CAMERA_SECTIONS.items()
            for field in section.model_fields
        ]
        if name not in known_names:
            similar_names = get_close_matches(name, known_names, n=1)
            similar_names += [known_name for known_name in known_names if known_name.endswith(f".{name}")]
            suggestion = f"; did you mean '{similar_names[0]}'?" if similar_names else ""
            raise InputError(f"unknown parameter '{name}'{suggestion}")
