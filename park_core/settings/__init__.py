"""The typed configuration that the nodes and `park` share."""

from park_core.settings.descriptions import describe_parameter
from park_core.settings.detection import Detector
from park_core.settings.dotted_names import flatten_parameters, nest_parameters
from park_core.settings.localisation import MAX_LATENCY_S, Localisation
from park_core.settings.lot_cameras import LotCamera, Occupancy
from park_core.settings.mapping import Mapper
from park_core.settings.prediction import Predictor
from park_core.settings.qos import QosPolicies
from park_core.settings.schema import Settings
from park_core.settings.sensors import (
    ALL_CAMERAS,
    MAX_CAMERAS,
    MAX_VIEW_M,
    Cameras,
    Frames,
    RigCamera,
    StitchedView,
    Vehicle,
)
from park_core.settings.site import Site, Tags
from park_core.settings.validation import format_validation_error, validate_time_zone

__all__ = [
    "ALL_CAMERAS",
    "MAX_CAMERAS",
    "MAX_LATENCY_S",
    "MAX_VIEW_M",
    "Cameras",
    "Detector",
    "Frames",
    "Localisation",
    "LotCamera",
    "Mapper",
    "Occupancy",
    "Predictor",
    "QosPolicies",
    "RigCamera",
    "Settings",
    "Site",
    "StitchedView",
    "Tags",
    "Vehicle",
    "describe_parameter",
    "flatten_parameters",
    "format_validation_error",
    "nest_parameters",
    "validate_time_zone",
]
