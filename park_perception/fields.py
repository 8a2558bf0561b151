"""The slot network's input and output format, shared by training and decoding.

The input is a BGR view (1, 3, height, width) of float32 values from 0 to 255. An int8 model may take uint8
(1, height, width, 3) instead. The output (1, channels, rows, columns) has one cell per STRIDE pixels, with the channels
below. Vectors run along the image's axes: u to the right, v down.
"""

from enum import IntEnum

METRES_PER_PIXEL = 0.04
STRIDE = 8
SIZE_MULTIPLE = 32  # of the input's height and width
CELL_CENTRE = (STRIDE - 1) / 2  # the pixel at the centre of cell 0

MARK = 0  # logit: a mark lies within one cell's width
OFFSET = slice(1, 3)  # to that mark, in cells
DIRECTION = slice(3, 5)  # of its separating line, into the slot
# A slot's entrance runs counter-clockwise from its first corner to the next.
HAS_PARTNER = slice(5, 7)  # logits: the mark has a next partner, and a previous partner
# The affinity vectors to those partners, each as a unit vector and the logarithm of its length in AFFINITY_UNIT_M.
# Training converges much faster on this form than on their product.
TO_NEXT = slice(7, 10)
TO_PREVIOUS = slice(10, 13)
DEPTH = 13  # of the separating line, in units of DEPTH_UNIT_M
DEPTH_SEEN = 14  # logit: the line's rear end is in view
STATE = slice(15, 18)  # logits in the order of SlotState, valid just inside each entrance
STRADDLED = 18  # logit: a vehicle stands on the mark's separating line
CHANNELS = 19  # of a model without a surface head

AFFINITY_UNIT_M = 2.5
DEPTH_UNIT_M = 5.0


class SurfaceClass(IntEnum):
    """What a pixel of a view shows."""

    UNSEEN = 0  # no camera's image, or the vehicle's own body
    FREE = 1
    LOW_OBSTACLE = 2  # a wheel stop or a kerb
    TALL_OBSTACLE = 3


# A surface head appends logits at a finer stride. Within a cell, they are ordered by class, then row, then column.
SURFACE_STRIDE = 2
SURFACE_CELLS_PER_SIDE = STRIDE // SURFACE_STRIDE
SURFACE_CHANNELS = len(SurfaceClass) * SURFACE_CELLS_PER_SIDE**2
SURFACE = slice(CHANNELS, CHANNELS + SURFACE_CHANNELS)
