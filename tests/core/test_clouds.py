"""Cloud, shadow and snow that no layer masks, and the ground that only looks like them."""

import numpy as np
import pytest
from detecting import run, window
from landscapes import ASH, CLOUD, FOREST, NAMES, ROOF, SILT, SNOW, covered, disc, landscape, seen, shaded

PATCH, FAR = disc(80, 90, 30), disc(180, 220, 25)


def mapped(change, date=1, bands=6, store=lambda x: x, **settings):
    dates = [landscape(), landscape()]
    dates[date] = change(dates[date])
    return run(*(store(x[:bands]) for x in seen(*dates)), bands=NAMES[:bands], **settings)


def cloudy(ground):
    return covered(shaded(ground, FAR), CLOUD, PATCH, blur=2)


@pytest.mark.parametrize("date", [0, 1])
@pytest.mark.parametrize(
    "store", [lambda x: x, lambda x: x / 1e4, lambda x: 5 * x + 5000], ids=["x10000", "0-1", "raw"]
)
def test_a_cloud_and_its_far_shadow_are_set_aside_in_any_units(date, store):
    mask = mapped(cloudy, date, store=store).mask
    assert (mask[PATCH | FAR] == 255).mean() > 0.95
    assert (mask == 1).mean() < 0.005
    assert (mask == 255).mean() < 2 * (PATCH | FAR).mean()


def test_four_bands_reveal_a_cloud_and_the_shadow_beside_it():
    shadow = np.roll(PATCH, 9, axis=1)
    mask = mapped(lambda ground: covered(shaded(ground, shadow), CLOUD, PATCH, blur=2), bands=4).mask
    assert (mask[PATCH | shadow] == 255).mean() > 0.95


def test_fresh_snow_is_set_aside():
    assert (mapped(lambda ground: covered(ground, SNOW, PATCH)).mask[PATCH] == 255).all()


@pytest.mark.parametrize("bands", [4, 6])
def test_a_white_roof_is_change(bands):
    roof = np.zeros_like(PATCH)
    roof[50:68, 40:100] = True
    assert (mapped(lambda ground: covered(ground, ROOF, roof), bands=bands).mask[roof] == 1).all()


@pytest.mark.parametrize("cover", [ASH, SILT], ids=["burn", "muddy flood"])
def test_dark_or_wet_ground_is_change_even_under_a_cloudy_sky(cover):
    scar = disc(70, 220, 30)
    assert (mapped(lambda ground: cloudy(covered(ground, cover, scar))).mask[scar] == 1).mean() > 0.98


@pytest.mark.parametrize("settings", [{"find_clouds": False}, {"bands": 3}], ids=str)
def test_otherwise_a_cloud_is_mapped(settings):
    assert (mapped(cloudy, **settings).mask[PATCH] == 1).all()


def test_the_halo_covers_all_that_setting_aside_depends_on():
    dates = seen(landscape(), covered(shaded(landscape(), np.roll(PATCH, 20, axis=1)), CLOUD, PATCH, blur=2))
    found = run(*dates, bands=NAMES)
    halo = found.difference.halo
    for left in range(40, 150, 20):
        part = found.difference.of(window(*dates, None, 72 - halo, left - halo, 20 + 2 * halo))
        np.testing.assert_allclose(part[halo:-halo, halo:-halo], found.image[72:92, left : left + 20], rtol=1e-4)


def test_a_cloud_is_set_aside_over_ground_that_the_air_makes_blue():
    air = np.array([900, 500, 250, 100, 0, 0])[:, None, None]
    ground = landscape(covers=(FOREST, FOREST * 1.2)) + air
    mask = run(*seen(ground, covered(ground, CLOUD, PATCH, blur=2)), bands=NAMES).mask
    assert (mask[PATCH] == 255).mean() > 0.95


def test_a_wide_cloud_needs_no_soft_edge_even_where_the_data_ends():
    valid = np.ones_like(PATCH)
    valid[:70] = False
    dates = seen(landscape(), covered(landscape(), CLOUD, PATCH))
    assert (run(*dates, valid, bands=NAMES).mask[PATCH] == 255).all()
