"""Places cars and obstacles in the bays and the aisle."""

import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats
from park_core.enums import SlotType
from park_core.geometry import compute_heading_vector, compute_lengths, normalise_vectors, rotate_left
from park_tools.simulator.scene import obstacles
from park_tools.simulator.scene.conditions import CEILING_M
from park_tools.simulator.scene.layout import Bay, Layout
from park_tools.simulator.scene.solids import Solid, build_car, build_wall

OBSTACLE_BUILDERS = {
    "cone": obstacles.build_cone,
    "lock": obstacles.build_parking_lock,
    "post": obstacles.build_post,
    "person": obstacles.build_person,
    "motorcycle": obstacles.build_motorcycle,
    "box": obstacles.build_box,
}


def compute_yaw(vector: Floats) -> float:
    """Return the angle of `vector` (2,) from the x axis, in radians."""
    return float(np.arctan2(vector[1], vector[0]))


def place_occupant(bay: Bay, random: Generator) -> Solid:
    """Return the solid of the occupant of `bay`, at a random position in it."""
    if bay.occupant == "car":
        return _place_car(bay, random)
    inward, entrance_centre = normalise_vectors(bay.outline.reach), bay.outline.entrance.mean(axis=0)
    across = rotate_left(inward)
    width_m = abs(float(across @ (bay.outline.entrance[1] - bay.outline.entrance[0])))
    bay_depth_m = float(compute_lengths(bay.outline.reach))
    yaw = compute_yaw(inward)
    if bay.occupant == "wall":
        depth_m = float(np.clip(bay.obstacle_depth_m or 1.7, 1.0, bay_depth_m - 1))
        wall = build_wall(width_m, bay_depth_m - depth_m, CEILING_M, random)
        return wall.move_to(entrance_centre + inward * (depth_m + bay_depth_m) / 2, yaw + np.pi / 2)
    build_obstacle = OBSTACLE_BUILDERS[str(bay.occupant)]
    if bay.obstacle_depth_m is None:
        position = entrance_centre + inward * random.uniform(0.25, 1.7) + across * random.uniform(-0.5, 0.5)
        return build_obstacle(random).move_to(position, yaw)
    depth_m = min(bay.obstacle_depth_m, bay_depth_m - 0.25)
    lateral_m = (width_m / 2 - 0.4) * random.uniform(-1, 1)
    if bay.occupant == "motorcycle":
        depth_m = float(np.clip(depth_m, 0.9, bay_depth_m - 0.9))
        lateral_m *= 0.6
        yaw += random.normal(0, 0.3) + np.pi * random.integers(2)
    elif bay.occupant != "lock":
        yaw = random.uniform(0, 2 * np.pi)
    solid = (
        obstacles.build_person(random, random.uniform(0, 0.6)) if bay.occupant == "person" else build_obstacle(random)
    )
    return solid.move_to(entrance_centre + inward * depth_m + across * lateral_m, yaw)


def place_aisle_obstacles(layout: Layout, random: Generator) -> list[Solid]:
    """Return people and obstacles in the aisle, and cars along a side that has no bays."""
    solids = []
    for _ in range(random.poisson(1.0)):
        if random.random() < 0.6:
            solid = obstacles.build_person(random, random.uniform(0, 0.7))
        else:
            solid = OBSTACLE_BUILDERS[random.choice(["cone", "post", "box"])](random)
        solids.append(solid.move_to(random.uniform((0, -1.4), (layout.length_m, 1.4)), random.uniform(0, 2 * np.pi)))
    for row in layout.rows:
        if not row.bays and random.random() < 0.5:
            is_parallel = random.random() < 0.6
            offset_m, spacing_m, yaw = (1.1, 6.0, 0.0) if is_parallel else (2.4, 2.7, np.pi / 2)
            for x in np.arange(3, layout.length_m, spacing_m):
                if random.random() < 0.6:
                    position = np.array([x, row.side * (row.edge_m + offset_m)])
                    solids.append(build_car(random.uniform(3.9, 4.9), random).move_to(position, yaw))
    return solids


def _place_car(bay: Bay, random: Generator) -> Solid:
    outline = bay.outline
    inward, entrance_centre = normalise_vectors(outline.reach), outline.entrance.mean(axis=0)
    to_corner = outline.entrance[1] - entrance_centre
    length_m = random.uniform(3.9, 4.9)
    if outline.type is SlotType.PARALLEL:
        centre = outline.centre[:2] + rotate_left(inward) * random.uniform(-0.3, 0.3)
        yaw = compute_yaw(rotate_left(inward))
    else:
        skew_m = abs(to_corner @ inward)
        centre = entrance_centre + inward * (length_m / 2 + 0.5 * skew_m + random.uniform(-0.25, 0.85))
        yaw = compute_yaw(inward)
    if bay.straddled_corner:
        centre = centre + to_corner + normalise_vectors(to_corner) * random.uniform(-0.35, 0.35)
    centre = centre + rotate_left(compute_heading_vector(yaw)) * random.uniform(-0.2, 0.2)
    return build_car(length_m, random).move_to(centre, yaw + random.normal(0, 0.025) + np.pi * random.integers(2))
