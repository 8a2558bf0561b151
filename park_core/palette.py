"""The RGB colours that images, markers and reports share."""

from park_core.enums import SlotState

STATE_RGB = {SlotState.VACANT: (40, 190, 90), SlotState.OCCUPIED: (230, 70, 60), SlotState.UNKNOWN: (170, 170, 170)}
CHOSEN_RGB = (50, 140, 255)
