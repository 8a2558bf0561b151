"""Draws random masks of what lies on a car park's ground, or in front of it, without occupying a slot.

A mask is (MASK_PX, MASK_PX) of uint8, and covers a crop: the slot spans the pixels from 8 to 56.
"""

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Image

MASK_PX = 64
WHITE = (255,)


def draw_borders(random: Generator) -> Image:
    """Return lines or kerbs along some sides of the slot."""
    mask = _create_mask()
    thickness = int(random.integers(1, 7))
    for position in random.normal((8, 56), 3):
        if random.random() < 0.8:
            ends = [(position + random.normal(0, 2), row) for row in random.normal((2, 62), 8)]
            _draw_polyline(mask, np.array(ends), thickness)
        if random.random() < 0.35:
            ends = [(column, position + random.normal(0, 2)) for column in (0, MASK_PX)]
            _draw_polyline(mask, np.array(ends), int(random.integers(1, 9)))
    return mask if random.random() < 0.7 else mask.T


def draw_symbols(random: Generator) -> Image:
    """Return painted text, hatching or a wheel stop."""
    mask = _create_mask()
    kind = random.choice(["text", "hatching", "wheel stop"], p=[0.65, 0.15, 0.2])
    if kind == "text":
        for _ in range(random.integers(1, 3)):
            text = "".join(random.choice([*"PB2R&8EVA5X1"], random.integers(1, 7)))
            size = random.uniform(0.2, 1.5 / len(text) + 0.1)
            origin = random.integers((8, 20), (30, 58)).tolist()
            cv2.putText(mask, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, WHITE, int(random.integers(1, 3)))
    elif kind == "hatching":
        slope_px = random.uniform(-40, 40)
        for row in range(-40, 104, int(random.integers(7, 18))):
            _draw_polyline(mask, np.array([(8, row), (56, row + slope_px)]), 1)
    else:
        ends = random.normal([(17, 0), (47, 0)], 1) + np.array([0, random.choice([13, 51])])
        _draw_polyline(mask, ends, int(random.integers(2, 5)))
    return mask if random.random() < 0.8 else mask.T


def draw_spots(random: Generator) -> Image:
    """Return a few drains, manholes, cracks, oil stains or fallen leaves."""
    mask = _create_mask()
    for kind in random.choice(["drain", "manhole", "crack", "speckles"], random.integers(1, 4)):
        centre = random.uniform(4, 60, 2)
        box = centre.tolist(), random.uniform(3, (14, 9)).tolist(), random.normal(0, 20)
        if kind == "drain":
            cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), WHITE)
        elif kind == "manhole":
            cv2.ellipse(mask, box, WHITE, -1)
        elif kind == "crack":
            _draw_polyline(mask, centre + random.normal(random.normal(0, 3, 2), 2, (8, 2)).cumsum(axis=0), 1)
        else:
            for point in random.normal(centre, random.uniform(2, 14), (random.integers(3, 25), 2)):
                cv2.circle(mask, point.astype(int).tolist(), int(random.integers(0, 2)), WHITE, -1)
    return mask


def draw_patches(random: Generator) -> Image:
    """Return irregular regions, such as puddles, stains, snow or the shadow of foliage."""
    field = _sample_fractal_noise(random)
    opacity = (field - random.uniform(0, 1)) * random.choice([0.7, 2, 6]) + 0.5
    return np.asarray(255 * opacity.clip(0, 1), np.uint8)


def draw_shadows(random: Generator) -> Image:
    """Return the shadow of a building, a pole, a neighbouring car or a tree, or the sunlight between shadows."""
    if random.random() < 0.3:
        return draw_patches(random)
    mask = _create_mask()
    for _ in range(random.integers(1, 3)):
        size = random.uniform(40, 160), random.choice([random.uniform(2, 14), random.uniform(14, 70)])
        cv2.ellipse(mask, (random.uniform(-10, 74, 2).tolist(), size, random.uniform(0, 180)), WHITE, -1)
    mask = cv2.GaussianBlur(mask, (0, 0), random.uniform(0.4, 2))
    return mask if random.random() < 0.7 else cv2.bitwise_not(mask)


def draw_pole(random: Generator) -> Image:
    """Return a pole or a cable across the crop, or a pole that ends in a lamp or a sign."""
    mask = _create_mask()
    point = random.uniform(8, 56, 2)
    angle = random.uniform(0, 2 * np.pi)
    offset = 2 * MASK_PX * np.array([np.cos(angle), np.sin(angle)])
    has_head = random.random() < 0.5
    _draw_polyline(mask, np.array([point if has_head else point - offset, point + offset]), int(random.integers(1, 4)))
    if has_head:
        cv2.ellipse(mask, (point.tolist(), random.uniform(5, 16, 2).tolist(), random.uniform(0, 180)), WHITE, -1)
    return mask


def draw_texture(random: Generator) -> Image:
    """Return the pattern of pavers, gravel or worn asphalt, around a level of 128."""
    if random.random() < 0.4:
        field = _sample_fractal_noise(random)
    else:
        cells = random.normal(0, 0.7, random.integers(10, 56, 2).tolist())
        parity = np.indices(cells.shape) % 2
        cells += np.tensordot(random.uniform(0, 1.2, 2), parity - 0.5, 1)
        cells += (parity.sum(axis=0) % 2 - 0.5) * random.uniform(0, 2)
        field = np.asarray(cv2.resize(cells, (MASK_PX, MASK_PX), interpolation=cv2.INTER_CUBIC))
    return np.asarray((128 + 45 * field).clip(0, 255), np.uint8)


def _create_mask() -> Image:
    return np.zeros((MASK_PX, MASK_PX), np.uint8)


def _draw_polyline(mask: Image, points: Floats, thickness: int) -> None:
    cv2.polylines(mask, [points.round().astype(np.int32)], False, WHITE, thickness, cv2.LINE_AA)


def _sample_fractal_noise(random: Generator) -> Floats:
    """Return a field (MASK_PX, MASK_PX) with unit variance and detail at several scales."""
    field = np.zeros((MASK_PX, MASK_PX))
    persistence = random.uniform(0.4, 1)
    for octave in range(4):
        cells = random.normal(0, persistence**octave, (random.integers(2, 6, 2) << octave).tolist())
        field += cv2.resize(cells, field.shape, interpolation=cv2.INTER_CUBIC)
    return np.asarray((field - field.mean()) / field.std())
