"""Which band meets which. Each band holds its wavelength, so a wrong partner shows."""

import numpy as np
import pytest
from miniatures import ground, landsat, sentinel2
from scenes import kappa, optical, radar, write

import geochange

OLI = {"B2": 480, "B3": 560, "B4": 660, "B5": 850, "B6": 1600, "B7": 2200}
TM = {"B1": 480, "B2": 560, "B3": 660, "B4": 850, "B5": 1600, "B7": 2200}
MSI = {"B02": 480, "B03": 560, "B04": 660, "B8A": 850, "B11": 1600, "B12": 2200}
WORDS = {"Blue": 480, "Green": 560, "Red": 660, "NIR": 850, "SWIR1": 1600, "SWIR2": 2200}


def backwards(bands):
    return dict(reversed(bands.items()))


def stack(path, bands):
    values = np.ones((1, 8, 8), "uint16") * np.array(list(bands.values()), "uint16")[:, None, None]
    return write(path, values, names=list(bands))


def met(before, after, **keys):
    pair = geochange.open_pair(before, after, **keys)
    return [pair[date].values[:, 0, 0].tolist() for date in ("before", "after")]


PAIRS = {
    "another order": (("a", MSI), ("b", backwards(MSI))),
    "other spellings": (("a", MSI), ("b", {name.lower().replace("b0", "b"): v for name, v in backwards(MSI).items()})),
    "codes and words": (("a", MSI), ("b", backwards(WORDS))),
    "landsat 5 and 8": (("LT05_L2SP", TM), ("LC08_L2SP", OLI)),
    "landsat and sentinel": (("LC08_L2SP", OLI), ("b", backwards(MSI))),
}
CHOICES = [
    ({}, [480, 560, 660, 850, 1600, 2200]),
    ({"bands": [4, 3]}, [850, 660]),
    ({"bands": ["swir2", "RED"]}, [2200, 660]),
    ({"difference": {"index": "nbr"}}, [850, 2200]),
    ({"difference": {"index": [4, 3]}}, [850, 660]),
    ({"difference": {"method": "mad"}}, [480, 560, 660, 850, 1600, 2200]),
]


@pytest.mark.parametrize(("keys", "expected"), CHOICES, ids=str)
@pytest.mark.parametrize("case", PAIRS)
def test_like_meets_like(tmp_path, case, keys, expected):
    dates = [stack(tmp_path / f"{name}.tif", bands) for name, bands in PAIRS[case]]
    assert met(*dates, **keys) == [expected, expected]


def test_quality_bands_are_never_compared_but_count_in_band_numbers(tmp_path):
    path = stack(tmp_path / "a.tif", {"AOT": 1, "QA60": 2, "MSK_CLDPRB": 3, "WVP": 4, **MSI})
    assert met(path, path)[0] == list(MSI.values())
    assert met(path, path, difference={"index": [6, 5]})[0] == [560, 480]
    with pytest.raises(geochange.InputError, match="AOT is a quality band"):
        met(path, path, bands=[1, 5])


def test_names_that_partly_agree_are_listed(tmp_path):
    with pytest.raises(geochange.InputError, match=r"B1, B2, B3, B4, B5, B7.*B2, B3, B4, B5, B6, B7"):
        met(stack(tmp_path / "a.tif", TM), stack(tmp_path / "b.tif", OLI))


def test_names_that_share_nothing_pair_in_order_and_the_run_says_so(tmp_path):
    scene = optical(bands=2)
    before = write(tmp_path / "a.tif", scene.before, names=["x2023", "y2023"])
    result = geochange.detect(before, write(tmp_path / "b.tif", scene.after, names=["x2024", "y2024"]))
    assert "x2023 with x2024, y2023 with y2024" in " ".join(result.summary.notes)


@pytest.mark.parametrize(
    ("names", "note"),
    [(("LT05_B4", "LC08_B4"), "nir with red"), (("a_VV", "b_VH"), "VV with VH"), (("LT05_B4", "LC08_B5"), None)],
)
def test_files_named_for_different_bands_are_pointed_out(tmp_path, names, note):
    dates = [write(tmp_path / f"{name}.tif", date) for name, date in zip(names, radar(), strict=False)]
    notes = geochange.detect(*dates, sar="power").summary.notes
    assert [text.rpartition(": ")[2] for text in notes if "in order" in text] == ([f"{note}."] if note else [])


def test_one_band_under_two_names_is_refused(tmp_path):
    path = stack(tmp_path / "a.tif", MSI)
    with pytest.raises(geochange.PipelineError, match="twice"):
        met(path, path, bands={"red": 4, "nir": 4})


def test_mad_maps_bands_in_another_order(tmp_path):
    scene, names = optical(), ["a", "b", "c", "d"]
    before = write(tmp_path / "a.tif", scene.before, names=names)
    after = write(tmp_path / "b.tif", scene.after[::-1], names=names[::-1])
    assert kappa(geochange.detect(before, after, difference={"method": "mad"}).mask, scene.truth) > 0.9


@pytest.mark.parametrize(("name", "band"), [("scene_VV.tif", "power"), ("scene.tif", "vh")])
def test_radar_needs_its_unit(tmp_path, name, band):
    path = stack(tmp_path / name, {band: 1})
    with pytest.raises(geochange.InputError, match=r"amplitude.*power.*db"):
        geochange.detect(path, path)


@pytest.mark.parametrize("keys", [{"bands": [4]}, {"bands": ["B4"]}, {"difference": {"index": ["B4", "B3"]}}], ids=str)
def test_one_code_for_two_landsats_is_refused(tmp_path, keys):
    with pytest.raises(geochange.InputError, match=r"nir in .*LT05.* red in .*LC08"):
        met(landsat(tmp_path, satellite=5), landsat(tmp_path), **keys)


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (landsat, {"bands": ["swir2", "red", "nir"], "difference": {"index": "nbr"}}),
        (landsat, {"bands": {"swir2": 7, "nir": 5}, "difference": {"index": "nbr"}}),
        (landsat, {"difference": {"index": [5, 7]}}),
        (landsat, {"difference": {"index": ["B5", "SR_B7"]}}),
        (sentinel2, {"bands": ["B12", "B8A"], "difference": {"index": "nbr"}}),
        (sentinel2, {"bands": ["B12", "B8A"], "difference": {"index": ["B8A", "B12"]}}),
        (sentinel2, {"difference": {"index": ["B8A", "B12"]}}),
        (sentinel2, {"difference": {"index": ["B08", "B12"]}}),
    ],
)
def test_an_index_of_a_product_however_its_bands_are_chosen(tmp_path, make, keys):
    product = make(tmp_path)
    expected = [ground()[name][0, 0] for name in ("nir", "swir2")]
    assert met(product, product, **keys)[1] == pytest.approx(expected, abs=1e-4)


def test_a_product_without_a_cloud_layer_says_so(tmp_path):
    result = geochange.detect(sentinel2(tmp_path, level=1), sentinel2(tmp_path, level=1, burnt=True))
    assert sum("clouds are not masked" in note for note in result.summary.notes) == 2
