"""Solids smaller than a car that can stand in a bay."""

import numpy as np
from numpy.random import Generator

from park_core.geometry import build_rectangle
from park_tools.simulator.scene.canvas import sample_grey
from park_tools.simulator.scene.solids import HAZARD_COLOURS, Solid, build_rings, create_texture, join_rings


def build_cone(random: Generator) -> Solid:
    """Return a traffic cone with a white band."""
    height_m = random.uniform(0.45, 0.75)
    texture = create_texture((30, random.uniform(40, 120), 220), 1, height_m)
    texture.draw_line((0, height_m / 2), (1, height_m / 2), height_m / 4, (230, 230, 230))
    levels = [(0.0, 0.38, 0.38), (0.04, 0.38, 0.38), (0.05, 0.27, 0.27), (height_m, 0.05, 0.05)]
    return Solid(build_rings(levels, 2.5), texture.image)


def build_parking_lock(random: Generator) -> Solid:
    """Return a raised parking lock."""
    texture = create_texture((30, int(random.choice([40, 190])), 215), 1, 0.42)
    texture.fill_ellipse((0, 0.18), (0.3, 0.1), sample_grey(20, 120, random))
    levels = [(0.0, 0.3, 0.55), (0.07, 0.1, 0.5), (0.42, 0.05, random.uniform(0.1, 0.45))]
    return Solid(build_rings(levels, 6), texture.image)


def build_post(random: Generator) -> Solid:
    """Return a banded bollard on a round base."""
    diameter_m, height_m = random.uniform(0.06, 0.16), random.uniform(0.6, 1.1)
    texture = create_texture(sample_grey(30, 230, random, 0.2), 1, height_m)
    for band_m in np.arange(0.1, height_m, random.uniform(0.2, 0.6)):
        texture.draw_line((0, band_m), (1, band_m), 0.1, random.uniform(10, 230, 3))
    levels = [(0.0, 0.28, 0.28), (0.05, diameter_m, diameter_m), (height_m, diameter_m, diameter_m)]
    return Solid(build_rings(levels, 2), texture.image)


def build_person(random: Generator, stride_m: float = 0.0) -> Solid:
    """Return a person whose feet are `stride_m` apart along x."""
    texture = create_texture(random.uniform(20, 220, 3), 1, 1.75)
    texture.draw_line((0, 0), (1, 0), 1.8, sample_grey(20, 130, random, 0.2))
    texture.draw_line((0, 1.75), (1, 1.75), 0.5, (110, 135, 185))
    leg = build_rings([(0.0, 0.27, 0.11), (0.1, 0.12, 0.11), (0.9, 0.2, 0.19)], 2.5)
    forward = np.dstack([stride_m / 2 * (1 - leg[..., 2] / 0.9), np.zeros((*leg.shape[:2], 2))])
    body = build_rings([(0.85, 0.25, 0.38), (1.45, 0.26, 0.5), (1.5, 0.16, 0.15), (1.75, 0.18, 0.16)], 2.5)
    return Solid(join_rings([(leg + forward, (0, 0.1)), (leg - forward, (0, -0.1)), (body, (0, 0))]), texture.image)


def build_motorcycle(random: Generator) -> Solid:
    """Return a motorcycle or a scooter, about 2 m long along x."""
    length_m, width_m, radius_m = random.uniform(1.7, 2.1), random.uniform(0.3, 0.6), random.uniform(0.22, 0.32)
    texture = create_texture(sample_grey(15, 200, random, random.choice([0.03, 0.4])), 2, 1.15)
    for _ in range(12):
        centre, radii = random.uniform((0, 0.3), (2, 1.1)), random.uniform(0.03, 0.25, 2)
        texture.fill_ellipse(centre, radii, sample_grey(10, int(random.choice([50, 220])), random))
    texture.draw_line((0, 0), (2, 0), random.uniform(0.4, 0.9), sample_grey(10, 40, random))
    profile = ((0.0, 0.3), (0.3, 1.45), (1.0, 2.0), (1.7, 1.45), (2.0, 0.3))
    wheel = build_rings([(height * radius_m, chord * radius_m, 0.12) for height, chord in profile], 4)
    body_levels = [(0.2, 0.7, 0.6 * width_m), (0.6, length_m - 0.2, width_m), (0.85, length_m - 0.5, 0.7 * width_m)]
    handlebar = build_rings([(0.7, 0.3, 0.3), (1.05, 0.15, 0.3), (1.1, 0.08, 0.7), (1.15, 0.08, 0.7)], 3)
    axle_m = length_m / 2 - radius_m
    parts = [(wheel, (axle_m, 0.0)), (wheel, (-axle_m, 0.0)), (build_rings(body_levels, 2.5), (0.0, 0.0))]
    return Solid(join_rings([*parts, (handlebar, (axle_m - 0.2, 0.0))]), texture.image, gloss=0.2)


def build_box(random: Generator) -> Solid:
    """Return a carton, a crate or a bin."""
    length_m, width_m, height_m = random.uniform((0.3, 0.3, 0.3), (0.9, 0.7, 1.0))
    is_cardboard = random.random() < 0.4
    colour = np.array([85, 130, 170]) * random.uniform(0.6, 1.2) if is_cardboard else sample_grey(25, 220, random, 0.3)
    texture = create_texture(colour, 1, 1)
    for _ in range(random.integers(0, 4)):
        size = random.uniform(0.03, 0.4), random.uniform(0.05, 0.6)
        texture.fill_polygon(build_rectangle(random.uniform(0, 1, 2), size), sample_grey(20, 230, random, 0.1))
    levels = [(0.0, length_m, width_m), (height_m, length_m, width_m)]
    return Solid(build_rings(levels, np.inf if random.random() < 0.75 else 2), texture.image)


def build_wheel_stop(random: Generator) -> Solid:
    """Return a wheel stop that lies along y: one bar, or a block for each wheel."""
    depth_m, height_m = random.uniform(0.09, 0.2), random.uniform(0.08, 0.15)
    is_pair = random.random() < 0.55
    length_m = random.uniform(0.45, 0.65) if is_pair else random.uniform(1.5, 2.0)
    style = random.choice(["striped", "dark", "yellow", "concrete"], p=[0.5, 0.17, 0.18, 0.15])
    colours = {
        "yellow": np.array(HAZARD_COLOURS[1]) * random.uniform(0.6, 1.1),
        "concrete": sample_grey(90, 210, random),
    }
    texture = create_texture(colours.get(style, sample_grey(15, 70, random)), 1, 1)
    if style == "striped":
        stripe_count = int(random.integers(2, 4) if is_pair else random.integers(3, 9))
        colour = np.array(HAZARD_COLOURS[1]) * random.uniform(0.5, 1.05) + random.uniform(0, 60) * np.array([1, 0, 0])
        for stripe in (np.arange(stripe_count) + 0.5) / stripe_count:
            texture.draw_line((stripe, random.choice([0, 0.3])), (stripe, 1.1), 0.45 / stripe_count, colour)
    # It is built along x, so that the texture's columns run along its length, and then rotated.
    rings = build_rings([(0.0, length_m, depth_m), (height_m, length_m - 0.05, 0.6 * depth_m)], 8)
    if is_pair:
        offset_m = random.uniform(0.5, 0.75)
        rings = join_rings([(rings, (offset_m, 0.0)), (rings, (-offset_m, 0.0))])
    return Solid(rings, texture.image).move_to(np.zeros(2), np.pi / 2)
