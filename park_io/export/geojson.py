"""The slot layer as GeoJSON."""

import json
from collections.abc import Sequence

from park_core.slot import Slot
from park_io.lanelet2 import Georeference
from park_io.site_map import serialise_slot


def serialise_geojson(frame: str, slots: Sequence[Slot], georeference: Georeference | None) -> bytes:
    """Return a feature collection in longitude and latitude or, without a `georeference`, in metres in `frame`."""
    features = []
    for slot in slots:
        ring = slot.outline.corners[[0, 1, 2, 3, 0]]
        ring = georeference.to_degrees(ring)[:, [1, 0]].round(9) if georeference else ring[:, :2].round(3)
        properties = {key: value for key, value in serialise_slot(slot).items() if key != "corners"}
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        features.append({"type": "Feature", "id": slot.id, "geometry": geometry, "properties": properties})
    units = {} if georeference else {"frame": frame, "units": "metres"}
    return (json.dumps({"type": "FeatureCollection", **units, "features": features}) + "\n").encode()
