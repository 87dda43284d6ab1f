"""Blocks share out the work and nothing else: any chunking gives one result, and each tile is decoded once."""

import pickle
import tempfile
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import TRANSFORM, optical, read, write, write_pair

import geochange
from geochange.cube import spill
from geochange.cube.rims import Rims
from geochange.engine.tiling import Tiling
from geochange.grid import Window
from geochange.sources.raster import Raster

seeded = settings(derandomize=True, deadline=None, max_examples=60)
TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256, "compress": "deflate"}
LAYERS = ("mask", "difference", "probability", "delta")


@seeded
@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 5), st.integers(1, 5))
def test_cells_cover_the_scene_once_whatever_the_blocks(height, width, down, across):
    extent = Window(0, 0, height, width)
    one, many = (Tiling(extent, (256, 512), (256 * rows, 512 * cols)) for rows, cols in ((1, 1), (down, across)))
    cells = [cell for block in many.blocks() for cell in many.cells(block)]
    covered = np.zeros(extent.shape, np.uint8)
    for cell in cells:
        covered[cell.slices] += 1
    assert (covered == 1).all()
    assert sorted(cells) == sorted(one.blocks())


@seeded
@given(st.data())
def test_rims_give_the_stored_values_in_any_order(data):
    height, width, halo = data.draw(st.integers(1, 90)), data.draw(st.integers(1, 90)), data.draw(st.integers(0, 5))
    tile, block = (data.draw(st.tuples(st.integers(4, 40), st.integers(4, 40))) for _ in range(2))
    stored, extent, rims = np.arange(2 * height * width).reshape(2, height, width), Window(0, 0, height, width), Rims()

    def decode(out, window):
        out[:] = stored[:, *window.slices]

    def is_right(window):
        found = rims.read("file", window, 2 * halo, tile, extent, lambda w: np.full((2, *w.shape), -1), decode)
        return np.array_equal(found, stored[:, *window.slices])

    windows = [window.grown(halo).clipped(extent) for window in data.draw(st.permutations(extent.split(*block)))]
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, windows))


@pytest.fixture(scope="module")
def dates(tmp_path_factory):
    """Tiles of the two dates that do not line up, and a hole larger than a cell."""
    folder, scene = tmp_path_factory.mktemp("blocks"), optical(shape=(1100, 1700))
    scene.before[:, 150:800, 400:1100] = 0
    moved = TRANSFORM @ Affine.translation(77, 41)
    before = write(folder / "before.tif", scene.before, nodata=0, **TILED)
    return before, write(folder / "after.tif", scene.after[:, 41:, 77:], transform=moved, **TILED)


def written(dates, folder, **compute):
    paths = {layer: folder / f"{layer}.tif" for layer in LAYERS}
    summary = geochange.detect(*dates, compute=compute).write(**paths)
    return [read(path) for path in paths.values()], (summary.threshold, summary.pixels, summary.changed_area_m2)


@pytest.fixture(scope="module")
def expected(dates, tmp_path_factory):
    return written(dates, tmp_path_factory.mktemp("expected"), chunk=4096, workers=1)


def assert_same(found, expected):
    assert found[1] == expected[1]
    for layer, wanted in zip(found[0], expected[0], strict=True):
        np.testing.assert_array_equal(layer, wanted)


@pytest.mark.parametrize("compute", [{}, {"chunk": 1, "workers": 5}, {"chunk": 700, "workers": 2}])
def test_every_layer_is_the_same_to_the_bit(dates, expected, tmp_path, compute):
    assert_same(written(dates, tmp_path, **compute), expected)


def test_a_hole_larger_than_a_cell_is_nodata_and_counted(expected):
    (mask, *_), (_, pixels, _) = expected
    hole = np.zeros((1100, 1700), bool)
    hole[150:800, 400:1100] = True
    np.testing.assert_array_equal(mask == 255, hole[41:, 77:])
    assert pixels["nodata"] == hole.sum()


def test_without_scratch_space_the_result_is_the_same(dates, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 0)
    usage = namedtuple("usage", "free")
    monkeypatch.setattr(spill, "shutil", namedtuple("shutil", "disk_usage")(lambda _: usage(0)))
    assert_same(written(dates, tmp_path), expected)


def test_scratch_files_have_no_name(dates, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = geochange.detect(*dates)
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(result.mask, expected[0][0])


def test_a_spill_does_not_travel():
    assert pickle.loads(pickle.dumps(spill.Spill.with_room(10))) is None


@pytest.mark.parametrize("layout", [TILED, {"blockysize": 1}], ids=["tiled", "striped"])
def test_each_pixel_is_decoded_once(tmp_path, monkeypatch, layout):
    scene = optical(shape=(2100, 2300), bands=1)
    paths, decoded = write_pair(tmp_path, scene.before, scene.after, **layout), Counter()
    read_into = Raster.read_into

    def counting(raster, out, dataset, indexes, window):
        decoded.update(
            (raster.path, part.top // raster.tile[0], part.left // raster.tile[1])
            for part in window.split(*raster.tile)
        )
        read_into(raster, out, dataset, indexes, window)

    monkeypatch.setattr(Raster, "read_into", counting)
    geochange.detect(*paths, compute={"workers": 1}).write(tmp_path / "change.tif")
    assert set(decoded.values()) == {1}


@pytest.mark.parametrize("preset", [None, "bruzzone2000"])
def test_integers_give_what_their_floats_give(preset):
    scene = optical()
    as_stored, as_floats = (
        geochange.detect(scene.before.astype(dtype), scene.after.astype(dtype), preset=preset).difference
        for dtype in ("uint16", "float32")
    )
    np.testing.assert_array_equal(as_stored, as_floats)
