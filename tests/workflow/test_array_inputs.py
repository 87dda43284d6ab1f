"""Every form of array gives the mask that its file gives."""

import warnings

import dask.array as da
import numpy as np
import pytest
import rasterio
import rioxarray
import scenes
import xarray as xr
from affine import Affine
from rasterio.transform import from_origin

import geochange

NAMES = ("blue", "green", "red", "nir")
HOLE = np.s_[20:40, 30:70]
SCALES, OFFSETS = (1e-4, 2e-4, 4e-4, 5e-5), (-0.1, 0.0, 0.1, -0.05)
PLAIN = {"preset": "bruzzone2000"}  # nothing is normalised, so a wrong scale or offset shows


@pytest.fixture(scope="module")
def scene():
    scene = scenes.optical()
    scene.after[:, *HOLE] = 2500  # an ordinary value, so that only its tag can mark it
    return scene


@pytest.fixture(scope="module")
def files(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return scenes.write_pair(folder, scene.before, scene.after, names=NAMES, nodata=2500, scale=1e-4, offset=-0.1)


@pytest.fixture(scope="module")
def expected(scene):
    """The change vector's length, by hand."""
    missing = ((scene.before == 2500) | (scene.after == 2500)).any(0)
    return np.where(missing, np.nan, np.linalg.norm(scene.after.astype(float) - scene.before, axis=0) * 1e-4)


def opened(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return rioxarray.open_rasterio(path, **options)


def assert_difference(result, expected):
    np.testing.assert_allclose(result.difference.values, expected, rtol=0.01, atol=0.005 * np.nanmedian(expected))


def renamed_mapping(path):
    dataset = opened(path, band_as_variable=True).drop_vars("spatial_ref")
    return dataset.rio.write_crs(scenes.CRS, grid_mapping_name="crs").reset_coords("crs")


FORMS = {
    "stored": opened,
    "masked": lambda path: opened(path, masked=True),
    "masked and scaled": lambda path: opened(path, mask_and_scale=True),
    "odd chunks": lambda path: opened(path, chunks={"band": 1, "y": 37, "x": 51}),
    "loaded": lambda path: opened(path).load(),
    "transposed": lambda path: opened(path).transpose("x", "band", "y"),
    "one time": lambda path: opened(path).expand_dims(time=[np.datetime64("2024-01-01")]),
    "lat and lon": lambda path: opened(path).rename(y="lat", x="lon"),
    "named bands": lambda path: opened(path).assign_coords(band=list(NAMES)),
    "dataset": lambda path: opened(path, band_as_variable=True),
    "scaled dataset": lambda path: opened(path, band_as_variable=True, mask_and_scale=True),
    "dataset with its own grid mapping": renamed_mapping,
    "xarray's own opening": lambda path: xr.open_dataset(path, engine="rasterio"),
    "big-endian": lambda path: opened(path).astype(">u2"),
    "a dict of keys": lambda path: {
        "path": opened(path).drop_attrs(deep=False),
        "nodata": 2500,
        "scale": 1e-4,
        "offset": -0.1,
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_difference_and_the_place_of_its_file(files, expected, form):
    for dates in (map(FORMS[form], files), (files[0], FORMS[form](files[1]))):
        result = geochange.detect(*dates, **PLAIN)
        assert_difference(result, expected)
        assert (result.mask.rio.crs, result.mask.rio.transform()) == (scenes.CRS, scenes.TRANSFORM)


def test_the_default_gives_the_same_mask_for_paths_arrays_and_open_pair(files):
    mask, pair = geochange.detect(*files).mask.values, geochange.open_pair(*files)
    assert np.array_equal(geochange.detect(*map(opened, files)).mask.values, mask)
    assert np.array_equal(geochange.detect(pair["before"], pair["after"]).mask.values, mask)


def test_a_sliced_array_is_placed_by_its_coordinates(files, expected):
    result = geochange.detect(*(opened(path)[:, 10:150:2, 20::2] for path in files), **PLAIN)
    assert_difference(result, expected[10:150:2, 20::2])
    assert result.mask.rio.transform().almost_equals(from_origin(scenes.WEST + 195, scenes.NORTH - 95, 20, 20))


def test_arrays_on_different_windows_give_their_overlap(files, expected):
    result = geochange.detect(opened(files[0])[:, :140, 15:], opened(files[1])[:, 8:, :190], **PLAIN)
    assert_difference(result, expected[8:140, 15:190])


def test_a_south_up_array_is_turned_to_match(files, expected):
    before, after = map(opened, files)
    assert_difference(geochange.detect(before, after.sortby("y"), **PLAIN), expected)
    assert_difference(geochange.detect(before.sortby("y"), after, **PLAIN), expected[::-1])


def test_selected_bands_keep_their_own_names_and_scales(tmp_path, scene):
    paths = scenes.write_pair(tmp_path, scene.before, scene.after, names=NAMES)
    for path in paths:
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = SCALES, OFFSETS
    scaled = scene.before * np.reshape(SCALES, (4, 1, 1)) + np.reshape(OFFSETS, (4, 1, 1))
    for bands, options in (([4, 3, 2, 1], {}), ([3, 1], {}), (3, {}), ([4, 2], {"mask_and_scale": True})):
        pair = geochange.open_pair(*(opened(path, **options).load().sel(band=bands) for path in paths))
        positions = np.atleast_1d(bands) - 1
        assert pair.band.values.tolist() == [NAMES[position] for position in positions]
        np.testing.assert_allclose(pair["before"].values, scaled[positions], atol=1e-6)


def test_a_rotated_grid_survives_slicing(tmp_path, scene):
    turned = scenes.TRANSFORM @ Affine.rotation(20)
    paths = scenes.write_pair(tmp_path, scene.before, scene.after, transform=turned)
    for dates in (map(opened, paths), geochange.open_pair(*paths).values()):
        result = geochange.detect(*(date[:, 10::2, 20::2] for date in dates), **PLAIN)
        result.write(tmp_path / "mask.tif", overwrite=True)
        with rasterio.open(tmp_path / "mask.tif") as file:
            assert file.transform.almost_equals(turned @ Affine.translation(19.5, 9.5) @ Affine.scale(2), 1e-4)


def test_layers_in_degrees_align_with_their_inputs(tmp_path, scene):
    place = {"crs": "EPSG:4326", "transform": from_origin(12.3456789, 45.987654, 1 / 3601, 1 / 3601)}
    paths = scenes.write_pair(tmp_path, scene.before, scene.after, **place)
    before, after = map(opened, paths)
    assert (geochange.detect(*paths).mask * before[0]).shape == scene.truth.shape
    before, after = before[:, 13:, 17:], after[:, 13:, 17:]
    assert (geochange.detect(before, after).mask * before[0]).shape == before.shape[1:]


@pytest.mark.parametrize("wrap", [np.ma.masked_equal, lambda a, v: da.ma.masked_equal(da.from_array(a, 64), v)])
def test_plain_masked_arrays_are_missing_where_masked(scene, expected, wrap):
    result = geochange.detect(wrap(scene.before, 2500), wrap(scene.after, 2500), **PLAIN)
    assert_difference(result, expected * 1e4)
    assert result.mask.rio.crs is None
    assert result.summary.changed_area_m2 is None


def test_one_band_needs_no_band_dimension(scene):
    result = geochange.detect(scene.before[0], scene.after[0], **PLAIN)
    assert_difference(result, np.abs(scene.after[0].astype(float) - scene.before[0]))


def test_open_pair_s_choice_about_fill_is_not_made_again(tmp_path):
    before, after, _ = scenes.optical()
    after[:, :, :30] = 0
    paths = scenes.write_pair(tmp_path, before, after)
    for keys, nodata in (({}, 30 * 160), ({"after.nodata": "none"}, 0)):
        pair = geochange.open_pair(*paths, **keys)
        assert geochange.detect(pair["before"], pair["after"]).summary.pixels["nodata"] == nodata


def test_an_unloaded_array_stays_unloaded(files):
    before, after = map(opened, files)
    geochange.detect(before, after).mask.compute()
    assert not before.variable._in_memory


def test_the_file_behind_an_array_is_never_overwritten(files):
    for dates in (map(opened, files), geochange.open_pair(*files).values()):
        with pytest.raises(geochange.OutputError, match="is an input"):
            geochange.detect(*(date[:, 5:] for date in dates)).write(files[1], overwrite=True)


BAD = {
    "bands last": (lambda a: np.moveaxis(a.values, 0, -1), "moveaxis"),
    "two levels": (lambda a: a.expand_dims(level=2), "Select from them"),
    "a row": (lambda a: a[0, 0], "dimensions"),
    "uneven": (lambda a: a.isel(x=[0, 1, 2, 5, 9]), "evenly spaced"),
    "empty": (lambda a: a[:, :0], "empty"),
    "text": (lambda a: a.astype(str), "numbers"),
    "complex": (lambda a: a.astype(complex), "complex"),
    "ragged": (lambda a: [[1, 2], [3]], "lengths"),
    "a number": (lambda a: 3, "shaped"),
    "nothing": (lambda a: None, "both before and after"),
    "a whole pair": (lambda a: xr.Dataset({"before": a, "after": a}), "Select one date"),
    "bad tag": (lambda a: a.assign_attrs(scale_factor="large"), "scale_factor"),
    "too few scales": (lambda a: a.assign_attrs(scales=(1, 2)), "scales"),
    "no place": (lambda a: a.values, "georeferenc"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_array_is_refused_with_its_cause(files, fault):
    spoil, words = BAD[fault]
    with pytest.raises(geochange.GeochangeError, match=words) as caught:
        geochange.detect(opened(files[0]), spoil(opened(files[1])))
    assert "Unexpected" not in str(caught.value)


def test_a_lazy_array_s_broken_file_is_an_input_error(tmp_path, scene):
    before, after = (opened(path, chunks=64) for path in scenes.write_pair(tmp_path, scene.before, scene.after))
    with (tmp_path / "after.tif").open("r+b") as file:
        file.truncate(50_000)
    with pytest.raises(geochange.InputError, match=r"after\.tif"):
        geochange.detect(before, after)


def test_the_name_of_an_array_s_file_tells_its_sensor(tmp_path, scene):
    names = ("B3", "B4", "B5", "B7")
    paths = [scenes.write(tmp_path / f"LC08_{n}.tif", date, names=names) for n, date in enumerate(scene[:2])]
    masks = (geochange.detect(*dates, difference={"index": "nbr"}).mask for dates in (paths, map(opened, paths)))
    np.testing.assert_array_equal(*masks)
