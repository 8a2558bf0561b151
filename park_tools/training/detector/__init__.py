"""Training of the slot detector."""
