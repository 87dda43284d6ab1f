"""Nodata tags, masks, alpha and untagged fill, and the measurements that look like them."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from scenes import TRANSFORM, kappa, optical, radar, read, texture, write, write_pair

import geochange

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SCENE = optical()
ROWS, COLS = np.indices(SCENE.truth.shape)
CORNER = ROWS + COLS < 110
LOWEST = np.finfo("float32").min


def lost(folder, after, keys=None, **profile):
    """The pixels of a date that are read as missing."""
    path = write(folder / "date.tif", after, **profile)
    date = {"path": path, **(keys or {})}
    return np.isnan(geochange.open_pair(date, date)["after"].values[0])


def holed(values, hole, value, dtype=None):
    values = values.astype(dtype or values.dtype)
    values[:, hole] = value
    return values


TAGS = [
    ("uint16", 65535, 65535),
    ("int16", -32768, -32768),
    ("int32", -(2**31), -(2**31)),
    ("uint32", 2**32 - 1, 2**32 - 1),
    ("float32", -9999.9, -9999.9),
    ("float64", float(np.float32(-9999.9)), -9999.9),
    ("float32", LOWEST, -3.4e38),
    ("float32", -3.4e38, None),
    ("float32", 9.96921e36, None),
    ("float64", -1.7976931348623157e308, -1.79769e308),
    ("float32", np.nan, -9999),
    ("float32", np.inf, np.nan),
]


@pytest.mark.parametrize(("dtype", "held", "tag"), TAGS)
def test_a_pixel_missing_in_one_band_is_missing(tmp_path, dtype, held, tag):
    values = SCENE.after.astype(dtype)
    values[2, CORNER] = held
    assert np.array_equal(lost(tmp_path, values, nodata=tag), CORNER)
    assert not lost(tmp_path, values, {"bands": [1, 2]}, nodata=tag).any()


FILLS = [("uint16", 0), ("uint16", 65535), ("int16", -9999), ("int16", -32768), ("float32", 0), ("float32", -9999)]


@pytest.mark.parametrize(("dtype", "value"), [*FILLS, ("float32", LOWEST), ("float64", LOWEST)])
def test_untagged_fill_is_removed_and_named(tmp_path, dtype, value):
    result = geochange.detect(*write_pair(tmp_path, SCENE.before, holed(SCENE.after, CORNER, value, dtype)))
    assert np.array_equal(result.mask == 255, CORNER)
    assert kappa(result.mask, SCENE.truth) > 0.9
    assert any(f"are {value:g} in" in note and "taken as fill" in note for note in result.summary.notes)


def test_fill_is_found_on_stored_values_and_beside_another_tag(tmp_path):
    values = holed(holed(SCENE.after, CORNER, 0), COLS > 190, 12)
    assert np.array_equal(lost(tmp_path, values, nodata=12, scale=1e-4, offset=-0.1), CORNER | (COLS > 190))


def test_nodata_in_the_pipeline_overrides_the_tag_and_none_keeps_everything(tmp_path):
    values = holed(holed(holed(SCENE.after, CORNER, 0), np.hypot(ROWS - 80, COLS - 140) < 9, 12), ROWS > 150, 13)
    assert np.array_equal(lost(tmp_path, values, {"nodata": 13}, nodata=12), CORNER | (ROWS > 150))
    assert not lost(tmp_path, values, {"nodata": "none"}, nodata=12).any()


def test_zero_in_some_bands_only_is_a_measurement_behind_a_winding_shore(tmp_path):
    values = SCENE.after.copy()
    values[1:, ROWS + COLS + 12 * np.sin(ROWS / 7) < 110] = 0
    assert not lost(tmp_path, values).any()


def shadowed(shape=SCENE.truth.shape, bands=3):
    """An 8-bit photograph whose shadows fade to black and whose highlights fade to white."""
    rng = np.random.default_rng(3)
    return (110 + 65 * texture(rng, shape, 3) + rng.normal(0, 2, (bands, *shape))).clip(0, 255).astype("uint8")


@pytest.mark.parametrize("bands", [1, 3])
def test_shadows_and_highlights_are_measurements(tmp_path, bands):
    values = shadowed(bands=bands)
    assert min((values == 0).all(0).mean(), (values == 255).all(0).mean()) > 0.005
    assert not lost(tmp_path, values).any()


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("border", [CORNER, COLS == 199, ROWS < 2, COLS < 150], ids=["corner", "line", "top", "wide"])
def test_a_border_is_fill_even_where_shadows_reach_its_value(tmp_path, border, value):
    values = holed(shadowed(), border, value)
    assert np.array_equal(lost(tmp_path, values), (values == value).all(0))


def test_a_line_of_fill_that_no_window_meets_is_still_fill(tmp_path):
    values = np.random.default_rng(0).integers(500, 3000, (1, 1500, 1500), "uint16")
    values[:, 140] = 0
    assert np.array_equal(lost(tmp_path, values), values[0] == 0)


def test_a_sea_clipped_to_zero_is_a_measurement(tmp_path):
    values = SCENE.after[:1].copy()
    values[:, COLS < 80] = np.random.default_rng(0).normal(0, 15, (COLS < 80).sum()).clip(0)
    assert not lost(tmp_path, values).any()


@pytest.mark.parametrize("unit", ["power", "amplitude", "db"])
@pytest.mark.parametrize("hole", [CORNER, np.hypot(ROWS - 80, COLS - 90) < 15], ids=["border", "inside"])
def test_zero_fill_in_radar_with_dark_water(tmp_path, unit, hole):
    scene = radar(changed=0.3, decibels=-17, unit=unit)
    mask = geochange.detect(*write_pair(tmp_path, scene.before, holed(scene.after, hole, 0)), sar=unit).mask
    assert np.array_equal(mask == 255, hole)


@pytest.mark.parametrize("gain", [230, 300, 500])
def test_8_bit_radar_keeps_its_black_water_and_its_white_specks(tmp_path, gain):
    scene = radar(decibels=-45, unit="amplitude")
    dates = write_pair(tmp_path, *((date * gain).clip(0, 255).astype("uint8") for date in scene[:2]))
    assert geochange.detect(*dates, sar="amplitude").summary.pixels["nodata"] == 0


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_both_ends_of_a_stretched_difference_image_are_measurements(tmp_path, dtype):
    values = (np.random.default_rng(0).normal(0, 0.06, CORNER.shape) + 0.8 * SCENE.truth).clip(0, 1)
    write(tmp_path / "difference.tif", (values * np.iinfo(dtype).max).astype(dtype))
    (tmp_path / "job.yaml").write_text("image: difference.tif\noutput: {mask: mask.tif}")
    assert geochange.run(tmp_path / "job.yaml").pixels["nodata"] == 0
    assert kappa(read(tmp_path / "mask.tif"), SCENE.truth) > 0.95


@pytest.mark.parametrize("tag", [None, 0])
def test_a_scene_that_is_nearly_all_fill(tmp_path, tag):
    scene, island = optical(shape=(90, 100)), np.s_[:, 400:490, 650:750]
    dates = np.zeros((2, 4, 1600, 1700), "uint16")
    dates[0][island], dates[1][island] = scene.before, scene.after
    mask = geochange.detect(*write_pair(tmp_path, *dates, nodata=tag, tiled=True, compress="zstd")).mask.values
    assert (mask != 255).sum() == scene.truth.size
    assert kappa(mask[island[1:]], scene.truth) > 0.9


@pytest.mark.parametrize("tag", [None, 0])
def test_a_date_with_nothing_in_it_is_refused(tmp_path, tag):
    dates = write_pair(tmp_path, SCENE.before, SCENE.after * 0, nodata=tag)
    with pytest.raises(geochange.InputError, match="no valid pixel"):
        geochange.detect(*dates, output={"mask": tmp_path / "mask.tif"})
    assert not (tmp_path / "mask.tif").exists()


@pytest.mark.parametrize("inside", ["YES", "NO"])
def test_a_mask_band_inside_or_beside_the_file(tmp_path, inside):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside):
        found = lost(tmp_path, holed(SCENE.after, COLS > 190, 12), valid=~CORNER, nodata=12)
    assert np.array_equal(found, CORNER | (COLS > 190))


@pytest.mark.parametrize(("bands", "opaque"), [(1, 255), (3, 255), (3, 1), (4, 255)])
def test_alpha_is_a_mask_and_not_a_band(tmp_path, bands, opaque):
    values, alpha = (SCENE.after[:bands] // 24).astype("uint8"), ~CORNER[None] * np.uint8(opaque)
    meanings = ["gray", *["undefined"] * (bands - 1)]
    plain = write(tmp_path / "plain.tif", values, photometric="minisblack", colorinterp=meanings)
    masked = write(tmp_path / "masked.tif", np.concatenate([values, alpha]), colorinterp=[*meanings, "alpha"])
    found = geochange.open_pair(plain, masked)["after"]
    assert np.array_equal(found, np.where(CORNER, np.nan, values), equal_nan=True)


def test_near_infrared_tagged_alpha_is_a_band_even_where_it_is_zero(tmp_path):
    values = (SCENE.after // 24).astype("uint8")
    values[3, CORNER] = 0
    path = write(tmp_path / "date.tif", values, colorinterp=["red", "green", "blue", "alpha"])
    assert np.array_equal(geochange.open_pair(path, path)["after"], values)


@pytest.mark.parametrize(
    ("kind", "removed", "kept"),
    [
        ("sentinel2_scl", [0, 1, 3, 8, 9, 10, 11], [2, 4, 5, 6, 7]),
        ("landsat_qa", [1, 2, 4, 8, 16, 32, 22280], [64, 128, 21824, 21952]),
        ("hls_fmask", [2, 4, 8, 16, 255], [0, 1, 32, 64, 224]),
    ],
)
def test_each_kind_removes_its_classes(tmp_path, kind, removed, kept):
    layer = np.resize(np.array(removed + kept, "uint16"), CORNER.shape)
    mask = {"path": write(tmp_path / "layer.tif", layer), "kind": kind, "buffer": 0}
    assert np.array_equal(lost(tmp_path, SCENE.after, {"mask": mask}), np.isin(layer, removed))


def test_a_cloud_layer_in_the_same_file(tmp_path):
    layer = np.select([ROWS < 10, ROWS >= 150], [9, 11], 4).astype("uint16")
    values, names = np.concatenate([SCENE.after, layer[None]]), ["B2", "B3", "B4", "B8", "SCL"]

    def rows_lost(mask):
        return lost(tmp_path, values, {"mask": mask}, names=names, scale=1e-4).all(1).sum()

    assert rows_lost({"band": "SCL", "kind": "sentinel2_scl"}) == rows_lost(None) == 24
    assert rows_lost({"band": 5, "kind": "sentinel2_scl", "keep": ["snow"], "buffer": 5}) == 15
    assert rows_lost({"band": "scl", "bits": [1], "buffer": 0}) == 10
    assert rows_lost("none") == 0


def test_ground_that_the_cloud_layer_does_not_cover_is_not_trusted(tmp_path):
    mask = {"path": write(tmp_path / "SCL.tif", np.full((100, 200), 4, "uint8"))}
    assert np.array_equal(lost(tmp_path, SCENE.after, {"mask": mask}), ROWS >= 100)


@pytest.mark.parametrize("dtype", ["float64", "int32"])
@pytest.mark.parametrize("place", [Affine.identity(), Affine.scale(0.5), Affine.scale(0.7), Affine.rotation(1)])
def test_values_too_far_from_zero_are_refused_with_the_offset_that_cures_it(tmp_path, dtype, place):
    near = SCENE.before.astype(dtype) // 10, SCENE.after.astype(dtype) // 10

    def pair(name, origin):
        after = write(tmp_path / f"{name}2.tif", near[1] + origin, transform=TRANSFORM @ place)
        return write(tmp_path / f"{name}1.tif", near[0] + origin), after

    far = pair("far", 10**9)
    with pytest.raises(geochange.InputError, match=r"far1.tif.*float32(.|\n)*offset: -1000000\d00 "):
        geochange.detect(*far)
    cured = geochange.open_pair(*({"path": path, "offset": -1e9} for path in far))
    np.testing.assert_allclose(cured["after"], geochange.open_pair(*pair("near", 0))["after"], atol=1)
