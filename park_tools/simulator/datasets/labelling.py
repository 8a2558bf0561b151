"""The labels of a simulated view, limited to what the view shows.

A view's `sight` (rows, columns) says what every SIGHT_STRIDE-th pixel shows: the index of a solid, NO_SOLID for the
ground, or UNSEEN.
"""

import numpy as np

from park_core.arrays import Floats, Image, Indices, Mask
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.pose import Pose
from park_core.slot import Outline
from park_io.labels import FrameLabel, LabelledState, SlotLabel
from park_perception.fields import SurfaceClass
from park_perception.view import GroundGrid
from park_tools.simulator.scene.layout import Bay
from park_tools.simulator.scene.solids import MAX_LOW_HEIGHT_M
from park_tools.simulator.scene.world import World
from park_tools.simulator.sensors.renderer import NO_SOLID

SIGHT_STRIDE = 2
UNSEEN = -2
TRUTH_WITHIN_DEG = 10  # the largest error in a slot's direction at which it counts as found
CORNER_PROBES_M = np.array([(x, y, 0) for x in np.linspace(-0.2, 0.2, 5) for y in np.linspace(-0.2, 0.2, 5)])
# Over a bay: the share of the way across its entrance, and the metres into it.
BAY_PROBES = np.array(
    [(across, depth_m) for across in np.linspace(0.15, 0.85, 19) for depth_m in np.arange(0.1, 3, 0.1)]
)
IS_FRONT_PROBE = BAY_PROBES[:, 1] < 1.6
MIN_CORNER_GROUND_SHARE = 0.35
MIN_FRONT_GROUND_SHARE = 0.4
MIN_GAP_SOLID_SHARE = 0.2
MIN_CAR_PROBES = 4
MIN_OBSTACLE_CELLS = 12


def label_surface(world: World, sight: Indices, size: tuple[int, int]) -> Image:
    """Return the SurfaceClass (height, width) of each pixel of a view of `size`."""
    is_low = np.array([solid.height_m <= MAX_LOW_HEIGHT_M for solid in world.solids])
    solid_classes = np.where(is_low, SurfaceClass.LOW_OBSTACLE, SurfaceClass.TALL_OBSTACLE)
    classes = np.append(solid_classes, [SurfaceClass.UNSEEN, SurfaceClass.FREE])  # at indices UNSEEN and NO_SOLID
    cells = classes.astype(np.uint8)[sight]
    return np.asarray(cells.repeat(SIGHT_STRIDE, axis=0).repeat(SIGHT_STRIDE, axis=1)[: size[1], : size[0]])


def label_view(name: str, world: World, grid: GroundGrid, pose: Pose, sight: Indices) -> FrameLabel:
    """Return the label of the image `name`, which shows `grid` around a vehicle at `pose`."""
    view = _ViewGeometry(grid, pose, sight)
    marks: dict[tuple[float, float], int] = {}
    hidden, straddled, slots, unsure = set(), set(), [], []
    for bay in world.layout.bays:
        quad = view.project_points(bay.outline.corners).round(2)
        if not ((quad[:2] >= 0) & (quad[:2] < grid.size)).all(axis=1).any():
            continue
        first, second = (marks.setdefault((u, v), len(marks)) for u, v in quad[:2].tolist())
        is_corner_visible = view.find_visible_corners(bay.outline)
        hidden |= {mark for mark, corner in ((first, 0), (second, 1)) if not is_corner_visible[corner]}
        if bay.straddled_corner is not None:
            straddled.add((first, second)[bay.straddled_corner])
        if hidden & {first, second}:
            unsure.append((first, second))
            continue
        state, obstacle = _label_state(bay, world, view)
        label = SlotLabel(
            entrance=(first, second),
            state=state,
            obstacle=obstacle,
            inward=_compute_inward(quad),
            within_deg=TRUTH_WITHIN_DEG,
            depth_m=round(float(compute_lengths(bay.outline.reach)), 3),
            depth_seen=world.conditions.markings.separator != "stub" and bool(is_corner_visible[2:].any()),
        )
        slots.append(label)
    gaps = []
    for gap in (gap for row in world.layout.rows for gap in row.gaps):
        quad = view.project_points(gap.corners).round(2)
        start, end = (marks.get((u, v)) for u, v in quad[:2].tolist())
        if start is not None and end is not None and np.mean(view.probe_outline(gap) >= 0) > MIN_GAP_SOLID_SHARE:
            inward = _compute_inward(quad)
            gaps.append(SlotLabel(entrance=(start, end), state="blocked", inward=inward, within_deg=TRUTH_WITHIN_DEG))
    return FrameLabel(
        image=name,
        metres_per_pixel=grid.metres_per_pixel,
        size=grid.size,
        origin=grid.origin,
        marks=list(marks),
        hidden=sorted(hidden),
        straddled=sorted(straddled),
        slots=slots,
        unsure=unsure,
        gaps=gaps,
        tags=world.conditions.tags,
    )


class _ViewGeometry:
    """Looks up what a view shows at points in the world's frame."""

    def __init__(self, grid: GroundGrid, pose: Pose, sight: Indices) -> None:
        self._grid = grid
        self._world_to_vehicle = pose.inverse()
        self._sight = sight

    def project_points(self, points: Floats) -> Floats:
        """Return the pixels (..., 2) of `points` (..., 3)."""
        return self._grid.to_pixels(self._world_to_vehicle.apply(points))

    def find_visible_corners(self, outline: Outline) -> Mask:
        """Return whether the ground around each of the four corners is visible."""
        is_ground = self._probe_points(outline.corners[:, None] + CORNER_PROBES_M) == NO_SOLID
        return np.asarray(is_ground.mean(axis=1) > MIN_CORNER_GROUND_SHARE)

    def probe_outline(self, outline: Outline) -> Indices:
        """Return the sight at each of BAY_PROBES."""
        first, second, _, rear = outline.corners
        return self._probe_points(first + BAY_PROBES @ np.array([second - first, normalise_vectors(rear - first)]))

    def locate_solid(self, index: int) -> tuple[float, float] | None:
        """Return a pixel near the base of the solid at `index`, or None if too little of it is visible."""
        pixels = np.argwhere(self._sight == index)[:, ::-1] * SIGHT_STRIDE
        if len(pixels) < MIN_OBSTACLE_CELLS:
            return None
        u, v = pixels[compute_lengths(pixels - self._grid.origin).argsort()[MIN_OBSTACLE_CELLS - 1]].tolist()
        return u, v

    def _probe_points(self, points: Floats) -> Indices:
        cells = (self.project_points(points) / SIGHT_STRIDE).round().astype(int)
        clipped = np.clip(cells, 0, np.array(self._sight.shape[::-1]) - 1)
        sight: Indices = self._sight[clipped[..., 1], clipped[..., 0]]
        sight[(cells != clipped).any(axis=-1)] = UNSEEN
        return sight


def _compute_inward(quad: Floats) -> tuple[float, float]:
    u, v = normalise_vectors(quad[3] - quad[0]).round(4).tolist()
    return u, v


def _label_state(
    bay: Bay, world: World, view: _ViewGeometry
) -> tuple[LabelledState | None, tuple[float, float] | None]:
    """Return the state that the view shows and, for a blocked bay, a pixel of its obstacle."""
    probes = view.probe_outline(bay.outline)
    is_front_visible = np.mean(probes[IS_FRONT_PROBE] == NO_SOLID) > MIN_FRONT_GROUND_SHARE
    if bay.occupant is None:
        return ("vacant" if is_front_visible else "unclear"), None
    if bay.occupant == "car":
        return ("occupied" if np.sum(probes == world.occupants[bay]) >= MIN_CAR_PROBES else "unclear"), None
    if obstacle := view.locate_solid(world.occupants[bay]):
        return "blocked", obstacle
    # With its obstacle out of view, the bay looks exactly like a vacant one.
    return (None if is_front_visible else "unclear"), None
