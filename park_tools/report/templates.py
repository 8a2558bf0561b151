"""Renders the HTML templates."""

from pathlib import Path

import jinja2


def render_template(name: str, **values: object) -> str:
    """Return the template `name` of this directory, filled with HTML-escaped `values`."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(name).render(values)
