"""Bags, labelled images and histories made by the simulator."""
