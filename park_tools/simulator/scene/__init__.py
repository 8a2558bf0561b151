"""Simulated car parks: layout, floor, markings and solids."""
