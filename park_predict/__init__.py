"""Occupancy forecasts, and the choice of a slot."""
