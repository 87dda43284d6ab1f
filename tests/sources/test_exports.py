"""Exports that carry layers beside the image, and files whose numbers are codes."""

import miniatures
import numpy as np
import pytest
import rasterio
from affine import Affine
from scenes import TRANSFORM, optical, texture, write

import geochange
from geochange.sources.band_names import common_names, ground_bands

EXPORTS = {
    "HLS": ("B2 B3 B4 B5 B6 B7", "B9 B10 B11 Fmask SZA SAA VZA VAA"),
    "Sentinel-2": ("B2 B4 B8 B8A B12", "B10 AOT WVP SCL TCI_R TCI_G TCI_B MSK_CLDPRB QA60 NDVI"),
    "Landsat": ("SR_B4 SR_B5", "SR_QA_AEROSOL ST_B10 ST_ATRAN ST_CDIST ST_EMIS QA_PIXEL QA_RADSAT"),
    "Sentinel-1": ("VV VH", "angle localIncidenceAngle layover_shadow_mask"),
    "Sentinel Hub": ("B02 B03 B04", "CLD SNW CLM CLP dataMask sunZenithAngles viewAzimuthMean"),
    "STAC": ("red nir swir16", "visual cloud snow SCL_20m lwir11 cdist cloud_distance mask"),
    "MODIS": ("sur_refl_b01 sur_refl_b02", "SolarZenith RelativeAzimuth StateQA QC_500m DayOfYear"),
    "MODIS daily": ("sur_refl_b01 sur_refl_b02", "Range gflags orbit_pnt obscov_500m iobs_res q_scan sur_refl_szen"),
    "VIIRS": ("I1 I2 M3", "QF1 QF2 SensorAzimuth"),
    "Landsat Level 1": ("B2 B3 B4 B5", "B9 B10 B11 QA_RADSAT"),
    "Digital Earth": ("nbart_red nbart_nir", "oa_fmask oa_nbart_contiguity oa_relative_slope"),
    "terrain-corrected": ("Gamma0_VV Gamma0_VH", "scatteringArea inc_map ls_map elevation"),
    "reduced": ("B4_median B8_median", "AOT_median SCL_median QA60_median NDVI_median"),
    "stacked": ("0601_B4 0601_B5 height", "0601_AOT 0601_MSK_CLDPRB true_color sun_elevation longitude"),
    "composite": ("red_clear B4_cloud_free ndvi", "clear_count"),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_only_the_ground_is_compared_by_default(export):
    ground, others = (names.split() for names in EXPORTS[export])
    names = others[:1] + ground + others[1:]
    assert [names[position] for position in ground_bands(names)] == ground


@pytest.mark.parametrize(
    "names", [("B4", "B8"), ("B4_median", "B8_median"), ("nbart_red", "nbart_nir"), ("red_mean", "NIR_mean")]
)
def test_an_export_s_own_spelling_of_a_band_has_its_common_name(names):
    assert common_names(names) == ["red", "nir"]


@pytest.mark.parametrize("name", ["ST_B10", "snow", "mask"])
def test_such_a_layer_is_compared_when_it_is_alone_or_chosen(tmp_path, name):
    values = optical(bands=2).before
    alone, both = (
        write(tmp_path / "a.tif", values[1], names=[name]),
        write(tmp_path / "b.tif", values, names=["x", name]),
    )
    assert np.array_equal(geochange.open_pair(alone, {"path": both, "bands": [name]})["after"][0], values[1])


def test_the_names_offset_and_cloud_layer_of_gdals_sentinel2_driver(tmp_path):
    values = optical(bands=3).before
    values[2] = np.where(np.indices(values.shape[1:])[0] < 20, 9, 4)
    names = ["B4, central wavelength 665 nm", "B8A, central wavelength 865 nm", "SCL, Scene Classification"]
    with rasterio.open(path := write(tmp_path / "date.tif", values, names=names), "r+") as file:
        for number in (1, 2):
            file.update_tags(number, BOA_ADD_OFFSET=-1000)
    found = geochange.open_pair(path, path, bands=["nir", "red"])["after"].values
    assert np.isnan(found[:, :20]).all()
    assert np.array_equal(found[:, 30:], values[[1, 0], 30:] - 1000.0)
    stated = {"path": path, "scale": 1e-4, "offset": -0.1}
    np.testing.assert_allclose(geochange.open_pair(stated, stated)["after"][0, 30:], values[0, 30:] / 1e4 - 0.1, 1e-4)


@pytest.mark.parametrize("keys", [{}, {"bands": ["nir", "swir2"]}, {"difference": {"index": "nbr"}}])
def test_hls_pairs_the_narrow_near_infrared_with_landsats(tmp_path, keys):
    blue, green, red, nir, swir1, swir2, other = optical(bands=7).before
    clear = np.zeros_like(blue)
    stacks = {
        "s.tif": {
            "B02": blue,
            "B03": green,
            "B04": red,
            "B05": other,
            "B08": other,
            "B8A": nir,
            "B11": swir1,
            "B12": swir2,
        },
        "l.tif": {"B02": blue, "B03": green, "B04": red, "B05": nir, "B06": swir1, "B07": swir2, "B11": other},
    }
    paths = [write(tmp_path / n, [*bands.values(), clear], names=[*bands, "Fmask"]) for n, bands in stacks.items()]
    pair = geochange.open_pair(*paths, **keys)
    assert pair.sizes["band"] == (2 if keys else 6)
    assert np.array_equal(pair["before"], pair["after"])


@pytest.mark.parametrize("removed", [False, True])
@pytest.mark.parametrize("blue", [0.06, 0.2])
def test_a_removed_offset_is_found_over_bright_land(tmp_path, monkeypatch, blue, removed):
    desert = np.array([blue, 0.25, 0.33, 0.4, 0.5, 0.45])[:, None, None]
    monkeypatch.setattr(miniatures, "_FOREST", desert)
    monkeypatch.setattr(miniatures, "_CROP", desert * 1.1)
    after = miniatures.sentinel2(tmp_path, burnt=True, extension=".tif", offset_removed=removed)
    found = geochange.open_pair(miniatures.sentinel2(tmp_path), after)["after"]
    np.testing.assert_allclose(found, list(miniatures.ground(burnt=True).values()), atol=1e-4)


def with_palette(path, numbers, colours, **profile):
    with rasterio.open(write(path, numbers.astype("uint8"), photometric="palette", **profile), "r+") as file:
        file.write_colormap(1, {number: (*map(int, colour), 255) for number, colour in enumerate(colours)})
    return path


def land_cover():
    rng = np.random.default_rng(0)
    return np.array([11, 23, 41, 42, 82], "uint8")[np.argmax([texture(rng, (160, 200), 3) for _ in range(5)], 0)]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("place", [Affine.translation(0.3, -0.2), Affine.rotation(0.05), Affine.scale(0.5)])
def test_classes_are_not_averaged_between_grids(tmp_path, place, dtype):
    classes = land_cover().astype(dtype)
    stored = classes.repeat(2, 0).repeat(2, 1) if place.a == 0.5 else classes
    after = write(tmp_path / "after.tif", stored, transform=TRANSFORM @ place)
    assert np.array_equal(geochange.open_pair(write(tmp_path / "before.tif", classes), after)["after"][0], classes)


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("order", ["shuffled", "by brightness"])
def test_a_photograph_with_a_colour_table_is_its_colours(tmp_path, grey, order):
    rng = np.random.default_rng(0)
    levels = (
        (optical(bands=3).before[: 1 if grey else 3].astype(int) - 1200).clip(0, 1999) * (60 if grey else 6) // 2000
    )
    picture = (levels * (4 if grey else 40) + 10).repeat(3 if grey else 1, 0)
    colours, numbers = np.unique(picture.reshape(3, -1).T, axis=0, return_inverse=True)
    places = rng.permutation(len(colours)) if grey or order == "shuffled" else np.argsort(colours.sum(1))
    numbers = np.argsort(places)[numbers].reshape(picture.shape[1:])
    numbers[:10] = 255
    path = with_palette(tmp_path / "date.tif", numbers, colours[places], nodata=255)
    found = geochange.open_pair(path, path)["after"].values
    assert np.isnan(found[:, :10]).all()
    assert np.array_equal(found[:, 10:], picture[: 1 if grey else 3, 10:])


def test_a_class_map_or_a_measurement_under_a_colour_ramp_keeps_its_numbers(tmp_path):
    rng, steps = np.random.default_rng(0), np.arange(256)
    many = np.argmax([texture(rng, (160, 200), 4) for _ in range(30)], 0) + 1
    ramp = np.stack([255 - steps, steps, 255 - 2 * np.abs(steps - 128).clip(0, 127)], axis=1)
    for numbers, colours in ((many, rng.integers(0, 256, (31, 3))), (optical().before[0] // 20, ramp)):
        path = with_palette(tmp_path / "date.tif", numbers, colours)
        assert np.array_equal(geochange.open_pair(path, path)["after"], numbers[None])
