"""Training of the comparison model, which has a head for each learned pairing method."""
