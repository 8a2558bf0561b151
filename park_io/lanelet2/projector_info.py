"""Reads Autoware's `map_projector_info.yaml`, which states the projection of the map beside it."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from park_core.errors import InputError
from park_core.settings import format_validation_error
from park_io.lanelet2.georeference import MGRS_SQUARE_M, UTM_SCALE_FACTOR, Georeference, LatLon
from park_io.text_files import parse_yaml, read_small_file

FILE_NAME = "map_projector_info.yaml"


class _Origin(BaseModel):
    latitude: float = Field(ge=-80, le=84)
    longitude: float = Field(ge=-180, le=180)


class _ProjectorInfo(BaseModel):
    """Autoware ignores `map_origin.altitude`, and `vertical_datum` does not affect a map's coordinates."""

    model_config = ConfigDict(allow_inf_nan=False)

    projector_type: Literal["MGRS", "LocalCartesianUTM", "LocalCartesian", "TransverseMercator", "Local", "local"]
    mgrs_grid: str = ""
    map_origin: _Origin | None = None
    scale_factor: float = Field(default=UTM_SCALE_FACTOR, gt=0.5, lt=2)


def read_projector_info(map_path: Path, node_deg: LatLon | None) -> Georeference | None:
    """Return the projection stated beside `map_path`, or None if there is no such file or its type is `Local`.

    `node_deg` is the position of one of the map's nodes, if it has any in degrees.
    """
    path = map_path.with_name(FILE_NAME)
    if not path.exists():
        return None
    try:
        return _build_georeference(_ProjectorInfo.model_validate(parse_yaml(read_small_file(path))), node_deg)
    except ValidationError as error:
        raise InputError(f"{path}: {format_validation_error(error)}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _build_georeference(info: _ProjectorInfo, node_deg: LatLon | None) -> Georeference | None:
    if info.projector_type in ("Local", "local"):
        return None
    if info.projector_type == "MGRS":
        georeference = Georeference.from_mgrs_grid(info.mgrs_grid)
        if node_deg is None:
            return georeference
        # Autoware loads each node into the square that contains it, whichever square `mgrs_grid` names.
        offset_m = georeference.to_metres(np.array([[*node_deg, 0.0]]))[0, :2] - MGRS_SQUARE_M / 2
        is_near_square = np.abs(offset_m).max() < 0.55 * MGRS_SQUARE_M
        return georeference if is_near_square else Georeference.from_mgrs(node_deg)
    if info.map_origin is None:
        raise InputError(f"projector_type {info.projector_type} needs map_origin, with latitude and longitude")
    origin_deg = (info.map_origin.latitude, info.map_origin.longitude)
    if info.projector_type == "TransverseMercator":
        return Georeference.from_transverse_mercator(origin_deg, info.scale_factor)
    if info.projector_type == "LocalCartesian":
        return Georeference.from_tangent_plane(origin_deg)
    return Georeference.from_origin(origin_deg)
