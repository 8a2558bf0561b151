"""A fixed camera's slot polygons, in this package's JSON or in the formats of PKLot, LabelMe, CVAT and COCO."""

from park_io.lot_layout.layout_file import build_lot_layout, read_lot_layout, serialise_lot_layout, write_lot_layout

__all__ = ["build_lot_layout", "read_lot_layout", "serialise_lot_layout", "write_lot_layout"]
