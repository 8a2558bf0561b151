"""Training of the lot camera's classifier."""
