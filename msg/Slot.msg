# The estimate of one slot, fused from all its sightings.

uint8 UNKNOWN=0
uint8 VACANT=1
uint8 OCCUPIED=2

uint64 id
SlotOutline outline
# UNKNOWN once the slot has not been seen for mapper.stale_after_s.
uint8 state
# The last observed state, of any age. Do not use it for planning.
uint8 last_state
builtin_interfaces/Time last_seen
# A car stands across one of the slot's separating lines.
bool badly_parked
# The slot's z divided by mapper.floor_height_m, rounded.
int32 floor
# Probability that this is a slot.
float64 confidence
# Standard deviation of the entrance corners.
float64 sigma_m
# The slot has been seen free of obstacles from its entrance to this depth. 0: its ground has not been checked.
float64 clear_depth_m
# Distance from the entrance to the front of the slot's wheel stop. 0: none has been seen.
float64 wheel_stop_m
# A gap between parked vehicles, without marks. It is offered only with the tag "unpainted".
bool unpainted
# Its tags in the site file: "accessible", "charging" or "reserved". Tags from parameters are not listed.
string[] tags
