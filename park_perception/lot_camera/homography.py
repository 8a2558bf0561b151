"""The homography between a fixed camera's pixels and the map's ground plane."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
import shapely

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.geometry import compute_lengths, normalise_vectors, rotate_left
from park_core.lot_layout import LotLayout
from park_core.slot import FLOOR_TOLERANCE_M, Outline, Slot

MAX_COORDINATE = 1e8
MAX_RESIDUAL_M = 1.0
MIN_SINGULAR_VALUE_RATIO = 0.02  # below it, points count as collinear
COVERAGE_MARGIN_M = 3.0  # beyond the points' convex hull; slots further out may lie behind a wall
MIN_SLOT_SIDE_M = 1.0
MAX_SLOT_SIDE_M = 20.0
NEIGHBOUR_PROBE_M = 1.5


class GroundHomography:
    """Fitted to `points`, a flat list of pixel u, v and map x, y for four or more points at the height `ground_z_m`."""

    def __init__(self, points: Sequence[float], ground_z_m: float = 0.0) -> None:
        if len(points) < 16 or len(points) % 4:
            raise InputError(f"the points have {len(points)} numbers; expected four or more points of u, v, x and y")
        if not all(abs(value) <= MAX_COORDINATE for value in (*points, ground_z_m)):
            raise InputError(f"the points and their height must be finite, and at most {MAX_COORDINATE:g} in magnitude")
        pixels, positions = np.hsplit(np.reshape(points, (-1, 4)), 2)
        self._origin = positions.mean(axis=0)  # OpenCV fits in float32, which is too coarse for UTM coordinates
        self._ground_z_m = ground_z_m
        self._coverage = shapely.MultiPoint(positions).convex_hull.buffer(COVERAGE_MARGIN_M)
        self._to_ground = _fit_homography(pixels, positions - self._origin)
        if np.linalg.det(self._to_ground) > 0:
            raise InputError("the points mirror the ground; expected v to run down the image, and y to the left of x")
        residuals_m = compute_lengths(self._project_to_ground(pixels) - positions)
        if residuals_m.max() > MAX_RESIDUAL_M:
            raise InputError(
                f"point {residuals_m.argmax() + 1} lies {residuals_m.max():.1f} m from the fitted homography; "
                f"the limit is {MAX_RESIDUAL_M:g} m"
            )

    def compute_outlines(self, layout: LotLayout) -> list[Outline]:
        """Return the outline on the map of each slot in `layout`.

        A slot's entrance is its first side that no slot blocks, preferring one with a neighbouring slot beside it,
        and then a short one.
        """
        quads = self._project_to_ground(layout.quads)
        sides = np.roll(quads, -1, axis=1) - quads
        lengths_m = compute_lengths(sides)
        is_plausible = ((lengths_m >= MIN_SLOT_SIDE_M) & (lengths_m <= MAX_SLOT_SIDE_M)).all(axis=1)
        if not is_plausible.all():
            raise InputError(
                f"the points put slot '{layout.ids[is_plausible.argmin()]}' above the horizon, or give it a side "
                f"outside {MIN_SLOT_SIDE_M:g} to {MAX_SLOT_SIDE_M:g} m"
            )
        midpoints = quads + sides / 2
        normals = rotate_left(normalise_vectors(sides))
        outward = midpoints - quads.mean(axis=1)[:, None]
        projections = (normals * outward).sum(axis=2)
        signs = np.sign(projections)
        probes = midpoints + NEIGHBOUR_PROBE_M * normals * signs[..., None]
        hits, _ = shapely.STRtree(shapely.polygons(quads)).query(shapely.points(probes.reshape(-1, 2)), "intersects")
        is_blocked = np.isin(np.arange(4 * len(quads)), hits).reshape(-1, 4)
        has_neighbour = np.roll(is_blocked, 1, axis=1) | np.roll(is_blocked, -1, axis=1)
        is_long = lengths_m >= lengths_m.mean(axis=1, keepdims=True)
        entrance_indices = np.lexsort((is_long, ~has_neighbour, is_blocked))[:, 0]
        corners = np.pad(quads, ((0, 0), (0, 0), (0, 1)), constant_values=self._ground_z_m)
        return [
            Outline(np.roll(slot_corners, -entrance_index, axis=0), True).to_counter_clockwise()
            for slot_corners, entrance_index in zip(corners, entrance_indices, strict=True)
        ]

    def project_slots(self, slots: Collection[Slot]) -> tuple[LotLayout, list[Outline]]:
        """Return the layout and the outlines of those `slots` that lie on this ground plane, near the points."""
        corners = np.reshape([slot.outline.corners for slot in slots], (-1, 4, 3))
        quads = _apply_homography(np.linalg.inv(self._to_ground), corners[..., :2] - self._origin)
        is_covered = shapely.contains_xy(self._coverage, corners[..., :2].mean(axis=1))
        is_covered &= np.isfinite(quads).all(axis=(1, 2))
        is_covered &= np.abs(corners[:, 0, 2] - self._ground_z_m) < FLOOR_TOLERANCE_M
        covered_slots = [slot for slot, is_selected in zip(slots, is_covered, strict=True) if is_selected]
        layout = LotLayout([slot.id for slot in covered_slots], quads[is_covered], [None] * len(covered_slots))
        return layout, [slot.outline for slot in covered_slots]

    def _project_to_ground(self, pixels: Floats) -> Floats:
        return np.asarray(_apply_homography(self._to_ground, pixels) + self._origin)


def _fit_homography(pixels: Floats, positions: Floats) -> Floats:
    """Return the homography (3, 3) from `pixels` (N, 2) to `positions` (N, 2), scaled so that depths are positive."""
    matrix, _ = cv2.findHomography(pixels, positions)
    if matrix is not None and not (_is_collinear(pixels) or _is_collinear(positions)) and np.linalg.cond(matrix) < 1e10:
        depths = pixels @ matrix[2, :2] + matrix[2, 2]
        if depths.min() * depths.max() > 0:
            return np.asarray(matrix * np.sign(depths[0]))
    raise InputError("the points give a degenerate homography: three are collinear, or two are swapped")


def _is_collinear(points: Floats) -> bool:
    largest, smallest = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(smallest <= MIN_SINGULAR_VALUE_RATIO * largest)


def _apply_homography(homography: Floats, points: Floats) -> Floats:
    """Transform `points` (..., 2). Those beyond the horizon become NaN."""
    rays = points @ homography[:, :2].T + homography[:, 2]
    depths = np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan)
    return np.asarray(rays[..., :2] / depths)
