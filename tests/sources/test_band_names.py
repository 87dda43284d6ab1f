import pytest

from geochange.errors import InputError
from geochange.sources.band_names import canonical, common_names, find_band, is_polarisation, is_quality, pair_bands


def test_spellings_of_one_band_are_one_name():
    assert {canonical(name) for name in ("B4", "b04", "SR_B4", " B004 ")} == {"B4"}
    assert [canonical(name) for name in ("b8a", "B10", "Red", "vv", "band_01")] == ["B8A", "B10", "red", "VV", "band_1"]


def test_quality_bands():
    assert all(map(is_quality, ["SCL", "QA_PIXEL", "QA60", "Fmask", "MSK_CLDPRB", "AOT", "wvp", "SR_QA_AEROSOL"]))
    assert not any(map(is_quality, ["B4", "nir", "aqua", "qatar", None]))


def test_polarisations():
    assert all(map(is_polarisation, ["VV", "Sigma0_VH", "/data/s1a-iw-grd-hh-001.tiff", "https://x/a_HV.tif?b=c/d"]))
    assert not any(map(is_polarisation, ["T33VVH_B04.jp2", "/data/VV/red.tif", "savvy.tif", "a9vv3.tif", None]))


@pytest.mark.parametrize(
    ("names", "filename", "expected"),
    [
        (["B4", "B5"], "scene.tif", ["B4", "B5"]),
        (["B4", "B5"], "LC08_L2SP_190028.tif", ["red", "nir"]),
        (["B4", "B5"], "LT05_L2SP_190028.tif", ["nir", "swir1"]),
        (["B4", "B5"], "/LC08_scenes/other.tif", ["B4", "B5"]),
        (["B5", "B8", "B12"], "", ["rededge1", "nir", "swir2"]),
        (["B8A", "B11"], "", ["nir", "swir1"]),
        (["B08", "B8A"], "", ["nir", "nir08"]),
        (["B5", "B11"], "", ["B5", "B11"]),
        (["Near infrared", "swir22", None], "", ["nir", "swir2", ""]),
        (["nir08", "SWIR 1"], "", ["nir", "swir1"]),
    ],
)
def test_a_number_gets_a_common_name_only_from_a_known_sensor(names, filename, expected):
    assert common_names(names, filename) == expected


@pytest.mark.parametrize("count", [12, 200])
def test_a_numbered_cube_is_not_sentinel2(count):
    names = [f"B{number}" for number in range(1, count + 1)]
    assert common_names(names) == names


def test_a_band_is_found_by_number_code_or_common_name():
    names = ["B04", "B8A", "B12"]
    assert [find_band(wanted, names, "a.tif") for wanted in (2, "3", "b4", "nir", "swir22")] == [1, 2, 0, 1, 2]
    assert find_band(665, ["560", "665"], "a.tif") == 1
    for wanted in (4, "green", "B8"):
        with pytest.raises(InputError, match=r"a\.tif has no band .*B04, B8A, B12"):
            find_band(wanted, names, "a.tif")
    with pytest.raises(InputError, match="2 bands named"):
        find_band("red", ["red", "red"], "a.tif")


@pytest.mark.parametrize(
    ("before", "after", "order"),
    [
        (["B2", "B3", "B4"], ["b04", "SR_B2", "B03"], [1, 2, 0]),
        (["red", "nir"], ["B8A", "B4"], [1, 0]),
        (["red", "nir"], [None, None], [0, 1]),
        (["2023_a", "2023_b"], ["2024_b", "2024_a"], [0, 1]),
        (["x", "x"], ["x", "x"], [0, 1]),
        (["red", None], [None, "red"], [1, 0]),
    ],
)
def test_bands_pair_by_name_or_else_by_position(before, after, order):
    assert pair_bands(before, after) == order


def test_one_code_on_two_sensors_is_two_bands():
    files = ("LT05_a.tif", "LC08_b.tif")
    assert pair_bands(["B3", "B4"], ["B5", "B4"], files) == [1, 0]
    with pytest.raises(InputError, match="only in part"):
        pair_bands(["B3", "B4"], ["B3", "B4"], files)


def test_bands_that_do_not_match_are_listed():
    with pytest.raises(InputError, match=r"only in part.*B2, B3.*B3, B4"):
        pair_bands(["B2", "B3"], ["B3", "B4"])
    with pytest.raises(InputError, match="2 and 1"):
        pair_bands([None, None], [None])
