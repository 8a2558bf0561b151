"""Training of the raw-image network."""
