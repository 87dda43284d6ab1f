"""Fill that only its shape, or its distance from the data, gives away."""

import cv2
import numpy as np
import pytest
from affine import Affine
from scenes import TRANSFORM, kappa, optical, radar, texture, write, write_pair

import geochange

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHAPE = (240, 280)
ROWS, COLS = np.indices(SHAPE)
OPTICAL = optical(shape=SHAPE)
BORDERS = {
    "corner": ROWS + COLS < 140,
    "small corner": ROWS + COLS[:, ::-1] < 50,
    "side": COLS > 250 - 0.1 * ROWS,
    "round": np.hypot((ROWS - 120) / 132, (COLS - 150) / 140) > 1,
}
WAVY = 30 + 5 * np.sin(ROWS / 9) > COLS


def lost(folder, values, keys=None, **profile):
    path = write(folder / "date.tif", values, **profile)
    return np.isnan(geochange.open_pair(path, path, **(keys or {}))["after"].values[0])


def eight_bit_radar(darker, shape=SHAPE, changed=0.1):
    """Amplitude with a flood, which is speckled with 0 if 16 times `darker`, and all 0 if 255 times."""
    scene = radar(shape=shape, changed=changed, decibels=-9, unit="amplitude")
    values = (scene.after * 200).clip(0, 255).astype("uint8")
    values[:, scene.truth] //= darker
    return values


def photograph():
    rng = np.random.default_rng(2)
    return (125 + 30 * texture(rng, SHAPE, 2) + rng.normal(0, 8, (3, *SHAPE))).clip(1, 254).astype("uint8")


def depth_in(flags):
    return cv2.distanceTransform(flags.view(np.uint8), cv2.DIST_C, 3)


@pytest.mark.parametrize(("dtype", "darker"), [("uint8", 1), ("uint8", 16), ("float32", 16), ("uint8", 255)])
@pytest.mark.parametrize("border", BORDERS)
def test_a_black_border_of_8_bit_radar_is_fill_and_its_black_water_is_not(tmp_path, border, dtype, darker):
    border = BORDERS[border]
    found = lost(tmp_path, np.where(border, 0, eight_bit_radar(darker)).astype(dtype), {"sar": "amplitude"})
    assert found[border].all()
    assert found[depth_in(~border) > 2].mean() < 0.002


def test_a_winding_black_border_of_8_bit_radar_is_fill(tmp_path):
    assert np.array_equal(lost(tmp_path, eight_bit_radar(1) * ~WAVY, {"sar": "amplitude"}), WAVY)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("darker", [16, 255])
def test_a_black_flood_at_the_edge_of_a_clip_is_a_measurement(tmp_path, darker, dtype):
    values = eight_bit_radar(darker, changed=0.3).astype(dtype)
    for top, left in [(0, 0), (60, 90), (150, 30), (100, 190)]:
        clip = values[:, top : top + 80, left : left + 80]
        assert (clip[0, [0, -1]] == 0).any()
        assert not lost(tmp_path, clip, {"sar": "amplitude"}).any()


def test_a_border_is_followed_between_the_sampled_windows_of_a_large_scene(tmp_path):
    values = np.tile(eight_bit_radar(16), (1, 8, 7))
    rows, cols = np.indices(values.shape[1:])
    border = rows + 1.3 * cols < 900
    found = lost(tmp_path, values * ~border, {"sar": "amplitude"})
    assert found[border].all()
    assert not found[1200:].any()


@pytest.mark.parametrize(("value", "tag"), [(0, None), (255, None), (0, 0)])
@pytest.mark.parametrize("border", ["corner", "round"])
def test_a_collar_that_jpeg_has_blurred_is_fill_with_its_ripples(tmp_path, border, value, tag):
    border = BORDERS[border]
    values = np.where(border, value, photograph()).astype("uint8")
    found = lost(tmp_path, values, compress="jpeg", photometric="ycbcr", tiled=True, nodata=tag)
    assert found[border].mean() > 0.995
    assert found[depth_in(~border) > 18].mean() < 0.001


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("quality", [20, 40])
def test_a_collar_that_strong_jpeg_has_moved_off_its_value_is_fill(tmp_path, quality, value):
    values = np.where(BORDERS["corner"], value, photograph()).astype("uint8")
    found = lost(tmp_path, values, compress="jpeg", photometric="ycbcr", tiled=True, jpeg_quality=quality)
    assert found[BORDERS["corner"]].mean() > 0.98
    assert found[depth_in(~BORDERS["corner"]) > 18].mean() < 0.001


@pytest.mark.parametrize("value", [0, -9999])
def test_the_edge_of_fill_that_was_resampled_with_the_image_goes_with_it(tmp_path, value):
    share = cv2.blur(BORDERS["corner"].astype("float32"), (3, 3))
    found = lost(tmp_path, np.round((1 - share) * OPTICAL.after + share * value).astype("int16"))
    assert found[share > 0.2].all()
    assert not found[depth_in(share == 0) > 2].any()


@pytest.mark.usefixtures("narrow_cells")
def test_blurred_fill_is_the_same_for_any_chunks(tmp_path):
    scene, share = optical(shape=(600, 700)), cv2.blur(np.tri(600, 700, -150, "float32"), (3, 3))
    dates = write_pair(tmp_path, scene.before, ((1 - share) * scene.after).astype("uint16"))
    whole, parts = (geochange.detect(*dates, compute={"chunk": chunk}).mask.values for chunk in (1024, 256))
    assert np.array_equal(whole, parts)


def test_an_alpha_band_with_a_soft_edge_is_transparency(tmp_path):
    alpha = (255 * depth_in(~BORDERS["round"]).clip(0, 8) / 8).astype("uint8")
    values = np.concatenate([photograph(), alpha[None]])
    path = write(tmp_path / "date.tif", values, colorinterp=["red", "green", "blue", "alpha"])
    found = geochange.open_pair(path, path)["after"].values
    assert np.array_equal(found, np.where(alpha < 255, np.nan, photograph()), equal_nan=True)


@pytest.mark.parametrize(
    ("dtype", "value"), [("int16", -28672), ("int16", -1000), ("uint16", 20000), ("float32", -99999), ("int32", 999999)]
)
def test_a_border_of_any_constant_far_from_the_data_is_fill(tmp_path, dtype, value):
    after = np.where(BORDERS["side"], value, OPTICAL.after.astype(dtype))
    mask = geochange.detect(*write_pair(tmp_path, OPTICAL.before, after)).mask.values
    assert np.array_equal(mask == 255, BORDERS["side"])
    assert kappa(mask, OPTICAL.truth) > 0.9


def test_two_constants_are_fill_inside_the_scene_too(tmp_path):
    holes = [np.hypot(ROWS - 100, COLS - col) < 12 for col in (70, 200)]
    values = np.select(holes, [-28672, -3000], OPTICAL.after.astype("int16"))
    assert np.array_equal(lost(tmp_path, values), holes[0] | holes[1])


def test_a_bright_flat_patch_inside_the_scene_is_a_measurement(tmp_path):
    values = OPTICAL.after.copy()
    values[:, 90:130, 100:150] = 9000
    assert not lost(tmp_path, values).any()


@pytest.mark.parametrize(
    ("side", "value", "scale"),
    [(1, 65535, 1), (20, 65535, 1), (3, 20000, 1), (3, 65535, 1e-4), (3, 65535, np.float32(1e-4))],
)
def test_a_pixel_saturated_in_one_band_is_unseen(tmp_path, side, value, scale):
    values = OPTICAL.after.copy()
    values[2, 101 : 101 + side, 53 : 53 + side] = value
    assert np.array_equal(lost(tmp_path, values * scale), values[2] == value)


@pytest.mark.parametrize("unit", ["amplitude", "power"])
def test_a_straight_strip_of_border_noise_is_fill_in_whole_numbers_or_just_under_the_noise_floor(tmp_path, unit):
    power = radar(shape=SHAPE).after
    power[:, BORDERS["side"]] = np.random.default_rng(0).gamma(4, 1 / 4, BORDERS["side"].sum())
    power[:, BORDERS["side"]] *= 3e-4 if unit == "power" else 4e-5
    found = lost(tmp_path, power if unit == "power" else (400 * np.sqrt(power)).astype("uint16"), {"sar": unit})
    assert found[BORDERS["side"]].all()
    assert not found[depth_in(~BORDERS["side"]) > 3].any()


@pytest.mark.parametrize("unit", ["power", "amplitude", "db"])
@pytest.mark.parametrize("beside_nodata", [False, True])
def test_radar_border_noise_is_fill_and_dark_water_is_not(tmp_path, unit, beside_nodata):
    power = radar(shape=SHAPE, bands=2, changed=0.2, decibels=-17).after
    power[:, WAVY] = 3e-5 * np.random.default_rng(0).gamma(4, 1 / 4, (2, WAVY.sum()))
    power[:, :, : 12 * beside_nodata] = np.nan
    values = {"power": power, "amplitude": np.sqrt(power), "db": 10 * np.log10(power)}[unit]
    found = lost(tmp_path, values, {"sar": unit})
    assert found[WAVY].all()
    assert not found[depth_in(~WAVY) > 3].any()


@pytest.mark.parametrize("place", [Affine.scale(0.5), Affine.scale(0.7), Affine.rotation(2) @ Affine.scale(0.8)])
def test_a_black_border_is_fill_in_radar_that_is_resampled(tmp_path, place):
    values = eight_bit_radar(1)
    after = write(tmp_path / "after.tif", values * ~BORDERS["corner"], transform=TRANSFORM @ place)
    found = geochange.open_pair(write(tmp_path / "before.tif", values), after, sar="amplitude")["after"].values
    assert np.isnan(found[0, :25, :25]).all()
    assert np.nanmin(found) > 0


@pytest.mark.parametrize("shore", [128, 131, 134])
def test_a_radar_collar_whose_edge_runs_half_through_dark_water_is_fill(tmp_path, shore):
    rng, (rows, cols) = np.random.default_rng(0), np.indices((260, 260))
    is_water, collar = cols < shore + 3 * (rows - 200), rows > 200
    dates = np.where(is_water, 17, 120 * np.sqrt(rng.gamma(30, 1 / 30, (2, 260, 260)))).astype("uint8")
    dates[1, collar] = 0
    mask = geochange.detect(*write_pair(tmp_path, *dates), sar="amplitude").mask.values
    np.testing.assert_array_equal(mask == 255, collar)


@pytest.mark.parametrize("collar", [0, 12])
def test_bands_that_end_before_the_others_are_fill(tmp_path, collar):
    scene, edge = optical(shape=SHAPE), COLS + 0.2 * ROWS
    scene.after[:, edge < collar], scene.after[2:, edge < 50] = 0, 0
    mask = geochange.detect(*write_pair(tmp_path, *scene[:2])).mask.values
    np.testing.assert_array_equal(mask == 255, edge < 50)
    assert kappa(mask, scene.truth) > 0.95


def test_a_band_that_fades_to_zero_over_water_is_ground(tmp_path):
    scene, sea = optical(shape=SHAPE), COLS < 60
    for date in scene[:2]:
        date[3, sea] = np.random.default_rng(0).normal(-20, 30, sea.sum()).clip(0)
    assert not (geochange.detect(*write_pair(tmp_path, *scene[:2])).mask.values == 255).any()


@pytest.mark.parametrize("colour", [(255, 0, 255), (0, 255, 0), (200, 200, 200)])
def test_a_collar_of_any_colour_is_fill(tmp_path, colour):
    scene, collar = optical(shape=SHAPE, bands=3), COLS + 0.2 * ROWS < 70
    before, after = ((date / 20).astype("uint8") for date in scene[:2])
    after[:, collar] = np.array(colour)[:, None]
    mask = geochange.detect(*write_pair(tmp_path, before, after)).mask.values
    np.testing.assert_array_equal(mask == 255, collar)
    assert kappa(mask, scene.truth) > 0.95


@pytest.mark.parametrize(
    ("colour", "collar"),
    [((255, 0, 255), "round"), ((230, 230, 230), "side"), ((0, 0, 0), "frame"), ((255, 255, 255), "frame")],
)
def test_a_coloured_collar_or_a_thin_frame_is_fill_after_jpeg(tmp_path, colour, collar):
    collar = BORDERS.get(collar, (ROWS < 5) | (COLS < 6))
    values = np.where(collar, np.array(colour)[:, None, None], photograph()).astype("uint8")
    found = lost(tmp_path, values, compress="jpeg", photometric="ycbcr", tiled=True)
    assert found[collar].mean() > 0.98
    assert not found[depth_in(~collar) > 4].any()


@pytest.mark.parametrize(("value", "profile"), [(0, {"compress": "jpeg"}), (1, {}), (253, {})])
def test_a_corner_of_8_bit_radar_is_fill_after_jpeg_or_a_stretch(tmp_path, value, profile):
    values = np.where(BORDERS["corner"], value, eight_bit_radar(16)).astype("uint8")
    found = lost(tmp_path, values, {"sar": "amplitude"}, **profile)
    assert found[BORDERS["corner"]].mean() > 0.98
    assert not found[depth_in(~BORDERS["corner"]) > 6].any()


def test_dark_water_behind_a_straight_dike_is_a_measurement(tmp_path):
    values = eight_bit_radar(1)
    values[0, BORDERS["side"]] = 1 + np.random.default_rng(0).poisson(2, BORDERS["side"].sum())
    assert not lost(tmp_path, values, {"sar": "amplitude"}).any()


def test_specks_that_are_saturated_in_every_band_are_unseen(tmp_path):
    specks = np.random.default_rng(0).random(SHAPE) < 0.003
    assert np.array_equal(lost(tmp_path, np.where(specks, 20000, OPTICAL.after)), specks)
