# One measurement of a slot, from one view.

# 0 until the mapper has associated the sighting with a slot.
uint64 slot_id
SlotOutline outline
# Slot.UNKNOWN, Slot.VACANT or Slot.OCCUPIED.
uint8 state
# A car stands across one of the slot's separating lines.
bool badly_parked
# Probability that this is a slot: above 0, and at most 1.
float64 confidence
# Probability that the state is correct.
float64 state_confidence
# Standard deviation of the entrance corners: above 0, and below 100.
float64 sigma_m
# The outline comes from a lot camera's layout, and was not detected.
bool from_lot_camera
# Set by the vehicle's mapper, from this and earlier views. See Slot.
float64 clear_depth_m
float64 wheel_stop_m
