"""Decoding of the raw-image network's output, and its projection to far sightings."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from park_core.enums import SlotType
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Detector, Settings, Vehicle
from park_core.slot import Observation
from park_perception import fields, raw_fields
from park_perception.raw_detector import FarSightingSource, RawDetections, RawDetector, RawSlot, project_slots
from park_perception.view import GroundGrid, ImageSet
from park_tools.simulator.sensors.rig import build_surround_rig

from support.builders import VACANT, make_outline, to_ns

RIG = build_surround_rig(Vehicle(), 640)


def project_outline(outline, camera):
    return RawSlot(camera.project_points(outline.corners)[0], outline.type, VACANT, 0.9, 0.9)


def run_ideal_network(batch):
    """Return one slanted, vacant slot from cell (10, 20) to cell (30, 20), whose separators run 50 pixels upward."""
    output = np.zeros((1, fields.CHANNELS, batch.shape[2] // fields.STRIDE, batch.shape[3] // fields.STRIDE))
    output[:, fields.MARK] = -9
    for side, (column, channels) in enumerate([(10, fields.TO_NEXT), (30, fields.TO_PREVIOUS)]):
        cell = output[0, :, 20, column]
        cell[fields.HAS_PARTNER] = -9
        cell[[fields.MARK, fields.HAS_PARTNER.start + side, raw_fields.IS_SLANTED]] = 9
        cell[channels] = 1 - 2 * side, 0, np.log(20 * fields.STRIDE / raw_fields.LENGTH_UNIT_PX)
        cell[fields.DIRECTION] = 0, -1
        cell[raw_fields.SEPARATOR_LENGTH] = np.log(50 / raw_fields.LENGTH_UNIT_PX)
    output[0, fields.STATE, 20, 20] = 0, 9, 0
    return output


@pytest.mark.parametrize("scale", [0.5, 1, 2.5])
def test_pixels_are_those_of_the_input_image(scale):
    image = np.zeros((round(500 * scale), round(raw_fields.IMAGE_WIDTH_PX * scale), 3), np.uint8)
    detections = RawDetector(Detector(), run_ideal_network).detect_slots(image)
    (slot,) = detections.slots
    assert slot.pixels == pytest.approx(
        np.array([[84, 164], [244, 164], [244, 114], [84, 114]]) * scale - 0.5, abs=1e-3
    )
    assert (slot.type, slot.state, len(detections.marks)) == (SlotType.SLANTED, VACANT, 2)


@pytest.mark.parametrize("shape", [(1, 1), (63, 100), (4000, 100), (100, 4000)])
def test_an_image_that_no_camera_takes_is_refused(shape):
    with pytest.raises(InputError, match=f"{shape[1]} x {shape[0]} pixels; expected sides of at least 64"):
        RawDetector(Detector(), run_ideal_network).detect_slots(np.zeros((*shape, 3), np.uint8))


def test_projection_recovers_entrance_and_direction_and_its_sigma_covers_a_pitch_error():
    random = np.random.default_rng(0)
    for _ in range(40):
        camera = build_surround_rig(Vehicle(), 640, random)[0]
        reach = [(0, 5.2), (2.8, 4.85)][random.integers(2)]
        outline = make_outline(random.uniform(5, 12), random.uniform(1, 4), reach=reach)
        (sighting,) = project_slots([project_outline(outline, camera)], camera)
        assert sighting.outline.corners == pytest.approx(outline.corners, abs=0.01)
        pitch = Pose.from_quaternion((0, 0, 0), (np.sin(np.radians(0.3) / 2), 0, 0, 1))
        for pitched in project_slots([project_outline(outline, replace(camera, pose=camera.pose @ pitch))], camera):
            assert np.linalg.norm(pitched.outline.entrance - outline.entrance, axis=1).max() < pitched.sigma_m


def test_slots_above_the_horizon_out_of_range_or_too_narrow_are_dropped():
    slots = [project_outline(outline, RIG[0]) for outline in (make_outline(8, z=2.8), make_outline(20))]
    slots.append(project_outline(make_outline(8, width=0.8), RIG[0]))
    assert project_slots(slots, RIG[0]) == []


def build_source(far_cameras):
    """Return a source whose detector sees a near and a far slot in each bumper camera. Its images are the cameras."""

    def detect_slots(camera):
        pose = Pose.planar(2.7, 0, np.pi) if camera.name == "rear" else Pose.planar()
        outlines = [make_outline(x, width=2.2).transformed(pose) for x in (4.5, 10)]
        return RawDetections(np.empty((0, 2)), tuple(project_outline(outline, camera) for outline in outlines))

    return FarSightingSource(Detector(far_cameras=far_cameras), SimpleNamespace(detect_slots=detect_slots))


def list_far_corners(source, time_s=0.0, cameras=RIG, motions=None, base_height_m=0.0):
    footprint = GroundGrid.from_side(12.8, 0.04, 1.35).compute_footprint() - (0, 0, base_height_m)
    observation = Observation(to_ns(time_s), "base_link", "test", Pose.planar(), footprint, ())
    images = ImageSet(to_ns(time_s), {camera.name: camera for camera in cameras}, RIG, motions or {})
    sightings = source.add_far_sightings(observation, images).far_sightings
    return [sighting.outline.corners[0].round(2).tolist() for sighting in sightings]


def test_only_slots_beyond_the_view_of_the_selected_working_cameras_are_added():
    assert list_far_corners(build_source("front")) == [[10, 3, 0]]
    assert list_far_corners(build_source("rear")) == [[-7.3, -3, 0]]
    assert list_far_corners(build_source("both")) == [[10, 3, 0], [-7.3, -3, 0]]
    assert list_far_corners(build_source("front"), cameras=RIG[1:]) == []


def test_far_sightings_are_in_the_vehicle_frame_at_the_stamp_of_the_view():
    corners = list_far_corners(build_source("front"), motions={"front": Pose.planar(0.2)}, base_height_m=0.3)
    assert corners == [[9.8, 3, -0.3]]


def test_the_rate_is_limited_and_survives_a_jump_back_in_time():
    source = build_source("front")
    stamps_s = [100, 100.5, 100.9, 101, 101.2, 5, 5.2]
    assert [time_s for time_s in stamps_s if list_far_corners(source, time_s)] == [100, 101, 5]


def test_far_cameras_are_refused_with_a_ready_stitched_view():
    with pytest.raises(InputError, match="far_cameras is 'front', which needs raw cameras"):
        Settings().updated({"detector.far_cameras": "front", "view.metres_per_pixel": 0.04})
