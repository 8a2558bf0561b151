"""The site file's mosaic: images of the ground, in tiles that coincide with those of the free-space grid."""

import sqlite3

import cv2
import numpy as np

from park_core.arrays import Image
from park_core.free_space import CELL_M, TILE_CELLS, TileKey
from park_io.site_map.free_space_tiles import MAX_TILE_COUNT
from park_io.site_map.schema import has_table

TILE_SIDE_M = TILE_CELLS * CELL_M
MOSAIC_TILE_PX = 320
WEBP_QUALITY = 80


class MosaicTable:
    """The table `mosaic`. A tile is a WebP image with x to the right and y up, transparent where nothing was seen."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def list_keys(self) -> list[TileKey]:
        """Return the keys of the newest `MAX_TILE_COUNT` tiles."""
        if not has_table(self._database, "mosaic"):
            return []
        query = "SELECT floor, x, y FROM mosaic ORDER BY stamp_ns DESC LIMIT ?"
        return self._database.execute(query, [MAX_TILE_COUNT]).fetchall()

    def read_tile(self, key: TileKey) -> tuple[int, bytes] | None:
        """Return a tile's stamp and WebP file, or None if it is missing."""
        query = """
            SELECT CAST(stamp_ns AS INTEGER), CAST(image AS BLOB) FROM mosaic WHERE floor = ? AND x = ? AND y = ?"""
        row: tuple[int, bytes] | None = self._database.execute(query, key).fetchone()
        return row

    def merge_tile(self, key: TileKey, image: Image, stamp_ns: int) -> None:
        """Merge the BGRA `image` into the stored tile. Where both show the ground, the newer one is kept."""
        stored_ns, content = self.read_tile(key) or (0, b"")
        stored = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED) if content else None
        if stored is not None and stored.shape[:2] == image.shape[:2]:
            stored = cv2.cvtColor(stored, cv2.COLOR_BGR2BGRA) if stored.shape[2] == 3 else stored  # fully opaque
            older, newer = (stored, image) if stored_ns <= stamp_ns else (image, stored)
            alpha = newer[..., 3:]
            is_opaque = alpha > 0
            merged = np.where(is_opaque, newer, older)
            image = np.asarray(merged, np.uint8)
        content = cv2.imencode(".webp", image, [cv2.IMWRITE_WEBP_QUALITY, WEBP_QUALITY])[1].tobytes()
        self._database.execute("REPLACE INTO mosaic VALUES (?, ?, ?, ?, ?)", [*key, max(stamp_ns, stored_ns), content])
