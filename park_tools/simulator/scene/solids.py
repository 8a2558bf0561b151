"""Solids that stand on the floor. Each is a stack of horizontal rings, wrapped in a texture."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Image
from park_core.geometry import build_rectangle, compute_lengths
from park_core.pose import Pose
from park_tools.simulator.scene.canvas import Canvas, Colour, generate_noise, sample_grey

TEXTURE_SHAPE = (64, 256)  # rows run up the solid; columns run from its front to its back, along either side
RING_POINTS = 32
MAX_LOW_HEIGHT_M = 0.2  # of a wheel stop or a kerb
CAR_COLOURS = np.array(
    [(235, 235, 235), (22, 20, 20), (150, 148, 145), (70, 66, 62), (40, 35, 170), (140, 70, 30), (90, 120, 150)]
)
CAR_COLOUR_PROBABILITIES = (0.27, 0.28, 0.14, 0.12, 0.07, 0.07, 0.05)
HAZARD_COLOURS = ((20, 20, 20), (30, 195, 225))


@dataclass(frozen=True, eq=False)
class Solid:
    """A mesh in metres. Builders return it at the origin, facing along x."""

    rings: Floats  # (levels, RING_POINTS + 1, 3): closed, counter-clockwise from the front
    texture: Image  # (*TEXTURE_SHAPE, 3)
    gloss: float = 0.0
    has_floor_top: bool = False  # its top shows the floor's image, as a raised pavement or a lawn does

    def move_to(self, centre: Floats, yaw: float = 0.0) -> "Solid":
        """Return the solid rotated by `yaw`, then translated by `centre` (2,)."""
        return replace(self, rings=Pose.planar(centre[0], centre[1], yaw).apply(self.rings))

    @property
    def height_m(self) -> float:
        """The height of its highest point."""
        return float(self.rings[..., 2].max())

    @property
    def footprint(self) -> Floats:
        """The ring (RING_POINTS + 1, 2) with the longest perimeter."""
        return np.asarray(self.rings[compute_lengths(np.diff(self.rings, axis=1)).sum(axis=1).argmax(), :, :2])

    @property
    def texture_pixels(self) -> Floats:
        """The texture's column and row (levels, RING_POINTS + 1, 2) for each vertex."""
        arc_lengths = np.concatenate([[0], compute_lengths(np.diff(self.footprint, axis=0)).cumsum()])
        columns = (1 - np.abs(2 * arc_lengths / arc_lengths[-1] - 1)) * (TEXTURE_SHAPE[1] - 1)
        rows = self.rings[..., 2] / self.height_m * (TEXTURE_SHAPE[0] - 1)
        return np.dstack(np.broadcast_arrays(columns, rows))


def build_rings(levels: list[tuple[float, float, float]], exponent: float) -> Floats:
    """Return a superellipse with `exponent` for each (height, length, width) in `levels`, and a flat top."""
    angles = np.linspace(0, 2 * np.pi, RING_POINTS + 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    shape = circle / np.linalg.norm(circle, ord=exponent, axis=1, keepdims=True) / 2
    closed = [*levels, (levels[-1][0], 0.0, 0.0)]
    return np.array([np.column_stack([shape * size, np.full(len(shape), height)]) for height, *size in closed])


def join_rings(parts: list[tuple[Floats, tuple[float, float]]]) -> Floats:
    """Return the rings of one solid made of `parts`, each given as its rings and its offset (x, y).

    Every part starts and ends with a ring of zero size, so the faces between two parts have no area.
    """
    closed = [np.concatenate([rings[:1] * (0, 0, 1), rings]) + np.array([*offset, 0]) for rings, offset in parts]
    return np.concatenate(closed)


def create_texture(colour: Colour, half_perimeter_m: float, height_m: float) -> Canvas:
    """Return a texture of one `colour`, on which x runs around the solid and y runs up it."""
    image = np.full((*TEXTURE_SHAPE, 3), np.clip(colour, 0, 255), np.uint8)
    return Canvas(image, (0, 0), np.array(TEXTURE_SHAPE[::-1]) / (half_perimeter_m, height_m))


def add_mottling(solid: Solid, strength: float, random: Generator) -> Solid:
    """Return `solid` with reflections or dirt of a random grain, and of a relative `strength`, on its texture."""
    noise = np.sin(generate_noise(TEXTURE_SHAPE, random.uniform(3, 25), random) * random.uniform(1, 5))[..., None]
    texture = solid.texture * (1 + strength * noise) + 60 * strength * np.maximum(noise, 0) ** 4
    return replace(solid, texture=texture.clip(0, 255).astype(np.uint8))


def build_car(length_m: float, random: Generator) -> Solid:
    """Return a car with a random width, height, colour and trim."""
    width_m, height_m, sill_m = random.uniform(1.68, 1.92), random.uniform(1.4, 1.8), random.uniform(0.16, 0.28)
    levels = [
        (0.0, length_m - 1.1, width_m - 0.08),
        (sill_m, length_m - 0.9, width_m - 0.05),
        (sill_m + 0.02, length_m - 0.14, width_m - 0.04),
        (0.52, length_m, width_m),
        (0.78, length_m - 0.2, width_m),
        (0.98, length_m - 1.2, width_m - 0.12),
        (height_m, length_m - 2.6, width_m - 0.5),
    ]
    rings = build_rings(levels, random.uniform(4.5, 9))
    side_m = float(compute_lengths(np.diff(rings[3], axis=0)).sum()) / 2  # half of the perimeter
    colour = random.choice(CAR_COLOURS, p=CAR_COLOUR_PROBABILITIES) * random.uniform(0.8, 1.05)
    texture = create_texture(colour, side_m, height_m)
    dark, chrome = sample_grey(8, 35, random), sample_grey(110, 220, random)
    texture.draw_line((0, 0), (side_m, 0), 2 * sill_m + random.uniform(0.02, 0.2), dark)
    texture.draw_line((0, height_m - 0.25), (side_m, height_m - 0.25), 0.36, dark + 15)
    for axle in (width_m / 2 + 0.62, side_m - width_m / 2 - 0.62):
        texture.fill_ellipse((axle, 0.32), (0.39, 0.39), dark)
        texture.fill_ellipse((axle, 0.32), (0.22, 0.22), chrome * 0.4)
        for angle in np.linspace(0, 2 * np.pi, 6):
            texture.draw_line((axle, 0.32), (axle + 0.22 * np.cos(angle), 0.32 + 0.22 * np.sin(angle)), 0.05, chrome)
    plate_colour = random.choice(np.array([(170, 70, 20), (225, 225, 225), (40, 190, 220)]))
    for end, sign, lamp_colour in ((0, 1, chrome), (side_m, -1, (30, 25, 150))):
        for trim_height_m in random.uniform(0.3, 0.72, 3):
            trim_end = end + sign * random.uniform(0.3, 0.8)
            trim_width_m = random.uniform(0.03, 0.2)
            trim_colour = dark if random.random() < 0.75 else chrome
            texture.draw_line((end, trim_height_m), (trim_end, trim_height_m), trim_width_m, trim_colour)
        texture.fill_ellipse((end + sign * 0.72, 0.72), random.uniform((0.12, 0.04), (0.28, 0.09)), lamp_colour)
        texture.draw_line((end, 0.44), (end + sign * 0.22, 0.44), 0.13, plate_colour)
    return Solid(rings, texture.image, gloss=random.uniform(0.08, 0.4))


def build_block(size: tuple[float, float, float], colour: Colour, random: Generator, mottle: float = 0.03) -> Solid:
    """Return a cuboid of `size` (x, y, z). `mottle` is the relative standard deviation of its colour."""
    texture = create_texture(colour, 1, 1).image * (1 + mottle * generate_noise(TEXTURE_SHAPE, 2, random))[..., None]
    levels = [(height, size[0], size[1]) for height in (0.0, size[2])]
    return Solid(build_rings(levels, np.inf), texture.clip(0, 255).astype(np.uint8))


def build_pillar(side_m: float, height_m: float, random: Generator) -> Solid:
    """Return a square or round pillar with a painted base, and often with striped corner guards."""
    texture = create_texture(sample_grey(130, 235, random), 2 * side_m, height_m)
    base_m = random.choice([0.25, random.uniform(0.2, 2.4)])
    texture.draw_line((0, 0), (2 * side_m, 0), base_m, random.uniform(20, 190, 3))
    if random.random() < 0.6:
        for corner in (side_m / 2, 1.5 * side_m):
            for band in range(8):
                guard = build_rectangle(np.array([corner, 0.2 + band * 0.11]), (0.16, 0.11))
                texture.fill_polygon(guard, HAZARD_COLOURS[band % 2])
    exponent = np.inf if random.random() < 0.85 else 2
    return Solid(build_rings([(0.0, side_m, side_m), (height_m, side_m, side_m)], exponent), texture.image)


def build_wall(length_m: float, thickness_m: float, height_m: float, random: Generator) -> Solid:
    """Return a wall along x, with a random painted base, doors and signs."""
    side_m = length_m + thickness_m
    texture = create_texture(sample_grey(70, 235, random), side_m, height_m)
    for band_m in sorted(random.uniform(0.1, 2.2, random.integers(0, 3)), reverse=True):
        colour = sample_grey(40, 180, random, random.choice([0.03, 0.3]))
        texture.draw_line((0, 0), (side_m, 0), band_m, colour)
    for _ in range(random.poisson(length_m / 6)):
        centre = random.uniform((0, 0.2), (side_m, 1.2))
        size = random.uniform(0.1, 1.2), random.uniform(0.2, 2.0)
        texture.fill_polygon(build_rectangle(centre, size), sample_grey(30, 220, random, 0.3))
    return Solid(build_rings([(0.0, length_m, thickness_m), (height_m, length_m, thickness_m)], np.inf), texture.image)
