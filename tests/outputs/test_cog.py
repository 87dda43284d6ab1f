import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from rio_cogeo import cog_validate

from geochange.errors import OutputError
from geochange.grid import Grid, Window
from geochange.outputs.cog import CogWriter
from geochange.outputs.tiff import Packer, header

UTM, PLACE = rasterio.CRS.from_epsg(32633).to_wkt(), Affine(10, 0, 4e5, 0, -10, 5e6)
COLOURS = {0: (0, 0, 0, 0), 1: (200, 30, 30, 255), 255: (128, 128, 128, 255)}
TAGS = {"SETTINGS": '{"a": "<b> & é"}'}


def write_mask(path, shape, crs=UTM, transform=PLACE):
    mask = np.random.default_rng(0).choice(np.array([0, 1, 255], "uint8"), shape)
    grid = Grid(*shape, transform, crs)
    options = {"bands": ["change"], "colours": COLOURS, "shown_as": Path("shown.tif")}
    with CogWriter(path, grid, packer := Packer("uint8", 1, 255), **options) as writer, ThreadPoolExecutor(3) as pool:
        list(pool.map(writer.write, (packer.tiles(w, mask[w.slices]) for w in grid.window.split(1536, 1024)[::-1])))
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


@pytest.mark.parametrize("is_noisy", [False, True])
def test_float_bands_keep_their_values_and_unwritten_ground_is_nodata(tmp_path, monkeypatch, is_noisy):
    monkeypatch.setattr("geochange.outputs.cog._SHRINK_BYTES", 0)
    values = np.random.default_rng(1).normal(size=(4, 700, 1100)).astype("float32")
    values[:, :256, :512] = -np.nan
    path, window = tmp_path / "d.tif", Window(0, 0, 512, 1024)
    packer = Packer("float32", 4, np.nan, is_noisy)
    with CogWriter(path, Grid(700, 1100, PLACE, UTM), packer, bands=list("abcd"), shown_as=path) as writer:
        writer.write(packer.tiles(window, values[:, :512, :1024]))
        writer.finish({}, 1)
    values[:, 512:] = values[:, :, 1024:] = np.nan
    assert cog_validate(path, strict=True, quiet=True)[0]
    with rasterio.open(path) as src:
        assert np.array_equal(src.read(), values, equal_nan=True) and np.isnan(src.nodata)
    with rasterio.open(path, overview_level=1) as src:
        assert np.array_equal(src.read(), values[:, ::4, ::4], equal_nan=True)


@pytest.mark.filterwarnings("error")
def test_a_plain_image_stays_plain_without_warnings(tmp_path):
    write_mask(tmp_path / "m.tif", (600, 30), None, Affine.identity())
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open(tmp_path / "m.tif") as src:
        assert src.crs is None


def test_a_tag_may_name_a_file_whose_name_is_not_utf8(tmp_path, monkeypatch):
    monkeypatch.setitem(TAGS, "MASK", "for\udceat é.tif")
    write_mask(tmp_path / "m.tif", (1, 1))
    with rasterio.open(tmp_path / "m.tif") as src:
        assert src.tags()["MASK"] == "for%EAt é.tif"


def test_the_first_request_describes_a_large_mosaic(tmp_path):
    path, grid = tmp_path / "m.tif", Grid(30_000, 30_000, PLACE, UTM)
    with CogWriter(path, grid, Packer("uint8", 1, 255), bands=["change"], colours=COLOURS, shown_as=path) as writer:
        writer.finish(TAGS)
    os.truncate(path, 16_384)  # as much as GDAL fetches at first
    with rasterio.open(path) as src:
        assert (src.crs, src.transform, src.descriptions, len(src.overviews(1))) == (UTM, PLACE, ("change",), 6)
    with rasterio.open(path, overview_level=5) as src:
        assert src.colormap(1)[1] == COLOURS[1]


@pytest.mark.parametrize("damage", ["header", "overview", "tile", "tail"])
def test_damage_that_the_system_does_not_report_is_found(tmp_path, monkeypatch, damage):
    move, path = CogWriter._move, tmp_path / "m.tif"

    def damaging(*arguments):
        move(*arguments)
        data, at = path.read_bytes(), int(path.stat().st_size * {"header": 0, "overview": 0.05}.get(damage, 0.7))
        path.write_bytes(data[:-2] if damage == "tail" else data[:at] + bytes(64) + data[at + 64 :])

    monkeypatch.setattr(CogWriter, "_move", damaging)
    with pytest.raises(OutputError, match=r"Cannot write shown\.tif"):
        write_mask(path, (900, 900))


def test_a_file_beyond_four_gigabytes_is_a_bigtiff(tmp_path):
    packer, window = Packer("uint8", 1, 255), Window(0, 0, 512, 512)
    with rasterio.open(tmp_path / "model.tif", "w", width=1, height=1, crs=UTM, transform=PLACE, **packer.options):
        pass
    values = np.random.default_rng(0).integers(0, 9, window.shape, "uint8")
    sizes = [3 << 30, 2 << 30, len(data := packer.tiles(window, values)[0].data)]  # the first two are holes
    with (tmp_path / "big.tif").open("wb") as file:
        file.write(header((tmp_path / "model.tif").read_bytes(), [(Window(0, 0, 512, 1536), sizes)]))
        file.seek(5 << 30, os.SEEK_CUR)
        file.write(data)
    with rasterio.open(tmp_path / "big.tif") as src:
        assert (src.crs.to_epsg(), src.transform, src.nodata) == (32633, PLACE, 255)
        assert np.array_equal(src.read(1, window=window.moved(0, 1024).slices), values)
    (tmp_path / "big.tif").unlink()


FULL_DISK = """
import resource, sys
from pathlib import Path
from test_cog import OutputError, write_mask
for room in (0, 100, 3000, 100_000, 200_000):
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
