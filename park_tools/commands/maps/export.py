"""`park export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from park_tools.commands.options import Config, load_command_settings


def export(
    layer: Annotated[Path, Argument(metavar="LAYER", help="A slots.json or a site file.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="Output directory for slots.osm, slots.geojson and the files for Nav2.")
    ],
    merge: Annotated[
        Path | None, Option(metavar="MAP", help="Make slots.osm this Lanelet2 map plus the slots.")
    ] = None,
    floor: Annotated[int | None, Option(help="Export only this floor.")] = None,
    origin_deg: Annotated[
        tuple[float, float] | None, Option(metavar="LAT LON", help="Overrides site.origin_deg.")
    ] = None,
    config: Config = None,
) -> None:
    """Write a slot layer for Autoware, for Nav2 and as GeoJSON."""
    from park_io.export import export_layer

    settings = load_command_settings(config).updated({"site.origin_deg": origin_deg})
    print(*export_layer(layer, out, settings, merge, floor), sep="\n")
