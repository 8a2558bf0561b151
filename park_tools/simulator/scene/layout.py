"""The plan of a car park: one aisle along x, with a row of bays on each side. A bay is a simulated slot."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats
from park_core.enums import SlotState, SlotType
from park_core.geometry import build_parallelogram, compute_lengths
from park_core.slot import Outline

type Occupant = Literal["car", "cone", "lock", "post", "person", "motorcycle", "box", "wall"]

GARAGE_OBSTACLES: tuple[Occupant, ...] = ("cone", "lock", "post", "person")
VARIED_OBSTACLES: tuple[Occupant, ...] = (*GARAGE_OBSTACLES, "person", "motorcycle", "box", "wall")
SLOT_TYPE_PROBABILITIES = {SlotType.PERPENDICULAR: 0.48, SlotType.PARALLEL: 0.26, SlotType.SLANTED: 0.26}


@dataclass(frozen=True, eq=False)
class Bay:
    """A slot and what stands in it."""

    outline: Outline
    occupant: Occupant | None
    straddled_corner: int | None = None  # the entrance corner, 0 or 1, on whose separator the car stands
    obstacle_depth_m: float | None = None  # from the entrance to an occupant other than a car. None: under 1.7 m

    @property
    def state(self) -> SlotState:
        """The true state."""
        return SlotState.OCCUPIED if self.occupant else SlotState.VACANT


@dataclass(frozen=True, eq=False)
class Row:
    """The bays on one side of the aisle, in order of increasing x."""

    side: int  # +1 on the left of the aisle, -1 on the right
    edge_m: float  # from the aisle's centre line to the entrances
    reach: Floats  # (3,) from a bay's entrance to its rear
    bays: list[Bay]
    gaps: list[Outline]  # between bays, for pillars and hatching

    @property
    def rear_m(self) -> float:
        """The distance from the aisle's centre line to the rear of the bays."""
        return self.edge_m + abs(float(self.reach[1]))


@dataclass(frozen=True, eq=False)
class Layout:
    """An aisle from x = 0 to `length_m`, with its left and right rows."""

    length_m: float
    rows: tuple[Row, Row]

    @property
    def bays(self) -> list[Bay]:
        """The bays of both rows."""
        return [bay for row in self.rows for bay in row.bays]


def generate_garage_layout(length_m: float, kind: SlotType, random: Generator) -> Layout:
    """Return a garage with bays of one `kind`, 55% of them occupied."""
    left, right = (_generate_row(side, 2.9, length_m, kind, 0.55, 0.05, GARAGE_OBSTACLES, random) for side in (1, -1))
    return Layout(length_m, (left, right))


def generate_varied_layout(length_m: float, random: Generator) -> Layout:
    """Return a layout with random bay types, aisle widths and occupants, which stand at any depth."""
    rows = []
    for side in (1, -1):
        kind = list(SLOT_TYPE_PROBABILITIES)[random.choice(3, p=list(SLOT_TYPE_PROBABILITIES.values()))]
        edge_m, occupied_share = random.uniform(1.7, 3.5), random.uniform(0.15, 0.8)
        row = _generate_row(side, edge_m, length_m, kind, occupied_share, 0.3, VARIED_OBSTACLES, random)
        max_depth_m = float(compute_lengths(row.reach)) - 0.3
        bays = [replace(bay, obstacle_depth_m=0.2 + max_depth_m * random.random() ** 1.4) for bay in row.bays]
        rows.append(_remove_random_stretch(replace(row, bays=bays), random))
    return Layout(length_m, (rows[0], rows[1]))


def with_straddling_cars(layout: Layout, share: float, random: Generator) -> Layout:
    """Return `layout` with a car on that `share` of the lines between two bays. Such a car occupies both."""
    rows = []
    for row in layout.rows:
        bays = row.bays[:: row.side]  # so that each entrance ends where the next begins
        for index in range(1, len(bays)):
            before, after = bays[index - 1 : index + 1]
            is_adjacent = np.allclose(before.outline.entrance[1], after.outline.entrance[0])
            if is_adjacent and before.straddled_corner is None and random.random() < share:
                bays[index - 1 : index + 1] = Bay(before.outline, "car", 1), Bay(after.outline, "car", 0)
        rows.append(replace(row, bays=bays[:: row.side]))
    return Layout(layout.length_m, (rows[0], rows[1]))


def _remove_random_stretch(row: Row, random: Generator) -> Row:
    """Return `row` unchanged, without any bays, or without the bays along one stretch."""
    if random.random() < 0.6:
        return row
    if random.random() < 0.4:
        return replace(row, bays=[], gaps=[])
    start_m = random.uniform(2, 16)
    end_m = start_m + random.uniform(5, 14)

    def is_kept(outline: Outline) -> bool:
        return not start_m < outline.entrance[:, 0].mean() < end_m

    return replace(row, bays=[bay for bay in row.bays if is_kept(bay.outline)], gaps=list(filter(is_kept, row.gaps)))


def _generate_row(
    side: int,
    edge_m: float,
    length_m: float,
    kind: SlotType,
    occupied_share: float,
    obstacle_share: float,
    obstacles: tuple[Occupant, ...],
    random: Generator,
) -> Row:
    """`obstacle_share` of the occupants are drawn from `obstacles`, and the others are cars."""
    angle = np.pi / 2
    width_m, depth_m = random.uniform(2.25, 2.8), random.uniform(4.8, 5.5)
    if kind is SlotType.PARALLEL:
        width_m, depth_m = random.uniform(5.2, 7.1), random.uniform(2.05, 2.6)
    elif kind is SlotType.SLANTED:
        angle = np.radians(random.choice([30, 45, 60, 120, 135, 150]) + random.uniform(-3, 3))
        width_m, depth_m = width_m / np.sin(angle), random.uniform(5.2, 6.0)
    reach = np.array([np.cos(angle), side * np.sin(angle), 0]) * depth_m

    def build_outline(start_m: float, end_m: float) -> Outline:
        entrance = np.array([[start_m, side * edge_m, 0], [end_m, side * edge_m, 0]])[::side]
        return Outline(build_parallelogram(entrance, reach), depth_measured=True)

    row = Row(side, edge_m, reach, [], [])
    start_m = random.uniform(2, 5)
    bays_between_gaps = random.integers(2, 7)
    while True:
        is_accessible_bay = kind is SlotType.PERPENDICULAR and random.random() < 0.05
        end_m = start_m + (random.uniform(3.2, 3.7) if is_accessible_bay else width_m)
        if end_m > length_m - 2:
            return row
        occupant: Occupant = obstacles[random.integers(len(obstacles))] if random.random() < obstacle_share else "car"
        row.bays.append(Bay(build_outline(start_m, end_m), occupant if random.random() < occupied_share else None))
        start_m = end_m
        if len(row.bays) % bays_between_gaps == 0:
            gap_m = random.uniform(0.7, 1.3) if random.random() < 0.6 else random.uniform(1.3, 4.0)
            start_m += gap_m / np.sin(angle)
            row.gaps.append(build_outline(end_m, start_m))
