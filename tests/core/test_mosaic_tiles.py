"""A mosaic whose tiles each have their own gain and offset."""

import numpy as np
import pytest
from detecting import run, window
from scenes import kappa, optical

SHAPE = (600, 700)
TILES = [np.s_[:, :290, :333], np.s_[:, :290, 333:], np.s_[:, 290:, :333], np.s_[:, 290:, 333:]]


def mosaic(changed, bands=4):
    before, after, truth = optical(shape=SHAPE, changed=changed, bands=bands)
    after = after.astype("float32")
    for tile, gain, offset in zip(TILES, (1, 0.8, 1.25, 1.1), (0, 50, 100, -600), strict=True):
        after[tile] = after[tile] * gain + offset
    return before, after, truth


def test_no_tile_is_flagged_and_the_change_in_each_is():
    before, after, truth = mosaic(0.08)
    found = run(before, after)
    assert found.difference.describe()["radiometries"] == 4
    assert min(kappa(found.mask[tile[1:]], truth[tile[1:]]) for tile in TILES) > 0.95


@pytest.mark.parametrize(("method", "bands"), [("cva", 4), ("cva", 1), ("mad", 4), ("index", 2)])
def test_seams_alone_are_no_change(method, bands):
    assert not run(*mosaic(0, bands)[:2], method=method).mask.any()


def test_a_window_across_a_seam_matches_the_whole():
    before, after, _ = mosaic(0.08)
    found = run(before, after)
    halo = found.difference.halo
    part = found.difference.of(window(before, after, None, 252 - halo, 300 - halo, 80 + 2 * halo))
    np.testing.assert_allclose(part[halo:-halo, halo:-halo], found.image[252:332, 300:380], rtol=1e-3)


def test_a_fire_as_large_as_a_tile_is_not_taken_for_one():
    before, after, truth = optical(shape=SHAPE, changed=0)
    truth[TILES[0][1:]] = True
    ash = np.random.default_rng(0).normal(1300, 120, after.shape)
    found = run(before, np.where(truth, 0.3 * after + ash * 0.7, after))
    assert "radiometries" not in found.difference.describe()
    assert kappa(found.mask, truth) > 0.98


def test_a_light_burn_that_keeps_the_lie_of_the_land_is_not_taken_for_a_tile():
    before, after, truth = optical(shape=SHAPE, changed=0)
    truth[TILES[0][1:]] = True
    scorched = after * np.array([1.2, 1.1, 1.2, 0.6])[:, None, None]
    scorched += np.random.default_rng(0).normal(0, 100, after.shape)
    found = run(before, np.where(truth, scorched, after))
    assert "radiometries" not in found.difference.describe()
    assert kappa(found.mask, truth) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_large_fields_that_share_no_texture_are_no_tiles(seed):
    """Strips of two crops fit a gain and an offset of their own, whatever happened to them."""
    rng, (rows, cols) = np.random.default_rng(seed), np.indices((384, 640))
    before = np.array([90, 110, 70])[:, None, None] * (1 + 0.5 * (rows // 64 % 2))
    after = before * np.where(cols < 384, 1, 1.4)
    found = run(*(date + rng.normal(0, 4, date.shape) for date in (before, after)))
    assert "radiometries" not in found.difference.describe()
