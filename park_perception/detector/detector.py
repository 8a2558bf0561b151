"""Finds the slots in a bird's-eye view, their states, and the free ground."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_core.enums import SlotState, SlotType
from park_core.errors import InputError
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.logits import compute_sigmoid, compute_softmax
from park_core.pose import Pose
from park_core.settings import MAX_VIEW_M, Detector, Vehicle
from park_core.slot import Observation, Outline, Sighting, classify_slot_type
from park_perception import fields
from park_perception.detector.marks import LONE_MARK_CONFIDENCE, Marks, find_marks
from park_perception.detector.output_cache import OutputCache
from park_perception.detector.pairing import Pair, Pairing, pair_marks
from park_perception.detector.separators import refine_separator_directions
from park_perception.detector.surface import MAX_BLACK_LEVEL, Surface, decode_surface
from park_perception.inference import Network
from park_perception.view import View

SHIPPED_MODEL = Path(__file__).parent.parent / "weights" / "slots.onnx"
INT8_SUFFIX = ".int8.onnx"  # of a model's quantised version, for CPUs
ASSUMED_DEPTH_M = {SlotType.PERPENDICULAR: 5.2, SlotType.PARALLEL: 2.3, SlotType.SLANTED: 5.6}
PLAUSIBLE_DEPTH_M = {SlotType.PERPENDICULAR: (4.4, 6.2), SlotType.PARALLEL: (1.8, 3.2), SlotType.SLANTED: (4.4, 7.4)}
MIN_SEEN_SHARE = 0.5  # of the ground just inside the entrance, for `vacant`
SEEN_CELLS = 32  # along each side of a view
# Where a slot's state is read: the share of the way across its entrance, and the metres into it.
STATE_PROBES = np.array([(across, depth_m) for across in (0.35, 0.5, 0.65) for depth_m in (0.1, 0.35, 0.6)])
# Likewise, the middle of the entrance, which a neighbour's image seldom covers.
OBSTACLE_PROBES = np.array(
    [(across, depth_m) for across in np.linspace(0.3, 0.7, 13) for depth_m in np.linspace(0, 0.8, 11)]
)
MIN_OBSTACLE_PROBES = 2
BEST_VIEW_POSITION = 2.75 / 4.6  # near the side cameras: from the rear bumper, as a share of the vehicle's length


@dataclass(frozen=True, eq=False)
class Detections:
    """The result for one view, in metres on the ground under the vehicle's frame."""

    view: View
    marks: Floats  # (N, 3)
    sightings: tuple[Sighting, ...]
    ground: Image  # the view's image at the network's scale
    surface: Surface | None = None  # None if the model has no surface head

    def observation(self, frame: str, source: str, base_height_m: float) -> Observation:
        """Return the sightings in the vehicle's `frame`, whose origin lies `base_height_m` above the ground."""
        base = Pose.planar(z=base_height_m)
        sample = cv2.resize(self.view.image, (3 * SEEN_CELLS,) * 2, interpolation=cv2.INTER_NEAREST)
        seen = cv2.erode(cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY), np.ones((5, 5), np.uint8))[1::3, 1::3] > 0
        on_ground = Observation(
            self.view.stamp_ns, frame, source, base, self.view.grid.compute_footprint(), self.sightings, seen
        )
        return on_ground.transformed(base.inverse(), frame)


class SlotDetector:
    """Runs the slot network on views and decodes its output.

    `for_map` selects `settings.min_mapped_confidence` in place of `settings.min_confidence`. `vehicle` locates the
    side cameras for the sightings' uncertainty. `network` replaces the model of `settings`, and maps an input to an
    output as `park_perception.fields` defines them.
    """

    def __init__(
        self,
        settings: Detector,
        pairing: Pairing = pair_marks,
        for_map: bool = False,
        vehicle: Vehicle | None = None,
        network: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self._pairing = pairing
        self._for_map = for_map
        self.apply_thresholds(settings)
        vehicle = vehicle or Vehicle()
        self._best_view_point = np.array([BEST_VIEW_POSITION * vehicle.length_m - vehicle.rear_overhang_m, 0, 0])
        self._network = network or _open_model(settings)
        self._cache = OutputCache(partial(compute_fields, self._network))

    def apply_thresholds(self, settings: Detector) -> None:
        """Use the confidence thresholds of `settings` from now on. The network stays the same."""
        self._settings = settings
        self._min_confidence = settings.min_mapped_confidence if self._for_map else settings.min_confidence

    @cached_property
    def has_surface_head(self) -> bool:
        """Whether `detect` returns a surface. Models from 0.2.0 and earlier have no such head."""
        return len(compute_fields(self._network, np.zeros((1, 1, 3), np.uint8))) == fields.SURFACE.stop

    def detect(self, view: View) -> Detections:
        """Return the marks, slots and surface in `view`, which may have any ground scale."""
        width_m, height_m = np.array(view.grid.size) * view.grid.metres_per_pixel
        if not (min(width_m, height_m) >= 1 and max(width_m, height_m) <= MAX_VIEW_M):
            raise InputError(
                f"the view spans {width_m:.3g} x {height_m:.3g} m, outside 1 to {MAX_VIEW_M:g} m; check the scale"
            )
        scaled = view.resample_to(fields.METRES_PER_PIXEL)
        output = self._cache.compute_output(scaled)
        has_surface = len(output) == fields.SURFACE.stop
        cells = (output[: fields.CHANNELS] if has_surface else output).transpose(1, 2, 0)
        marks = find_marks(cells)
        pairs = self._pairing(marks, self._min_confidence)
        is_reported = marks.confidence >= LONE_MARK_CONFIDENCE
        is_reported[[index for pair in pairs for index in pair[:2]]] = True
        surface = decode_surface(output[fields.SURFACE], scaled) if has_surface else None
        sightings = self._build_sightings(scaled, cells, marks, pairs, surface) if pairs else ()
        return Detections(view, scaled.grid.to_metres(marks.pixels[is_reported]), sightings, scaled.image, surface)

    def _build_sightings(
        self, view: View, cells: Floats, marks: Marks, pairs: list[Pair], surface: Surface | None
    ) -> tuple[Sighting, ...]:
        ends = np.array([pair[:2] for pair in pairs])
        entrances, channels = marks.pixels[ends], marks.channels[ends]
        spans = entrances[:, 1] - entrances[:, 0]
        predicted = normalise_vectors((marks.confidence[ends][..., None] * channels[..., fields.DIRECTION]).sum(axis=1))
        inwards = refine_separator_directions(view.image, entrances, predicted)
        depths = list(map(_select_depth, spans, inwards, channels.mean(axis=1)))
        inward_pixels_per_m = inwards / fields.METRES_PER_PIXEL
        rears = entrances[:, ::-1] + (inward_pixels_per_m * np.array(depths)[:, :1])[:, None]
        corners = view.grid.to_metres(np.concatenate([entrances, rears], axis=1))
        axes = np.stack([spans, inward_pixels_per_m], axis=1)
        state_evidence = _probe_states(view.image, cells, entrances[:, :1] + STATE_PROBES @ axes)
        is_obstructed = np.zeros(len(pairs), bool)
        if surface is not None:
            classes = surface.sample_classes(entrances[:, :1] + OBSTACLE_PROBES @ axes)
            is_obstructed[:] = (classes == fields.SurfaceClass.TALL_OBSTACLE.value).sum(axis=1) >= MIN_OBSTACLE_PROBES
        straddle_probabilities = compute_sigmoid(channels[..., fields.STRADDLED].max(axis=1)).tolist()
        # An empirical model: the cameras see the ground at an ever flatter angle as the range grows.
        sigmas_m = (0.03 + 0.002 * compute_lengths(corners[:, :2].mean(axis=1) - self._best_view_point) ** 2).tolist()
        sightings = []
        for index, (_, _, confidence) in enumerate(pairs):
            is_straddled = straddle_probabilities[index] > 0.5
            if is_straddled:
                state, state_confidence = SlotState.OCCUPIED, straddle_probabilities[index]
            else:
                state, state_confidence = select_state(state_evidence[index], self._settings.vacant_confidence)
            if state is SlotState.VACANT and is_obstructed[index]:  # the two heads disagree
                state, state_confidence = SlotState.UNKNOWN, 0.0
            outline = Outline(corners[index], depth_measured=depths[index][1])
            sightings.append(
                Sighting(outline, state, confidence, state_confidence, sigmas_m[index], badly_parked=is_straddled)
            )
        return tuple(sightings)


def compute_fields(network: Callable[[Floats], Floats], image: Image) -> Floats:
    """Return the output (channels, rows, columns) of `network` for `image`, which is padded with black as necessary."""
    height, width = image.shape[:2]
    padding = -height % fields.SIZE_MULTIPLE, -width % fields.SIZE_MULTIPLE
    if any(padding):
        image = cv2.copyMakeBorder(image, 0, padding[0], 0, padding[1], cv2.BORDER_CONSTANT)
    has_uint8_input = isinstance(network, Network) and network.has_uint8_input
    batch = image[None] if has_uint8_input else np.array([cv2.split(image)], np.float32)
    return network(batch)[0, :, : math.ceil(height / fields.STRIDE), : math.ceil(width / fields.STRIDE)]


def select_state(evidence: Sequence[float], vacant_confidence: float) -> tuple[SlotState, float]:
    """Return a slot's state and its probability.

    `evidence` holds the probability of each `SlotState`, and then the share of the slot's front that a camera shows.
    """
    unknown, vacant, occupied, seen_share = evidence
    if seen_share >= MIN_SEEN_SHARE and vacant > max(unknown, vacant_confidence * (1 - unknown)):
        return SlotState.VACANT, vacant
    if occupied > max(vacant, unknown / 2):
        return SlotState.OCCUPIED, occupied
    return SlotState.UNKNOWN, unknown


def select_model_path(settings: Detector) -> Path:
    """Return `settings.model`, or else the shipped model that suits `settings`."""
    return Path(settings.model or SHIPPED_MODEL.with_suffix(INT8_SUFFIX if settings.provider == "cpu" else ".onnx"))


def _open_model(settings: Detector) -> Network:
    path = select_model_path(settings)
    network = Network(path, settings.provider, settings.threads)
    if network.output_shape[1:2] not in ([fields.CHANNELS], [fields.SURFACE.stop]):
        raise InputError(
            f"{path} is not a slot model from `park train`: its output has the shape {network.output_shape}; "
            f"expected {fields.CHANNELS} or {fields.SURFACE.stop} channels"
        )
    return network


def _select_depth(span: Floats, inward: Floats, channels: Floats) -> tuple[float, bool]:
    """Return the depth in metres of a slot with the entrance vector `span` in pixels, and whether it is measured."""
    slot_type = classify_slot_type(span * fields.METRES_PER_PIXEL, inward)
    min_depth_m, max_depth_m = PLAUSIBLE_DEPTH_M[slot_type]
    depth_m = float(channels[fields.DEPTH]) * fields.DEPTH_UNIT_M
    if channels[fields.DEPTH_SEEN] > 0 and min_depth_m <= depth_m <= max_depth_m:
        return depth_m, True
    return ASSUMED_DEPTH_M[slot_type], False


def _probe_states(image: Image, cells: Floats, probes: Floats) -> list[list[float]]:
    """Return for each slot the probability of each state, and the share of its `probes` that a camera shows."""
    limit = np.array(image.shape[1::-1]) - 1
    u, v = np.clip(probes, 0, limit).round().astype(int).transpose(2, 0, 1)
    states = compute_softmax(cells[v // fields.STRIDE, u // fields.STRIDE, fields.STATE]).mean(axis=1)
    is_seen = ((probes >= 0) & (probes <= limit)).all(axis=-1) & (image[v, u].max(axis=-1) > MAX_BLACK_LEVEL)
    return list(np.column_stack([states, is_seen.mean(axis=1)]).tolist())
