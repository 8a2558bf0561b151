"""A Lanelet2 OSM map, accessed in the map frame's metres. Elements that are not changed are written back as read."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.slot import MAX_COORDINATE_M
from park_io.lanelet2.georeference import Georeference, LatLon
from park_io.lanelet2.projector_info import read_projector_info
from park_io.lanelet2.xml_document import XmlDocument, read_osm_document

SAME_ORIGIN_TOLERANCE_M = 1.0
ROAD_SUBTYPES = ("road", "highway", "play_street")  # of lanelets


def get_tags(element: Element) -> dict[str, str]:
    """Return the tags of a node, way or relation."""
    return {tag.get("k", ""): tag.get("v", "") for tag in element.iter("tag")}


class OsmMap:
    """The map at `path`, or an empty one.

    Its projection is the first of: `origin_deg`, unless `map_projector_info.yaml` has the same origin; that file;
    a fit to the nodes' `local_x` and `local_y` tags; MGRS. `is_projected` is true for the first two.
    """

    def __init__(self, path: Path | None, origin_deg: LatLon | None) -> None:
        self._path = path
        empty_root = Element("osm", version="0.6", generator="valet_parking")
        self._document = read_osm_document(path) if path else XmlDocument(empty_root)
        self._root = self._document.root
        self._nodes = {node.get("id"): node for node in self._root.findall("node")}
        try:
            ids = [int(element.get("id", 0)) for element in self._root if element.tag in ("node", "way", "relation")]
            self._last_id = max([0, *ids])
            geodetic_nodes = [node for node in self._nodes.values() if _has_degrees(node)]
            stated = self._find_stated_georeference(geodetic_nodes, origin_deg)
            self.is_projected = stated is not None
            self.georeference = stated or _infer_georeference(geodetic_nodes)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error

    def find_ways(self, way_type: str) -> list[Element]:
        """Return the ways whose `type` tag is `way_type`."""
        return self._find_elements("way", way_type)

    def get_points(self, way: Element) -> Floats:
        """Return the points (N, 3) of `way`, in the map frame."""
        try:
            nodes = [self._nodes[link.get("ref")] for link in way.findall("nd")]
            points = self._convert_nodes(nodes)
        except (KeyError, ValueError) as error:
            raise InputError(f"{self._path}: way {way.get('id')} has a missing or unreadable node ({error})") from error
        if not (np.abs(points) <= MAX_COORDINATE_M).all():
            raise InputError(f"{self._path}: way {way.get('id')} has a node beyond {MAX_COORDINATE_M:g} m")
        return points

    def get_lane_outlines(self) -> list[Floats]:
        """Return the boundary (N, 3) of each road lanelet."""
        return [np.concatenate([left, right[::-1]]) for left, right, _ in self.get_lane_bounds()]

    def get_lane_bounds(self) -> list[tuple[Floats, Floats, dict[str, str]]]:
        """Return each road lanelet's left and right bounds (N, 3), which run the same way, and its tags.

        Lanelets with a missing or unreadable bound are skipped.
        """
        ways = {way.get("id"): way for way in self._root.findall("way")}
        bounds = []
        for lanelet in self._find_elements("relation", "lanelet"):
            if get_tags(lanelet).get("subtype", "road") not in ROAD_SUBTYPES:
                continue
            way_ids = {member.get("role"): member.get("ref") for member in lanelet.findall("member")}
            try:
                left, right = (self.get_points(ways[way_ids[role]]) for role in ("left", "right"))
            except (KeyError, InputError):
                continue
            if min(len(left), len(right)) >= 2:
                same_order_gaps = left[[0, -1]] - right[[0, -1]]
                same_order_m = np.linalg.norm(same_order_gaps, axis=1).sum()
                opposite_order_gaps = left[[0, -1]] - right[[-1, 0]]
                opposite_order_m = np.linalg.norm(opposite_order_gaps, axis=1).sum()
                bounds.append((left, right if same_order_m <= opposite_order_m else right[::-1], get_tags(lanelet)))
        return bounds

    def add_way(self, points: Floats, tags: dict[str, str]) -> None:
        """Add a way through new nodes at `points` (N, 3), which get both degrees and local coordinates."""
        way = Element("way")
        geodetic = self.georeference.to_degrees(points).tolist()
        for (x, y, _), (latitude, longitude, elevation) in zip(points.tolist(), geodetic, strict=True):
            node = Element("node", lat=f"{latitude:.11f}", lon=f"{longitude:.11f}")
            if not np.isfinite([latitude, longitude]).all():
                raise InputError(f"the point ({x:.0f}, {y:.0f}) is outside the range of the map's projection")
            self._append_element(node, {"local_x": f"{x:.4f}", "local_y": f"{y:.4f}", "ele": f"{elevation:.4f}"})
            SubElement(way, "nd", ref=node.attrib["id"])
        self._append_element(way, tags)

    def remove_ways(self, ways: list[Element]) -> None:
        """Remove `ways` and their nodes, except for those that other elements refer to."""
        member_ids = {member.get("ref") for member in self._root.iter("member") if member.get("type") == "way"}
        removed = {way for way in ways if way.get("id") not in member_ids}
        referenced_ids = {link.get("ref") for element in self._root if element not in removed for link in element}
        node_ids = {link.get("ref") for way in removed for link in way.findall("nd")} - referenced_ids
        removed.update(self._nodes[node_id] for node_id in node_ids & self._nodes.keys())
        self._root[:] = [element for element in self._root if element not in removed]

    def serialise_xml(self) -> bytes:
        """Return the map as XML."""
        return self._document.serialise_xml()

    def _find_elements(self, name: str, element_type: str) -> list[Element]:
        elements = self._root.findall(name)
        return [e for e in elements if get_tags(e).get("type") == element_type and e.get("action") != "delete"]

    def _append_element(self, element: Element, tags: dict[str, str]) -> None:
        self._last_id += 1
        element.attrib = {"id": str(self._last_id), **element.attrib}
        for key, value in tags.items():
            SubElement(element, "tag", k=key, v=value)
        self._root.append(element)

    def _convert_nodes(self, nodes: list[Element]) -> Floats:
        """Return the points (N, 3). As in Autoware, a stated projection of the degrees overrides local tags."""
        is_local = np.array([_has_local_tags(n) and not (self.is_projected and _has_degrees(n)) for n in nodes], bool)
        parsed = [_parse_local(n) if local else _parse_geodetic(n) for n, local in zip(nodes, is_local, strict=True)]
        points = np.reshape(parsed, (-1, 3))
        if not is_local.all():
            points[~is_local] = self.georeference.to_metres(points[~is_local])
        return points

    def _find_stated_georeference(self, nodes: list[Element], origin_deg: LatLon | None) -> Georeference | None:
        node_deg = _parse_geodetic(nodes[0])[:2] if nodes else None
        from_file = read_projector_info(self._path, node_deg) if self._path else None
        if origin_deg is None:
            return from_file
        if from_file and np.abs(from_file.to_metres(np.array([[*origin_deg, 0.0]]))).max() < SAME_ORIGIN_TOLERANCE_M:
            return from_file
        return Georeference.from_origin(origin_deg)


def _infer_georeference(geodetic_nodes: list[Element]) -> Georeference:
    if not geodetic_nodes:
        return Georeference.from_origin((0.0, 0.0))
    tagged = [node for node in geodetic_nodes if _has_local_tags(node)]
    if not tagged:
        return Georeference.from_mgrs(_parse_geodetic(geodetic_nodes[0])[:2])
    points = np.array([_parse_local(node) for node in tagged])
    return Georeference.from_correspondences(points, np.array([_parse_geodetic(node) for node in tagged]))


def _has_degrees(node: Element) -> bool:
    """Local maps leave `lat` and `lon` empty, or set both to zero."""
    return bool(float(node.get("lat") or 0) or float(node.get("lon") or 0))


def _has_local_tags(node: Element) -> bool:
    return get_tags(node).keys() >= {"local_x", "local_y"}


def _parse_geodetic(node: Element) -> tuple[float, float, float]:
    latitude = float(node.get("lat", ""))
    longitude = float(node.get("lon", ""))
    if not (abs(latitude) <= 90 and abs(longitude) <= 360):
        raise ValueError(f"node {node.get('id')} has lat={latitude:g} and lon={longitude:g}; expected degrees")
    return latitude, longitude, float(get_tags(node).get("ele", 0))


def _parse_local(node: Element) -> tuple[float, float, float]:
    tags = get_tags(node)
    point = (float(tags["local_x"]), float(tags["local_y"]), float(tags.get("ele", 0)))
    if not all(abs(value) <= MAX_COORDINATE_M for value in point):
        raise ValueError(f"node {node.get('id')} is at {point}; expected coordinates within {MAX_COORDINATE_M:g} m")
    return point
