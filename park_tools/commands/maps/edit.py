"""`park edit`."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, launch

from park_core.errors import InputError
from park_tools.commands.options import Config, load_command_settings

DEFAULT_PORTS = range(20_000, 30_000)
MAX_GROUND_Z_M = 20_000


def edit(
    path: Annotated[Path, Argument(metavar="FILE", help="A site file, or a fixed camera's photograph.")],
    layout_path: Annotated[
        Path | None,
        Option("--layout", metavar="FILE", help="The photograph's layout. Default: its name, ending in .json."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the layout there instead.")] = None,
    layer_path: Annotated[
        Path | None, Option("--slots", metavar="LAYER", help="A map on which to select the ground points' positions.")
    ] = None,
    ground_z_m: Annotated[float, Option(help="Height of the photograph's ground in the map.")] = 0.0,
    port: Annotated[
        int | None, Option(min=0, max=65_535, help="Port on 127.0.0.1; 0 for any. Default: fixed for each file.")
    ] = None,
    opens_browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page in a browser.")] = True,
    config: Config = None,
) -> None:
    """Edit a site's slots, or draw a fixed camera's layout, in a browser."""
    from park_io.site_map import is_site_file
    from park_tools.editor.interface import Editor
    from park_tools.editor.layout_editor import LayoutEditor, select_layout_paths
    from park_tools.editor.server import create_server
    from park_tools.editor.site_editor import SiteEditor

    settings = load_command_settings(config)
    editor: Editor
    if not abs(ground_z_m) <= MAX_GROUND_Z_M:
        raise InputError(f"--ground-z-m is {ground_z_m:g}; expected at most {MAX_GROUND_Z_M} in magnitude")
    if is_site_file(path):
        if layout_path or out or layer_path:
            raise InputError(f"{path} is a site file, but --layout, --out and --slots are for a photograph")
        editor = SiteEditor(path, settings)
    elif path.suffix.lower() in (".json", ".xml"):
        raise InputError(
            f"{path} is neither a site file nor a photograph. Give a layout as `park edit PHOTOGRAPH --layout FILE`; "
            "for a map, set site.file and run `park replay --write-site`"
        )
    else:
        editor = LayoutEditor(path, *select_layout_paths(path, layout_path, out), settings, layer_path, ground_z_m)
    if port is None:  # a browser keeps unsaved edits by port, so a restart must get the same one
        port = DEFAULT_PORTS[zlib.crc32(bytes(editor.output_path.resolve())) % len(DEFAULT_PORTS)]
    server, url = create_server(editor, port)
    with server, suppress(KeyboardInterrupt):
        print(f"Editing {editor.output_path} at {url}\nSave in the page, then press Ctrl-C here.", flush=True)
        if opens_browser:
            launch(url)
        server.serve_forever()
