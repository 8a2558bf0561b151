"""Perception: the bird's-eye view, slot detection, localisation and the slot map."""
