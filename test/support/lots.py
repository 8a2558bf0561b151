"""A simulated lot under a fixed camera, from a seed that is not used in training."""

import numpy as np

from park_core.enums import SlotType
from park_core.lot_layout import LotLayout
from park_core.pose import Pose
from park_tools.simulator.datasets.lot_views import SIZE, build_lot_camera
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Bay, generate_garage_layout
from park_tools.simulator.scene.world import build_world, with_newcomer
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor

GROUND_POINTS = np.array([(2.0, -7, 0), (20, -7, 0), (20, 7, 0), (2, 7, 0)])


class Lot:
    def __init__(self):
        self._random = np.random.default_rng(707)
        layout = generate_garage_layout(22, SlotType.PERPENDICULAR, self._random)
        for row in layout.rows:
            row.bays[:] = [Bay(bay.outline, "car" if index % 2 else None) for index, bay in enumerate(row.bays)]
        self.world = build_world(layout, Conditions(plain=False, indoors=False), self._random)
        self.camera = self.aim_camera()
        self.points = np.hstack([self.camera.project_points(GROUND_POINTS)[0], GROUND_POINTS[:, :2]])
        quads = np.array([self.camera.project_points(bay.outline.corners)[0] for bay in self.bays])
        self.layout = LotLayout([f"P{index}" for index in range(len(quads))], quads, [None] * len(quads), SIZE)

    @property
    def bays(self):
        return self.world.layout.bays

    def aim_camera(self, x=11.0, bearing=1.5):
        return build_lot_camera(np.array([x, 0, 0]), bearing, 0.9, 35, 28)

    def render_image(self, camera=None):
        return Sensor(camera or self.camera).capture_image(
            Renderer(self.world, np.random.default_rng(0)), Pose.planar(), 1.0, self._random
        )

    def occupy_bay(self, bay):
        self.world = with_newcomer(self.world, bay, self._random)
