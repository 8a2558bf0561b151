"""Training of the slot network. Needs the `train` extra."""
