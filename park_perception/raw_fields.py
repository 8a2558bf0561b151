"""How the raw-image network differs from `park_perception.fields`, whose other channels it shares.

Its input is a camera's image, resized to IMAGE_WIDTH_PX. Vectors are straight lines in that image, and lengths are
logarithms of multiples of LENGTH_UNIT_PX. `fields.DIRECTION` points at the rear end of the mark's separating line, and
`fields.STATE` is valid around the midpoint between an entrance's two marks.
"""

from park_perception import fields

IMAGE_WIDTH_PX = 768
LENGTH_UNIT_PX = fields.AFFINITY_UNIT_M / fields.METRES_PER_PIXEL
MAX_RANGE_M = 14.0  # on the ground, from the camera. Marks beyond it have no loss in training

SEPARATOR_LENGTH = fields.DEPTH
IS_PARALLEL = fields.DEPTH_SEEN  # logit: the mark belongs to a parallel slot
IS_SLANTED = fields.STRADDLED  # logit: the mark belongs to a slanted slot
