"""Writes a stored slot layer as one consistent set of files for other tools."""

import re
from contextlib import ExitStack
from pathlib import Path

from park_core.errors import InputError
from park_core.free_space import join_tiles_by_floor
from park_core.settings import Settings
from park_io.export.geojson import serialise_geojson
from park_io.export.nav2 import serialise_docks, serialise_free_space, serialise_keepout
from park_io.lanelet2 import OsmMap, add_spaces
from park_io.output_files import check_replaceable, remove_output, stage_output
from park_io.site_map import read_any_free_space, read_any_layer

NAV2_FILE_PATTERN = re.compile(r"docks(_floor_-?\d+)?\.yaml|(keepout|free_space)(_floor_-?\d+)?\.(yaml|pgm)")


def export_layer(
    source: Path, output_directory: Path, settings: Settings, merge: Path | None, floor: int | None
) -> list[str]:
    """Export the site file or `slots.json` at `source`, and return a line of description per file.

    `merge` is a Lanelet2 map to add the slots to, and `floor` selects one floor. Nav2's maps are planar, so each
    floor gets its own files.
    """
    frame, slots = read_any_layer(source, settings)
    slots = [slot for slot in slots if floor in (None, slot.floor) and not slot.unpainted]
    if not slots:
        raise InputError(f"{source} has no slots" + ("" if floor is None else f" on floor {floor}"))
    osm_path = output_directory / "slots.osm"
    geojson_path = output_directory / "slots.geojson"
    if merge and merge.resolve() == osm_path.resolve():
        raise InputError(f"{merge} would be overwritten: choose another --out")

    contents: dict[Path, bytes] = {}
    nav2_lines = []
    floors = sorted({slot.floor for slot in slots})
    grids = join_tiles_by_floor(tile for tile in read_any_free_space(source) if tile.floor in floors)
    for floor_number in floors:
        floor_slots = [slot for slot in slots if slot.floor == floor_number]
        suffix = f"_floor_{floor_number}" if len(floors) > 1 else ""
        docks_path = output_directory / f"docks{suffix}.yaml"
        mask_path = output_directory / f"keepout{suffix}.yaml"
        image_path = mask_path.with_suffix(".pgm")
        contents[docks_path] = serialise_docks(frame, floor_slots, settings)
        contents[mask_path], contents[image_path] = serialise_keepout(floor_slots, image_path.name)
        nav2_lines.append(f"{docks_path}: Nav2's dock database")
        nav2_lines.append(f"{mask_path}: Nav2's keepout mask, with states as last seen")
        if grid := grids.get(floor_number):
            map_path = output_directory / f"free_space{suffix}.yaml"
            image_path = map_path.with_suffix(".pgm")
            contents[map_path], contents[image_path] = serialise_free_space(grid, image_path.name)
            nav2_lines.append(f"{map_path}: the free space, for map_server")
    nav2_paths = [path for path in output_directory.glob("*") if NAV2_FILE_PATTERN.fullmatch(path.name)]
    outdated_paths = [path for path in nav2_paths if path not in contents]
    check_replaceable(osm_path, geojson_path, *contents, *outdated_paths)

    osm_map = OsmMap(merge, settings.site.origin_deg)
    add_spaces(osm_map, slots, settings.vehicle, grids)
    contents[osm_path] = osm_map.serialise_xml()
    contents[geojson_path] = serialise_geojson(frame, slots, osm_map.georeference if osm_map.is_projected else None)
    with ExitStack() as stack:  # no file is replaced until all are written
        for path, content in contents.items():
            stack.enter_context(stage_output(path)).write_bytes(content)
        for path in outdated_paths:
            remove_output(path)

    units = "in degrees" if osm_map.is_projected else f"in metres in '{frame}'; --origin-deg gives degrees"
    osm_line = f"{osm_path}: {len(slots)} slots for Autoware" + (f", merged with {merge}" if merge else "")
    return [osm_line, f"{geojson_path}: {units}", *nav2_lines]
