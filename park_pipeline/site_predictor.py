"""Builds a predictor that continues from a site's stored history."""

from pathlib import Path

from park_core.settings import Settings, Site
from park_io.site_map import read_recent_history
from park_predict.predictor import Predictor


def load_site_predictor(settings: Settings, for_hub: bool = False) -> Predictor:
    """Return a predictor with the recent readings of `site.file`, if there are any, queued for training."""
    predictor = Predictor(settings, for_hub)
    load_site_history(predictor, settings.site)
    return predictor


def load_site_history(predictor: Predictor, site: Site) -> None:
    """Queue the recent readings of `site.file`, if there are any, for training, and load the site's lanes."""
    if site.lanelet2:
        from park_io.lanelet2 import read_lanes  # it imports pyproj, which only this case needs

        predictor.ranker.router.lanes = read_lanes(Path(site.lanelet2), site.origin_deg)
    if site.file and (history := read_recent_history(Path(site.file), site.time_zone)):
        predictor.availability.load_history(history)
