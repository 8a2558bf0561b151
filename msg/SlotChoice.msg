# The slot that the vehicle should park in, or the reason why there is none.

# Values of error_code.
uint8 NONE=0
uint8 UNSPECIFIED=1
# The request has an invalid field.
uint8 INVALID_REQUEST=2
# No view has been mapped within predictor.input_timeout_s.
uint8 NO_CURRENT_VIEW=3
# The hub's mapper is not running.
uint8 NO_LAYER=4
# mapper.obstacle_topic has given no usable grid within mapper.obstacle_timeout_s.
uint8 NO_OBSTACLE_GRID=5
uint8 NO_VACANT_SLOT=6
# Every vacant slot is excluded by the request, or leased to another vehicle.
uint8 ALL_EXCLUDED=7
# The vehicle is too large for every vacant slot.
uint8 NO_FITTING_SLOT=8
# No vacant slot has the requested type or tags.
uint8 NO_MATCHING_SLOT=9
uint8 NO_ROUTE=10
# The previous slot was taken, or replaced by a better one.
uint8 CHOICE_CHANGED=11
uint8 INTERNAL_ERROR=12
# The predictor is in standby: its lifecycle state is not active.
uint8 INACTIVE=13
# The vehicle is parked, or is leaving.
uint8 PARKED=14
# The vehicle cannot stop before the staging pose of any vacant slot.
uint8 TOO_FAST=15

std_msgs/Header header
# If false, any earlier goal is withdrawn, and only reason and error_code are valid.
bool available
# For people. Programs should read error_code.
string reason
Slot slot
# Pose of the vehicle's frame once parked.
geometry_msgs/Pose goal
# Pose in the aisle at which the manoeuvre starts.
geometry_msgs/Pose staging
bool nose_in
# Estimated driving time to the slot.
float64 arrival_s
# Probability that the slot is vacant on arrival.
float64 probability_free
# The ranking cost: driving time, plus the expected cost of finding the slot taken, plus walking time.
float64 expected_s
string[] tags
# True if the slot is leased from the site's hub, so that no other vehicle holds it.
bool reserved
uint8 error_code
# The vehicle at goal reaches this far past the ground that has been seen clear. It falls to 0 while entering.
float64 unseen_depth_m
