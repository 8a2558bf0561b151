"""The frames by which RViz finds the slot layer and the vehicle, whatever the vehicle's own tf tree holds.

They are published on a topic in the suite's namespace, never on the vehicle's tf topics.
"""

VIEW_FRAMES_TOPIC = "view_frames"  # replaces /tf_static for RViz, and repeats that topic's transforms
VIEW_FRAME = "parking_view"  # coincides with the slot layer's frame, whose name is known only at run time
FOCUS_FRAME = "parking_focus"  # at the vehicle or, on a hub, at the centre of the slots
