"""The stored form of a tile of the free-space grid, in the site file and in `slots.json`."""

import zlib
from base64 import b64decode, b64encode

import numpy as np
from pydantic import BaseModel, Field, field_serializer, field_validator

from park_core.errors import InputError
from park_core.free_space import CELL_M, FREE, OBSTACLE, TILE_CELLS, UNKNOWN, FreeSpaceGrid
from park_core.slot import MAX_COORDINATE_M

MAX_TILE_INDEX = round(MAX_COORDINATE_M / CELL_M / TILE_CELLS)
MAX_TILE_COUNT = 20_000  # over 3 square kilometres


class TileRecord(BaseModel):
    """A tile whose corner lies at `x` and `y` times its side. `cells` is zlib-compressed int8, in row-major order."""

    floor: int = Field(ge=-100_000, le=100_000)
    x: int = Field(ge=-MAX_TILE_INDEX, le=MAX_TILE_INDEX)
    y: int = Field(ge=-MAX_TILE_INDEX, le=MAX_TILE_INDEX)
    cells: bytes

    @field_validator("cells", mode="before")
    @classmethod
    def decode_cells(cls, value: object) -> object:
        """Decode the Base64 text that JSON holds."""
        return b64decode(value, validate=True) if isinstance(value, str) else value

    @field_serializer("cells", when_used="json")
    def encode_cells(self, cells: bytes) -> str:
        """Return `cells` as Base64 text."""
        return b64encode(cells).decode()

    @classmethod
    def from_tile(cls, tile: FreeSpaceGrid) -> "TileRecord":
        """Return the record of `tile`."""
        floor, x, y = tile.tile_key
        return cls.model_construct(floor=floor, x=x, y=y, cells=zlib.compress(tile.cells.tobytes()))

    def to_tile(self) -> FreeSpaceGrid:
        """Return the tile. Raise `InputError` if `cells` is invalid."""
        name, cell_count = f"the free-space tile ({self.x}, {self.y}) of floor {self.floor}", TILE_CELLS**2
        try:
            cells = np.frombuffer(zlib.decompressobj().decompress(self.cells, cell_count + 1), np.int8)
        except zlib.error as error:
            raise InputError(f"{name} cannot be decompressed: {error}") from error
        if len(cells) != cell_count or not np.isin(cells, (UNKNOWN, FREE, OBSTACLE)).all():
            raise InputError(f"{name} is invalid; expected {cell_count} cells of {UNKNOWN}, {FREE} or {OBSTACLE}")
        return FreeSpaceGrid(self.floor, self.x * TILE_CELLS, self.y * TILE_CELLS, cells.reshape(TILE_CELLS, -1))
