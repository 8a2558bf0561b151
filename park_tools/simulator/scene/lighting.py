"""Stains, uneven light and shadows, which are multiplied into the floor's image over its paint."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats
from park_core.geometry import compute_heading_vector
from park_tools.simulator.scene.canvas import Canvas, generate_noise, sample_grey
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Layout
from park_tools.simulator.scene.solids import Solid


@dataclass(frozen=True, eq=False)
class Sunlight:
    """Direct light, which casts hard shadows."""

    shadow_per_m: Floats  # (2,) how far a point's shadow lies from its foot, per metre of its height
    shadow_gain: Floats  # (3,) BGR brightness of shadowed ground, relative to lit ground

    @classmethod
    def sample_random(cls, random: Generator) -> "Sunlight":
        """Return sunlight from a random direction, with slightly blue shadows."""
        shadow_per_m = compute_heading_vector(random.uniform(0, 2 * np.pi)) * random.uniform(0.3, 2.2)
        return cls(shadow_per_m, random.uniform(0.22, 0.62) * (1 + random.uniform(0, 0.2) * np.array([1, 0, -1])))

    def project_shadow(self, points: Floats) -> Floats:
        """Return the convex outline (N, 2) of the shadow of `points` (..., 3)."""
        shadows = points[..., :2] + points[..., 2:] * self.shadow_per_m
        return np.asarray(cv2.convexHull(shadows.reshape(-1, 2).astype(np.float32))[:, 0], float)


def apply_diffuse_light(floor: Canvas, solids: Sequence[Solid], conditions: Conditions, random: Generator) -> None:
    """Add grain, stains, uneven light, snow and the soft shadows under `solids` to `floor`."""
    shadows = floor.create_layer()
    offset = random.normal(0, 0.05 if conditions.indoors else 0.3, 2)
    for solid in solids:
        shadows.fill_polygon(solid.footprint)
        shadows.fill_polygon(solid.footprint + offset, (170,))
    shape = floor.image.shape[:2]
    gain = 1 + random.uniform(0.02, 0.13) * generate_noise(shape, 150, random)
    gain += random.uniform(0.01, 0.05) * generate_noise(shape, 20, random)
    gain += random.uniform(0.01, 0.07) * generate_noise(shape, 2, random)
    if conditions.light == "rain" or (not conditions.plain and random.random() < 0.15):  # puddles or oil
        stains = generate_noise(shape, int(random.choice([25, 70, 120, 250])), random)
        stains += 0.25 * generate_noise(shape, 10, random) - np.float32(random.uniform(0, 1.4))
        gain *= 1 - np.clip(stains * 8, 0, 1) * np.float32(random.uniform(0.2, 0.6))
    if conditions.light == "night":
        gain *= np.exp(0.45 * generate_noise(shape, 170, random)) * random.uniform(0.35, 0.6)
    if conditions.light == "snow":
        snow = generate_noise(shape, 30, random) + 0.5 * generate_noise(shape, 6, random) - 1.1
        floor.blend_colour(np.clip(snow * 600, 0, 255).astype(np.uint8), sample_grey(190, 235, random))
    blur_px = int(random.integers(3, 22))
    gain *= 1 - cv2.blur(shadows.image, (blur_px, blur_px)) * np.float32(random.uniform(0.6, 0.9) / 255)
    floor.image = cv2.multiply(floor.image, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def apply_bay_stains(floor: Canvas, layout: Layout, random: Generator) -> None:
    """Darken `floor` with oil stains and tyre marks inside the bays."""
    stains = floor.create_layer()
    for bay in layout.bays:
        first, second, _, rear = bay.outline.corners[:, :2]
        basis = np.array([second - first, rear - first])
        for _ in range(random.poisson(2.5)):
            centre = first + random.uniform((0.2, 0.05), (0.8, 0.9)) @ basis
            stains.fill_ellipse(centre, random.uniform(0.2, 0.8, 2) ** 2.5, (random.uniform(40, 255),))
        if random.random() < 0.3:
            for across in (0.2, 0.8):
                start, end = first + np.array([(across, -0.2), (across, 0.8)]) @ basis
                stains.draw_line(start, end, 0.2, (70,))
    blur_px = int(random.integers(2, 12))
    strength = np.clip(random.uniform(0.2, 0.6) + 0.2 * generate_noise(stains.image.shape, 5, random), 0, 1)
    floor.blend_colour((cv2.blur(stains.image, (blur_px, blur_px)) * strength).astype(np.uint8), (15, 15, 15))


def apply_sunlight(floor: Canvas, solids: Sequence[Solid], sunlight: Sunlight, random: Generator) -> None:
    """Brighten `floor`, except in the shadows of `solids` and, at random, of trees."""
    shadows = floor.create_layer()
    for solid in solids:
        if not solid.has_floor_top:
            shadows.fill_polygon(sunlight.project_shadow(solid.rings))
    coverage = shadows.image.astype(np.float32) / 255
    if random.random() < 0.5:
        foliage = generate_noise(coverage.shape, random.uniform(80, 260), random) - np.float32(random.uniform(0, 1))
        foliage += random.uniform(0.1, 0.7) * generate_noise(coverage.shape, random.uniform(6, 20), random)
        coverage = np.maximum(coverage, np.clip(foliage * 6, 0, 1))
    blur_px = int(random.integers(1, 5))
    blurred = cv2.blur(coverage, (blur_px, blur_px))
    lit_gain = random.uniform(1.1, 1.6)
    gains = [lit_gain * (1 + blurred * (gain - 1)) for gain in sunlight.shadow_gain.tolist()]
    floor.image = cv2.multiply(floor.image, cv2.merge(gains), dtype=cv2.CV_8U)
