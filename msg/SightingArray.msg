# All sightings in one bird's-eye view, with the stamp of its images.

std_msgs/Header header
# Name of the node that made the sightings.
string source
# Pose of the vehicle at that stamp.
geometry_msgs/Pose viewpoint
# Corners of the ground that the view covers, counter-clockwise.
geometry_msgs/Point[4] footprint
# Visibility mask over the footprint: a square grid of 0 and 1, in row-major order. The row index grows toward
# footprint[1], and the column index toward footprint[3]. Empty: the whole footprint is visible.
uint8[] seen
# Set by the mapper: the odometry frame, if it differs from header.frame_id, and the vehicle's pose in it.
string odom_frame
geometry_msgs/Pose odom_viewpoint
Sighting[] sightings
# Set by the mapper while no slot may be offered: one of SlotChoice's error codes, and its text. Otherwise 0 and empty.
uint8 inhibit_code
string inhibit_reason
# Set by the detector if its model has a surface head: a grid over the footprint, ordered as seen is. Bits 0 and 1 of a
# cell are 0 for unseen, 1 for free ground, 2 for a low obstacle and 3 for the nearest edge of a tall one.
# The other bits are the index of the camera that shows the cell.
uint8[] ground
uint16 ground_columns
# The column and the row of that grid under each camera.
float64[] ground_cameras
# Set by the detector at a low rate if detector.far_cameras is set: slots beyond the footprint, from raw images.
# The mapper transforms them but does not fuse them, so their slot_id stays 0. Never park on their state.
Sighting[] far_sightings
