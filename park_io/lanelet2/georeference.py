"""Converts between a map frame's metres and WGS84 coordinates, with the projections that Autoware has."""

import re
from dataclasses import dataclass

import numpy as np
from pyproj import Transformer

from park_core.arrays import Floats
from park_core.errors import InputError

MGRS_SQUARE_M = 100_000
MGRS_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"  # without I and O
MGRS_ROW_COUNT = 20  # row letters repeat after this many squares
UTM_SCALE_FACTOR = 0.9996

type LatLon = tuple[float, float]  # in degrees


@dataclass(frozen=True, eq=False)
class Georeference:
    """A projection and a plane similarity. As complex numbers, projected = `rotation` * (x + iy) + `translation`."""

    projection: Transformer  # from longitude, latitude and elevation to metres
    translation: complex = 0
    rotation: complex = 1

    @classmethod
    def from_origin(cls, origin_deg: LatLon) -> "Georeference":
        """Build Autoware's `LocalCartesianUTM`: UTM coordinates minus those of `origin_deg`."""
        projection = _build_utm_projection(_compute_utm_zone(origin_deg), is_south=origin_deg[0] < 0)
        return cls(projection, complex(*projection.transform(origin_deg[1], origin_deg[0])))

    @classmethod
    def from_transverse_mercator(cls, origin_deg: LatLon, scale_factor: float) -> "Georeference":
        """Build Autoware's `TransverseMercator`, whose central meridian passes through `origin_deg`."""
        latitude, longitude = origin_deg
        definition = f"+proj=tmerc +lat_0={latitude} +lon_0={longitude} +k_0={scale_factor} +ellps=WGS84"
        return cls(Transformer.from_pipeline(definition))

    @classmethod
    def from_tangent_plane(cls, origin_deg: LatLon) -> "Georeference":
        """Build Autoware's `LocalCartesian`: east, north and up from `origin_deg` on the ellipsoid."""
        latitude, longitude = origin_deg
        topocentric = f"+proj=topocentric +lat_0={latitude} +lon_0={longitude} +h_0=0 +ellps=WGS84"
        return cls(Transformer.from_pipeline(f"+proj=pipeline +step +proj=cart +ellps=WGS84 +step {topocentric}"))

    @classmethod
    def from_mgrs(cls, position_deg: LatLon) -> "Georeference":
        """Build Autoware's `MGRS` for the 100 km square that contains `position_deg`."""
        local = cls.from_origin(position_deg)
        square = complex(local.translation.real // MGRS_SQUARE_M, local.translation.imag // MGRS_SQUARE_M)
        return cls(local.projection, square * MGRS_SQUARE_M)

    @classmethod
    def from_mgrs_grid(cls, grid: str) -> "Georeference":
        """Build Autoware's `MGRS` for the 100 km square named `grid`, such as 54SUE."""
        match = re.fullmatch(r"(0?[1-9]|[1-5]\d|60)([C-HJ-NP-X])([A-HJ-NP-Z])([A-HJ-NP-V])", grid.upper())
        if not match:
            raise InputError(f"mgrs_grid is '{grid}'; expected a 100 km square such as 54SUE")
        zone = int(match[1])
        band_index, column_index, row_index = map(MGRS_LETTERS.index, match.groups()[1:])
        band_latitude = 8 * (band_index - MGRS_LETTERS.index("N")) + 4
        projection = _build_utm_projection(zone, is_south=band_latitude < 0)
        band_row = projection.transform(6 * zone - 183, band_latitude)[1] / MGRS_SQUARE_M
        row = row_index - 5 if zone % 2 == 0 else row_index  # even zones start at the letter F
        row += MGRS_ROW_COUNT * round((band_row - row) / MGRS_ROW_COUNT)
        return cls(projection, complex(column_index % 8 + 1, row) * MGRS_SQUARE_M)

    @classmethod
    def from_correspondences(cls, points: Floats, geodetic: Floats) -> "Georeference":
        """Fit a similarity from `points` (N, 2 or 3) to the UTM coordinates of `geodetic` (N, 3)."""
        utm = cls(cls.from_origin((float(geodetic[0, 0]), float(geodetic[0, 1]))).projection)
        source = points[:, :2] @ (1, 1j)
        target = utm.to_metres(geodetic)[:, :2] @ (1, 1j)
        centred = source - source.mean()
        rotation = np.vdot(centred, target - target.mean()) / np.vdot(centred, centred) if centred.any() else 1
        return cls(utm.projection, complex(target.mean() - rotation * source.mean()), complex(rotation))

    def to_degrees(self, points: Floats) -> Floats:
        """Convert `points` (N, 3) in the map frame to latitude, longitude and elevation, (N, 3)."""
        projected = points[:, :2] @ (1, 1j) * self.rotation + self.translation
        longitudes, latitudes, elevations = self.projection.transform(
            projected.real, projected.imag, points[:, 2], direction="INVERSE"
        )
        return np.column_stack([latitudes, longitudes, elevations])

    def to_metres(self, geodetic: Floats) -> Floats:
        """Convert latitude, longitude and elevation `geodetic` (N, 3) to points (N, 3) in the map frame."""
        eastings, northings, heights = self.projection.transform(geodetic[:, 1], geodetic[:, 0], geodetic[:, 2])
        with np.errstate(invalid="ignore"):  # an invalid position projects to infinity, which callers refuse
            points = (eastings + 1j * northings - self.translation) / self.rotation
        return np.column_stack([points.real, points.imag, heights])


def _compute_utm_zone(position_deg: LatLon) -> int:
    latitude, longitude = position_deg
    if 56 <= latitude < 64 and 3 <= longitude < 6:  # UTM widens zone 32 over Norway's coast
        return 32
    if latitude >= 72 and 0 <= longitude < 42:  # and has only odd zones over Svalbard
        return 31 + 2 * int((longitude + 3) // 12)
    return (int(longitude // 6) + 30) % 60 + 1


def _build_utm_projection(zone: int, is_south: bool) -> Transformer:
    hemisphere = " +south" if is_south else ""
    return Transformer.from_pipeline(f"+proj=utm +zone={zone} +ellps=WGS84{hemisphere}")
