import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rio_cogeo import cog_validate

from geochange.errors import OutputError
from geochange.grid import Grid, Window
from geochange.outputs.cog import CogWriter

UTM, PLACE = rasterio.CRS.from_epsg(32633).to_wkt(), Affine(10, 0, 4e5, 0, -10, 5e6)
COLOURS = {0: (0, 0, 0, 0), 1: (200, 30, 30, 255), 255: (128, 128, 128, 255)}
TAGS = {"SETTINGS": '{"a": "<b> & é"}'}


def write_mask(path, shape, crs=UTM, transform=PLACE):
    mask = np.random.default_rng(0).choice(np.array([0, 1, 255], "uint8"), shape)
    grid = Grid(*shape, transform, crs)
    options = {"dtype": "uint8", "bands": ["change"], "nodata": 255, "colours": COLOURS, "shown_as": Path("shown.tif")}
    with CogWriter(path, grid, **options) as writer, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda window: writer.write(window, mask[window.slices]), grid.window.split(256, 512)[::-1]))
        writer.finish(TAGS, 2)
    return mask


@pytest.mark.parametrize("shape", [(1, 1), (400, 400), (513, 3), (1, 2100), (1301, 2599), (4200, 530)])
def test_a_mask_is_a_strict_cog_with_only_its_own_values(tmp_path, shape):
    mask = write_mask(path := tmp_path / "m.tif", shape)
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    assert list(tmp_path.iterdir()) == [path]
    with rasterio.open(path) as src:
        assert np.array_equal(src.read(1), mask)
        assert (src.crs.to_epsg(), src.transform, src.nodata, src.descriptions) == (32633, PLACE, 255, ("change",))
        assert src.colormap(1)[1] == COLOURS[1] and src.tags()["SETTINGS"] == TAGS["SETTINGS"]
        assert src.compression.name == "deflate" and src.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        levels = len(src.overviews(1))
    for level in range(levels):
        with rasterio.open(path, overview_level=level) as src:
            assert np.array_equal(src.read(1), mask[:: 2 << level, :: 2 << level])


def test_float_bands_keep_their_values_and_unwritten_ground_is_nodata(tmp_path):
    values = np.random.default_rng(1).normal(size=(4, 700, 1100)).astype("float32")
    values[:, :256, :512] = -np.nan
    path, window = tmp_path / "d.tif", Window(0, 0, 512, 1024)
    options = {"dtype": "float32", "bands": list("abcd"), "nodata": np.nan, "shown_as": path}
    with CogWriter(path, Grid(700, 1100, PLACE, UTM), **options) as writer:
        writer.write(window, values[:, :512, :1024])
        writer.finish({}, 1)
    values[:, 512:] = values[:, :, 1024:] = np.nan
    assert cog_validate(path, strict=True, quiet=True)[0]
    with rasterio.open(path) as src:
        assert np.array_equal(src.read(), values, equal_nan=True) and np.isnan(src.nodata)


@pytest.mark.filterwarnings("error")
def test_a_plain_image_stays_plain_without_warnings(tmp_path):
    write_mask(tmp_path / "m.tif", (600, 30), None, Affine.identity())
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open(tmp_path / "m.tif") as src:
        assert src.crs is None


@pytest.mark.parametrize("damage", ["overview", "tile", "tail"])
def test_damage_that_gdal_does_not_report_is_found(tmp_path, monkeypatch, damage):
    copy = rasterio.shutil.copy

    def damaging(source, path, **options):
        copy(source, path, **options)
        data, at = path.read_bytes(), int(path.stat().st_size * (0.05 if damage == "overview" else 0.7))
        path.write_bytes(data[:-2] if damage == "tail" else data[:at] + bytes(64) + data[at + 64 :])

    monkeypatch.setattr(rasterio.shutil, "copy", damaging)
    with pytest.raises(OutputError, match=r"Cannot write shown\.tif"):
        write_mask(tmp_path / "m.tif", (900, 900))


FULL_DISK = """
import resource, sys
from pathlib import Path
from test_cog import OutputError, write_mask
for room in (0, 100, 3000, 100_000, 700_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    try:
        write_mask(Path(sys.argv[1]), (900, 900))
    except OutputError as error:
        print(error)
"""


def test_a_full_disk_is_one_error_and_no_noise(tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path / "m.tif"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.stdout.count("Cannot write shown.tif"), done.stderr) == (5, "")
