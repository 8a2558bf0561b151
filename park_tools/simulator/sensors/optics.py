"""The effects of weather, glare and sensor noise on a camera's image."""

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Image
from park_tools.simulator.scene.canvas import generate_noise


def simulate_sensor_response(colours: Floats, light: str, random: Generator) -> Image:
    """Return the 8-bit image of `colours` (height, width, 3), which are BGR floats and zero where not rendered."""
    height, width = colours.shape[:2]
    if light == "rain":  # drops on the lens
        rendered_share = cv2.blur((colours[..., 0] > 0).astype(np.float32), (15, 15))
        blurred = cv2.blur(colours, (15, 15)) / np.maximum(rendered_share, 1e-3)[..., None]
        drops = np.clip(3 * (generate_noise((height, width), width / 20, random) - 0.8), 0, 0.9)
        colours = np.asarray(cv2.blendLinear(blurred, colours, drops, 1 - drops), np.float32)
    elif light == "glare":
        flare = np.clip(generate_noise((height, width), width / 4, random) + 0.3, 0, 1.6) ** 2 * random.uniform(15, 50)
        colours = cv2.add(colours, cv2.merge([flare] * 3))  # type: ignore[assignment]
    sigma = random.uniform(3, 8) if light == "night" else 2.0
    noise = sigma * random.standard_normal((height, width), np.float32)
    return cv2.convertScaleAbs(cv2.add(colours, cv2.merge([noise] * 3)))
