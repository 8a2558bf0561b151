# The full slot layer.

std_msgs/Header header
# Sequence number of the last SlotChanges that this layer includes.
uint64 number
Slot[] slots
