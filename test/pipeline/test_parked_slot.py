"""The slot in which the vehicle has parked, in the layer."""

from dataclasses import replace

from park_core.pose import Pose
from park_core.settings import Settings
from park_perception.slot_map import SlotMap
from park_pipeline.parked_slot import ParkedSlotMarker
from park_predict.manoeuvre import plan_manoeuvre

from support.builders import OCCUPIED, VACANT, make_observation, make_outline, make_sighting, to_ns


def test_it_is_occupied_whatever_the_cameras_show_until_the_vehicle_has_left():
    settings = Settings()
    slot_map, marker = SlotMap(settings.mapper), ParkedSlotMarker(settings.vehicle)
    goal = plan_manoeuvre(settings.vehicle, make_outline(0), False, 0.0).goal

    def fuse_views(start_s, poses):
        for index, pose in enumerate(poses):
            view = replace(make_observation(start_s + index / 5, make_sighting(0), make_sighting(2.5)), viewpoint=pose)
            slot_map.update(marker.mark_observation(view, slot_map.layer.slots))
            slots = slot_map.slots(to_ns(start_s + index / 5))
        return [slot.state for slot in slots]

    passing_poses = [Pose.planar(index / 4) for index in range(10)]
    assert fuse_views(100, passing_poses) == [VACANT, VACANT]
    marker.slot_id = 1
    assert fuse_views(102, [goal])[0] is not VACANT
    assert fuse_views(102.2, [goal] * 10) == [OCCUPIED, VACANT]
    assert fuse_views(105, passing_poses) == [VACANT, VACANT]
    assert marker.slot_id == 0
