# The geometry of a slot.

uint8 PERPENDICULAR=0
uint8 PARALLEL=1
uint8 SLANTED=2

# Counter-clockwise from above. The first two corners are the entrance.
geometry_msgs/Point[4] corners
uint8 type
# If false, the rear corners lie at a default depth for the type.
bool depth_measured
