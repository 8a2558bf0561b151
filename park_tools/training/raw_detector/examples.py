"""Panoramas as training examples, from the simulator and from real bird's-eye strips.

An example's image is a panorama. Its marks are pixels of a bird's-eye view whose origin lies under the camera. Its
surface is UNLABELLED_SURFACE where the slots are not labelled.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from park_io.labels import UNLABELLED_SURFACE
from park_tools.simulator.datasets.panoramas import CAMERA_HEIGHT_RANGE_M, Panorama, compute_panorama_angles
from park_tools.training.detector.augment import VEHICLE_MARGIN_PX
from park_tools.training.detector.examples import Example, build_example
from park_tools.training.detector.targets import PARTNER_RANGE_M, PIXELS_PER_M, UNRELIABLE_BORDER_PX
from park_tools.training.labelling.label_propagation import propagate_slots

MAX_CAMERA_SETBACK_M = 1.2  # from the strip's edge
MIN_GROUND_DEPRESSION = 0.03  # radians. Above it, a strip's panorama shows a simulated background


class PanoramaExample(NamedTuple):
    """An example, and the height of its camera."""

    example: Example
    height_m: float


def convert_panorama(panorama: Panorama) -> PanoramaExample:
    """Return a simulated panorama as an example."""
    image, height_m, label = panorama
    example = build_example(image, np.zeros(image.shape[:2], np.uint8), label, propagate_slots([label], [image])[0])
    return PanoramaExample(replace(example, marks=example.marks - label.origin), height_m)


def project_strip(strip: Example, background: Example, random: Generator) -> PanoramaExample:
    """Return the panorama of a random camera beside `strip`.

    Mirror images of the strip fill the rest of the ground, and are unlabelled. `background` supplies the upper rows.
    """
    strip = strip if strip.is_vehicle_on_left else strip.mirror_horizontally()
    ground, marks = strip.image[:, VEHICLE_MARGIN_PX:], strip.marks - (VEHICLE_MARGIN_PX, 0)
    height, width = ground.shape[:2]
    camera = np.array([-random.uniform(0, MAX_CAMERA_SETBACK_M) * PIXELS_PER_M, random.uniform(0.15, 0.85) * height])
    height_m = random.uniform(*CAMERA_HEIGHT_RANGE_M)
    bearings, depressions = compute_panorama_angles()
    is_ground = depressions > MIN_GROUND_DEPRESSION
    ranges_px = height_m * PIXELS_PER_M / np.tan(depressions[is_ground, None])
    u = (camera[0] + ranges_px * np.cos(bearings)).astype(np.float32)
    v = (camera[1] + ranges_px * np.sin(bearings)).astype(np.float32)
    image, surface = background.image.copy(), np.zeros_like(background.surface)
    image[is_ground] = cv2.remap(ground, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    border = UNRELIABLE_BORDER_PX
    is_labelled = (u > border) & (u < width - border) & (v > border) & (v < height - border)
    surface[is_ground] = np.where(is_labelled, 0, UNLABELLED_SURFACE)
    # A mark near either end may have an unlabelled partner beyond it.
    is_interior = np.abs(marks[:, 1] - height / 2) < height / 2 - PARTNER_RANGE_M * PIXELS_PER_M
    example = replace(
        strip,
        image=image,
        surface=surface,
        marks=marks - camera,
        is_hidden=strip.is_hidden | (marks[:, 0] < 0),
        is_fully_paired=strip.is_fully_paired & is_interior,
    )
    return PanoramaExample(example, height_m)
