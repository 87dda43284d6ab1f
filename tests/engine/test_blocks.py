"""Blocks share out the work and nothing else: any chunking gives one result, and each tile is decoded once."""

import os
import pickle
import tempfile
import tracemalloc
from collections import Counter, namedtuple
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import TRANSFORM, kappa, optical, read, write, write_pair

import geochange
from geochange.config.load import build_job
from geochange.cube.pieces import Piece, Pieces
from geochange.engine import scratch
from geochange.engine.progress import Observer
from geochange.engine.runners import Threads
from geochange.engine.tasks import Task
from geochange.engine.tiling import Blocks, Tiling
from geochange.grid import Window
from geochange.outputs.cog import CogWriter
from geochange.sources.raster import Raster
from geochange.workflow.fit import measure
from geochange.workflow.plan import make_plan

seeded = settings(max_examples=60)
TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256, "compress": "deflate"}
LAYERS = ("mask", "difference", "probability", "delta")


@seeded
@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 5), st.integers(1, 5), st.sampled_from([0, 32]))
def test_cells_cover_the_scene_once_whatever_the_blocks(height, width, down, across, lead):
    extent = Window(0, 0, height, width)
    one, many = (Tiling(extent, (256, 512), (256 * r, 512 * c), lead) for r, c in ((1, 1), (down, across)))
    cells = [cell for block in many.blocks() for cell in many.cells(block)]
    covered = np.zeros(extent.shape, np.uint8)
    for cell in cells:
        covered[cell.slices] += 1
    assert (covered == 1).all()
    assert sorted(cells) == sorted(one.blocks())


@seeded
@given(st.data())
def test_a_halo_gives_the_values_of_the_whole_image(data):
    height, width, halo = data.draw(st.integers(1, 90)), data.draw(st.integers(1, 90)), data.draw(st.integers(0, 9))
    made, used = (data.draw(st.tuples(st.integers(8, 40), st.integers(8, 40))) for _ in range(2))
    image, extent = np.arange(2 * height * width).reshape(2, height, width), Window(0, 0, height, width)
    tiling = Tiling(extent, made, made, data.draw(st.integers(0, 7)))

    def make(block):
        return Pieces([Piece("image", block, image[:, *block.slices])])

    def use(window, *needs):
        return Pieces(
            facts=np.array_equal(Pieces.joined(needs).assembled("image", window, -1), image[:, *window.slices])
        )

    blocks = Blocks(["image"], tiling, {block: Task("make", partial(make, block)) for block in tiling.blocks()})
    windows, found = [window.grown(halo).clipped(extent) for window in extent.split(*used)], []
    with mock.patch.object(scratch, "MEMORY_BYTES", 500):
        Threads(3).run("use", [Task("use", partial(use, w), blocks.under(w)) for w in windows], found.append)
    assert found == [True] * len(windows)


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
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    usage = namedtuple("usage", "free")
    monkeypatch.setattr(scratch, "shutil", namedtuple("shutil", "disk_usage")(lambda _: usage(0)))
    assert_same(written(dates, tmp_path), expected)


def test_scratch_files_have_no_name(dates, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = geochange.detect(*dates)
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(result.mask, expected[0][0])


def test_pieces_in_a_scratch_file_travel_as_their_values(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    values, window = np.arange(24).reshape(2, 3, 4), Window(5, 5, 8, 9)
    arrived = pickle.loads(pickle.dumps(scratch.Scratch().hold(Pieces([Piece("name", window, values)]))))
    np.testing.assert_array_equal(arrived.assembled("name", window, 0), values)


def test_the_room_of_kept_tiles_is_given_back_while_delta_is_written(dates, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    monkeypatch.setattr(scratch, "_FILE_BYTES", 0)
    files, held, make, finish = [], [], tempfile.TemporaryFile, CogWriter.finish
    monkeypatch.setattr(scratch, "tempfile", mock.Mock(gettempdir=tempfile.gettempdir))
    scratch.tempfile.TemporaryFile = lambda **options: files.append(make(**options)) or files[-1]

    def finishing(*arguments):
        held.append(sum(os.fstat(file.fileno()).st_size for file in files if not file.closed))
        finish(*arguments)

    monkeypatch.setattr(CogWriter, "finish", finishing)
    text = f"before: {dates[0]}\nafter: {dates[1]}\noutput: {{mask: m.tif, delta: d.tif}}\ncompute: {{workers: 1}}"
    (tmp_path / "job.yaml").write_text(text)
    geochange.run(tmp_path / "job.yaml")
    assert 0 < held[0] <= 2 * read(tmp_path / "m.tif").size  # the codes alone


@pytest.fixture(scope="module")
def large():
    return optical(shape=(1300, 2300), bands=1)


@pytest.fixture
def decoded(monkeypatch):
    """How often each tile of each file is decoded."""
    counts, read_into = Counter(), Raster.read_into

    def counting(raster, out, dataset, indexes, window):
        tiles = window.split(*raster.tile)
        counts.update((raster.path, tile.top // raster.tile[0], tile.left // raster.tile[1]) for tile in tiles)
        read_into(raster, out, dataset, indexes, window)

    monkeypatch.setattr(Raster, "read_into", counting)
    return counts


@pytest.mark.parametrize("case", ["tiled", "striped", "offset", "resampled", "cloud layer", "delta", "open_pair"])
def test_each_tile_is_decoded_once(tmp_path, large, decoded, case):
    layout = {"blockysize": 1} if case == "striped" else TILED
    moved = TRANSFORM @ Affine.translation(*{"offset": (77, 41), "resampled": (0.3, 0.3)}.get(case, (0, 0)))
    before = write(tmp_path / "before.tif", large.before, **layout)
    after = write(tmp_path / "after.tif", large.after, transform=moved, **layout)
    output = {"mask": tmp_path / "m.tif", "polygons": tmp_path / "p.gpkg"}
    if case == "cloud layer":
        clouds = write(tmp_path / "clouds.tif", np.eye(*large.truth.shape, dtype="uint8"), **TILED)
        after = {"path": after, "mask": {"path": clouds, "values": [1], "buffer": 5}}
    elif case == "delta":
        output["delta"] = tmp_path / "delta.tif"
    elif case == "open_pair":
        before, after = geochange.open_pair(before, after).values()
    geochange.detect(before, after, output=output, compute={"workers": 1, "chunk": 512}).mask.compute()
    assert set(decoded.values()) == {1}


def test_of_wide_strips_only_the_part_near_the_area_of_interest_is_held(tmp_path, large, monkeypatch):
    paths = write_pair(tmp_path, *(np.tile(date[:, :300], 6) for date in large[:2]), blockysize=1)
    widths, read_into = [], Raster.read_into
    monkeypatch.setattr(Raster, "read_into", lambda *a: (widths.append(a[-1].shape[1]), read_into(*a)))
    result = geochange.detect(*paths, aoi=[*TRANSFORM @ (6900, 250), *TRANSFORM @ (7300, 50)])
    assert kappa(result.mask.values, large.truth[50:250, :400]) > 0.8
    assert max(widths) < 5000


def test_each_chunk_of_a_computed_array_is_computed_once(tmp_path, large):
    computed = []

    def noted(chunk, date, block_id):
        computed.append((date, block_id))
        return chunk

    dates = (
        da.from_array(values, (1, 500, 700)).map_blocks(noted, date, meta=values[:0, :0, :0])
        for date, values in enumerate(large[:2])
    )
    geochange.detect(*dates).write(tmp_path / "m.tif")
    assert len(computed) == len(set(computed)) == 2 * 3 * 4


@pytest.mark.usefixtures("narrow_cells")
def test_memory_does_not_grow_with_the_width(tmp_path, large, monkeypatch):
    """Every block takes rows from the tiles above it, since the dates' tiles do not line up."""
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 1 << 20)
    peaks = []
    for copies in (2, 6):
        before, after = (np.tile(date[:, :1000], copies) for date in large[:2])
        paths = (
            write(tmp_path / f"before{copies}.tif", before, **TILED),
            write(
                tmp_path / f"after{copies}.tif",
                after[:, 200:],
                transform=TRANSFORM @ Affine.translation(0, 200),
                **TILED,
            ),
        )
        plan, held = make_plan(build_job({"before": paths[0], "after": paths[1], "compute.chunk": 512})), []

        class Watching(Observer):
            def advanced(self, stage, done, total, held=held):
                if stage == "difference" and not done:
                    tracemalloc.start()
                elif stage == "difference":
                    held.append(tracemalloc.get_traced_memory()[0])

        measure(plan, Threads(1, Watching()))
        tracemalloc.stop()
        peaks.append(max(held))
    assert peaks[1] < peaks[0] + 2e6  # a row of the wider scene's blocks alone would add 19 MB


@pytest.mark.parametrize("preset", [None, "bruzzone2000"])
def test_integers_give_what_their_floats_give(preset):
    scene = optical()
    as_stored, as_floats = (
        geochange.detect(scene.before.astype(dtype), scene.after.astype(dtype), preset=preset).difference
        for dtype in ("uint16", "float32")
    )
    np.testing.assert_array_equal(as_stored, as_floats)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize("files", ["one", "one for each band"])
def test_values_that_are_decoded_in_place_give_what_a_copy_gives(tmp_path, monkeypatch, files, order):
    """Missing pixels are overwritten in every date, which must not show in the cells beside them."""
    monkeypatch.setattr("geochange.engine.decoding._MOST_KEPT_BYTES", 0)  # or the sample's tiles would be copied
    scene, sides = optical(shape=(300, 1100), bands=3), []
    scene.before[:, 100:140, 1000:1050], scene.after[1, 250:260, :500] = 7, 7
    for name, date in zip(("before", "after"), scene[:2], strict=True):
        if files == "one":
            path = write(tmp_path / f"{name}.tif", date, nodata=7, **TILED)
            sides.append({"path": path, "bands": {f"b{band}": band + 1 for band in order}})
        else:
            paths = {f"b{band}": write(tmp_path / f"{name}{band}.tif", date[band], nodata=7, **TILED) for band in order}
            sides.append({"bands": paths})
    copies = (np.where(date == 7, np.nan, date).astype("float32")[order] for date in scene[:2])
    found, expected = geochange.detect(*sides), geochange.detect(*copies)
    np.testing.assert_array_equal(found.difference, expected.difference)
    assert (found.mask == 255).sum() == 40 * 50 + 10 * 500
