"""Which parameters belong to a site, and how they change when a vehicle switches to another."""

import json
from pathlib import Path
from typing import Any

from park_core.errors import InputError
from park_core.settings import Settings, Tags
from park_io.config import load_settings
from park_io.output_files import write_output

TAG_PARAMETERS = tuple(f"tags.{name}" for name in Tags.model_fields)
SITE_PARAMETERS = (
    "site.file",
    "site.lanelet2",
    "site.origin_deg",
    "site.time_zone",
    "predictor.destination_m",
    *TAG_PARAMETERS,
)
NO_SITE = {"site.file": "", "site.lanelet2": ""}


class SiteSelection:
    """The site that a node was `configured` with, and the `overrides` that select the current one."""

    def __init__(self, configured: Settings, state_path: Path | None = None) -> None:
        """Continue with the overrides that `save_overrides` wrote to `state_path` before a restart, if any."""
        self.overrides: dict[str, Any] = {}  # by a name in `SITE_PARAMETERS`; None stands for the default
        self._configured = configured
        self._state_path = state_path
        if state_path and state_path.exists():
            self.overrides = json.loads(state_path.read_bytes())

    def save_overrides(self) -> None:
        """Write `overrides` to `state_path`, so that a restarted mapper does not map one site into another's file."""
        if self._state_path:
            write_output(self._state_path, json.dumps(self.overrides))

    def read_overrides(self, current: Settings, config: str, file: str) -> dict[str, Any]:
        """Return the overrides for the site of the configuration file `config`, the site file `file`, or both."""
        if current.site.namespace:
            raise InputError(f"site.namespace is '{current.site.namespace}', which ties the vehicle to that hub's site")
        if not (config or file):
            raise InputError("config and file are both empty; expected a path in at least one")
        for name, path in (("config", config), ("file", file)):
            if path and not Path(path).is_absolute():
                raise InputError(f"{name} is '{path}'; expected an absolute path")
        if config:
            site = load_settings(Path(config))
        elif _is_same_file(file, self._configured.site.file):
            site = self._configured
        else:
            site = Settings().updated({"site.time_zone": self._configured.site.time_zone})
        site = site.updated({"site.file": file or None})
        if _is_same_file(site.site.file, current.site.file):
            raise InputError(f"{site.site.file} is the current site file already")
        return _select_site_parameters(site)

    def build_settings(self, current: Settings, overrides: dict[str, Any]) -> Settings:
        """Return `current` with `overrides`, or with the configured site if there are none.

        Without a site file, tags that name a slot by its id are dropped, since the id belongs to that file.
        """
        if unknown_names := overrides.keys() - set(SITE_PARAMETERS):
            raise InputError(f"'{min(unknown_names)}' is not a parameter of a site")
        parameters = current.to_parameters(only_given=True) | (overrides or _select_site_parameters(self._configured))
        if not parameters.get("site.file"):
            for name in TAG_PARAMETERS:
                parameters[name] = [reference for reference in parameters.get(name) or () if not reference.isdigit()]
        return Settings().updated(parameters)


def _select_site_parameters(settings: Settings) -> dict[str, Any]:
    parameters = settings.to_parameters()
    return {name: parameters.get(name) for name in SITE_PARAMETERS}


def _is_same_file(first: str, second: str) -> bool:
    return bool(first and second) and Path(first).resolve() == Path(second).resolve()
