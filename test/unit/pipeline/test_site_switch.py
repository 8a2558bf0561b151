"""Which parameters follow a change of the site."""

import pytest

from park_core.errors import InputError
from park_core.settings import Settings
from park_pipeline.site_switch import NO_SITE, SiteSelection


@pytest.fixture
def configured(tmp_path):
    site = {"site.file": str(tmp_path / "home.db"), "tags.reserved": ["7", "1 2"], "predictor.destination_m": [3, 4]}
    return Settings().updated(site | {"vehicle.width_m": 2.0})


def switch_site(selection, current, file):
    return selection.build_settings(current, selection.read_overrides(current, "", str(file)))


def test_tags_and_the_destination_stay_with_their_site(configured, tmp_path):
    selection = SiteSelection(configured)
    away = switch_site(selection, configured, tmp_path / "away.db")
    assert (away.tags.reserved, away.predictor.destination_m, away.vehicle.width_m) == ((), None, 2.0)
    assert switch_site(selection, away, tmp_path / "home.db").to_parameters() == configured.to_parameters()
    assert selection.build_settings(away, {}).to_parameters() == configured.to_parameters()


def test_clearing_drops_only_the_tags_that_are_ids(configured):
    cleared = SiteSelection(configured).build_settings(configured, NO_SITE)
    assert (cleared.site.file, cleared.tags.reserved, cleared.predictor.destination_m) == ("", ("1 2",), (3, 4))


def test_vehicle_with_a_hub_cannot_switch(configured, tmp_path):
    with pytest.raises(InputError, match=r"site\.namespace"):
        switch_site(SiteSelection(configured), configured.updated({"site.namespace": "site"}), tmp_path / "away.db")


def test_overrides_change_no_other_parameter(configured):
    with pytest.raises(InputError, match="not a parameter of a site"):
        SiteSelection(configured).build_settings(configured, {"vehicle.width_m": 1.0})
