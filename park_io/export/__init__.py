"""Export of the slot layer for Autoware and Nav2, and as GeoJSON."""

from park_io.export.export import export_layer

__all__ = ["export_layer"]
