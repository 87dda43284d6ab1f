"""The map of a place does not depend on what else is in the file."""

import cv2
import numpy as np
import pytest
from detecting import run, run_given
from landscapes import ASH, CLOUD, CROP, FOREST, NAMES, SHAPE, SNOW, SOIL, WATER, covered, disc, landscape, seen, shaded
from scenes import kappa, radar, texture

FIRE, ELSEWHERE = disc(70, 80, 45), disc(180, 210, 32)
NAMED = pytest.mark.parametrize("bands", [NAMES, ()], ids=["named", "unnamed"])


def burnt(seed=0, severity=0.45):
    ground = landscape(seed)
    return ground, covered(ground, ASH, FIRE, severity)


INTRUDERS = {
    "cloud": lambda ground: covered(shaded(ground, np.roll(ELSEWHERE, -25, axis=1)), CLOUD, ELSEWHERE, blur=2),
    "snow": lambda ground: covered(ground, SNOW, ELSEWHERE),
    "lake": lambda ground: covered(ground, WATER, ELSEWHERE),
    "saturation": lambda ground: np.where(ELSEWHERE, 65535, ground),
}


@NAMED
@pytest.mark.parametrize("intruder", INTRUDERS)
@pytest.mark.parametrize("date", [0, 1])
def test_a_strong_change_does_not_hide_a_light_burn(bands, intruder, date):
    dates = list(burnt(date))
    dates[date] = INTRUDERS[intruder](dates[date])
    mask = run(*seen(*dates), bands=bands).mask
    away = ~disc(180, 198, 56)
    assert kappa(mask[away] == 1, FIRE[away]) > 0.9


@NAMED
def test_two_kinds_of_change_in_opposite_directions_are_both_found(bands):
    before, after = burnt(severity=0.9)
    after = np.where(ELSEWHERE, 1.5 * before - 0.5 * ASH, after)  # growth: half as far the other way
    assert kappa(run(*seen(before, after), bands=bands).mask, FIRE | ELSEWHERE) > 0.93


@NAMED
@pytest.mark.parametrize("sea_width", [280, 1400])
def test_a_calm_sea_changes_nothing_on_land_and_is_not_mapped(bands, sea_width):
    land = seen(*burnt())
    sea = seen(*(WATER * np.ones((SHAPE[0], sea_width)),) * 2, seed=1)
    both = (
        np.concatenate([a, b.mean(axis=(1, 2), keepdims=True) + 0.2 * (b - b.mean(axis=(1, 2), keepdims=True))], 2)
        for a, b in zip(land, sea, strict=True)
    )
    on_land, at_sea = np.hsplit(run(*both, bands=bands).mask, [SHAPE[1]])
    assert kappa(on_land, run(*land, bands=bands).mask) > 0.95
    assert at_sea.mean() < 0.001


def test_water_that_stayed_water_is_unchanged_whatever_its_colour():
    before, after = burnt()
    dates = (
        covered(before, WATER, ELSEWHERE),
        covered(after, WATER * [[[3]], [[3]], [[4]], [[4]], [[1]], [[1]]], ELSEWHERE),
    )
    assert kappa(run(*seen(*dates), bands=NAMES).mask, FIRE) > 0.93


@NAMED
@pytest.mark.parametrize(
    ("gain", "offset"), [(1, 1000), (1e-4, 0), (np.array([2, 0.5, 1.4, 0.7, 1.8, 1])[:, None, None], 300)]
)
def test_another_calibration_or_sensor_gives_the_same_map(bands, gain, offset):
    before, after = seen(*burnt())
    assert kappa(run(before, after * gain + offset, bands=bands).mask, run(before, after, bands=bands).mask) > 0.95
    before, after = seen(landscape(), landscape())
    assert run(before, after * gain + offset, bands=bands).decision.verdict == "no_change"


def test_growing_a_clip_moves_its_map_a_little_at_a_time():
    before, after = seen(*burnt(severity=0.7))
    for half in range(46, 70, 4):  # from three quarters burnt to a third
        clip = np.s_[70 - half : 70 + half, 80 - half : 80 + half]
        assert np.mean(run(before[:, *clip], after[:, *clip], bands=NAMES).mask == FIRE[clip]) > 0.95


def test_a_little_more_noise_moves_the_map_little():
    before, after = seen(*burnt(severity=0.25))
    first = run(before, after).mask
    for seed in range(3):
        assert kappa(run(before, after + np.random.default_rng(seed).normal(0, 5, after.shape)).mask, first) > 0.97


def test_noise_is_measured_by_land_cover():
    rng, ground = np.random.default_rng(0), landscape()
    is_field = texture(rng, SHAPE, 12) > 0.3
    ground = covered(ground, SOIL * 1.5, is_field & ~FIRE, 0.9)
    tilled = ground * (1 + 0.06 * (is_field & ~FIRE) * texture(rng, SHAPE, 3))
    assert kappa(run(*seen(ground, covered(tilled, ASH, FIRE, 0.5))).mask, FIRE) > 0.9


@pytest.mark.parametrize("surface", ["tilt", "dome"])
@pytest.mark.parametrize("height", [20, 2000])
@pytest.mark.parametrize("depth", [0, 1])
def test_a_smooth_trend_between_surface_models_is_not_change(surface, height, depth):
    rng, shape = np.random.default_rng(0), (400, 420)
    rows, cols = np.indices(shape) / 400 - 0.5
    ground, pit = height + 4 * texture(rng, shape, 6), disc(150, 260, 25, shape)
    trend = 1.5 * rows + 0.7 * cols if surface == "tilt" else 4 * (rows**2 + cols**2)
    found = run(ground[None], (ground + trend - depth * pit + rng.normal(0, 0.05, shape))[None])
    assert kappa(found.mask, pit) > 0.9 if depth else found.decision.verdict == "no_change"
    assert "radiometries" not in found.difference.describe()


def test_haze_that_thickens_to_one_side_is_not_change():
    before, after = seen(*burnt())
    after += np.linspace(0, 1, SHAPE[1]) * np.array([700, 500, 400, 250, 100, 50])[:, None, None]
    assert kappa(run(before, after, bands=NAMES).mask, FIRE) > 0.93


def test_a_ramp_of_radar_brightness_is_not_change():
    before, after, truth = radar(shape=(300, 300))
    assert kappa(run(before, after * 10 ** np.linspace(-0.4, 0.4, 300), sar="power").mask, truth) > 0.9


def test_a_flood_does_not_hide_a_clearing_in_radar():
    before, after, _ = radar(shape=SHAPE, changed=0)
    after = after * np.where(ELSEWHERE, 0.02, 1) * np.where(FIRE, 0.3, 1)
    assert kappa(run(before, after, sar="power").mask, FIRE | ELSEWHERE) > 0.85


@pytest.mark.parametrize("extremes", ["long tails", "a lake"])
def test_extreme_values_of_a_ready_made_image_do_not_hide_its_change(extremes):
    rng = np.random.default_rng(0)
    image = rng.normal(0, 30, SHAPE) + FIRE * rng.normal(300, 60, SHAPE)
    wild = ELSEWHERE if extremes == "a lake" else rng.random(SHAPE) < 0.02
    image += wild * (5000 if extremes == "a lake" else 2000 * rng.standard_cauchy(SHAPE))
    assert kappa(run_given(image).mask[~wild], FIRE[~wild]) > 0.95


def test_a_mean_of_many_days_lets_radar_see_a_fainter_change():
    before, _, truth = radar(decibels=-2.5, looks=45)
    after = radar(decibels=-2.5).after
    once, averaged = (kappa(run(before, after, sar="power", views=views).mask, truth) for views in ((1, 1), (9, 1)))
    assert averaged > max(once, 0.85)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-4, 0), (1, 1000), (1, 500), (1.3, 0), (0.8, 0), (0.8, 300)])
def test_a_light_burn_over_most_of_a_clip_is_not_taken_for_unchanged_ground(gain, offset):
    ground, fire = landscape(), ~disc(60, 60, 80)
    before, after = seen(ground, covered(ground, ASH, fire, 0.3))
    assert kappa(run(before, gain * after + offset, bands=NAMES).mask, fire) > 0.97


def test_wind_on_a_lake_is_no_radar_change():
    before, after, lake = radar(changed=0.3, decibels=6)
    assert run(*(np.where(lake, date / 100, date) for date in (before, after)), sar="power").mask.mean() < 0.005


def test_the_noise_floor_of_radar_does_not_sink_with_the_share_of_sea():
    land = np.stack(radar(changed=0)[:2])[:, 0]
    coast = np.concatenate([land, np.tile(land, 15) / 300], axis=2)
    floors = [run(*dates[:, None], sar="power").difference.backscatter.darkest for dates in (land, coast)]
    assert floors[1] == pytest.approx(floors[0], rel=0.2)


def test_an_index_whose_usual_value_crosses_zero_is_mapped():
    rng = np.random.default_rng(0)
    ground = 0.02 * texture(rng, SHAPE, 3)
    before, after = (ground + level + rng.normal(0, 0.008, SHAPE) for level in (0.02, -0.02))
    assert kappa(run(before[None], (after - 0.4 * FIRE)[None]).mask, FIRE) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_grass_that_dried_unevenly_is_no_change_in_bands_without_names(seed):
    rng, ground, fire = np.random.default_rng(seed), landscape(seed, covers=(FOREST, CROP, CROP)), disc(70, 80, 25)
    grass = (1 + 0.5 * texture(rng, SHAPE, 10)).clip(0)
    dried = ground * (1 + np.array([0.3, 0.25, 0.7, -0.15, 0.3, 0.5])[:, None, None] * grass)
    mask = run(*seen(ground, covered(dried, ASH, fire, 0.9))).mask
    assert mask[~fire].mean() < 0.02
    assert mask[fire].mean() > 0.9


@pytest.mark.parametrize(
    ("relief", "size", "tilt"), [(0.1, 6, 2), (60, 30, 2), (300, 40, 0)], ids=["flat", "hills", "alps"]
)
def test_a_pit_is_found_in_any_relief(relief, size, tilt):
    rng = np.random.default_rng(0)
    ground, lean = 800 + relief * texture(rng, SHAPE, size), tilt * np.linspace(0, 1, SHAPE[1])
    assert kappa(run(ground[None], (ground + lean - FIRE + rng.normal(0, 0.05, SHAPE))[None]).mask, FIRE) > 0.9


def test_a_date_that_is_noisier_all_over_has_not_gained_texture():
    rng = np.random.default_rng(0)
    ground = 20 + 0.1 * texture(rng, SHAPE, 12)
    assert kappa(run(ground[None], (ground - FIRE + rng.normal(0, 0.05, SHAPE))[None]).mask, FIRE) > 0.9


@NAMED
def test_a_date_from_a_coarser_sensor_gives_the_same_map(bands):
    before, after = seen(*burnt(severity=0.8))
    after = np.stack([cv2.GaussianBlur(band, (0, 0), 1.5) for band in after])
    assert kappa(run(before, after, bands=bands).mask, FIRE) > 0.9


def test_a_wide_strong_change_stays_beyond_the_values_in_doubt():
    before, after = burnt()
    snow = disc(190, 220, 75)
    found = run(*seen(before, covered(after, SNOW, snow)))
    assert found.image[disc(190, 220, 40)].min() > 4.4
    assert found.mask[FIRE].mean() > 0.9


def test_bands_that_were_stretched_for_display_reveal_no_cloud():
    def stretched(date):
        low, high = np.percentile(date, [2, 98], axis=(1, 2), keepdims=True)
        return (1 + 254 * (date - low) / (high - low)).clip(1, 255).round()

    ground = landscape(covers=(FOREST, CROP))
    found = run(*map(stretched, seen(ground, covered(ground, SOIL, disc(70, 80, 18), blur=2))), bands=NAMES)
    assert found.difference.clouds is None
    assert (found.mask[disc(70, 80, 14)] == 1).all()


def test_a_picture_that_was_saved_again_has_not_changed():
    picture = (landscape()[:3] / 12).round()
    patches = texture(np.random.default_rng(0), SHAPE, 6) > 0.8
    assert run(picture, picture + patches).decision.verdict == "no_change"
