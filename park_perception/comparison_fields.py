"""The channels that the comparison model appends to `park_perception.fields`, and its graph network's input."""

from park_perception import fields

DESCRIPTOR_SIZE = 32
# A unit vector from an entrance's first corner to its next, in every cell along the entrance, and zero elsewhere.
PART_AFFINITY = slice(fields.CHANNELS, fields.CHANNELS + 2)
DESCRIPTOR = slice(PART_AFFINITY.stop, PART_AFFINITY.stop + DESCRIPTOR_SIZE)  # learned through the graph network
CHANNELS = DESCRIPTOR.stop

# The graph network maps nodes (1, N, NODE_SIZE) to logits (1, N, N): the column's mark is the row's next partner.
NODE_PIXEL = slice(0, 2)
NODE_CONFIDENCE = 2  # 0 for padding
NODE_DESCRIPTOR = slice(3, 3 + DESCRIPTOR_SIZE)
NODE_SIZE = NODE_DESCRIPTOR.stop
