"""Plane geometry on arrays whose last axis is (x, y)."""

import numpy as np

from park_core.arrays import Floats

LEFT_ROTATION_SIGNS = np.array([-1.0, 1.0])


def compute_lengths(vectors: Floats) -> Floats:
    """Return the length (...) in the xy plane of `vectors` (..., 2 or more)."""
    x, y = vectors[..., 0], vectors[..., 1]
    lengths: Floats = np.hypot(x, y)
    return np.asarray(lengths)


def normalise_vectors(vectors: Floats) -> Floats:
    """Scale `vectors` (..., 2) to unit length. A zero vector stays zero."""
    return vectors / np.maximum(compute_lengths(vectors), 1e-12)[..., None]


def rotate_left(vectors: Floats) -> Floats:
    """Rotate `vectors` (..., 2) by 90 degrees, from x toward y."""
    return np.asarray(vectors[..., ::-1] * LEFT_ROTATION_SIGNS)


def compute_heading_vector(yaw: float) -> Floats:
    """Return the unit vector (2,) at `yaw` radians from the x axis."""
    return np.array([np.cos(yaw), np.sin(yaw)])


def build_parallelogram(entrance: Floats, reach: Floats) -> Floats:
    """Return a slot's corners (4, D): `entrance` (2, D), then the same points reversed and offset by `reach` (D,)."""
    return np.concatenate([entrance, entrance[::-1] + reach])


def build_rectangle(centre: Floats, size: tuple[float, float], yaw: float = 0.0) -> Floats:
    """Return the counter-clockwise corners (4, 2) of a rectangle at `centre` (2,), with `size[0]` along `yaw`."""
    along = compute_heading_vector(yaw)
    signs = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
    return np.asarray(centre + (signs * size) @ np.array([along, rotate_left(along)]))


def compute_inside_margin(polygon: Floats, points: Floats) -> Floats:
    """Return the distance (...) of `points` (..., 2) inside a convex, counter-clockwise `polygon` (N, 2).

    The distance is negative outside the polygon.
    """
    normals = rotate_left(normalise_vectors(np.roll(polygon, -1, axis=0) - polygon))
    return np.asarray((points @ normals.T - (polygon * normals).sum(axis=1)).min(axis=-1))
