"""The bird's-eye view: its ground grid, and how it is stitched from camera images."""

from park_perception.view.builder import ImageSet, ViewBuilder
from park_perception.view.stitcher import Stitcher, compute_unoccluded_mask
from park_perception.view.view import GroundGrid, View

__all__ = ["GroundGrid", "ImageSet", "Stitcher", "View", "ViewBuilder", "compute_unoccluded_mask"]
