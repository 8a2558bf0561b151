"""Simulated vehicles and their paths."""
