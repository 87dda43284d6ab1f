"""Each target maps its own kind of event, and no other."""

import numpy as np
import pytest
from detecting import run, window
from landscapes import (
    ASH,
    CLOUD,
    CROP,
    FOREST,
    NAMES,
    SHAPE,
    SILT,
    SNOW,
    SOIL,
    TOWN,
    WATER,
    covered,
    disc,
    landscape,
    seen,
    shaded,
)
from scenes import kappa, radar, texture

PLACES = {
    name: disc(row, col, 24)
    for name, (row, col) in {
        "burn": (35, 40), "flood": (35, 110), "muddy flood": (35, 180), "clearing": (35, 245),
        "drying": (115, 40), "shadow": (115, 110), "cloud": (115, 180), "snow": (115, 245),
        "lake": (200, 40), "drained": (200, 110), "growth": (200, 180),
    }.items()
}  # fmt: skip
HAY = np.array([650, 1000, 1250, 3100, 3300, 1900])[:, None, None]
CONIFERS, WEEDS = np.array([[150, 250, 120, 2000, 800, 350], [350, 700, 550, 3800, 2500, 1250]])[..., None, None]
MARSH, SODDEN = 0.6 * WATER + 0.4 * FOREST, np.array([400, 560, 560, 850, 800, 500])[:, None, None]
STORED = {"x10000": lambda x: x, "0-1": lambda x: x / 1e4, "8-bit": lambda x: (x / 30).round().clip(0, 255)}


def eventful():
    before = after = landscape(covers=(FOREST, FOREST * 1.2))
    for place, cover in {"drying": CROP, "lake": WATER, "drained": WATER, "growth": SOIL}.items():
        before = covered(before, cover, PLACES[place])
    later = {"burn": ASH, "flood": WATER, "muddy flood": SILT, "clearing": SOIL, "drying": HAY, "snow": SNOW}
    for place, cover in (later | {"lake": WATER, "drained": SOIL}).items():
        after = covered(after, cover, PLACES[place])
    return seen(before, covered(shaded(after, PLACES["shadow"]), CLOUD, PLACES["cloud"], blur=2))


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize(
    ("target", "own", "either"),
    [
        ("burn", {"burn"}, set()),
        ("flood", {"flood", "muddy flood"}, set()),
        ("vegetation_loss", {"burn", "clearing"}, {"drying"}),
    ],
)
def test_a_target_maps_its_own_kind_alone(stored, target, own, either):
    mask = run(*map(STORED[stored], eventful()), target=target, bands=NAMES).mask
    shares = {name: (mask[where] == 1).mean() for name, where in PLACES.items() if name not in either}
    assert {name for name, share in shares.items() if share > 0.9} == own
    assert {name for name, share in shares.items() if share > 0.05} == own


@pytest.mark.parametrize(("target", "bands"), [("burn", [3, 5]), ("flood", [1, 3]), ("vegetation_loss", [2, 3])])
def test_the_two_bands_that_a_target_needs_are_enough(target, bands):
    ground, where = landscape(covers=(FOREST, CROP)), disc(100, 120, 50)
    dates = seen(ground, covered(ground, WATER if target == "flood" else ASH, where))
    found = run(*(date[bands] for date in dates), target=target, bands=tuple(NAMES[band] for band in bands))
    assert kappa(found.mask, where) > 0.95


@pytest.mark.parametrize(("target", "cover"), [("burn", ASH), ("flood", WATER), ("vegetation_loss", SOIL)])
def test_a_clip_inside_the_event_is_mapped_and_one_outside_is_no_change(target, cover):
    ground = landscape(shape=(80, 80), covers=(FOREST, CROP))
    inside = seen(ground, covered(ground, cover, np.ones((80, 80), bool)))
    assert run(*inside, target=target, bands=NAMES).mask.mean() > 0.99
    assert run(*seen(ground, ground), target=target, bands=NAMES).decision.verdict == "no_change"


@pytest.mark.parametrize("scale", [1, 10_000])
def test_one_band_is_a_ready_made_vegetation_index(scale):
    ground, where = landscape(covers=(FOREST, CROP)), disc(100, 120, 50)
    dates = [scale * ((x[3] - x[2]) / (x[3] + x[2]))[None] for x in seen(ground, covered(ground, SOIL, where))]
    found = run(*dates, target="vegetation_loss", bands=("ndvi",))
    assert kappa(found.mask, where) > 0.95
    np.testing.assert_allclose(found.difference.delta(window(*dates)), dates[1] - dates[0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.97])
@pytest.mark.parametrize(("target", "decibels"), [("flood", -11), ("vegetation_loss", -4)])
def test_radar_maps_an_event_of_any_extent(target, decibels, share):
    before, after, truth = radar(changed=share, decibels=decibels, bands=2)
    assert (run(before, after, target=target, sar="power").mask == truth).mean() > 0.96


@pytest.mark.parametrize(
    ("target", "decibels"), [("flood", 8), ("flood", -2), ("vegetation_loss", 4), ("vegetation_loss", -14)]
)
def test_radar_leaves_other_change_alone(target, decibels):
    before, after, truth = radar(changed=0.2, decibels=decibels, bands=2)
    assert run(before, after, target=target, sar="power").mask[truth].mean() < 0.2


def test_a_lake_is_no_radar_flood():
    before, after, lake = radar(changed=0.3, decibels=0)
    dates = (np.where(lake, date / 30, date) for date in (before, after))
    assert run(*dates, target="flood", sar="power").mask.mean() < 0.002


def test_a_narrow_river_inside_a_radar_flood_is_unchanged():
    before, after, flood = radar(changed=0.5, decibels=-13)
    river = np.s_[:, 100:105]
    before[0][river] = after[0][river] = before[0][river] / 20
    mask = run(before, after, target="flood", sar="power").mask
    assert flood[river].mean() > 0.2
    assert mask[river].mean() < 0.1


def test_a_felled_wood_is_vegetation_loss_even_after_weeds_made_it_green():
    ground, where = landscape(covers=(CONIFERS, CROP)), disc(100, 120, 50)
    before = covered(ground, CONIFERS, where)
    found = run(*seen(before, covered(before, WEEDS, where)), target="vegetation_loss", bands=NAMES)
    assert kappa(found.mask, where) > 0.95


@pytest.mark.parametrize("bands", [4, 6])
@pytest.mark.parametrize("browned", [0.3, 0.6])
def test_a_drought_is_no_vegetation_loss_but_a_clearing_in_it_is(browned, bands):
    bare, regrown = disc(60, 60, 22), disc(170, 200, 22)
    before = covered(landscape(covers=(FOREST, CROP)), CONIFERS, regrown)
    felled = covered(before, WEEDS, regrown)
    dried = felled + (HAY - felled) * (browned * (1 + 0.25 * texture(np.random.default_rng(4), SHAPE, 10))).clip(0, 1)
    dates = (date[:bands] for date in seen(before, covered(dried, SOIL, bare)))
    mask = run(*dates, target="vegetation_loss", bands=NAMES[:bands]).mask == 1
    assert mask[~bare & ~regrown].mean() < 0.01
    assert mask[bare].mean() > 0.95
    assert mask[regrown].mean() > 0.9 or bands == 4  # only the short wave tells weeds from trees


def test_a_town_lost_no_vegetation_when_the_land_around_it_greened():
    ground, town = landscape(covers=(FOREST, CROP)), disc(100, 120, 50)
    dates = (covered(land, 0.8 * TOWN + 0.2 * CROP, town) for land in (0.6 * ground + 0.4 * HAY, ground))
    assert not run(*seen(*dates), target="vegetation_loss", bands=NAMES).mask.any()


@pytest.mark.parametrize(
    ("was", "now"), [(TOWN, TOWN), (MARSH, MARSH), (0.4 * WATER + 60, SILT)], ids=["town", "marsh", "silted lake"]
)
def test_ground_that_looks_wetter_than_a_forest_is_no_flood_unless_it_became_water(was, now):
    ground, where = landscape(covers=(FOREST, FOREST * 1.2)), disc(100, 120, 40)
    dates = seen(covered(ground, was, where), covered(ground, now, where))
    assert not run(*dates, target="flood", bands=NAMES).mask.any()


def test_a_lake_that_a_cloud_hid_before_is_no_flood():
    lake = disc(100, 120, 30)
    ground = covered(landscape(covers=(FOREST, CROP)), WATER, lake)
    dates = seen(covered(ground, CLOUD, disc(100, 120, 45), blur=2), ground)
    assert (run(*dates, target="flood", bands=NAMES).mask[lake] == 255).all()


def test_a_flood_ends_where_sodden_ground_begins_and_muddy_water_beside_clear_belongs_to_it():
    ground, flood = landscape(covers=(FOREST, CROP)), disc(100, 120, 40)
    later = covered(covered(ground, 0.8 * SODDEN + 0.2 * WATER, disc(100, 120, 43)), SILT, flood)
    mask = run(*seen(ground, covered(later, WATER, disc(100, 120, 20))), target="flood", bands=NAMES).mask
    assert mask[flood].all()
    assert mask[~flood].sum() < 0.03 * flood.sum()


def test_a_flood_on_a_small_island_scores_as_it_does_inland():
    land, flood = landscape(covers=(FOREST, CROP)), disc(100, 120, 20)
    grounds = land, covered(land, WATER, ~disc(100, 120, 50))
    inland, island = (run(*seen(x, covered(x, MARSH, flood)), target="flood", bands=NAMES).image for x in grounds)
    assert np.median(island[flood]) == pytest.approx(np.median(inland[flood]), abs=0.1)


def test_radar_finds_a_clearing_that_only_the_cross_polarisation_shows():
    before, after, truth = radar(changed=0.2, decibels=-2.8, bands=2)
    after[0] = radar(changed=0.2, decibels=0, bands=2).after[0]
    assert kappa(run(before, after, target="vegetation_loss", sar="power", bands=("VV", "VH")).mask, truth) > 0.85
