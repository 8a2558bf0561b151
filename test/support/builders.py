"""Builders of test values, and runners of `park` and the reference scorer."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.geometry import build_parallelogram
from park_core.pose import Pose
from park_core.slot import Observation, Outline, Sighting, Slot
from park_perception.view import GroundGrid

ROOT = Path(__file__).resolve().parents[2]
PARK = [sys.executable, "-m", "park_tools"]
VACANT, OCCUPIED, UNKNOWN = SlotState.VACANT, SlotState.OCCUPIED, SlotState.UNKNOWN

angles = st.floats(-3.1, 3.1)
points = st.tuples(*[st.floats(-50, 50)] * 3).map(np.array)
poses = st.builds(
    lambda euler, position: Pose(Rotation.from_euler("zyx", euler).as_matrix(), position),
    st.tuples(*[angles] * 3),
    points,
)


def run_park(*arguments, ok=True, **options):
    process = subprocess.run([*PARK, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
    assert (process.returncode == 0) == ok, process.stderr
    return process


def to_ns(seconds):
    return round(seconds * NS_PER_S)


def make_outline(x, y=3.0, width=2.5, reach=(0.0, 5.0), z=0.0):
    return Outline(build_parallelogram(np.array([[x, y, z], [x + width, y, z]]), np.array([*reach, 0.0])))


def make_sighting(x, state=VACANT, sigma_m=0.05, slot_id=0, **shape):
    return Sighting(make_outline(x, **shape), state, 0.9, 0.95, sigma_m, slot_id)


def make_observation(seconds, *sightings, x=0.0, frame="map"):
    pose = Pose.planar(x)
    footprint = pose.apply(GroundGrid.from_side(40, 0.04, 0).compute_footprint())
    return Observation(to_ns(seconds), frame, "test", pose, footprint, sightings)


def observe_states(add_observation, seconds, states):
    for frame in range(3):
        add_observation(
            make_observation(seconds + frame / 5, *(make_sighting(0, state, slot_id=n) for n, state in states.items()))
        )


def make_slot(slot_id, x, state=VACANT, **shape):
    return Slot(slot_id, make_outline(x, **shape), state, state, 0, 0.9, 0.05)


def run_reference_scorer(data, kind, truth, output, *options):
    command = [sys.executable, data.parent / "score.py", kind, truth, output, *options]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def read_slots(path):
    return json.loads(Path(path).read_text())["slots"]


def assert_same_slots(found, expected, tolerance_m):
    """Assert a one-to-one match, with the corners in the same order and equal states and types."""
    assert len(found) == len(expected) > 0
    for truth in expected:
        distances = [np.linalg.norm(np.subtract(s["corners"], truth["corners"]), axis=1) for s in found]
        nearest = int(np.argmin([distance[:2].max() for distance in distances]))
        assert distances[nearest][:2].max() <= tolerance_m
        assert distances[nearest].max() <= 8 * tolerance_m  # the depth may be assumed
        assert (found[nearest]["state"], found[nearest]["type"]) == (truth["state"], truth["type"])
