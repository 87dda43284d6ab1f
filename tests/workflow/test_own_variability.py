"""Composites: how each pixel varied among the earlier scenes, and how many views it has."""

import numpy as np
import pytest
import scenes
import xarray as xr
from scenes import TRANSFORM, kappa, read, write

import geochange
from geochange.core.composite import Look, deviation

SHAPE = 96, 120
FIELDS, CLEARED, BUILT = np.s_[:, :36], np.s_[20:44, 60:90], np.s_[60:84, 12:24]
TRUTH = np.zeros(SHAPE, bool)
TRUTH[CLEARED] = TRUTH[BUILT] = True


def farmland(is_radar, count=12):
    """Parcels that swing from scene to scene, beside steady ground. The last scene has changed in both."""
    rng = np.random.default_rng(0)
    swing = np.zeros((count + 1, 1, *SHAPE))
    swing[..., *FIELDS] = rng.uniform(-1, 1, (count + 1, 1, 8, 3)).repeat(12, 2).repeat(12, 3)
    swing[-1, :, *CLEARED], swing[-1, :, *BUILT] = 1, 4
    if is_radar:
        return (0.1 * 10 ** (-0.5 * swing) * rng.gamma(5, 1 / 5, swing.shape)).astype("float32")
    move = np.array([500, -600, 400, -400])[:, None, None]
    return (scenes.optical(shape=SHAPE).before + swing * move + rng.normal(0, 25, (count + 1, 4, *SHAPE))).astype("f4")


def series(stack):
    days = np.datetime64("2024-01-01", "ns") + np.arange(len(stack)) * np.timedelta64(10, "D")
    return xr.DataArray(stack, {"time": days}, ("time", "band", "y", "x"))


@pytest.mark.parametrize("sar", [None, "power"])
def test_ground_that_always_varies_is_no_change_until_it_goes_beyond_that(sar):
    stack = farmland(sar)
    mask = geochange.detect(series(stack[:-1]), stack[-1], sar=sar).mask.values
    reduced = geochange.detect(stack[:-1].mean(axis=0), stack[-1], sar=sar).mask.values
    assert kappa(mask, TRUTH) > max(0.85, kappa(reduced, TRUTH) + 0.1)
    assert mask[BUILT].mean() > 0.9


@pytest.mark.usefixtures("narrow_cells")
def test_clouds_that_a_mask_missed_hide_no_change_and_every_output_is_written(tmp_path):
    stack = farmland(False, 8)
    stack[:2, :, :48, 50:] += 5000
    for day, scene in enumerate(stack[:-1], 1):
        write(tmp_path / f"before/2024-06-0{day}.tif", scene)
    dates = str(tmp_path / "before/*.tif"), write(tmp_path / "after.tif", stack[-1])
    output = {key: tmp_path / f"{key}.tif" for key in ("mask", "classes", "delta")} | {"report": tmp_path / "r.html"}
    whole = geochange.detect(*dates, output=output)
    assert read(output["mask"])[CLEARED].mean() > 0.95
    assert read(output["delta"]).shape == (4, *SHAPE)
    np.testing.assert_array_equal(read(output["classes"]) > 0, read(output["mask"]) == 1)
    np.testing.assert_array_equal(geochange.detect(*dates, compute={"chunk": 64}).difference, whole.difference)


def test_the_deviation_is_the_scaled_median_absolute_one_of_six_views_or_more():
    rng = np.random.default_rng(0)
    values, unseen = rng.gamma(4, size=(9, 2, 20, 20)).astype("float32"), rng.random((9, 20, 20)) < 0.25
    for sar, plain in ((None, values), ("power", 10 * np.log10(values))):
        seen = np.where(unseen[:, None], np.nan, plain)
        expected = 1.4826 * np.nanmedian(abs(seen - np.nanmedian(seen, 0)), 0) * ((~unseen).sum(0) >= 6)
        np.testing.assert_allclose(deviation([*map(Look, values, unseen)], sar), expected, atol=1e-4)


def test_radar_tiles_of_several_days_that_lie_side_by_side_are_one_view(tmp_path):
    pair = scenes.radar(decibels=-5)
    for side, month in (("before", 6), ("after", 8)):
        for k in range(4):
            place = TRANSFORM @ TRANSFORM.translation(50 * k, 0)
            tile = getattr(pair, side)[..., 50 * k : 50 * k + 50]
            write(tmp_path / side / f"2024-0{month}-1{k}.tif", tile, transform=place)
    tiled = geochange.detect(tmp_path / "before/*.tif", tmp_path / "after/*.tif", sar="power")
    whole = geochange.detect(*scenes.write_pair(tmp_path, *pair[:2]), sar="power")
    np.testing.assert_allclose(tiled.difference, whole.difference, atol=0.01)
