"""Casts rays into a world with Embree, and shades what they hit.

Private functions take points as (2, N), on which NumPy is several times faster than on (N, 2).
"""

import cv2
import numpy as np
from embreex import mesh_construction, rtcore_scene
from numpy.random import Generator

from park_core.arrays import Floats, Image, Indices
from park_core.geometry import compute_lengths
from park_tools.simulator.scene.canvas import generate_noise
from park_tools.simulator.scene.conditions import CEILING_M, MIN_GLOSSY
from park_tools.simulator.scene.solids import RING_POINTS, Solid
from park_tools.simulator.scene.world import World

type Hits = dict[str, Floats]  # Embree's result: the triangle `primID`, the distance `tfar`, barycentric `u` and `v`

NO_SOLID = -1
FOG_LEVEL = 185
PACKED_COLOUR = np.dtype("V12")  # three float32 as one element
REMAP_WIDTH = 1024  # cv2.remap accepts no side over 32,767


class Renderer:
    """Renders `world`. Points and rays are in its frame, in metres."""

    def __init__(self, world: World, random: Generator) -> None:
        self._world = world
        self.conditions = world.conditions
        self._fog_range_m = random.uniform(5, 14)
        self._scene = rtcore_scene.EmbreeScene()
        meshes = [_build_triangles(solid) for solid in world.solids]
        self._solid_indices = np.repeat(np.arange(len(meshes)), [len(mesh) for mesh in meshes])  # per triangle
        triangles = np.concatenate(meshes).astype(np.float32)
        mesh_construction.TriangleMesh(self._scene, np.ascontiguousarray(triangles[..., :3]))
        first, second, third = triangles[..., 3:].transpose(1, 2, 0)
        self._texture_frames = np.array([first, second - first, third - first])  # (3, 2, triangles): origin and axes
        normals = np.cross(triangles[:, 1, :3] - triangles[:, 0, :3], triangles[:, 2, :3] - triangles[:, 0, :3])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
        self._shades = (0.72 + normals @ [*random.normal(0, 0.12, 2), 0.3]).astype(np.float32)
        if self.conditions.light == "night":
            self._shades *= 0.5
        self._textures = np.array([solid.texture for solid in world.solids])
        self._glosses = np.array([solid.gloss for solid in world.solids], np.float32)[self._solid_indices]
        has_floor_top = np.array([solid.has_floor_top for solid in world.solids])[self._solid_indices]
        self._is_floor_top = has_floor_top & (np.abs(normals[:, 2]) > 0.9)
        # The mirror images of lamps are streaks that point at the camera. Rows are range, and columns are bearing.
        streaks = generate_noise((14, int(random.integers(90, 500))), random.uniform(2, 5), random)
        streaks = np.asarray(cv2.resize(streaks, (1024, 64), interpolation=cv2.INTER_CUBIC), np.float32)
        self._streaks = np.clip(streaks + 0.6 * generate_noise(streaks.shape, 40, random) - 0.5, 0, 2) ** 2 * 70
        self._highlights = np.clip(generate_noise((256, 256), 5, random), 0, 2) ** 2 * 110
        self._reflectance = 0.0
        if not self.conditions.plain and self.conditions.gloss >= MIN_GLOSSY:
            self._reflectance = self.conditions.gloss * random.uniform(0.15, 0.7)

    def find_occluders(self, origin: Floats, points: Floats) -> Indices:
        """Return the index (N,) of the solid that hides each of `points` (N, 3) from `origin` (3,), or NO_SOLID."""
        hits = self._cast_rays(origin, (points - origin).astype(np.float32))
        is_hit = (hits["primID"] >= 0) & (hits["tfar"] < 1)
        solids: Indices = np.where(is_hit, self._solid_indices[hits["primID"].astype(int)], NO_SOLID)
        return solids

    def render_rays(self, origin: Floats, rays: Floats, pixel_angle: float) -> Image:
        """Return BGR floats (N, 3) for unit `rays` (N, 3) from `origin` (3,), which are `pixel_angle` radians apart."""
        rays, origin = rays.astype(np.float32), origin.astype(np.float32)
        hits = self._cast_rays(origin, rays)
        is_down = rays[:, 2] < 0
        slopes: Floats = np.abs(rays[:, 2])
        plane_heights_m: Floats = np.where(is_down, origin[2], CEILING_M - origin[2])
        plane_distances = plane_heights_m / slopes.clip(min=1e-4)
        is_hit = (hits["primID"] >= 0) & (hits["tfar"] < plane_distances)
        distances = np.where(is_hit, hits["tfar"], plane_distances)
        is_solid = is_hit & ~self._is_floor_top.take(np.asarray(hits["primID"], np.intp))
        floor, ceiling = np.flatnonzero(is_down & ~is_solid), np.flatnonzero(~is_down & ~is_solid)
        solid = np.flatnonzero(is_solid)
        offsets = np.array([rays[:, 0] * distances, rays[:, 1] * distances])
        colours = np.empty((len(rays), 3), np.float32)
        put_colours(colours, floor, self._shade_floor(origin, offsets.take(floor, axis=1), pixel_angle))
        put_colours(colours, ceiling, _shade_ceiling(origin[:2, None] + offsets.take(ceiling, axis=1)))
        put_colours(colours, solid, self._shade_solids(hits, rays, solid))
        if self._reflectance:
            floor = floor[~is_hit[floor]]
            colours[floor] = self._add_mirror_images(colours[floor], origin, rays[floor], distances[floor])
        if self.conditions.light == "fog":
            colours += (FOG_LEVEL - colours) * (1 - np.exp(-distances / self._fog_range_m)[:, None])
        return colours

    def _cast_rays(self, origins: Floats, rays: Floats) -> Hits:
        hits: Hits = self._scene.run(np.broadcast_to(origins, rays.shape).astype(np.float32, "C"), rays, output=1)
        return hits

    def _shade_floor(self, origin: Floats, offsets: Floats, pixel_angle: float) -> Floats:
        """`offsets` (2, N) run from the camera to the floor. Three samples span each pixel's footprint."""
        floor, distances = self._world.floor, compute_lengths(offsets.T)
        steps = offsets * (pixel_angle * distances / origin[2] / 3) * floor.pixels_per_m
        centres = floor.to_pixels((origin[:2, None] + offsets).T).T.astype(np.float32)
        near, middle, far = (_sample_texture(floor.image, centres + index * steps) for index in (-1, 0, 1))
        bearings = np.arctan2(offsets[1], offsets[0]) / (2 * np.pi) * self._streaks.shape[1]
        streak_pixels = np.array([bearings + 9 * origin[0], distances * 3.5 + 2 * origin[1]])
        glare = _sample_texture(self._streaks, streak_pixels) * self.conditions.gloss
        colours: Floats = (near.astype(np.float32) + middle + far) / 3
        return colours + glare * (distances / 3).clip(max=1)[:, None]

    def _add_mirror_images(self, colours: Floats, origin: Floats, rays: Floats, distances: Floats) -> Floats:
        """Blend the solids that a glossy floor reflects into its `colours` (N, 3), most at grazing angles."""
        mirrored = rays * np.array([1, 1, -1], np.float32)
        hits = self._cast_rays(origin + rays * distances[:, None] * 0.999, mirrored)
        hit = np.flatnonzero(hits["primID"] >= 0)
        heights_m = hits["tfar"][hit] * mirrored[hit, 2]
        weights = self._reflectance * (1 - mirrored[hit, 2]) ** 2 * np.exp(-heights_m / 0.7)
        colours[hit] += (self._shade_solids(hits, mirrored, hit) - colours[hit]) * weights[:, None]
        return colours

    def _shade_solids(self, hits: Hits, rays: Floats, selected: Indices) -> Floats:
        faces = hits["primID"][selected].astype(int)
        corners, u_axes, v_axes = self._texture_frames.take(faces, axis=2)
        pixels = corners + u_axes * hits["u"][selected] + v_axes * hits["v"][selected]  # (2, N)
        columns, rows = pixels.round().astype(int)
        solids = self._solid_indices[faces]
        texels = np.ravel_multi_index((solids, rows, columns), self._textures.shape[:3], mode="wrap")
        colours = self._textures.reshape(-1, 3).take(texels, axis=0) * self._shades[faces, None]
        highlight_pixels = pixels * [[0.35], [1.6]] + rays.T[:2].take(selected, axis=1) * 25 + solids * 37
        return np.asarray(colours + _sample_texture(self._highlights, highlight_pixels) * self._glosses[faces, None])


def put_colours(target: Floats, indices: Indices, colours: Floats) -> None:
    """Do `target[indices] = colours` for contiguous float32 `target` (N, 3), several times faster than NumPy does."""
    target.view(PACKED_COLOUR).put(indices, np.ascontiguousarray(colours, np.float32).view(PACKED_COLOUR))


def _build_triangles(solid: Solid) -> Floats:
    """Return (triangles, 3, 5): for each corner x, y, z, and its texture's column and row."""
    vertices = np.dstack([solid.rings, solid.texture_pixels])
    lower, upper = vertices[:-1], vertices[1:]
    current, following = slice(RING_POINTS), slice(1, None)
    halves = [
        (lower[:, current], lower[:, following], upper[:, following]),
        (lower[:, current], upper[:, following], upper[:, current]),
    ]
    return np.concatenate([np.stack(half, axis=2).reshape(-1, 3, 5) for half in halves])


def _shade_ceiling(points: Floats) -> Floats:
    is_lamp = (np.abs(points % [[4.0], [3.0]] - [[2.0], [1.5]]) < [[0.6], [0.08]]).all(axis=0)
    levels: Floats = np.where(is_lamp, 255.0, 85.0)
    return levels.repeat(3).reshape(-1, 3)


def _sample_texture(texture: Image, pixels: Floats) -> Floats:
    """Return bilinear samples (N, channels) of the repeating `texture` at `pixels` (2, N)."""
    count = pixels.shape[1]
    padded = np.zeros((2, count // REMAP_WIDTH + 1, REMAP_WIDTH), np.float32)
    padded.reshape(2, -1)[:, :count] = pixels
    sampled = cv2.remap(texture, padded[0], padded[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.asarray(sampled.reshape(padded.size // 2, -1)[:count])
