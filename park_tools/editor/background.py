"""The images under a site's slots: its mosaic, which a replay stores, and its free-space grid."""

from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import Image
from park_core.free_space import FREE, OBSTACLE, FreeSpaceGrid, TileKey
from park_io.site_map import (
    MOSAIC_TILE_PX,
    TILE_SIDE_M,
    SiteFile,
    convert_database_errors,
    is_site_file,
    read_any_free_space,
)
from park_pipeline.drive_record import DriveRecord, KeptView
from park_tools.editor.interface import Document, EncodedImage
from park_tools.report.mosaic import Mosaic, build_mosaic

FREE_BGRA = (110, 100, 95, 255)
OBSTACLE_BGRA = (0, 190, 230, 255)


class Background:
    """The tiles of a site file or a `slots.json`, as images with x to the right and y up."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._free_space = {_format_name("free_space", tile.tile_key): tile for tile in read_any_free_space(path)}
        self._mosaic_keys: dict[str, TileKey] = {}
        if is_site_file(path):
            with closing(SiteFile(path)) as site, convert_database_errors(path):
                self._mosaic_keys = {_format_name("mosaic", key): key for key in site.mosaic.list_keys()}

    def build_document(self) -> Document:
        """Return the tiles' side, and each tile's name and key in drawing order."""
        keys = {name: tile.tile_key for name, tile in self._free_space.items()} | self._mosaic_keys
        tiles = [{"name": name, "floor": floor, "x": x, "y": y} for name, (floor, x, y) in keys.items()]
        return {"tile_side_m": TILE_SIDE_M, "tiles": tiles, "has_mosaic": bool(self._mosaic_keys)}

    def get_image(self, name: str) -> EncodedImage | None:
        """Return the tile called `name`, or None."""
        if name in self._free_space:
            return _draw_free_space(self._free_space[name]), "image/png"
        if name not in self._mosaic_keys:
            return None
        with closing(SiteFile(self._path)) as site, convert_database_errors(self._path):
            row = site.mosaic.read_tile(self._mosaic_keys[name])
        return (row[1], "image/webp") if row else None


def build_mosaic_tiles(record: DriveRecord) -> Iterator[tuple[TileKey, Image]]:
    """Yield the key and the BGRA image of each tile in which the drive `record` has seen ground."""
    views_by_floor: dict[int, list[KeptView]] = {}
    for view in record.kept.items:
        if view.jpeg:
            floor = round(float(view.observation.viewpoint.position[2]) / record.settings.mapper.floor_height_m)
            views_by_floor.setdefault(floor, []).append(view)
    for floor, views in views_by_floor.items():
        yield from cut_mosaic(build_mosaic(views, record.settings.vehicle), floor)


def cut_mosaic(mosaic: Mosaic, floor: int) -> Iterator[tuple[TileKey, Image]]:
    """Yield the key and the BGRA image of each tile that `mosaic` covers. Its black pixels become transparent."""
    (left_m, top_m), (right_m, bottom_m) = mosaic.corners.tolist()
    pixels_per_m = mosaic.image.shape[1] / (right_m - left_m)
    scale = pixels_per_m * TILE_SIDE_M / MOSAIC_TILE_PX  # mosaic pixels per tile pixel
    is_seen = cv2.bitwise_not(cv2.inRange(mosaic.image, np.zeros(3), np.zeros(3)))
    image = np.dstack([mosaic.image, is_seen])
    columns = range(int(left_m // TILE_SIDE_M), int(right_m // TILE_SIDE_M) + 1)
    rows = range(int(bottom_m // TILE_SIDE_M), int(top_m // TILE_SIDE_M) + 1)
    for x, y in product(columns, rows):
        offsets_px = np.array([x * TILE_SIDE_M - left_m, top_m - (y + 1) * TILE_SIDE_M]) * pixels_per_m
        to_mosaic = np.column_stack([np.eye(2) * scale, offsets_px + (scale - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        tile = np.asarray(cv2.warpAffine(image, to_mosaic, (MOSAIC_TILE_PX, MOSAIC_TILE_PX), flags=flags), np.uint8)
        tile[tile[..., 3] < 255] = 0  # a pixel that is blended with unseen ground is too dark
        if tile.any():
            yield (floor, x, y), tile


def _format_name(kind: str, key: TileKey) -> str:
    return "_".join([kind, *map(str, key)])


def _draw_free_space(tile: FreeSpaceGrid) -> bytes:
    image = np.zeros((*tile.cells.shape, 4), np.uint8)
    image[tile.cells == FREE] = FREE_BGRA
    image[tile.cells == OBSTACLE] = OBSTACLE_BGRA
    return cv2.imencode(".png", image[::-1])[1].tobytes()
