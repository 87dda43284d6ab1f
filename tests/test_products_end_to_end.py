"""Product folders through the command line, against the burn that was put into them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from miniatures import BURN, CLOUD, area, ground, landsat, packed, sentinel2
from scipy import ndimage

from geochange.cli.commands import commands

GEOCHANGE = Path(sys.executable).with_name("geochange")


def arguments(folder, before, after, *flags):
    return list(map(str, ["detect", before, after, "-o", folder / "change.tif", "--json", *flags]))


def run(*job):
    return subprocess.run([GEOCHANGE, *arguments(*job)], capture_output=True, text=True)


def detect(folder, *job):
    """The mask, its pixel size and the summary. Starting a process would take longer than the job."""
    done = CliRunner().invoke(commands, arguments(folder, *job), standalone_mode=False, catch_exceptions=False)
    assert not done.return_value, done.stderr
    with rasterio.open(folder / "change.tif") as file:
        return file.read(1), file.res[0], json.loads(done.stdout)


def assert_maps_the_burn(mask):
    found, burnt = mask == 1, area(BURN)
    assert (found & burnt).sum() / (found | burnt).sum() > 0.85


def assert_refused(folder, done, *words):
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert all(word in " ".join(done.stderr.split()) for word in words), done.stderr
    assert not (folder / "change.tif").exists()


@pytest.mark.parametrize("pack", [str, packed], ids=["folder", "archive"])
@pytest.mark.parametrize(("make", "metres"), [(sentinel2, 20), (landsat, 30)])
def test_two_products_need_no_settings(tmp_path, make, metres, pack):
    dates = pack(make(tmp_path)), pack(make(tmp_path, burnt=True, cloudy=True))
    mask, size, _ = detect(tmp_path, *dates)
    assert size == metres
    assert_maps_the_burn(mask)
    assert (mask[CLOUD] == 255).all()
    assert (mask[~ndimage.binary_dilation(area(CLOUD), np.ones((5, 5)))] != 255).all()
    assert detect(tmp_path, *dates)[2]["status"] == "up_to_date"


def test_10_m_bands_are_mapped_at_10_m(tmp_path):
    dates = sentinel2(tmp_path), sentinel2(tmp_path, burnt=True, cloudy=True)
    mask, size, _ = detect(tmp_path, *dates, "--index", "ndvi", "--direction", "decrease")
    assert size == 10
    assert_maps_the_burn(mask[::2, ::2])
    assert (mask[::2, ::2][CLOUD] == 255).all()


UNLIKE = {
    "across baseline 04.00": (sentinel2, {"offset": 0}, {}),
    "offset removed by the host": (sentinel2, {}, {"extension": ".tif", "offset_removed": True}),
    "sentinel-2 level 1": (sentinel2, {"level": 1, "offset": 0}, {"level": 1}),
    "landsat 5 against 8": (landsat, {"satellite": 5}, {}),
    "summer against winter sun": (landsat, {"level": 1}, {"level": 1, "sun": 22}),
}


@pytest.mark.parametrize("case", UNLIKE)
def test_unlike_products_give_the_true_dnbr_without_normalising(tmp_path, case):
    make, first, second = UNLIKE[case]
    flags = "--index", "nbr", "--set", "normalize=none", "--set", f"output.delta={tmp_path}/delta.tif"
    detect(tmp_path, make(tmp_path, **first), make(tmp_path, burnt=True, **second), *flags)
    before, after = ((date["nir"] - date["swir2"]) / (date["nir"] + date["swir2"]) for date in (ground(), ground(True)))
    with rasterio.open(tmp_path / "delta.tif") as file:
        np.testing.assert_allclose(file.read(1), after - before, atol=0.002)


def test_landsat_against_sentinel2(tmp_path):
    mask, size, _ = detect(tmp_path, landsat(tmp_path), sentinel2(tmp_path))
    assert (size, mask.shape) == (30, (64, 64))


def test_the_cloud_layer_can_be_adjusted_or_turned_off(tmp_path):
    dates = landsat(tmp_path), landsat(tmp_path, burnt=True, cloudy=True)
    assert np.array_equal(detect(tmp_path / "tight", *dates, "--set", "after.mask.buffer=0")[0] == 255, area(CLOUD))
    next(dates[1].glob("*QA_PIXEL*")).unlink()
    assert_refused(tmp_path, run(tmp_path, *dates), "QA_PIXEL", "mask: none")
    assert (detect(tmp_path, *dates, "--set", "after.mask=none")[0] != 255).all()


def test_changed_metadata_makes_the_result_stale(tmp_path):
    dates = landsat(tmp_path), landsat(tmp_path, burnt=True)
    detect(tmp_path, *dates)
    metadata = next(dates[1].glob("*MTL.txt"))
    metadata.write_text(metadata.read_text().replace("-0.2", "-0.25"))
    assert detect(tmp_path, *dates, "--overwrite")[2]["status"] == "done"


def test_a_missing_band_file_is_refused(tmp_path):
    dates = sentinel2(tmp_path), sentinel2(tmp_path, burnt=True)
    next(dates[1].rglob("*B12_20m.jp2")).unlink()
    assert_refused(tmp_path, run(tmp_path, *dates), "B12", "missing")


@pytest.mark.parametrize("make", [sentinel2, landsat])
def test_level_1_against_level_2_is_refused(tmp_path, make):
    assert_refused(tmp_path, run(tmp_path, make(tmp_path, level=1), make(tmp_path, burnt=True)), "Level 1", "Level 2")
