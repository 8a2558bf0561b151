"""Paints the bays' lines, and other markings that a detector must not mistake for them."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats
from park_core.enums import SlotType
from park_core.geometry import compute_heading_vector, compute_lengths, normalise_vectors, rotate_left
from park_core.slot import Outline
from park_tools.simulator.scene.canvas import Canvas, generate_noise, sample_grey
from park_tools.simulator.scene.conditions import Conditions, MarkingStyle
from park_tools.simulator.scene.layout import Layout, Row

YELLOW = np.array([50.0, 185, 225])
MIN_PAINT_CONTRAST = 40  # grey levels against the floor, before wear and shadows


def paint_markings(
    floor: Canvas, layout: Layout, conditions: Conditions, random: Generator, rear_bays: Sequence[Outline] = ()
) -> None:
    """Paint `floor`. `rear_bays` lie behind the layout's rows, and are entered from other aisles."""
    style = conditions.markings
    bay_layer, other_layer = floor.create_layer(), floor.create_layer()
    white = sample_grey(190, 250, random, 0.02)
    for row in layout.rows:
        for bay in row.bays:
            draw_bay_lines(bay_layer, bay.outline, style)
        for gap in row.gaps:
            if random.random() < 0.35:
                _draw_hatching(random.choice(np.array([bay_layer, other_layer])), gap, style.width_m * 0.8)
        if random.random() < 0.5:
            _draw_bay_numbers(bay_layer, row, random)
    _draw_aisle_markings(bay_layer if random.random() < 0.5 else other_layer, layout, random)
    for outline in rear_bays:
        draw_bay_lines(bay_layer, outline, style)
    if not conditions.plain:
        _draw_walkways(bay_layer if random.random() < 0.5 else other_layer, layout, random)
        _draw_bay_symbols(bay_layer, layout, style, random)
    other_colour = YELLOW if random.random() < 0.6 else white
    for layer, colour in ((other_layer, other_colour), (bay_layer, YELLOW if style.yellow else white)):
        contrast = float(np.abs(colour - cv2.mean(floor.image, layer.image)[:3]).max())
        opacity = max(style.opacity, MIN_PAINT_CONTRAST / (contrast + 1))
        wear = generate_noise(layer.image.shape, 25, random) + generate_noise(layer.image.shape, 3, random)
        opacities = np.clip(opacity * (1 + wear * style.wear), 0, 1)
        floor.blend_colour((layer.image * opacities).astype(np.uint8), colour * random.uniform(0.92, 1.05, 3))


def draw_bay_lines(layer: Canvas, outline: Outline, style: MarkingStyle) -> None:
    """Draw the lines of one bay on the one-channel `layer`."""
    corners, width_m = outline.corners[:, :2], style.width_m
    inward, along = normalise_vectors(outline.reach), normalise_vectors(corners[1] - corners[0])
    if style.entrance == "closed":
        layer.draw_line(corners[0] - along * width_m / 2, corners[1] + along * width_m / 2, width_m)
    elif style.entrance == "dashed":
        layer.draw_dashes(corners[0], corners[1], width_m, period_m=0.8)
    if style.rear_line:
        layer.draw_line(corners[3] - along * width_m / 2, corners[2] + along * width_m / 2, width_m)
    arm_m = 2 * style.tee_m if outline.type is SlotType.PARALLEL else style.tee_m
    for corner, arm in ((corners[0], along), (corners[1], -along)):
        if style.entrance == "tee":
            layer.draw_line(corner - arm * width_m / 2, corner + arm * arm_m, width_m)
        rear = corner + (inward * 2 * style.tee_m if style.separator == "stub" else outline.reach)
        if style.separator == "dashed":
            layer.draw_dashes(corner, rear, width_m, period_m=1.0)
        elif style.separator in ("double", "hairpin"):
            _draw_double_line(layer, corner, rear, style)
        else:
            layer.draw_line(corner, rear, width_m)


def _draw_double_line(layer: Canvas, corner: Floats, rear: Floats, style: MarkingStyle) -> None:
    inward = normalise_vectors(rear - corner)
    across = rotate_left(inward)
    radius_m, width_m = style.pair_gap_m / 2, min(style.width_m, 0.11)
    start = corner + inward * radius_m if style.separator == "hairpin" else corner
    for offset in (across * radius_m, -across * radius_m):
        layer.draw_line(start + offset, rear + offset, width_m)
    if style.separator == "hairpin":
        bend = [
            start + radius_m * (np.cos(angle) * across - np.sin(angle) * inward) for angle in np.linspace(0, np.pi, 7)
        ]
        for index in range(len(bend) - 1):
            layer.draw_line(bend[index], bend[index + 1], width_m)


def _draw_hatching(layer: Canvas, gap: Outline, width_m: float) -> None:
    first, second = gap.entrance
    layer.draw_line(first, second, width_m)
    for share in np.arange(0, 0.86, 0.55 / np.linalg.norm(gap.reach)):
        layer.draw_line(first + gap.reach * share, second + gap.reach * (share + 0.14), width_m)


def _draw_bay_numbers(layer: Canvas, row: Row, random: Generator) -> None:
    inset_m = random.choice([-0.45, 0.35, 0.6])
    scale = random.uniform(0.35, 0.6)
    first_number = random.integers(1, 900)
    prefix = random.choice(["", "A", "B2-", "C"])
    lettering = np.zeros_like(layer.image)
    for index, bay in enumerate(row.bays):
        centre = bay.outline.entrance.mean(axis=0) + normalise_vectors(bay.outline.reach) * inset_m
        u, v = layer.to_pixels(centre).astype(int).tolist()
        text, origin = f"{prefix}{first_number + index}", (u - 22, len(lettering) - v + 5)
        cv2.putText(lettering, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,), 1, cv2.LINE_AA)
    np.maximum(layer.image, lettering[::-1], out=layer.image)  # rows run along y, so the text must be flipped


def _draw_bay_symbols(layer: Canvas, layout: Layout, style: MarkingStyle, random: Generator) -> None:
    """Draw large letters and arrows inside some bays, and in some car parks a T at each rear corner."""
    has_rear_tees = style.entrance == "tee" and random.random() < 0.35
    symbol_probability = random.choice([0, 0.08, 0.5], p=[0.5, 0.4, 0.1])
    for bay in layout.bays:
        corners, centre = bay.outline.corners[:, :2], bay.outline.centre[:2]
        inward, along = normalise_vectors(bay.outline.reach), normalise_vectors(corners[1] - corners[0])
        if has_rear_tees:
            for corner, arm in ((corners[3], along), (corners[2], -along)):
                layer.draw_line(corner, corner + arm * style.tee_m, style.width_m)
                layer.draw_line(corner, corner - inward * 2 * style.tee_m, style.width_m)
        if random.random() < symbol_probability:
            if random.random() < 0.5:
                _draw_text(layer, str(random.choice(["P", "&", "EV", "R", "8"])), centre - 0.5, random)
            else:
                forward = along if bay.outline.type is SlotType.PARALLEL else -inward
                _draw_arrow(layer, centre + forward * 1.3, forward)


def _draw_text(layer: Canvas, text: str, position: Floats, random: Generator) -> None:
    origin = layer.to_pixels(position).astype(int).tolist()
    cv2.putText(layer.image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, random.uniform(1, 2), (255,), 4, cv2.LINE_AA)


def _draw_arrow(layer: Canvas, tip: Floats, forward: Floats) -> None:
    layer.draw_line(tip - forward * 2.6, tip - forward * 0.9, 0.18)
    barb = 0.3 * rotate_left(forward)
    layer.fill_polygon(np.array([tip, tip - forward + barb, tip - forward - barb]))


def _draw_side_roads(layer: Canvas, layout: Layout, width_m: float, random: Generator) -> None:
    """Draw lane lines that turn off the aisle where it has no bays, and a word in the aisle."""
    for row in layout.rows:
        x, outward = random.uniform(0, layout.length_m), np.array([0, row.side])
        if all(abs(bay.outline.centre[0] - x) > 7 for bay in row.bays):
            corner = np.array([x, 0]) + outward * row.edge_m
            layer.draw_line(corner, corner + outward * 8, width_m)
            layer.draw_line(corner, corner + np.array([random.choice([-6, 6]), 0]), width_m)
    position = np.array([random.uniform(0, layout.length_m), 0.4])
    _draw_text(layer, str(random.choice(["EXIT", "SLOW", "STOP", "P1", "5", "IN"])), position, random)


def _draw_aisle_markings(layer: Canvas, layout: Layout, random: Generator) -> None:
    ends = np.array([[-5.0, 0], [layout.length_m + 5, 0]])
    width_m = random.uniform(0.1, 0.2)
    for row in layout.rows:
        if random.random() < (0.4 if row.bays else 0.85):
            start, end = ends + np.array([0, row.side * (row.edge_m - random.uniform(0.5, 1.0) ** 2)])
            layer.draw_line(start, end, width_m)
    if random.random() < 0.5:
        _draw_side_roads(layer, layout, width_m, random)
    if random.random() < 0.35:
        layer.draw_dashes(ends[0], ends[1], width_m, period_m=random.choice([2.0, 4.0, 100.0]))
    half_aisle_m = min(row.edge_m for row in layout.rows) - 0.5
    for x in random.uniform(0, layout.length_m, random.integers(0, 4)):
        forward = compute_heading_vector(random.choice([0, np.pi]))
        _draw_arrow(layer, np.array([x, random.uniform(-1, 1)]), forward)
    if random.random() < 0.35:  # a zebra crossing
        x, length_m = random.uniform(0, layout.length_m), random.uniform(1.2, 3)
        for y in np.arange(-half_aisle_m, half_aisle_m, random.uniform(0.6, 0.95)):
            layer.draw_line((x, y), (x + length_m, y), 0.35)
    if random.random() < 0.3:  # a stop line
        x = random.uniform(0, layout.length_m)
        layer.draw_line((x, -half_aisle_m), (x, random.choice([0, half_aisle_m])), random.uniform(0.15, 0.4))


def _draw_walkways(layer: Canvas, layout: Layout, random: Generator) -> None:
    """Draw narrow walkways along and across the aisle, and a box junction. Their corners resemble marks."""
    line_m, walkway_m = random.uniform(0.08, 0.16), random.uniform(0.6, 1.2)
    walkways = []  # the two ends of each one's centre line
    for row in layout.rows:
        y = row.side * (row.edge_m - walkway_m / 2 - random.uniform(0.25, 0.6))
        start_m = random.uniform(-10, layout.length_m / 2)
        if random.random() < 0.25:
            walkways.append(np.array([(start_m, y), (start_m + random.uniform(8, 30), y)]))
        x = random.uniform(0, layout.length_m)
        if all(abs(bay.outline.centre[0] - x) > 4.5 for bay in row.bays):
            walkways.append(np.array([(x, random.choice([0, y])), (x, row.side * 10)]))
    for start, end in walkways:
        offset = rotate_left(normalise_vectors(end - start)) * walkway_m / 2
        for side in (offset, -offset):
            if random.random() < 0.3:
                layer.draw_dashes(start + side, end + side, line_m, random.uniform(0.6, 1.5))
            else:
                layer.draw_line(start + side, end + side, line_m)
        rung_count = 2 + int(compute_lengths(end - start) / random.choice([0.6, 1.0, 100]))
        for centre in np.linspace(start, end, rung_count):
            layer.draw_line(centre - offset, centre + offset, line_m)
    if random.random() < 0.12:
        x, half_side_m = random.uniform(0, layout.length_m), min(row.edge_m for row in layout.rows) - 0.6
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half_side_m + (x, 0)
        for first, second in ((0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (1, 3)):
            layer.draw_line(corners[first], corners[second], line_m)
