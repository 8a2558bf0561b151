# An incremental update of the slot layer. Apply it to a SlotArray whose number is one less.
# If the number skips ahead or decreases, as when the mapper restarts, discard the copy and wait for a SlotArray.

std_msgs/Header header
# Sequence number.
uint64 number
# Slots that are new or have changed.
Slot[] slots
# Ids of removed slots.
uint64[] removed
